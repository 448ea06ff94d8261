"""Two arms' bills set against each other, and how much of a saving is only shorter definitions."""

from collections.abc import Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord
from codemode_harness.results import billing
from codemode_harness.results.billing import COMMON_PRICE, Measure, known_tokens
from codemode_harness.results.pairs import Pair
from codemode_harness.results.ratios import cost_ratio
from codemode_harness.results.summary import NO_RATIO, Assumption, Money
from codemode_harness.results.token_causes import tokens_by_cause


@dataclass(frozen=True)
class Bills:
    a: str
    b: str
    cached: Measure
    uncached: Measure
    assumes: tuple[Assumption, ...]
    model: str
    """The first arm's. Where prices are assumed, both arms have it."""

    def ratios(self, pairs: Sequence[Pair]) -> Money:
        return Money(
            cost=cost_ratio(self.a, self.b, pairs, self.cached),
            cost_without_caching=cost_ratio(self.a, self.b, pairs, self.uncached),
        )

    def known(self, ratios: Money) -> Money:
        """Without the ratios that rest on an assumption."""
        if "prices" in self.assumes:
            return Money()
        return ratios.model_copy(update={"cost": NO_RATIO}) if self.assumes else ratios


def bills(a: ArmRecord, b: ArmRecord, pairs: Sequence[Pair]) -> Bills | None:
    """None for two models unless both have a price or a bill, since their tokens differ in worth."""
    usages = {
        arm.label: [request.usage for pair in pairs for request in pair.episodes[arm.label].requests]
        for arm in (a, b)
    }
    is_billed = {arm.label: billing.is_billed(arm.price, usages[arm.label]) for arm in (a, b)}
    is_priced = all(arm.price or is_billed[arm.label] for arm in (a, b))
    if not is_priced and a.model.name != b.model.name:
        return None
    cached: dict[str, Measure] = {}
    uncached: dict[str, Measure] = {}
    is_missing: dict[Assumption, bool] = {
        "prices": not is_priced,
        "cached_price": False,
        "cached_tokens": False,
    }
    for arm in (a, b):
        label, price = arm.label, arm.price or COMMON_PRICE
        if is_priced and is_billed[label]:
            cached[label] = billing.as_billed(arm.price) if arm.price else billing.vendors_bill
            # A bill doesn't tell what the tokens would have cost without caching.
            uncached[label] = billing.uncached(arm.price) if arm.price else lambda _: 0
            continue
        is_counted = billing.server_counts_its_cache(arm, (a, b), pairs)
        cached[label] = billing.cached(price, is_counted=is_counted, model=arm.model.name)
        uncached[label] = billing.uncached(price)
        is_missing["cached_tokens"] |= not is_counted
        is_covered = all(map(price.covers, usages[label])) if is_counted else price.cached is not None
        is_missing["cached_price"] |= not is_covered
    assumes = tuple(name for name, missing in is_missing.items() if missing)
    return Bills(a.label, b.label, billing.by_arm(cached), billing.by_arm(uncached), assumes, a.model.name)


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
        if (causes := tokens_by_cause(episodes, arm.definition_tokens)) is None:
            return None
        requests = sum(len(episode.requests) for episode in episodes)
        sizes.append((sum(map(known_tokens, episodes)), requests, causes.definitions / requests))
    (fewer, _, short), (more, requests, long) = sorted(sizes)
    return min(1.0, max(0.0, requests * (long - short) / (more - fewer))) if more > fewer else None
