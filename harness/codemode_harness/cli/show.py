"""`harness show`."""

from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.entry.kinds import read_one_run
from codemode_harness.errors import UsageError
from codemode_harness.report.content import Report
from codemode_harness.report.terminal import console
from codemode_harness.report.transcripts import attempts
from codemode_tasks.errors import suggestion


def show(
    run: Annotated[Path, typer.Argument(help="A run's folder.", show_default=False)],
    task: Annotated[str, typer.Argument(help="A task's id.", show_default=False)],
) -> None:
    from codemode_harness.report.show import print_attempts

    report = Report.of(read_one_run(run))
    ids = [one.id for one in report.run.header.suite.tasks]
    if task not in ids:
        raise UsageError(f"This run has no task {task!r}. {suggestion(task, ids)}")
    found = [attempt for attempt in attempts(report) if attempt.task.id == task]
    if not found:
        raise UsageError(
            f"The run stopped before {task!r}. `--format csv` on its report lists what finished."
        )
    print_attempts(found, list(report.summary.modes), console())
