"""A run's report as one offline page."""

from typing import Any

from codemode_harness.records import Message
from codemode_harness.report import conduct, costs, glossary, grid, tables, transcripts
from codemode_harness.report.content import Report
from codemode_harness.report.filters import Filters
from codemode_harness.report.repeat import repeat_command
from codemode_harness.results import advice, wording

PAGE_NAME = "report.html"
_CHARACTERS_OF_TRANSCRIPT = 20_000_000
"""Shared among a run's episodes, so that a large run's page still opens at once."""


def run_page(report: Report, command: str | None = None, point: str | None = None) -> str:
    """`point` is the run's size, if it is one of a sweep, whose page is then in the folder above."""
    from codemode_harness.report.charts.run import run_charts
    from codemode_harness.report.html import render

    charts = run_charts(report)
    return render(
        "run.html",
        **shared_context(report, command),
        charts=charts,
        point=point,
        sweep_page=f"../{PAGE_NAME}",
        advice=advice,
        conduct=conduct,
        costs=costs,
        glossary=glossary,
        grid=grid,
        tables=tables,
    )


def shared_context(report: Report, command: str | None) -> dict[str, Any]:
    """What the prompts and the transcripts need, on any run's page."""
    attempts = transcripts.attempts(report)
    return {
        "report": report,
        "summary": report.summary,
        "header": report.run.header,
        "attempts": attempts,
        "filters": Filters(report, attempts),
        "room": _CHARACTERS_OF_TRANSCRIPT // max(200, len(report.run.episodes)),
        "prompts": _prompts(report),
        "command": command or repeat_command(report.run.header.settings),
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
