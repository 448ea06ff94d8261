"""The first screen's table and its key. It has every figure that the headline and the outlook give."""

from collections.abc import Iterator

from codemode_harness.report.content import Report
from codemode_harness.report.document import Table
from codemode_harness.report.tables import change, mean, mean_tokens
from codemode_harness.results import wording
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.pairs import deciding_matches
from codemode_harness.results.review import wording as review
from codemode_harness.results.summary import ArmSummary, Comparison, Deciding, Speed, Summary

_OFFERED = "✓"
_LONGEST_NAME_TO_REPEAT = 20
_MOST_RIVALS_TO_NAME = 3


class Overview:
    """A row for each arm and, under each rival's, its change from the first arm by the ranges that decide."""

    def __init__(self, report: Report) -> None:
        summary = self._summary = report.summary
        matches = [(a.label, b.label) for a, b in deciding_matches(report.run.header.arms)]
        ruled = [one for one in summary.comparisons if (one.a, one.b) in matches]
        shown = ruled or report.contests or summary.comparisons
        self._changes = {
            one.b: (one, one.deciding) for one in shown if one.a == shown[0].a and one.deciding is not None
        }
        self._could_choose = bool(ruled) and not summary.no_verdict
        self._offered = _offered(summary)
        self._judged_mark = review.mark(summary, report.run)
        self._who_judged = review.key(summary, report.run)

    def table(self) -> Table:
        summary = self._summary
        money = f", in {numbers.currency(summary.pricing.currency)}" if summary.pricing else ""
        seconds = "Seconds: median / slowest 5%"
        bill = f"Bill for 1,000 {wording.task_noun(summary)}s{money}"
        rows, arms = [["", "Accuracy", "Round-trips", "Tokens", seconds, bill]], []
        for label, arm in summary.modes.items() if summary.tasks else ():
            name = f"{_OFFERED} " * (label in self._offered) + f"{capitalized(arm.name)} ({label})"
            rows.append([name, *_own(arm, self._judged_mark)])
            arms.append(label)
            if label in self._changes:
                rows.append(self._change(*self._changes[label]))
                arms.append("")
        return Table(rows, arms=arms)

    def key(self) -> str:
        return " ".join(self._key()) if self._summary.tasks else ""

    def _change(self, one: Comparison, found: Deciding) -> list[str]:
        tokens, bill = change(one.tokens.of_totals), change(found.bill_ratio)
        if found.decides_on_the_bill:
            bill = change(found.ratio, found.ratio_ci)
        elif found.measure == "tokens":
            tokens = change(found.ratio, found.ratio_ci)
        spent = [change(one.round_trips.of_totals), tokens, _speed(found.seconds), bill]
        name = self._summary.modes[one.a].name
        against = name if len(name) <= _LONGEST_NAME_TO_REPEAT else one.a
        return [f"  against {against}", self._gap(one, found), *spent]

    def _gap(self, one: Comparison, found: Deciding) -> str:
        if one.verdict is None or found.accuracy is None:
            return "no verdict"
        bounds = numbers.points_range(found.accuracy, self._summary.margin)
        gap = bounds if found.difference is None else f"{numbers.points(found.difference)} ({bounds})"
        return _marked(gap, self._judged_mark)

    def _key(self) -> Iterator[str]:
        summary, changes = self._summary, {label: found for label, (_, found) in self._changes.items()}
        if self._offered:
            yield f"{_OFFERED} Recommended."
        if pricing := summary.pricing:
            yield f"Bills are {pricing.basis}."
            bills = [arm.bill_per_thousand for arm in summary.modes.values() if arm.input_tokens]
            if any(bill and bill.is_at_least for bill in bills):
                yield '"At least" marks a bill that is partly unknown, as its change is.'
            if None in bills:
                yield "A model with no price has no bill."
        elif any(arm.input_tokens for arm in summary.modes.values()):
            yield "The bills are unknown without a price for each model."
        if any(self._pays_more_for_fewer_tokens(*one) for one in self._changes.values()):
            yield "Fewer tokens can cost more, since output is dear and cached input is cheap."
        if changes and self._could_choose:
            yield "Brackets give likely ranges. That of a change allows for every doubt too, and decides."
        uncached = {
            label: change(one.ratio, one.ratio_ci)
            for label, one in changes.items()
            if one.ratio_ci and one.measure != "tokens" and not one.decides_on_the_bill
        }
        if uncached and self._could_choose:
            yield f"Without caching, which decides: {self._each(uncached)}."
        if most := {label: change(one.ratio_at_most) for label, one in changes.items() if one.ratio_at_most}:
            yield f"With the most that its maker may add, the change is {self._each(most)}."
        if scopes := {one.scope for one in changes.values() if one.scope}:
            one_scope = len(scopes) == 1 and all(one.scope for one in changes.values())
            scope = scopes.pop() if one_scope else "on the tasks that allow it"
            yield f"Accuracy and cost are compared {scope}."
        if summary.unfair_seconds:
            yield f"The seconds aren't comparable: {summary.unfair_seconds}."
        yield from filter(None, [self._who_judged])

    def _pays_more_for_fewer_tokens(self, one: Comparison, found: Deciding) -> bool:
        is_one_model = self._summary.modes[one.a].model == self._summary.modes[one.b].model
        return is_one_model and (one.tokens.of_totals or 1) < 1 < (found.bill_ratio or 1)

    def _each(self, figures: dict[str, str]) -> str:
        if len(self._changes) == 1:
            return next(iter(figures.values()))
        if len(figures) == len(self._changes) > _MOST_RIVALS_TO_NAME:
            return f"{', '.join(figures.values())}, in the rows' order"
        return wording.listed([f"{figure} for {label}" for label, figure in figures.items()])


def _offered(summary: Summary) -> list[str]:
    """The arms that the headline offers, if there are several."""
    if summary.ranking is None or summary.recommendation.choice:
        return []
    chosen = [one for one in summary.ranking.rivals if one.recommended]
    beaten = {arm for one in chosen for arm in one.beats}
    return [one.arm for one in chosen if one.arm not in beaten] or [one.arm for one in chosen]


def _marked(cell: str, mark: str) -> str:
    figure, bracket, rest = cell.partition(" (")
    return figure + mark + bracket + rest


def _speed(found: Speed | None) -> str:
    """The change in the median, or why there is none. One that the arms didn't cause would be quoted too."""
    if found and found.finding in ("unclear", "unfair"):
        return found.finding
    return change(found.ratio if found else None)


def _own(arm: ArmSummary, judged_mark: str) -> list[str]:
    accuracy, seconds, bill = review.unknown_accuracy(arm), wording.UNKNOWN, wording.UNKNOWN
    if arm.accuracy is not None:
        # A script's accuracy is no sample, so it has no interval.
        accuracy = numbers.accuracy(arm.accuracy, None if arm.scripted else arm.accuracy_ci)
    if arm.latency:
        seconds = f"{numbers.seconds(arm.latency.median)} / {numbers.seconds(arm.latency.p95)}"
    if amount := arm.bill_per_thousand:
        bill = "at least " * amount.is_at_least + numbers.money(amount.value)
    return [_marked(accuracy, judged_mark), mean(arm, arm.round_trips), mean_tokens(arm), seconds, bill]
