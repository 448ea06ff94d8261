"""A comparison's first screen: what to do, one table, the chief caveats, exposure and the next step."""

from codemode_harness.report import document as doc
from codemode_harness.report.comparison.overview import Overview
from codemode_harness.report.content import Report
from codemode_harness.results import wording
from codemode_harness.results.exposure import wording as exposure
from codemode_harness.results.summary import Summary
from codemode_harness.results.traffic.bill import in_short
from codemode_harness.words import counted

_TONES: dict[str, doc.Tone] = {"inconclusive": "doubt", "none": "plain"}


def first_screen(report: Report, *, says_how: bool = True) -> doc.FirstScreen:
    """What every form begins with. Without `says_how`, it has no command or flag."""
    summary, overview = report.summary, Overview(report)
    found = summary.recommendation
    facts: list[tuple[str, doc.Text]] = [
        ("Traffic", in_short(summary)),
        ("Exposure", exposure.sentence(summary, report.run.header)),
        ("Next", found.next_step),
        ("How", [doc.Span(found.how, "code")] if found.how and says_how else ""),
    ]
    return doc.FirstScreen(
        doc.Headline([found.headline], [*filter(None, [found.outlook])], _TONES.get(found.kind, "good")),
        overview.table(),
        overview.key(),
        None,
        summary.caveats,
        doc.Facts([(label, said) for label, said in facts if said]),
    )


def title(summary: Summary, point: str = "") -> str:
    """The run in one line. `point` is its size in a sweep."""
    return f"{summary.suite}{point and f' at {point}'}: {scope(summary)}, {summary.started[:10]}"


def scope(summary: Summary) -> str:
    """What was run, on which model, and with what margin."""
    models = {arm.model + " (a script, not a model)" * arm.scripted: None for arm in summary.modes.values()}
    parts = [
        counted(summary.tasks, wording.task_noun(summary)),
        f"{summary.repeats} times each" * (summary.repeats > 1),
        f"{summary.phrasings} phrasings" * (summary.phrasings > 1),
        next(iter(models)) if len(models) == 1 else counted(len(models), "model"),
        "a model as the user" if summary.user else "",
        f"a margin of {wording.margin(summary.margin)}" if summary.margin else "",
    ]
    return ", ".join(filter(None, parts))
