"""A lab run's report, in each of its forms."""

from functools import cached_property, partial

from matplotlib.figure import Figure
from rich.console import Console

from codemode_harness.lab import tables
from codemode_harness.lab.summary import LabSummary, summarize_lab
from codemode_harness.report import markdown, page
from codemode_harness.report.charts import canvas
from codemode_harness.report.content import Report
from codemode_harness.report.finished import FinishedRun
from codemode_harness.report.html import render
from codemode_harness.report.palette import arm_colour
from codemode_harness.report.repeat import repeat_command
from codemode_harness.report.terminal import (
    print_ending,
    print_rows,
    print_title,
    text,
)
from codemode_harness.results import wording
from codemode_harness.results.analysis import summarize


class FinishedLab(FinishedRun):
    arm_noun = "variant"

    @property
    def kind(self) -> str:
        assert self.run.header.lab
        return f"lab {self.run.header.lab.experiment}"

    @cached_property
    def report(self) -> Report:
        return Report(self.run, summarize(self.run, compares_modes=False))

    def repeated_by(self) -> str:
        return repeat_command(self.run.header.settings | {"lab": None}, self.kind, always=("model", "modes"))

    @cached_property
    def summary(self) -> LabSummary:
        return summarize_lab(self.report)

    @property
    def _sections(self) -> list[tables.Section]:
        return tables.sections(self.summary, self.run.header)

    def print(self, out: Console) -> None:
        print_title(out, tables.title(self.summary), wording.describe_models(self.report.summary))
        for section in reversed(self._sections):
            out.print()
            out.print(text(section.title, "bold"), end="")
            print_rows(out, section.rows, left=section.left)
        out.print()
        print_ending(out, self.summary.warnings, tables.headline(self.summary))

    def print_brief(self, out: Console, more: str) -> None:
        self.print(out)

    def markdown(self) -> str:
        blocks = [
            f"# {markdown.text(tables.title(self.summary))}",
            markdown.bullets([tables.headline(self.summary), *wording.describe_models(self.report.summary)]),
        ]
        for section in self._sections:
            blocks += [f"## {markdown.text(section.title)}", markdown.table(section.rows, section.left)]
        blocks += ["## Caveats", markdown.bullets(self.summary.warnings)]
        return markdown.document([*blocks, "## To repeat it", markdown.shell(self.repeated_by())])

    def page(self) -> str:
        lab = self.summary
        return render(
            "lab.html",
            package=__package__,
            **page.shared_context(self.report, self.repeated_by()),
            lab=lab,
            title=tables.title(lab),
            headline=tables.headline(lab),
            sections=self._sections,
            chart=canvas.draw("Requests right, by variant", partial(_paint, lab)) if lab.requests else None,
        )

    def next_step(self) -> str:
        return ""


def _paint(summary: LabSummary, figure: Figure) -> None:
    axes = canvas.rows(figure, [canvas.label(label) for label in summary.variants], each=26)
    for y, one in enumerate(summary.variants.values()):
        axes.plot(one.right.ci or (), [y, y], color=arm_colour(y), solid_capstyle="round", clip_on=False)
        axes.plot(one.right.count / one.right.of, y, "o", color=arm_colour(y), clip_on=False)
    axes.set(xlim=(0, 1), xlabel="requests right, with a 95% interval")
    canvas.ticks(axes.xaxis, canvas.share)
