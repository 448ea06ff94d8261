"""A comparison's report for a terminal, without and with `--full`."""

from collections.abc import Iterator

from codemode_harness.report import document as doc
from codemode_harness.report import growth, tables
from codemode_harness.report.comparison import details, ranking
from codemode_harness.report.comparison.first_screen import first_screen, title
from codemode_harness.report.content import Report
from codemode_harness.report.document import Block, Facts, Table
from codemode_harness.results import wording
from codemode_harness.results.caveats import the_rest


def brief(report: Report, more: str, point: str) -> Iterator[Block]:
    yield from (doc.Title(title(report.summary, point)), first_screen(report))
    rest = the_rest(report.summary)
    yield Facts([("More", f"Reasons and tables{rest and f', with {rest}'}: {more}")] if more else [])


def full(report: Report, point: str) -> Iterator[Block]:
    summary = report.summary
    yield from (doc.Title(title(summary, point)), first_screen(report))
    yield details.on_intervals(summary)
    yield Facts(doc.labelled("Why", details.reasons(summary)))
    yield details.notes(summary)
    yield Facts(details.setup(report))
    yield from ranking.narrow(summary.ranking)
    yield Facts(doc.labelled("Rival", ranking.findings(summary.ranking)))
    if summary.tasks:
        yield Table(tables.side_by_side(summary))
        yield from details.money(report)
        yield from (*details.accuracy(report), *details.changes(summary), *details.mode_or_toolset(summary))
        yield from map(Table, tables.by_kind(summary))
        for rows in (tables.tokens_by_cause, tables.outcomes, tables.gate_decisions):
            yield Table(rows(summary))
        yield from growth.tables(report)
    yield from details.exposed(summary)
    yield Facts([*wording.describe_security(summary), *details.audit(report)])
