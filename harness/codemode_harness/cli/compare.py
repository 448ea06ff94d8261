"""`harness compare` and `harness sweep`."""

import asyncio
from typing import Annotated

import typer

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import FullFlag, JsonFlag, takes_settings
from codemode_harness.errors import UsageError
from codemode_harness.features.forecast.estimating import estimate
from codemode_harness.features.forecast.report import document
from codemode_harness.features.sweep.running import run_sweep
from codemode_harness.report.document.terminal import print_document
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings

_WHAT_TO_RUN = {"suite", "model", "modes", "toolset", "allow", "tasks", "agent", "gateway"}
_SUITE = (
    "A suite file, or a built-in suite: shop, refunds or intro. Default: shop, or intro for a first look."
)


@takes_settings("compare", None, _SUITE)
def compare(
    settings: Settings,
    as_json: JsonFlag = False,
    full: FullFlag = False,
    only_estimate: Annotated[
        bool, typer.Option("--estimate", help="Print the likely tokens and cost, and send no request.")
    ] = False,
) -> None:
    if not settings.model_fields_set & _WHAT_TO_RUN:
        # The embedded model can take ten minutes over three tasks of `shop`.
        settings = settings.model_copy(update={"suite": "intro"})
    if not only_estimate:
        finish(drive(lambda progress, approve: runner.run(settings, progress, approve)), as_json, full)
    found = asyncio.run(estimate(settings))
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        print_document(document(found))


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
