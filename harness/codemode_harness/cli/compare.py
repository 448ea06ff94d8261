"""`harness compare`."""

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings


@takes_settings("compare")
def compare(settings: Settings, as_json: JsonFlag = False) -> None:
    finish(drive(lambda progress, approve: runner.run(settings, progress, approve)), as_json)
