"""`harness compare`."""

import asyncio
from typing import Annotated

import typer

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import FullFlag, JsonFlag, takes_settings
from codemode_harness.forecast.estimate import estimate
from codemode_harness.forecast.terminal import print_estimate
from codemode_harness.report.terminal import console
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings


@takes_settings("compare")
def compare(
    settings: Settings,
    as_json: JsonFlag = False,
    full: FullFlag = False,
    only_estimate: Annotated[
        bool, typer.Option("--estimate", help="Print the likely tokens and cost, and send no request.")
    ] = False,
) -> None:
    if not only_estimate:
        finish(drive(lambda progress, approve: runner.run(settings, progress, approve)), as_json, full)
    found = asyncio.run(estimate(settings))
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        print_estimate(found, console())
