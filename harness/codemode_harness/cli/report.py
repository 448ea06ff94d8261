"""`harness report`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.errors import UsageError
from codemode_harness.log.reading import Run, read_run
from codemode_harness.report import markdown, page, spreadsheet
from codemode_harness.report.content import Report
from codemode_harness.report.terminal import console, print_report
from codemode_harness.results.rescore import rescore
from codemode_harness.run.settings import Settings
from codemode_harness.sweep.summary import SweepSummary, is_sweep, read_sweep
from codemode_harness.sweep.terminal import print_sweep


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
    anew: Annotated[
        bool, typer.Option("--rescore", help="Judge the answers again. The log stays as it is.")
    ] = False,
    margin: Annotated[
        float | None, typer.Option(metavar="POINTS", help="The loss of accuracy that you would accept.")
    ] = None,
) -> None:
    """Print a run's report again, from its log alone."""
    if is_sweep(run) and not anew and margin is None:
        sweep = read_sweep(run)
        _print_sweep(sweep, form)
        raise typer.Exit(0 if sweep.complete else 1)
    logged = read_one_run(run)
    if logged.header.lab and (anew or margin is not None):
        raise UsageError("--rescore and --margin are for a comparison, and this is a lab run. Drop them.")
    logged = rescore(logged) if anew else logged
    found = Report.of(logged if margin is None else _with_margin(logged, margin))
    _print_run(found, form)
    raise typer.Exit(0 if found.summary.complete else 1)


def read_one_run(folder: Path) -> Run:
    if is_sweep(folder):
        points = page.point_folders(read_sweep(folder))
        example = f", such as {points[0]}" if points else ""
        raise UsageError(f"{folder} is a sweep, and this takes one run. Name one of its points{example}.")
    return read_run(folder)


def _with_margin(run: Run, points: float) -> Run:
    Settings.parse({"margin": points})
    header = run.header.model_copy(
        update={"margin": points / 100, "settings": run.header.settings | {"margin": points}}
    )
    return replace(run, header=header, notes=(*run.notes, "The margin was set after the run."))


def _print_run(found: Report, form: Format) -> None:
    if found.run.header.lab and form in (Format.table, Format.json, Format.md):
        _print_lab(found, form)
        return
    match form:
        case Format.table:
            print_report(found, console())
        case Format.json:
            _write(found.summary.model_dump_json(indent=2) + "\n")
        case Format.csv:
            _write(spreadsheet.run_csv(found))
        case Format.md:
            _write(markdown.decision_record(found))
        case Format.html:
            _write(page.run_page(found))


def _print_lab(found: Report, form: Format) -> None:
    from codemode_harness.lab.output import lab_note, print_tables
    from codemode_harness.lab.summary import summarize_lab

    if form == Format.table:
        print_tables(found)
    else:
        _write(
            lab_note(found) if form == Format.md else summarize_lab(found).model_dump_json(indent=2) + "\n"
        )


def _print_sweep(sweep: SweepSummary, form: Format) -> None:
    match form:
        case Format.table:
            print_sweep(sweep, console())
        case Format.json:
            _write(sweep.model_dump_json(indent=2) + "\n")
        case Format.csv:
            points = zip(sweep.points, page.point_folders(sweep), strict=True)
            _write(spreadsheet.sweep_csv({point.value: Report(read_run(at), point) for point, at in points}))
        case Format.md:
            _write(markdown.sweep_note(sweep))
        case Format.html:
            _write(page.sweep_page(sweep))


def _write(document: str) -> None:
    """A file is UTF-8 whatever the terminal's encoding is."""
    typer.echo(document.encode(), nl=False)
