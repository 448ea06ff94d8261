"""`harness report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.analysis import summarize
from codemode_harness.log import read_run
from codemode_harness.report.terminal import console, print_summary


class Format(StrEnum):
    table = "table"
    json = "json"


def report(
    run: Annotated[Path, typer.Argument(help="A run's folder.", show_default=False)],
    form: Annotated[Format, typer.Option("--format", help="How to print it.")] = Format.table,
) -> None:
    """Print a run's report again, from its log alone."""
    summary = summarize(read_run(run))
    if form is Format.json:
        print(summary.model_dump_json(indent=2))
    else:
        print_summary(summary, console())
    raise typer.Exit(0 if summary.complete else 1)
