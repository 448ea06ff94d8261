"""The first screen's table and its key. It has every figure that the headline and the outlook give."""

from collections.abc import Iterator

from codemode_harness.report.content import Report
from codemode_harness.report.document import Table
from codemode_harness.report.tables import change, mean, mean_tokens
from codemode_harness.results import wording
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.pairs import deciding_matches
from codemode_harness.results.summary import ArmSummary, Comparison, Deciding, Summary

_MARK = "✓"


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

    def table(self) -> Table:
        summary = self._summary
        money = f", in {numbers.currency(summary.pricing.currency)}" if summary.pricing else ""
        seconds, bill = "Seconds: median, slowest 5%", f"Bill for 1,000 tasks{money}"
        rows, arms = [["", "Accuracy", "Round-trips", "Tokens", seconds, bill]], []
        for label, arm in summary.modes.items() if summary.tasks else ():
            rows.append(
                [f"{capitalized(arm.name)} ({label}){f' {_MARK}' * (label in self._offered)}", *_own(arm)]
            )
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
        # A change that the arms didn't cause would be quoted all the same.
        seconds = found.seconds.ratio if found.seconds and not self._summary.unfair_seconds else None
        spent = [change(one.round_trips.of_totals), tokens, change(seconds), bill]
        return [f"  against {self._summary.modes[one.a].name}", self._gap(one, found), *spent]

    def _gap(self, one: Comparison, found: Deciding) -> str:
        if one.verdict is None or found.accuracy is None:
            return "no verdict"
        bounds = numbers.points_range(found.accuracy, self._summary.margin)
        return bounds if found.difference is None else f"{numbers.points(found.difference)} ({bounds})"

    def _key(self) -> Iterator[str]:
        summary, changes = self._summary, {label: found for label, (_, found) in self._changes.items()}
        if self._offered:
            yield f"{_MARK} Recommended."
        if pricing := summary.pricing:
            yield f"Bills are {pricing.basis}."
        elif any(arm.input_tokens for arm in summary.modes.values()):
            yield "The bills are unknown without a price for each model."
        if changes and self._could_choose:
            yield "The changes' ranges are those that decide."
        uncached = {
            label: change(one.ratio, one.ratio_ci)
            for label, one in changes.items()
            if one.ratio and one.measure != "tokens" and not one.decides_on_the_bill
        }
        if uncached and self._could_choose:
            yield f"Without caching, which decides: {self._each(uncached)}."
        if most := {label: change(one.ratio_at_most) for label, one in changes.items() if one.ratio_at_most}:
            yield f"With the most that its maker may add, the change is {self._each(most)}."
        if scopes := {one.scope for one in changes.values() if one.scope}:
            one_scope = len(scopes) == 1 and all(one.scope for one in changes.values())
            yield f"Changes are {scopes.pop() if one_scope else 'on the tasks that can be compared'}."
        yield from self._judging()
        if summary.unfair_seconds:
            yield f"The seconds aren't comparable: {summary.unfair_seconds}."

    def _each(self, figures: dict[str, str]) -> str:
        if len(self._changes) == 1:
            return next(iter(figures.values()))
        return wording.listed([f"{figure} for {label}" for label, figure in figures.items()])

    def _judging(self) -> Iterator[str]:
        """Who judged the tasks that have no key, and what is known without judging them all."""
        if (review := self._summary.review) is None:
            return
        labelled = sum(judge.model_labelled for judge in review.judges)
        by_a_person = review.disputed + review.spot_checks - review.pending - review.left_to_a_model
        counts = {
            "judged by a person": by_a_person,
            "model-labelled": labelled,
            "yet to judge": review.pending,
        }
        said = wording.listed([f"{count:,} {what}" for what, count in counts.items() if count > 0])
        yield f"Of {review.unkeyed:,} with no answer key: {said or 'none judged'}."
        gaps = [found.difference for one, found in self._changes.values() if one.verdict]
        if None in gaps:
            yield "A range allows for any judgement."
        elif gaps and any(arm.correct is None for arm in self._summary.modes.values()):
            yield "Only answers that differ make a gap, so it is known though accuracy isn't."


def _offered(summary: Summary) -> list[str]:
    """The arms that the headline offers, if there are several."""
    if summary.ranking is None or summary.recommendation.choice:
        return []
    chosen = [one for one in summary.ranking.rivals if one.recommended]
    beaten = {arm for one in chosen for arm in one.beats}
    return [one.arm for one in chosen if one.arm not in beaten] or [one.arm for one in chosen]


def _own(arm: ArmSummary) -> list[str]:
    accuracy = seconds = bill = wording.UNKNOWN
    if arm.accuracy is not None:
        # A script's accuracy is no sample, so it has no interval.
        accuracy = numbers.accuracy(arm.accuracy, None if arm.scripted else arm.accuracy_ci)
    if arm.latency:
        seconds = f"{numbers.seconds(arm.latency.median)}, {numbers.seconds(arm.latency.p95)}"
    if amount := arm.bill_per_thousand:
        bill = "at least " * amount.is_at_least + numbers.money(amount.value)
    return [accuracy, mean(arm, arm.round_trips), mean_tokens(arm), seconds, bill]
