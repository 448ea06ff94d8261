"""`harness diff`."""

from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.cli.report import read_one_run
from codemode_harness.diff.results import diff_runs
from codemode_harness.diff.setup import differences
from codemode_harness.diff.terminal import print_diff
from codemode_harness.report.terminal import console


def diff(
    before: Annotated[Path, typer.Argument(help="The earlier run's folder.", show_default=False)],
    after: Annotated[Path, typer.Argument(help="The later run's folder.", show_default=False)],
) -> None:
    """Pair two runs by task, say what changed, and exit 1 on a regression in accuracy."""
    old, new = read_one_run(before), read_one_run(after)
    found = diff_runs(old, new)
    print_diff(found, differences(old.header, new.header, found.matches), console())
    raise typer.Exit(1 if found.regressed else 0)
