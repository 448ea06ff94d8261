"""Two arms' bills side by side: their ratio, what it assumes, and whether it shows a saving."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from codemode_harness.log.format import ArmRecord, Episode
from codemode_harness.models.prices import Price
from codemode_harness.records import Fees, Usage
from codemode_harness.results import billing, stats
from codemode_harness.results.billing import Measure, known_tokens
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.significance import SignificanceTest
from codemode_harness.results.summary import NO_RATIO, Assumption, CostMeasure, Money, Ratio

BillDoubt = Literal["chance", "usage", "giving_up", "phrasing"] | Assumption
"""Why a lower bill is no saving. An assumption is one that could reverse it."""
_OUTPUT_PRICES = (1, 8)
"""Output costs between these multiples of input for nine hosted models in ten."""


@dataclass(frozen=True)
class Bill:
    """How the spending of arms a and b is measured. Each ratio is b's over a's."""

    a: str
    b: str
    model: str
    """The first arm's. Where prices are assumed, both arms have it."""
    cached: Measure = billing.unknown
    uncached: Measure = billing.unknown
    assumes: tuple[Assumption, ...] = ()
    """What the run lacks, and the two measures take to be as is common."""
    fees: Mapping[str, Fees] = field(default_factory=dict)
    """The arms to whose every known cost the most that they are charged beside tokens is added."""

    @property
    def in_money(self) -> bool:
        return "prices" not in self.assumes

    @property
    def deciding(self) -> Measure:
        """The nearest measure to the real bill that assumes nothing."""
        return known_tokens if not self.in_money else self.uncached if self.assumes else self.cached

    @property
    def deciding_name(self) -> CostMeasure:
        return "tokens" if not self.in_money else "cost_without_caching" if self.assumes else "cost"

    def ratio(self, pairs: Sequence[Pair], cost: Measure) -> Ratio:
        """The ratios of totals and of the typical task, on the pairs in which both costs are known."""
        if not (totals := self.totals(pairs, cost)):
            return NO_RATIO
        of_totals, of_totals_ci = stats.ratio_of_totals(totals)
        ratios = [[of_b / of_a for of_a, of_b in costs] for costs in self._known_costs(pairs, cost)]
        ratio, ci = stats.typical_ratio(ratios) if ratios else (None, None)
        count = sum(map(len, ratios))
        return Ratio(ratio=ratio, ci=ci, of_totals=of_totals, of_totals_ci=of_totals_ci, pairs=count)

    def money(self, pairs: Sequence[Pair]) -> Money:
        """The ratios of cost, with and without caching, under what the bill `assumes`."""
        return Money(
            cost=self.ratio(pairs, self.cached), cost_without_caching=self.ratio(pairs, self.uncached)
        )

    def known(self, money: Money) -> Money:
        """Leave out the ratios that rest on an assumption."""
        if not self.in_money:
            return Money()
        return money.model_copy(update={"cost": NO_RATIO}) if self.assumes else money

    def totals(self, pairs: Iterable[Pair], cost: Measure) -> list[stats.Totals]:
        """What a and b spent on each template, in the pairs in which both costs are known."""
        known = self._known_costs(pairs, lambda episode: cost(_billed_part(episode)))
        return [(sum(of_a for of_a, _ in costs), sum(of_b for _, of_b in costs)) for costs in known]

    def count_known(self, pairs: Iterable[Pair]) -> int:
        """In how many of the pairs both costs are known."""
        return sum(map(len, self._known_costs(pairs, lambda episode: self.deciding(_billed_part(episode)))))

    def saves(self, arm: str, pairs: Iterable[Pair], cost: Measure) -> bool:
        """Whether the arm spent less in all than its rival, by however little."""
        excess = sum(of_b - of_a for of_a, of_b in self.totals(pairs, cost))
        return excess < 0 if arm == self.b else excess > 0

    def doubt_of_a_saving(
        self,
        arm: str,
        pairs: Sequence[Pair],
        solved: Sequence[Pair],
        test: SignificanceTest,
        comparisons: int,
    ) -> BillDoubt | None:
        """Why these pairs don't show that the arm's bill is the lower."""
        cost = self.deciding
        totals = self.totals(test.eligible(pairs), cost)
        rival_first = totals if arm == self.b else [(of_b, of_a) for of_a, of_b in totals]
        if not stats.shows_a_saving(rival_first, comparisons, is_sequential=test.is_sequential):
            return "chance"
        if not all(_has_usage(pair.episodes[arm]) for pair in pairs):
            return "usage"
        if not self.saves(arm, solved, cost):
            return "giving_up"
        for phrasing in {pair.phrasing for pair in pairs}:
            if not self.saves(arm, [pair for pair in pairs if pair.phrasing == phrasing], cost):
                return "phrasing"
        if all(self.saves(arm, some, measure) for measure in self._possible for some in (pairs, solved)):
            return None
        if not self.in_money:
            return "prices"
        return "cached_tokens" if "cached_tokens" in self.assumes else "cached_price"

    @cached_property
    def _possible(self) -> list[Measure]:
        """What the real bill might be, for lack of a price or a count. A saving must hold under each."""
        if self.in_money:
            return [self.cached] if self.assumes else []
        prices = [Price(input=1, output=output) for output in _OUTPUT_PRICES]
        is_counted = "cached_tokens" not in self.assumes
        cached = (billing.cached(price, is_counted=is_counted, model=self.model) for price in prices)
        return [*map(billing.uncached, prices), *cached]

    def _known_costs(self, pairs: Iterable[Pair], cost: Measure) -> list[list[tuple[float, float]]]:
        def spent(pair: Pair, arm: str) -> float:
            known, fees = cost(episode := pair.episodes[arm]), self.fees.get(arm)
            return known + billing.most_charged(fees, episode) if known and fees else known

        by_pair = by_template(pairs, lambda pair: (spent(pair, self.a), spent(pair, self.b)))
        return [known for costs in by_pair if (known := list(filter(all, costs)))]


