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
    """None for two models unless both have a price, since their tokens are worth different amounts."""
    is_priced = bool(a.price and b.price)
    if not is_priced and a.model.name != b.model.name:
        return None
    prices = {arm.label: arm.price or COMMON_PRICE for arm in (a, b)}
    is_counted = {arm.label: billing.server_counts_its_cache(arm, (a, b), pairs) for arm in (a, b)}
    is_missing: dict[Assumption, bool] = {
        "prices": not is_priced,
        "cached_price": any(price.cached is None for price in prices.values()),
        "cached_tokens": not all(is_counted.values()),
    }
    return Bills(
        a.label,
        b.label,
        billing.by_arm({arm: billing.cached(prices[arm], is_counted=is_counted[arm]) for arm in prices}),
        billing.by_arm({arm: billing.uncached(price) for arm, price in prices.items()}),
        tuple(name for name, missing in is_missing.items() if missing),
    )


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
