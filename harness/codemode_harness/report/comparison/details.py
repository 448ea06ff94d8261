"""What lies one step from the first screen, in the parts that the forms share."""

from collections.abc import Iterator

from codemode_harness.log.format import ArmRecord
from codemode_harness.report import conduct, costs, grid, tables
from codemode_harness.report import document as doc
from codemode_harness.report.comparison import ranking
from codemode_harness.report.content import Report
from codemode_harness.report.document import Block, Facts, Notes, Paragraph, Span, Table
from codemode_harness.results import advice, wording
from codemode_harness.results.exposure import wording as exposure
from codemode_harness.results.pairs import are_twins, deciding_matches, without_controls
from codemode_harness.results.summary import Summary

SCOPE = (
    "These figures hold for this model, these tools and these tasks. They don't rank the modes in general."
)
_PLAIN_INTERVALS = (
    "A range that decides is one of the first table's. It is wider than a 95% interval below, since it takes "
    "doubtful results at their worst, allows for the number of rivals, and is at 99% for a saving."
)
_GAPS = (
    "A gap is in percentage points, and could be chance unless p is at most 0.05. That p counts the tasks of "
    "one template as one question, and has Holm's correction for the number of arms."
)


def on_intervals(summary: Summary) -> Paragraph:
    """Why the intervals that follow differ from the first screen's ranges."""
    return Paragraph(_PLAIN_INTERVALS * any(one.verdict for one in summary.comparisons), "soft small")


def notes(summary: Summary) -> Notes:
    """The caveats for which the first screen had no room, and then every note."""
    return Notes([*summary.further_caveats, *summary.warnings], "caveats")


def reasons(summary: Summary) -> list[str]:
    """The recommendation's own grounds, less those that a rival's result in full gives again."""
    again = {said for one in summary.ranking.rivals for said in one.findings} if summary.ranking else set()
    return [said for said in summary.recommendation.reasons if said not in again]


def grounds(summary: Summary) -> list[str]:
    """Why the run recommends what it does."""
    return [*reasons(summary), *ranking.findings(summary.ranking)]


def setup(report: Report) -> list[tuple[str, str]]:
    """What was run, and how near that came to production."""
    summary = report.summary
    lines = [
        ("Run", wording.describe_run(summary)),
        *doc.labelled("Model", wording.describe_models(summary)),
        *doc.labelled("User", wording.describe_user(summary)),
        *doc.labelled("Control", _controls(report)),
    ]
    if fidelity := summary.fidelity:
        # Where arms could have been chosen between, the recommendation gives the causes.
        causes = () if deciding_matches(report.run.header.arms) else fidelity.causes
        lines.append(("Fidelity", " ".join([fidelity.finding, *causes])))
    return lines


def _controls(report: Report) -> Iterator[str]:
    """A sentence for each control, on what it shows."""
    arms = report.run.header.arms
    real = without_controls(arms)
    for control in (arm for arm in arms if arm not in real):
        purpose = "the model gets the questions and no tools, which shows what it can guess"
        if not control.traits.only_guesses:
            twin = next(arm for arm in real if are_twins(arm, control))
            purpose = f"it repeats {twin.label}, which shows how large a gap chance alone makes"
        yield f"{control.label} is a control, and no part of the recommendation: {purpose}."


def accuracy(report: Report) -> Iterator[Block]:
    """Each gap in accuracy with its test, and what the phrasings and the toolsets did to it."""
    summary = report.summary
    if gaps := tables.accuracy_against(report):
        yield from map(Table, gaps)
        yield Paragraph(_GAPS, "key")
    said = (wording.disagreement(one) for one in summary.comparisons if not summary.no_verdict)
    yield Paragraph(" ".join(filter(None, said)), "small")
    yield from (Table(tables.phrasings(one)) for one in summary.comparisons)


def mode_or_toolset(summary: Summary) -> list[Block]:
    return [Paragraph(grid.finding(summary)), Table(grid.contrasts(summary))]


def changes(summary: Summary) -> list[Table]:
    """For each comparison, its changes in round-trips, tokens and money."""
    return [Table(tables.changes(one)) for one in summary.comparisons]


def money(report: Report) -> list[Block]:
    """Each arm's bill, what that rests on, and what a change would do to production's."""
    said = [
        *doc.labelled("Bill", costs.of_the_traffic(report.summary)),
        *doc.labelled("Cost", costs.findings(report)),
    ]
    return [Table(costs.bills(report.summary)), Facts(said)]


def exposed(summary: Summary) -> list[Block]:
    rows = exposure.table(summary)
    return [Table(rows), Paragraph(exposure.key(summary), "key")] if rows else []


def never_called(report: Report) -> list[doc.Text]:
    unused = conduct.never_chosen(report).items()
    return [[Span(arm, "arm"), f" never called {wording.names(tools)}."] for arm, tools in unused]


def rule(summary: Summary) -> list[Block]:
    margin = "No margin was given, so cost alone can't decide."
    if summary.margin:
        margin = f"The margin is {wording.margin(summary.margin)}."
    return [Notes(advice.RULE, "numbered"), Paragraph(advice.RULE_TERMS, "soft small"), Paragraph(margin)]


def advised_arms(report: Report) -> list[ArmRecord]:
    """The chosen arm, or else each recommended one."""
    summary = report.summary
    chosen = [one.arm for one in summary.ranking.rivals if one.recommended] if summary.ranking else []
    if summary.recommendation.choice:
        chosen = [summary.recommendation.choice]
    return [arm for arm in report.run.header.arms if arm.label in chosen]


def audit(report: Report) -> list[tuple[str, str]]:
    """How to test the sandboxes of other makers, which a plain `harness audit` leaves out."""
    theirs = [arm.mode for arm in advised_arms(report) if arm.traits.is_gateway and arm.traits.runs_code]
    modes = list(dict.fromkeys(theirs))
    said = f"`harness audit --modes {','.join(modes)}` tests what code can reach in {wording.listed(modes)}."
    return [("Audit", said)] if modes else []
