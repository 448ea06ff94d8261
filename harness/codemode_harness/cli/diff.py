"""`harness diff`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.api import as_finished, read_one_run
from codemode_harness.errors import UsageError
from codemode_harness.features.diff.changes import diff_runs, differences
from codemode_harness.features.diff.report import document, failures
from codemode_harness.report.document.terminal import print_document


def diff(
    before: Annotated[Path, typer.Argument(help="The earlier run's folder.", show_default=False)],
    after: Annotated[Path, typer.Argument(help="The later run's folder.", show_default=False)],
    max_cost_rise: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Fail too if an arm's whole bill rises by more than this."),
    ] = None,
) -> None:
    if max_cost_rise is not None and not 0 <= max_cost_rise < math.inf:
        raise UsageError("--max-cost-rise is in percent, from 0 up: write 10 to allow a tenth more.")
    first, second = (as_finished(read_one_run(place)) for place in (before, after))
    if first.kind != second.kind:
        raise UsageError(
            f"One run is of `{first.kind}` and the other of `{second.kind}`. Name two of one kind."
        )
    old, new = first.run, second.run
    found = diff_runs(old, new, second.arm_noun)
    allowed_rise = None if max_cost_rise is None else max_cost_rise / 100
    failed = failures(found, allowed_rise)
    settings = differences(old.header, new.header, found.matches)
    print_document(document(found, settings, failed))
    raise typer.Exit(1 if failed else 0)
