"""`harness diff`."""

from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.diff.results import diff_runs
from codemode_harness.diff.setup import differences
from codemode_harness.diff.terminal import print_diff
from codemode_harness.entry.kinds import as_finished, read_one_run
from codemode_harness.errors import UsageError
from codemode_harness.report.terminal import console


def diff(
    before: Annotated[Path, typer.Argument(help="The earlier run's folder.", show_default=False)],
    after: Annotated[Path, typer.Argument(help="The later run's folder.", show_default=False)],
) -> None:
    first, second = (as_finished(read_one_run(place)) for place in (before, after))
    if first.kind != second.kind:
        raise UsageError(
            f"One run is of `{first.kind}` and the other of `{second.kind}`. Name two of one kind."
        )
    old, new = first.run, second.run
    found = diff_runs(old, new, second.arm_noun)
    print_diff(found, differences(old.header, new.header, found.matches), console())
    raise typer.Exit(1 if found.regressed else 0)