@dataclass(frozen=True)
class Tariff:
    """How some arms' episodes are priced, on terms that they share."""

    cached: Measure
    uncached: Measure
    assumes: tuple[Assumption, ...]
    billed: frozenset[str]
    """The arms whose cost is what the vendor said that it charged."""


def bill_of(a: ArmRecord, b: ArmRecord, pairs: Sequence[Pair]) -> Bill:
    """The arms' bill. Two models' tokens differ in worth, so theirs is unknown unless both are priced."""
    tariff = tariff_of((a, b), pairs)
    if "prices" in tariff.assumes and a.model.name != b.model.name:
        return Bill(a.label, b.label, a.model.name)
    return Bill(a.label, b.label, a.model.name, tariff.cached, tariff.uncached, tariff.assumes)


def has_a_price(arm: ArmRecord, pairs: Sequence[Pair]) -> bool:
    """Whether its cost is known in money, by a price or from the vendor's bill."""
    return bool(arm.price) or billing.is_billed(None, _usages(arm, pairs))


def tariff_of(arms: Sequence[ArmRecord], pairs: Sequence[Pair]) -> Tariff:
    """The arms' tariff. Whatever one of them lacks is taken to be as is common."""
    usages = {arm.label: _usages(arm, pairs) for arm in arms}
    billed = frozenset(arm.label for arm in arms if billing.is_billed(arm.price, usages[arm.label]))
    is_priced = all(arm.price or arm.label in billed for arm in arms)
    billed = billed if is_priced else frozenset()
    cached: dict[str, Measure] = {}
    uncached: dict[str, Measure] = {}
    lacks: dict[Assumption, bool] = {"prices": not is_priced, "cached_price": False, "cached_tokens": False}
    for arm in arms:
        label, price = arm.label, arm.price or billing.COMMON_PRICE
        if label in billed:
            cached[label] = billing.as_billed(arm.price) if arm.price else billing.vendors_bill
            # A bill doesn't tell what the tokens would have cost without caching.
            uncached[label] = billing.uncached(arm.price) if arm.price else billing.unknown
            continue
        # Some servers leave out a count of 0, so one count in any of the model's arms is enough.
        alike = (usages[other.label] for other in arms if other.model.name == arm.model.name)
        is_counted = any(usage.cached_tokens is not None for some in alike for usage in some)
        cached[label] = billing.cached(price, is_counted=is_counted, model=arm.model.name)
        uncached[label] = billing.uncached(price)
        is_covered = all(map(price.covers, usages[label])) if is_counted else price.cached is not None
        lacks["cached_tokens"] |= not is_counted
        lacks["cached_price"] |= not is_covered
    assumes = tuple(name for name, is_lacking in lacks.items() if is_lacking)
    return Tariff(billing.by_arm(cached), billing.by_arm(uncached), assumes, billed)


def _usages(arm: ArmRecord, pairs: Sequence[Pair]) -> list[Usage]:
    return [request.usage for pair in pairs for request in pair.episodes[arm.label].requests]


def _billed_part(episode: Episode) -> Episode:
    """The episode without a last request that failed, whose unknown usage would hide the rest."""
    if episode.outcome not in billing.CUT_SHORT or len(episode.requests) < 2:
        return episode
    if episode.requests[-1].usage.input_tokens is not None:
        return episode
    return episode.model_copy(update={"requests": episode.requests[:-1]})


def _has_usage(episode: Episode) -> bool:
    usages = (request.usage for request in _billed_part(episode).requests)
    return all(usage.input_tokens is not None and usage.output_tokens is not None for usage in usages)


def definitions_share(a: ArmRecord, b: ArmRecord, pairs: Sequence[Pair]) -> float | None:
    """The share of the gap in tokens that would go if the dearer arm had the other's shorter definitions.

    Sending the definitions fewer times isn't counted, since that is what fewer round-trips save.
    """
    if a.model.name != b.model.name:
        return None
    known = [pair for pair in pairs if all(known_tokens(pair.episodes[arm.label]) for arm in (a, b))]
    sizes = []
    for arm in (a, b):
        episodes = [pair.episodes[arm.label] for pair in known]
        if (causes := billing.tokens_by_cause(episodes, arm.definition_tokens)) is None:
            return None
        requests = sum(len(episode.requests) for episode in episodes)
        sizes.append((sum(map(known_tokens, episodes)), requests, causes.definitions / requests))
    (fewer, _, short), (more, requests, long) = sorted(sizes)
    return min(1.0, max(0.0, requests * (long - short) / (more - fewer))) if more > fewer else None
