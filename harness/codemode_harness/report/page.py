"""A run's or a sweep's report as one offline page, and the files that are left in its folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from codemode_harness.log.reading import read_run
from codemode_harness.records import Message
from codemode_harness.report import conduct, tables, transcripts
from codemode_harness.report.content import Report
from codemode_harness.report.repeat import repeat_command
from codemode_harness.results import advice, wording
from codemode_harness.sweep import terminal as sweep_wording
from codemode_harness.sweep.summary import SweepPlan, SweepSummary, is_sweep, read_sweep
from codemode_harness.words import command

PAGE_NAME = "report.html"
CHART_NAME = "chart.svg"
_CHARACTERS_OF_TRANSCRIPT = 20_000_000
"""Shared among a run's episodes, so that a large run's page still opens at once."""


def run_page(report: Report) -> str:
    from codemode_harness.report.charts.run import run_charts
    from codemode_harness.report.html import render

    if report.run.header.lab:
        from codemode_harness.lab.output import lab_page

        return lab_page(report)
    charts = run_charts(report)
    return render(
        "run.html", **shared_context(report), charts=charts, advice=advice, conduct=conduct, tables=tables
    )


def shared_context(report: Report) -> dict[str, Any]:
    """What the prompts and the transcripts need, on any run's page."""
    return {
        "report": report,
        "summary": report.summary,
        "header": report.run.header,
        "attempts": transcripts.attempts(report),
        "room": _CHARACTERS_OF_TRANSCRIPT // max(200, len(report.run.episodes)),
        "prompts": _prompts(report),
        "command": repeat_command(report.run),
        "transcripts": transcripts,
        "wording": wording,
    }


def _prompts(report: Report) -> list[dict[str, list[Message]]]:
    """For each phrasing that ran, what each arm read before its first reply to one and the same task."""
    header = report.run.header
    firsts = {pair.phrasing: pair for pair in reversed(report.pairs)}
    read = [
        {arm.label: transcripts.opening(firsts[phrasing].episodes[arm.label]) for arm in header.arms}
        for phrasing in sorted(firsts)
    ]
    return read or [{arm.label: list(arm.opening) for arm in header.arms}]


def sweep_page(sweep: SweepSummary) -> str:
    from codemode_harness.report.charts.sweep import sweep_chart
    from codemode_harness.report.html import render

    folders = point_folders(sweep)
    return render(
        "sweep.html",
        sweep=sweep,
        chart=sweep_chart(sweep) if sweep.points else None,
        links=[f"{folder.name}/{PAGE_NAME}" for folder in folders],
        command=repeat_command(read_run(folders[0])) if folders else None,
        sweep_wording=sweep_wording,
        wording=wording,
    )


def point_folders(sweep: SweepSummary) -> list[Path]:
    plan = SweepPlan(vary=sweep.vary, values=())
    return [plan.folder_of(point.value, Path(sweep.run)) for point in sweep.points]


def save_page(folder: Path, warn: Callable[[str], None], report: Report | None = None) -> Path | None:
    """Write a run's or a sweep's page into its folder. A failure only warns: the log is what counts."""
    try:
        if is_sweep(folder):
            _save_sweep(read_sweep(folder))
        else:
            _save_run(folder, report)
    except Exception as error:
        warn(f"{PAGE_NAME} wasn't written ({type(error).__name__}: {error}). The run's log is unharmed.")
        return None
    return folder / PAGE_NAME


def save_interrupted(folder: Path, warn: Callable[[str], None]) -> None:
    page = save_page(folder, warn)
    see = f"Open {page}, or see" if page else "See"
    warn(f"The finished episodes are kept. {see}: {command('report', folder)}")


def _save_run(folder: Path, report: Report | None = None) -> None:
    _write(folder / PAGE_NAME, run_page(report or Report.of(read_run(folder))))


def _save_sweep(sweep: SweepSummary) -> None:
    from codemode_harness.report.charts.sweep import sweep_chart

    if sweep.points:
        _write(Path(sweep.run, CHART_NAME), sweep_chart(sweep, alone=True) + "\n")
    _write(Path(sweep.run, PAGE_NAME), sweep_page(sweep))
    for folder in point_folders(sweep):
        _save_run(folder)


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError:
        # On a full disk, half a page would still open and look whole.
        path.unlink(missing_ok=True)
        raise
