"""The part of a report that follows conversations turn by turn. A run without any has none."""

from codemode_harness.report import costs
from codemode_harness.report.content import Report
from codemode_harness.report.document import Block, Columns, Figure, Folded, Paragraph, Rows, Section, Table
from codemode_harness.report.growth import charts
from codemode_harness.report.growth.figures import ArmGrowth, Context, Growth, by_turn
from codemode_harness.results import wording

_EVERY_TURN_UP_TO = 10
_CONTEXT = (
    "A turn's context is the input of its first request, as a mean over the conversations in which every arm "
    "reached that turn. Later turns rest on fewer and longer ones, so the mean can fall while each one grows."
)
_MARKS = (
    "A point's line starts where the same conversations stood a turn earlier. "
    "The shaded part is results of earlier turns, sent again, and is estimated."
)
_BILL = (
    "The bill so far is a mean over all tasks. A conversation that has ended adds no more, so the last "
    "figure is the arm's mean bill for a task, and an arm that stops early looks cheap."
)


def section(report: Report) -> list[Block]:
    """For a page: the charts, each above its figures."""
    if (growth := _with_usage(report)) is None:
        return []
    arms, figures = list(report.summary.modes), []
    if growth.compared:
        note = f"{_CONTEXT} {_MARKS}"
        rows = Folded("The figures", [Table(_context_rows(growth)), Table(_added_rows(growth))])
        figures.append([Figure("The context at each turn", note, [charts.context(growth, arms)], [rows])])
    rows = Folded("The figures", [Table(_bill_rows(growth))])
    figures.append([Figure("The bill so far", _BILL, [charts.bill(growth, arms)], [rows])])
    return [Section("Turn by turn", [Paragraph(_finding(growth)), Columns(figures)], "turns", "Turns")]


def tables(report: Report) -> list[Block]:
    """For a terminal or a record: the same figures, with only every fifth of the later turns."""
    if (growth := _with_usage(report)) is None:
        return []
    return [
        Table(_thinned(_context_rows(growth))),
        Paragraph(f"{_CONTEXT} {_finding(growth)}".strip() if growth.compared else ""),
        Table(_thinned(_bill_rows(growth))),
        Paragraph(_BILL),
    ]


def _with_usage(report: Report) -> Growth | None:
    growth = by_turn(report)
    return growth if growth and any(arm.spent for arm in growth.arms.values()) else None


def _finding(growth: Growth) -> str:
    # A share alone would flatter an arm whose long instructions swell the rest of its input.
    amounts = wording.listed(
        [
            f"{'about' if arm.is_input_whole else 'at least'} {sent.old_results:,.0f} tokens a task "
            f"in {label} ({sent.old_results / sent.tokens:.0%} of its input)"
            for label, arm in growth.arms.items()
            if (sent := arm.input_a_task).tokens
        ]
    )
    return amounts and f"Results of earlier turns, sent again, come to {amounts}."


def _context_rows(growth: Growth) -> Rows:
    def cell(context: Context) -> str:
        return f"{context.tokens:,.0f} (~{context.old_results:,.0f})"

    rows = [
        [f"turn {turn}", f"{count:,}", *(cell(arm.context[turn]) for arm in growth.arms.values())]
        for turn, count in growth.compared.items()
    ]
    return [["Context in tokens (~old results)", "Conversations", *growth.arms], *rows]


def _added_rows(growth: Growth) -> Rows:
    arms = growth.arms.values()
    rows = [
        [
            f"turn {turn}",
            *(f"{arm.added[turn]:+,.0f}" if turn in arm.added else wording.UNKNOWN for arm in arms),
        ]
        for turn in growth.compared
        if turn > 1
    ]
    return [["Growth since the turn before", *growth.arms], *rows]


def _bill_rows(growth: Growth) -> Rows:
    def cell(arm: ArmGrowth, turn: int) -> str:
        if (spent := arm.spent.get(turn)) is None:
            return wording.UNKNOWN
        amount = f"{spent.amount:,.0f}" if growth.basis == "tokens" else costs.amount(spent.amount, arm.price)
        return f"{'' if spent.is_whole else 'at least '}{amount} ({spent.reached:,})"

    turns = max((arm.spent for arm in growth.arms.values()), key=len)
    rows = [[f"turn {turn}", *(cell(arm, turn) for arm in growth.arms.values())] for turn in turns]
    what = "Tokens so far" if growth.basis == "tokens" else f"Cost so far, {growth.basis}"
    return [[f"{what} (episodes still going)", *growth.arms], *rows]


def _thinned(rows: Rows) -> Rows:
    return [
        row
        for place, row in enumerate(rows)
        if place <= _EVERY_TURN_UP_TO or place % 5 == 0 or place == len(rows) - 1
    ]
