"""`harness resume`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import FullFlag, JsonFlag, takes_changes
from codemode_harness.entry import resuming


@takes_changes
def resume(
    changes: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="A run's or a sweep's folder.", show_default=False)],
    as_json: JsonFlag = False,
    full: FullFlag = False,
) -> None:
    finish(drive(lambda progress, approve: resuming.resume(run, changes, progress, approve)), as_json, full)
