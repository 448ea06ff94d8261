"""A comparison's page: the first screen with its picture, and the sections under it."""

from collections.abc import Iterator, Mapping

from codemode_harness.report import conduct, growth, page, tables
from codemode_harness.report import document as doc
from codemode_harness.report.charts.run import run_charts
from codemode_harness.report.charts.tradeoff import accuracy_against_bill
from codemode_harness.report.comparison import details, ranking
from codemode_harness.report.comparison.first_screen import first_screen, title
from codemode_harness.report.content import Report
from codemode_harness.report.document import Block, Facts, Notes, Paragraph, Section, Span, Subsection, Table
from codemode_harness.results import wording
from codemode_harness.results.caveats import the_rest

_EXPOSURE = (
    "A tool list shows every result to the model, and so to its provider. Code may show less, but it can "
    "send data that nobody saw, and make many writes on one decision. Neither is safe by itself, and "
    "exposure is no part of the recommendation. To read these episodes, choose a kind of exposure under "
    "the transcripts' Outcome."
)
_MOST_OPEN_ROWS = 11


def blocks(report: Report, command: str, point: str) -> Iterator[Block]:
    summary = report.summary
    back = [Span("← The whole sweep", link=f"../{page.PAGE_NAME}")] if point else []
    yield doc.Title(title(summary, point), links=back)
    notes: list[Block] = [details.notes(summary), Paragraph(details.SCOPE, "soft small")]
    fold = doc.Folded(the_rest(summary) or "What these figures hold for", notes)
    yield first_screen(report)._replace(picture=accuracy_against_bill(summary), folds=[fold])
    yield Section("Why", [*_why(report)], "why")
    if charts := run_charts(report):
        yield Section("Evidence", [*_evidence(report, charts)], "evidence")
        yield Section("Costs", [*details.money(report), doc.Columns([*_costs(report, charts)])], "costs")
        yield from growth.section(report)
    if exposed := details.exposed(summary):
        beside = [exposed[:1], [*exposed[1:], Paragraph(_EXPOSURE, "key")]]
        yield Section("Exposure", [doc.Columns(beside)], "exposure")
    yield _security(report)
    rule = Subsection("The rule behind the recommendation", details.rule(summary))
    yield from page.method_and_transcripts(report, rule, command)


def _why(report: Report) -> Iterator[Block]:
    summary = report.summary
    yield details.on_intervals(summary)
    reasons = (f"{said} " for said in details.reasons(summary))
    yield Paragraph([*reasons, Span("How this is decided", "soft", "#method")])
    yield from ranking.wide(summary.ranking, is_page=True)
    if summary.ranking:
        yield doc.Folded("Each rival in full", [Notes(ranking.findings(summary.ranking))])
    yield Facts(details.setup(report), "small")


def _evidence(report: Report, charts: Mapping[str, str]) -> Iterator[Block]:
    summary = report.summary
    if summary.scripted:
        yield Paragraph("A script played these episodes. No figure of a scripted arm is a model's.", "soft")
    columns = [*_charted_evidence(report, charts)]
    columns.append([Subsection("Side by side", [Table(tables.side_by_side(summary))])])
    if summary.grid:
        columns.append([Subsection("Mode or toolset?", details.mode_or_toolset(summary), "grid")])
    yield doc.Columns(columns)


def _charted_evidence(report: Report, charts: Mapping[str, str]) -> Iterator[list[Block]]:
    summary = report.summary
    note = (
        "The dot and line are the difference and its plain 95% interval. Beneath are the distinct questions, "
        "by their own difference: a larger circle is more of them."
    )
    note += " The band is your margin." if summary.margin else ""
    if not summary.no_verdict:
        yield _chart(
            charts.get("differences"), "Paired difference in accuracy", note, *details.accuracy(report)
        )
    note = (
        "All that was spent, with plain 95% intervals; to the left is less. An arm that gives up early "
        "looks cheap over all tasks, so the hollow dots should point the same way."
    )
    yield _chart(charts.get("ratios"), "Paired difference in cost", note, *details.changes(summary))
    note = (
        "With 95% intervals, and each arm's episodes in brackets. A kind has few questions: "
        "take a gap as a hint."
    )
    yield _chart(charts.get("kinds"), "Accuracy by kind of task", note, *map(Table, tables.by_kind(summary)))
    note = "A failure is classed by what its calls did."
    counts = Table(tables.results(report)), Table(tables.outcomes(summary))
    is_refused = any("flow_denied" in arm.calls for arm in summary.modes.values())
    unsaid = {"right": True, "unjudged": not summary.review, conduct.REFUSED_BY_FLOWS: not is_refused}
    classes = Facts([(name, said) for name, said in conduct.RESULTS.items() if not unsaid.get(name)], "small")
    yield [*_chart(charts["results"], "How the episodes went", note, *counts), classes]


def _costs(report: Report, charts: Mapping[str, str]) -> Iterator[list[Block]]:
    note = (
        "Every round-trip sends the instructions, definitions and earlier messages again. The totals are "
        "counted; the split of the input is partly estimated."
    )
    yield _chart(charts.get("causes"), "Tokens by cause", note, Table(tables.tokens_by_cause(report.summary)))
    note = "Each point is the median of the episodes that got that far, so later points rest on fewer."
    sizes = Table(tables.context_by_round_trip(report))
    yield _chart(charts.get("growth"), "The context's growth by round-trip", note, sizes)
    note = "An episode's time, and its parts. It depends on the machine and its load."
    note += " A script's time is not a model's." if report.summary.scripted else ""
    yield _chart(charts.get("latency"), "Latency", note, Table(tables.latency(report)))
    if conduct.tool_choices(report):
        said = details.never_called(report) or ["Each allowed tool was called in each arm that has tools."]
        rows, note = tables.tool_choices(report), "A definition costs tokens whether or not it is called."
        figures = doc.Folded("The figures", [Table(rows)], is_open=len(rows) <= _MOST_OPEN_ROWS)
        yield [
            doc.Figure("Tools that were never chosen", note, (), [*map(Paragraph, said), figures], "tools")
        ]


def _chart(svg: str | None, title: str, note: str, *figures: Block) -> list[Block]:
    """A chart above its figures as text, or nothing if the run has no such chart."""
    return [doc.Figure(title, note, [svg], [doc.Folded("The figures", figures)])] if svg else []


def _security(report: Report) -> Section:
    summary = report.summary
    gate = doc.marked(
        "Every call of a tool, in every mode, passes one gate. This is what the run was set to and what it "
        "met. `harness audit` tests whether the sandbox and the gate hold."
    )
    facts = Facts([*wording.describe_security(summary), *details.audit(report)])
    settings: list[Block] = [facts, Paragraph(gate, "soft small")]
    decisions = [Table(tables.gate_decisions(summary))] if summary.tasks else []
    return Section("Security", [doc.Columns([settings, decisions])], "security")
