"""A sweep's report, in each of its forms."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from rich.console import Console

from codemode_harness.log.reading import Run, read_run
from codemode_harness.report import markdown, spreadsheet
from codemode_harness.report.content import Report
from codemode_harness.report.finished import FinishedRun
from codemode_harness.report.page import PAGE_NAME, run_page
from codemode_harness.report.repeat import repeat_command
from codemode_harness.results import wording
from codemode_harness.results.refusals import is_dead_end, resume_helps
from codemode_harness.sweep import terminal
from codemode_harness.sweep.summary import SweepPlan, read_plan, read_sweep

CHART_NAME = "chart.svg"


class FinishedPoint(FinishedRun):
    """A comparison within a sweep's folder."""

    @cached_property
    def _plan(self) -> SweepPlan:
        return read_plan(self.run.folder.resolve().parent)

    @cached_property
    def _value(self) -> int | None:
        """None for a run that only lies in the folder."""
        folder = self.run.folder.resolve()
        return next((n for n in self._plan.values if folder == self._plan.folder_of(n, folder.parent)), None)

    def repeated_by(self) -> str:
        """A point has no command of its own, so it gets the sweep's."""
        if self._value is None:
            return super().repeated_by()
        vary = f"{self._plan.vary}={','.join(map(str, self._plan.values))}"
        return repeat_command(self.run.header.settings, "sweep", "--vary", vary)

    def page(self) -> str:
        size = None if self._value is None else terminal.size(self._plan.vary, self._value)
        return run_page(self.report, self.repeated_by(), size)


class FinishedSweep:
    def __init__(self, folder: Path, read: Callable[[Path], Run] = read_run) -> None:
        self._read = read
        self.folder, self.summary, plan = folder, read_sweep(folder, read), read_plan(folder)
        self.point_folders = [plan.folder_of(point.value, folder) for point in self.summary.points]
        self._has_every_point = len(self.point_folders) == len(plan.values)

    @property
    def resume_helps(self) -> bool:
        points = zip(self.summary.points, self.point_folders, strict=True)
        runs = [read_run(folder) for point, folder in points if not point.complete]
        return not any(map(is_dead_end, runs)) and (not self._has_every_point or any(map(resume_helps, runs)))

    def print(self, out: Console) -> None:
        terminal.print_sweep(self.summary, out)

    def print_brief(self, out: Console, more: str) -> None:
        self.print(out)

    def markdown(self) -> str:
        sweep = self.summary
        if not sweep.points:
            return "The sweep finished no point.\n"
        first = sweep.points[0]
        blocks = [
            f"# {markdown.text(f'{first.suite}, by the number of {terminal.UNITS[sweep.vary]}')}",
            markdown.bullets([wording.describe_run(first), *wording.describe_models(first)]),
            *(f"**{markdown.text(sentence)}**" for sentence in terminal.conclusions(sweep)),
            markdown.text(" ".join(terminal.about_money(sweep))),
            markdown.table(terminal.rows(sweep), left=2),
            markdown.text(terminal.about_ratios(sweep)),
            markdown.bullets(terminal.notes(sweep)),
        ]
        return markdown.document(blocks)

    def csv(self) -> str:
        rows = (
            (point.value, *row)
            for point, folder in zip(self.summary.points, self.point_folders, strict=True)
            for row in spreadsheet.rows(Report(self._read(folder), point))
        )
        return spreadsheet.to_csv([("value", *spreadsheet.COLUMNS), *rows])

    def page(self) -> str:
        from codemode_harness.report.html import render
        from codemode_harness.sweep.chart import sweep_panels

        return render(
            "sweep.html",
            package=__package__,
            sweep=self.summary,
            panels=sweep_panels(self.summary) if self.point_folders else [],
            links=[f"{folder.name}/{PAGE_NAME}" for folder in self.point_folders],
            command=FinishedPoint(self._read(self.point_folders[0])).repeated_by()
            if self.point_folders
            else None,
            sweep_wording=terminal,
            wording=wording,
        )

    def files(self) -> Iterator[tuple[Path, str]]:
        from codemode_harness.sweep.chart import sweep_chart  # matplotlib is slow to load.

        if self.point_folders:
            yield self.folder / CHART_NAME, sweep_chart(self.summary) + "\n"
        yield self.folder / PAGE_NAME, self.page()
        for folder in self.point_folders:
            yield from FinishedPoint(self._read(folder)).files()

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        return [("Sweep", self.summary.run), ("Report", str(saved or ""))]
