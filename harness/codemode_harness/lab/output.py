"""A lab run's report, in each of its forms."""

from typing import Literal

from matplotlib.figure import Figure

from codemode_harness.entry.progress import ProgressDisplay
from codemode_harness.lab import tables
from codemode_harness.lab.summary import LabSummary, summarize_lab
from codemode_harness.log.reading import Run
from codemode_harness.report import markdown, page
from codemode_harness.report.charts import canvas
from codemode_harness.report.content import Report
from codemode_harness.report.html import render
from codemode_harness.report.palette import arm_colour
from codemode_harness.report.repeat import repeat_command
from codemode_harness.report.terminal import console, print_labelled, print_rows, text
from codemode_harness.results import wording


def print_lab(run: Run, form: Literal["table", "json"]) -> bool:
    """For a run that has just ended: save its page, and print it. Returns whether it is complete."""
    report = Report.of(run)
    saved = page.save_page(run.folder, ProgressDisplay().warn, report)
    if form == "json":
        print(summarize_lab(report).model_dump_json(indent=2))
    else:
        print_tables(report)
        console().print()
        print_labelled(console(), [("Run", str(run.folder)), *([("Report", str(saved))] if saved else [])])
    return report.summary.complete


def print_tables(report: Report) -> None:
    """The result comes last, where a terminal leaves it in view."""
    summary, out = summarize_lab(report), console()
    out.print(text(tables.title(summary), "bold"), soft_wrap=True)
    print_labelled(out, [("Model", model) for model in wording.describe_models(report.summary)])
    for section in reversed(tables.sections(summary, report.run.header)):
        out.print()
        out.print(text(section.title, "bold"), end="")
        print_rows(out, section.rows, left=section.left)
    out.print()
    print_labelled(out, [("Note", warning) for warning in summary.warnings], "yellow")
    out.print()
    out.print(text(tables.headline(summary), "bold"), soft_wrap=not out.is_terminal)


def lab_note(report: Report) -> str:
    summary = summarize_lab(report)
    return markdown.note(
        tables.title(summary),
        [tables.headline(summary), *wording.describe_models(report.summary)],
        [(one.title, one.rows, one.left) for one in tables.sections(summary, report.run.header)],
        summary.warnings,
        repeat_command(report.run),
    )


def lab_page(report: Report) -> str:
    lab = summarize_lab(report)
    return render(
        "lab.html",
        package="codemode_harness.lab",
        **page.shared_context(report),
        lab=lab,
        title=tables.title(lab),
        headline=tables.headline(lab),
        sections=tables.sections(lab, report.run.header),
        chart=canvas.draw("Requests right, by variant", lambda figure: _paint(lab, figure))
        if lab.requests
        else None,
    )


def _paint(summary: LabSummary, figure: Figure) -> None:
    axes = canvas.rows(figure, [canvas.label(label) for label in summary.variants], each=26)
    for y, one in enumerate(summary.variants.values()):
        axes.plot(one.right.ci or (), [y, y], color=arm_colour(y), solid_capstyle="round", clip_on=False)
        axes.plot(one.right.count / one.right.of, y, "o", color=arm_colour(y), clip_on=False)
    axes.set(xlim=(0, 1), xlabel="requests right, with a 95% interval")
    canvas.ticks(axes.xaxis, canvas.share)
