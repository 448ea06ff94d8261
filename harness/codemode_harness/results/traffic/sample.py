"""The drawn conversations as a sample of the traffic, and what they show of its ratio of costs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Self

from codemode_harness.log.format import Recorded, Traffic
from codemode_harness.results import billing, stats
from codemode_harness.results.billing import Measure
from codemode_harness.results.cost import Bill
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.summary import CostMeasure

LIGHT = 0.8
"""A reader is told of a sample that is lighter than this."""
LEAST_WEIGHT = 0.5
"""A sample lighter than this may have missed a whole kind of dear conversation, so it shows no change."""
_DEAREST = 20
"""One conversation in this many, the largest, stands in for the weight that a sample lacks."""
_SAME_RATE = 1.25
"""Production's cost a token is taken to be the run's if it is within this factor."""


def traffic_interval(
    totals: Sequence[stats.Totals],
    sizes: Sequence[float],
    weight: float,
    alpha: float = stats.ALPHA,
    comparisons: int = 1,
    *,
    is_sequential: bool = False,
) -> stats.Interval:
    """The interval of the traffic's ratio of costs, from two or more conversations of these recorded sizes.

    `weight` is their mean size over the traffic's. A long tail is mostly under-drawn, and the sample's own
    interval then misses too often. So this also spans the one that it would have if its largest
    conversations made up the weight that it lacks.
    """
    samples = [totals]
    if weight < 1:
        largest = set(sorted(range(len(sizes)), key=sizes.__getitem__)[-math.ceil(len(sizes) / _DEAREST) :])
        times = 1 + sum(sizes) * (1 / weight - 1) / sum(sizes[at] for at in largest)
        samples.append(
            [(a * times, b * times) if at in largest else (a, b) for at, (a, b) in enumerate(totals)]
        )
    intervals = (
        stats.ratio_of_totals(some, alpha, comparisons, is_sequential=is_sequential)[1] for some in samples
    )
    ends = [end for interval in intervals for end in interval or ()] + [1.0] * (weight < LEAST_WEIGHT)
    return min(ends), max(ends)


@dataclass(frozen=True)
class Sample:
    """Two arms on the drawn conversations that both finished at a known cost."""

    one: PairedComparison
    traffic: Traffic
    groups: Sequence[Sequence[Pair]]
    """The pairs, by template."""

    @classmethod
    def of(cls, one: PairedComparison, traffic: Traffic) -> Self:
        known = (pair for pair in one.pairs if pair.task.recorded and one.bill.count_known([pair]))
        return cls(one, traffic, by_template(known, lambda pair: pair))

    @cached_property
    def pairs(self) -> list[Pair]:
        return [pair for group in self.groups for pair in group]

    @cached_property
    def is_enough(self) -> bool:
        return len(self.groups) >= stats.FEWEST_TEMPLATES

    @cached_property
    def weight(self) -> float:
        """Its conversations' mean size over the traffic's. Deleted, lost and missed ones all show in it."""
        traffic = self.traffic
        if whole := traffic.tokens if self._has_tokens else traffic.requests:
            usual = whole / traffic.conversations
        else:
            usual = fmean(map(self._size, self._drawn))
        return fmean(map(self._size, _recorded(self.pairs))) / usual

    @cached_property
    def measures(self) -> dict[CostMeasure, Measure]:
        """The measures of cost that may be production's, by name. The likeliest is first."""
        bill = self.one.bill
        if not bill.in_money:
            return {"tokens": bill.deciding}
        found = {name: one for name, one in self._cachings() if bill.totals(self.pairs, one)}
        rates = {name: rate for name, one in found.items() if (rate := self.rate(one))}
        if not (rates and (paid := self.paid)):
            return found
        if "cost" in rates and _apart(paid, rates["cost"]) <= _SAME_RATE:
            return {"cost": bill.cached}
        # A rate that no caching explains comes of other prices or another currency.
        if not min(rates.values()) / _SAME_RATE <= paid <= max(rates.values()) * _SAME_RATE:
            return found
        nearest = min(rates, key=lambda name: _apart(paid, rates[name]))
        return {nearest: found[nearest]} | found

    @property
    def measure(self) -> Measure:
        return next(iter(self.measures.values()))

    @property
    def paid(self) -> float | None:
        """What a million tokens cost in production."""
        traffic = self.traffic
        return 1e6 * traffic.cost / traffic.tokens if traffic.cost and traffic.tokens else None

    def rate(self, measure: Measure) -> float | None:
        """What a million tokens cost in the first arm, by this measure."""
        cost, tokens = (
            sum(of_a for of_a, _ in self.one.bill.totals(self.pairs, one))
            for one in (measure, billing.known_tokens)
        )
        return 1e6 * cost / tokens if cost and tokens else None

    def _cachings(self) -> Iterator[tuple[CostMeasure, Measure]]:
        """The cost with the run's own caching, with none, and with a warm cache."""
        bill = self.one.bill
        if not bill.assumes:
            yield "cost", bill.cached
        yield "cost_without_caching", bill.uncached
        warm = {
            arm.label: billing.cached(arm.price, is_counted=False, model=arm.model.name)
            if arm.price
            else billing.unknown
            for arm in self.one.arms
        }
        yield "cost_with_assumed_caching", bill.cached if bill.assumes else billing.by_arm(warm)

    def ratio(self, pairs: Sequence[Pair]) -> float:
        """b's cost over a's on some of the pairs."""
        return stats.ratio_of_totals(self.one.bill.totals(pairs, self.measure))[0]

    def interval(
        self, alpha: float = stats.ALPHA, comparisons: int = 1, bill: Bill | None = None
    ) -> stats.Interval:
        ends: list[float] = []
        bill = bill or self.one.bill
        for measure in self.measures.values():
            known = [(group, own) for group in self.groups if (own := bill.totals(group, measure))]
            if len(known) > 1:  # With a price of zero for cached input, some may have cost nothing.
                sizes = [sum(map(self._size, _recorded(group))) for group, _ in known]
                totals, looks = [own[0] for _, own in known], self.one.test.is_sequential
                ends += traffic_interval(totals, sizes, self.weight, alpha, comparisons, is_sequential=looks)
        return min(ends), max(ends)

    def _size(self, was: Recorded) -> float:
        return (was.tokens or 0) if self._has_tokens else was.requests

    @cached_property
    def _drawn(self) -> list[Recorded]:
        return _recorded(self.one.planned)

    @cached_property
    def _has_tokens(self) -> bool:
        """Whether sizes can be in tokens, which follow the cost more closely than requests do."""
        return all(was.tokens for was in self._drawn) and bool(
            self.traffic.tokens or not self.traffic.requests
        )


def doubt_of_a_saving(one: PairedComparison, arm: str, bill: Bill, traffic: Traffic | None) -> str | None:
    """Why the arm's saving in the run isn't one on the traffic, as the end of a sentence."""
    if traffic is None or not (sample := Sample.of(one, traffic)).is_enough:
        return None
    low, high = sample.interval(stats.SAVING_ALPHA, one.comparisons, bill)
    if high < 1 if arm == one.b else low > 1:
        return None
    return "but that isn't yet shown of the traffic that the tasks were drawn from."


def _recorded(pairs: Sequence[Pair]) -> list[Recorded]:
    return [pair.task.recorded for pair in pairs if pair.task.recorded]


def _apart(one: float, other: float) -> float:
    return max(one / other, other / one)
