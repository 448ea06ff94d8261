"""The report's tables, as rows of text. The first row of each is its heading."""

from collections.abc import Callable

from codemode_harness.log.format import OUTCOMES
from codemode_harness.report import conduct, costs
from codemode_harness.report.content import Report
from codemode_harness.report.document import Rows
from codemode_harness.results import wording
from codemode_harness.results.display import numbers
from codemode_harness.results.pairs import deciding_matches
from codemode_harness.results.review.wording import unknown_accuracy
from codemode_harness.results.summary import ArmSummary, Comparison, Figures, Interval, Ratio, Summary
from codemode_harness.runtime.gate.calls import REFUSED

CAUSES = {
    "instructions": "instructions, examples",
    "definitions": "definitions",
    "question": "the user's words",
    "results": "tool results",
    "replayed": "replayed replies",
    "output": "output",
}


def side_by_side(summary: Summary) -> Rows:
    """The counts behind the first screen's table, with a column for each arm."""
    arms, k = list(summary.modes.values()), summary.repeats
    is_judged = any(arm.correct is not None for arm in arms)
    has_cached = any(arm.cached_tokens is not None for arm in arms)
    has_reasoning = any(arm.reasoning_tokens for arm in arms)
    lines: list[tuple[bool, str, Callable[[ArmSummary], str]]] = [
        (is_judged, "Accuracy", accuracy),
        (is_judged and k > 1, f"  pass^{k}", lambda a: f"{a.pass_k[-1]:.0%}" if len(a.pass_k) == k else "-"),
        (any(arm.pauses for arm in arms), "Pauses a task", lambda arm: mean(arm, arm.pauses)),
        (True, "Tool calls a task", lambda arm: mean(arm, arm.tool_calls)),
        (True, "Tokens a task", mean_tokens),
        (True, "  input tokens", lambda arm: _tokens(arm, arm.input_tokens)),
        (has_cached, "  of them, cached", lambda arm: _tokens(arm, arm.cached_tokens)),
        (True, "  output tokens", lambda arm: _tokens(arm, arm.output_tokens)),
        (has_reasoning, "  of them, reasoning", lambda arm: _tokens(arm, arm.reasoning_tokens)),
        (is_judged, "Round-trips a right answer", lambda arm: _per_correct(arm, "round_trips", ",.1f")),
        (is_judged, "Tokens a right answer", lambda arm: _per_correct(arm, "tokens", ",.0f")),
    ]
    return [["", *summary.modes], *([name, *map(cell, arms)] for is_shown, name, cell in lines if is_shown)]


def tokens_by_cause(summary: Summary) -> Rows:
    def cell(arm: ArmSummary, cause: str) -> str:
        if arm.tokens_by_cause is None:
            return wording.UNKNOWN
        mark = "~" if cause in arm.tokens_by_cause.estimated else ""
        return f"{mark}{getattr(arm.tokens_by_cause, cause) / arm.episodes:,.0f}"

    arms = summary.modes.values()
    rows = [[title, *(cell(arm, cause) for arm in arms)] for cause, title in CAUSES.items()]
    is_known = any(arm.tokens_by_cause for arm in arms)
    return [["Tokens a task (~ estimated)", *summary.modes], *(rows if is_known else [])]


def phrasings(comparison: Comparison) -> Rows:
    def share(accuracy: float | None) -> str:
        return "-" if accuracy is None else f"{accuracy:.0%}"

    rows = [
        [str(number), share(one.accuracy_a), share(one.accuracy_b), one.verdict or "-"]
        for number, one in enumerate(comparison.phrasings, start=1)
    ]
    return [["Phrasing", comparison.a, comparison.b, "Verdict"], *rows]


def outcomes(summary: Summary) -> Rows:
    arms = list(summary.modes.values())
    counts = {str(name): [arm.outcomes.get(name, 0) for arm in arms] for name in OUTCOMES}
    counts["step_limit"] = [arm.outcomes.get("step_limit", 0) - arm.stalls for arm in arms]
    counts["stalled"] = [arm.stalls for arm in arms]
    return [["Outcome", *summary.modes], *_nonzero(counts)]


def gate_decisions(summary: Summary) -> Rows:
    arms = list(summary.modes.values())
    decisions = ("ok", "tool_error", "timeout", "replayed", "dry_run", "abandoned", *REFUSED)
    counts = {
        f"refused: {name}" if name in REFUSED else name: [arm.calls.get(name, 0) for arm in arms]
        for name in decisions
    }
    rows = [["Calls at the gate", *summary.modes], *_nonzero(counts)]
    if any(arm.searches for arm in arms):
        rows.append(["searches (not a suite's tool)", *(f"{arm.searches:,}" for arm in arms)])
    return rows


def by_kind(summary: Summary) -> list[Rows]:
    """Accuracy, and then round-trips, calls and tokens, for each kind of task. None if there is only one."""

    def spent(one: Figures) -> str:
        return f"{mean(one, one.round_trips)} / {mean(one, one.tool_calls)} / {mean_tokens(one)}"

    def rows(title: str, cell: Callable[[Figures], str]) -> Rows:
        return [
            [title, *summary.modes],
            *([kind, *(cell(arm.by_kind[kind]) for arm in arms)] for kind in kinds),
        ]

    arms = list(summary.modes.values())
    kinds = list(arms[0].by_kind)
    both = [rows("Accuracy by kind", accuracy), rows("Round-trips / calls / tokens", spent)]
    return both if len(kinds) > 1 else []


