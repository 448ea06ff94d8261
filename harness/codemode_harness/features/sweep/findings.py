"""What a sweep found, in plain sentences that name each arm by what it is."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codemode_harness.features.sweep.summary import UNITS, BillRatio, BreakEven, Curve, SweepSummary, about
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.summary import Ratio
from codemode_harness.results.wording import listed
from codemode_harness.words import counted


class _Measure(NamedTuple):
    less: str
    same: str
    unknown: str


_APART = 1.25
"""Break-evens that are nearer than this factor differ by less than their interpolation can tell."""
_MONEY = _Measure("costs less", "cost the same", "bills")
_TOKENS = _Measure("takes fewer tokens", "take the same tokens", "tokens")


class Findings:
    """The sentences on a sweep that has at least one point."""

    def __init__(self, sweep: SweepSummary) -> None:
        self._sweep, self._unit = sweep, UNITS[sweep.vary]
        self._names = {label: arm.name for label, arm in sweep.points[0].modes.items()}

    def chief(self) -> list[str]:
        """Each break-even in money, and where an arm stops fitting the context."""
        curves = self._sweep.curves
        said = [self._crossing(one, one.bills, one.break_even_in_money, _MONEY) for one in curves]
        return [*map(capitalized, [*said, *self._overflows()])]

    def further(self) -> list[str]:
        """For each comparison: its break-even in tokens, why that in money differs, and what was left out."""
        return [
            " ".join(
                [
                    f"On a typical task, {self._crossing(one, one.tokens, one.break_even, _TOKENS)}",
                    *self._why_they_differ(one),
                    *self._failures(one),
                    *self._lower_bounds(one),
                ]
            )
            for one in self._sweep.curves
        ]

    def _at(self, values: Sequence[int]) -> str:
        *others, last = values
        return listed([*(f"{value:,}" for value in others), self._size(last)])

    def _size(self, value: int) -> str:
        return counted(value, self._unit.removesuffix("s"))

    def _crossing(
        self, curve: Curve, ratios: Sequence[Ratio | BillRatio], found: BreakEven | None, measure: _Measure
    ) -> str:
        a, b, points = self._names[curve.a], self._names[curve.b], self._sweep.points
        known = {point.value: one for point, one in zip(points, ratios, strict=True) if one.ratio is not None}
        if not known:
            return f"the {measure.unknown} of {b} and {a} can't be compared at any size."
        unsure = [f"{value:,}" for value, one in known.items() if not one.ci or one.ci[0] <= 1 <= one.ci[1]]
        what = f"the gap at {listed(unsure)}" if len(unsure) < len(known) else "that"
        doubt = f", though {what} could be chance" * bool(unsure)
        lower = [value for value, one in known.items() if (one.ratio or 0) < 1]
        if found:
            low, high = found.between
            place = f"about {self._size(about(found.value))} (somewhere between {low:,} and {high:,})"
            if found.crossings == 1:
                cheaper, dearer = (b, a) if found.cheaper_above == curve.b else (a, b)
                return f"{cheaper} {measure.less} than {dearer} above {place}{doubt}."
            others = listed([f"{value:,}" for value in known if value not in lower])
            return (
                f"{b} {measure.less} than {a} at {self._at(lower)} but not at {others}{doubt}. "
                f"They last cross at {place}."
            )
        if len(known) == len(points) > 1:
            where = f"at every size from {min(known):,} to {self._size(max(known))}"
        else:
            where = f"at {self._at(list(known))}"
        if all(one.ratio == 1 for one in known.values()):
            return f"{b} and {a} {measure.same} {where}."
        cheaper, dearer = (b, a) if lower else (a, b)
        return f"{cheaper} {measure.less} than {dearer} {where}{doubt}."

    def _why_they_differ(self, curve: Curve) -> Iterator[str]:
        """Name the largest of the three steps from a typical task's tokens to the bill."""
        points = list(zip(self._sweep.points, curve.tokens, curve.money, curve.bills, strict=True))
        chains = {
            point.value: [math.log(ratio) for ratio in chain if ratio]
            for point, tokens, money, bill in points
            if all(
                chain := (tokens.ratio, tokens.of_totals, money.cost_without_caching.of_totals, bill.ratio)
            )
        }
        places = [found.value for found in (curve.break_even, curve.break_even_in_money) if found]
        telling = [value for value, chain in chains.items() if (chain[0] < 0) != (chain[-1] < 0)]
        if not telling and places and max(places) > _APART * min(places):
            telling = [min(chains, key=lambda value: abs(math.log(value / places[0])))] if chains else []
        if not telling:
            return
        steps = [sum(chains[value][n + 1] - chains[value][n] for value in telling) for n in range(3)]
        toward_a = sum(steps) > 0
        arms = self._sweep.points[0].modes
        is_one_model = arms[curve.a].model == arms[curve.b].model
        causes = (
            "the largest tasks weigh most in a bill",
            "output costs more than input" if is_one_model else "the models' prices differ",
            "caching makes repeated input cheap",
        )
        cause = causes[steps.index(max(steps) if toward_a else min(steps))]
        favoured = self._names[curve.a if toward_a else curve.b]
        yield f"{capitalized(favoured)} does better in money than in tokens, mainly because {cause}."

    def _failures(self, curve: Curve) -> Iterator[str]:
        """Say where wrong answers left a point out. Overflows have a sentence of their own."""
        for point, tokens, bill in zip(self._sweep.points, curve.tokens, curve.bills, strict=True):
            arms = [point.modes[label] for label in (curve.a, curve.b)]
            is_left_out = bill.left_out == "failed" or not tokens.pairs
            failures = [
                f"{arm.name} failed {arm.episodes - arm.correct} of {arm.episodes}"
                for arm in arms
                if arm.correct is not None and arm.correct < arm.episodes
            ]
            overflowed = any(arm.outcomes.get("context_overflow") for arm in arms)
            if is_left_out and failures and not (overflowed and bill.left_out == "cut_short"):
                what = "the bills aren't" if tokens.pairs else "nothing is"
                yield (
                    f"At {self._size(point.value)} {what} compared, since {listed(failures)}: "
                    "failing early is no saving."
                )

    def _lower_bounds(self, curve: Curve) -> Iterator[str]:
        compared = [point for point, bill in zip(self._sweep.points, curve.bills, strict=True) if bill.ratio]
        for label in (curve.a, curve.b):
            bills = {point.value: point.modes[label].bill_per_thousand for point in compared}
            if at := [value for value, bill in bills.items() if bill and bill.is_at_least]:
                yield f"At {self._at(at)}, {self._names[label]} may cost more than its known bill."

    def _overflows(self) -> Iterator[str]:
        for label, value in self._sweep.stops_fitting.items():
            if value is not None:
                window = self._sweep.points[0].modes[label].context_window
                size = f" of {window:,} tokens" if window else ""
                yield f"{self._names[label]} stops fitting the context{size} at {self._size(value)}."
