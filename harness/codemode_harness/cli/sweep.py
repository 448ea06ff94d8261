"""`harness sweep`."""

from typing import Annotated

import typer

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.errors import UsageError
from codemode_harness.run.settings import Settings
from codemode_harness.sweep.running import run_sweep

Vary = Annotated[
    list[str],
    typer.Option(
        metavar="NAME=N,N,...",
        help="rows, tools, depth or fanout, and its values: rows=10,100,1000.",
        show_default=False,
    ),
]


@takes_settings("sweep")
def sweep(settings: Settings, vary: Vary, as_json: JsonFlag = False) -> None:
    if len(vary) > 1:
        raise UsageError(
            "A sweep varies one thing, so that its effect stands alone. Run one sweep for each --vary."
        )
    finish(drive(lambda progress, approve: run_sweep(settings, vary[0], progress, approve)), as_json)
