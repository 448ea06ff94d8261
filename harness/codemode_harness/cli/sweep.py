"""`harness sweep`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.errors import UsageError
from codemode_harness.progress import ProgressDisplay
from codemode_harness.report.page import save_interrupted, save_page
from codemode_harness.report.terminal import console, print_labelled
from codemode_harness.settings import Settings
from codemode_harness.sweep.running import run_sweep
from codemode_harness.sweep.summary import read_sweep
from codemode_harness.sweep.terminal import print_sweep

Vary = Annotated[
    list[str],
    typer.Option(
        metavar="NAME=N,N,...",
        help="rows, tools, depth or fanout, and its values: rows=10,100,1000.",
        show_default=False,
    ),
]


@takes_settings()
def sweep(settings: Settings, vary: Vary, as_json: JsonFlag = False) -> None:
    """Compare at several sizes, and find where the modes' costs cross."""
    if len(vary) > 1:
        raise UsageError(
            "A sweep varies one thing, so that its effect stands alone. Run one sweep for each --vary."
        )
    begun: list[Path] = []
    with ProgressDisplay() as progress:
        approve = progress.approve if sys.stdin.isatty() else None
        try:
            folder = asyncio.run(run_sweep(settings, vary[0], progress, begun.append, approve))
        except KeyboardInterrupt:
            if begun:
                save_interrupted(begun[0], progress.warn)
            raise
    page = save_page(folder, progress.warn)
    summary = read_sweep(folder)
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        out = console()
        print_sweep(summary, out)
        out.print()
        print_labelled(out, [("Sweep", summary.run), *([("Report", str(page))] if page else [])])
    raise typer.Exit(0 if summary.complete else 1)
