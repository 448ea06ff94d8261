"""A sweep's report, in each of its forms."""

from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console

from codemode_harness.log.reading import Run, read_run
from codemode_harness.report import markdown, spreadsheet
from codemode_harness.report.content import Report
from codemode_harness.report.finished import FinishedRun
from codemode_harness.report.page import PAGE_NAME
from codemode_harness.report.repeat import repeat_command
from codemode_harness.results import wording
from codemode_harness.results.refusals import is_dead_end, resume_helps
from codemode_harness.sweep import terminal
from codemode_harness.sweep.summary import read_plan, read_sweep

CHART_NAME = "chart.svg"


class FinishedPoint(FinishedRun):
    """A comparison within a sweep's folder."""

    def repeated_by(self) -> str:
        """A point has no command of its own, so it gets the sweep's."""
        folder = self.run.folder.resolve()
        plan = read_plan(folder.parent)
        if all(folder != plan.folder_of(value, folder.parent) for value in plan.values):
            return super().repeated_by()
        vary = f"{plan.vary}={','.join(map(str, plan.values))}"
        return repeat_command(self.run.header.settings, "sweep", "--vary", vary)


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

        return render(
            "sweep.html",
            package=__package__,
            sweep=self.summary,
            chart=self._chart(alone=False) if self.point_folders else None,
            links=[f"{folder.name}/{PAGE_NAME}" for folder in self.point_folders],
            command=FinishedPoint(self._read(self.point_folders[0])).repeated_by()
            if self.point_folders
            else None,
            sweep_wording=terminal,
            wording=wording,
        )

    def _chart(self, *, alone: bool) -> str:
        from codemode_harness.sweep.chart import sweep_chart  # matplotlib is slow to load.

        return sweep_chart(self.summary, alone=alone)

    def files(self) -> Iterator[tuple[Path, str]]:
        if self.point_folders:
            yield self.folder / CHART_NAME, self._chart(alone=True) + "\n"
        yield self.folder / PAGE_NAME, self.page()
        for folder in self.point_folders:
            yield from FinishedPoint(self._read(folder)).files()

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        return [("Sweep", self.summary.run), ("Report", str(saved or ""))]
