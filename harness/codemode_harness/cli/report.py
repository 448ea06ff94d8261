"""`harness report` and `harness show`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.api import as_finished, open_finished, read_one_run
from codemode_harness.cli.options import FullFlag
from codemode_harness.errors import UsageError
from codemode_harness.log.storage import Run
from codemode_harness.report.content import Report
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.document.terminal import console, print_document
from codemode_harness.report.finished import Finished, page_of
from codemode_harness.report.transcripts import attempts
from codemode_harness.results.billing import reprice
from codemode_harness.results.rescore import rescore
from codemode_harness.run.settings import FLAGS, Settings
from codemode_tasks.errors import suggestion


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    md = "md"
    html = "html"


def report(
    run: Annotated[Path, typer.Argument(help="A run's or a sweep's folder.", show_default=False)],
    form: Annotated[
        Format, typer.Option("--format", help="md is a decision record; csv has a row an episode.")
    ] = Format.table,
    full: FullFlag = False,
    anew: Annotated[
        bool, typer.Option("--rescore", help="Judge the answers again. The log stays as it is.")
    ] = False,
    margin: Annotated[float | None, typer.Option(metavar="POINTS", help=FLAGS["margin"].help)] = None,
    price: Annotated[
        list[str] | None, typer.Option(metavar="IN,OUT", help=f"Price the run anew. {FLAGS['price'].help}")
    ] = None,
) -> None:
    def priced(one: Run) -> Run:
        if not price:
            return one
        _require_comparison(one, "Prices")
        return reprice(one, price)

    if anew or margin is not None:
        finished: Finished = as_finished(priced(_revised(read_one_run(run), anew, margin)))
    else:
        finished = open_finished(run, priced)
    if form == Format.table:
        print_document(finished.document("full" if full else "brief", "add --full"))
    else:
        # A file is UTF-8 whatever the terminal's encoding is.
        typer.echo(_as_file(finished, form).encode(), nl=False)
    raise typer.Exit(0 if finished.summary.complete else 1)


def _as_file(finished: Finished, form: Format) -> str:
    if form == Format.json:
        return f"{finished.summary.model_dump_json(indent=2)}\n"
    if form == Format.md:
        return to_markdown(finished.document("record"))
    return finished.csv() if form == Format.csv else page_of(finished)


def _revised(run: Run, anew: bool, margin: float | None) -> Run:
    _require_comparison(run, "--rescore and --margin")
    run = rescore(run) if anew else run
    if margin is None:
        return run
    Settings.parse({"margin": margin})
    header = run.header.model_copy(
        update={"margin": margin / 100, "settings": run.header.settings | {"margin": margin}}
    )
    return replace(run, header=header, notes=(*run.notes, "The margin was set after the run."))


def _require_comparison(run: Run, flags: str) -> None:
    if run.header.lab:
        raise UsageError(f"{flags} are for a comparison, and this is a lab run. Drop them.")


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
    print_attempts(found, report.run.header, console())