def changes(one: Comparison) -> Rows:
    """One comparison's changes in round-trips, tokens and money, each with its plain 95% interval."""
    money, basis = costs.money(one), costs.basis_of(one)
    measures = {
        "Round-trips": (one.round_trips, one.both_correct.round_trips),
        "Tokens": (one.tokens, one.both_correct.tokens),
        f"Bill{basis}": (money.cost, money.both_correct.cost),
        "  without caching": (money.cost_without_caching, money.both_correct.cost_without_caching),
    }
    right = f"On the {one.both_correct.round_trips.pairs:,} where {wording.both_right(one)}"
    rows = [
        [name, total_change(overall), total_change(both), change(overall.ratio, overall.ci)]
        for name, (overall, both) in measures.items()
        if overall.of_totals
    ]
    return [[f"{one.b} against {one.a}", "In all (95%)", right, "Typical task"], *rows]


def change(ratio: float | None, ci: Interval | None = None) -> str:
    """A ratio as a change in percent, with its range."""
    if ratio is None:
        return "-"
    return numbers.change(ratio) + (f" ({numbers.change_range(ci)})" if ci else "")


def total_change(ratio: Ratio) -> str:
    return change(ratio.of_totals, ratio.of_totals_ci)


def accuracy_against(report: Report) -> list[Rows]:
    """For each arm that others are set against: their gaps in accuracy, with the one p that decides."""
    found: dict[str, Rows] = {}
    matches = [(a.label, b.label) for a, b in deciding_matches(report.run.header.arms)]
    # The first screen has the choices against the first arm, and not those within a further model.
    further = {a for a, _ in matches if a != matches[0][0]}
    # A script's accuracy is no sample, so it has no interval or p.
    for one in (one for one in report.summary.comparisons if one.verdict):
        heading = [f"Accuracy against {one.a}", "Gap in points", "Plain 95% interval", "p"]
        gap = "-" if one.difference is None else numbers.points(one.difference)
        row = [one.b, gap, wording.signed_range(one.difference_ci), wording.p_value(one.adjusted_p_value)]
        if one.a in further:
            heading.append("Advice")
            row.append(_advised(one) if (one.a, one.b) in matches else "-")
        found.setdefault(one.a, [heading]).append(row)
    return list(found.values())


def _advised(one: Comparison) -> str:
    if one.choice is None:
        return "no choice"
    return ("stay" if one.choice == one.a else "switch") + ", on cost" * (one.choice != one.verdict)


def results(report: Report) -> Rows:
    counts = conduct.results(report)
    rows = {result: [arm[result] for arm in counts.values()] for result in conduct.RESULTS}
    return [["Episodes", *counts], *_nonzero(rows)]


def tool_choices(report: Report) -> Rows:
    choices = conduct.tool_choices(report)
    tools = dict.fromkeys(tool for made in choices.values() for tool in made)

    def cell(calls: int | None) -> str:
        return "-" if calls is None else f"{calls:,}" if calls else "never"

    rows = [[tool, *(cell(made.get(tool)) for made in choices.values())] for tool in tools]
    return [["Calls by tool", *choices], *rows]


def latency(report: Report) -> Rows:
    arms = [conduct.latency(report.episodes(label)) for label in report.summary.modes]
    rows = [
        [part, *(" / ".join(map(wording.duration, arm.get(part, ()))) or "-" for arm in arms)]
        for part in conduct.TIMES
    ]
    return [["p50 / p95", *report.summary.modes], *rows]


def context_by_round_trip(report: Report) -> Rows:
    arms = [conduct.context_by_round_trip(report.episodes(label)) for label in report.summary.modes]
    rows = [
        [f"round-trip {n}", *("{:,.0f} ({})".format(*arm[n]) if n in arm else "-" for arm in arms)]
        for n in sorted({n for arm in arms for n in arm})
    ]
    return [["Median tokens (episodes)", *report.summary.modes], *rows]


def accuracy(figures: Figures) -> str:
    if figures.accuracy is None:
        return unknown_accuracy(figures)
    return f"{numbers.percent(figures.accuracy)} ({figures.correct}/{figures.episodes})"


def _nonzero(counts: dict[str, list[int]]) -> Rows:
    return [[name.replace("_", " "), *(f"{n:,}" for n in row)] for name, row in counts.items() if any(row)]


def mean_tokens(figures: Figures) -> str:
    known = [count for count in (figures.input_tokens, figures.output_tokens) if count is not None]
    return _tokens(figures, sum(known) if known else None)


def mean(figures: Figures, total: int) -> str:
    return f"{total / figures.episodes:.1f}" if figures.episodes else "-"


def _tokens(figures: Figures, total: int | None) -> str:
    return wording.UNKNOWN if total is None else f"{_at_least(figures)}{total / figures.episodes:,.0f}"


def _per_correct(arm: ArmSummary, field: str, form: str) -> str:
    if arm.per_correct is None:
        return "-"
    value = getattr(arm.per_correct, field)
    return (
        wording.UNKNOWN
        if value is None
        else f"{'' if field == 'round_trips' else _at_least(arm)}{value:{form}}"
    )


def _at_least(figures: Figures) -> str:
    return "at least " if figures.unknown_usage else ""
