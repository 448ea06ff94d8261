"""What an episode cost at a given price, with or without caching."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from codemode_harness.log.format import ArmRecord, Episode
from codemode_harness.models.cache_limits import least_cached_tokens
from codemode_harness.models.prices import Price, Rates
from codemode_harness.records import Usage
from codemode_harness.results.pairs import Pair

Measure = Callable[[Episode], float]
"""What an episode spent. It is 0 unless every request's usage is known."""

CACHE_READ = 0.1
CACHE_WRITE = 1.25
"""Assumed where no price says otherwise: what such a token costs, as a share of a plain one."""
COMMON_PRICE = Price(input=3, output=15, cached=0.3)
"""Shows what a saving in tokens is worth where no price is known. It never decides."""
_Rates = TypeVar("_Rates", bound=Rates)


def known_tokens(episode: Episode) -> int:
    counts = [
        n for request in episode.requests for n in (request.usage.input_tokens, request.usage.output_tokens)
    ]
    return 0 if None in counts else sum(filter(None, counts))


def server_counts_its_cache(arm: ArmRecord, arms: Iterable[ArmRecord], pairs: Iterable[Pair]) -> bool:
    """Some servers leave out a count of 0, so one count in any of the model's arms is enough."""
    labels = [other.label for other in arms if other.model.name == arm.model.name]
    requests = (request for pair in pairs for label in labels for request in pair.episodes[label].requests)
    return any(request.usage.cached_tokens is not None for request in requests)


def by_arm(measures: Mapping[str, Measure]) -> Measure:
    return lambda episode: measures[episode.arm](episode)


def uncached(price: Price) -> Measure:
    return _summed(price.without_caching, _counted_usage)


def as_billed(price: Price) -> Measure:
    """As the vendor billed it or else with only the caching that the server counted and the price names."""
    by_rates = _summed(price.with_caching, _counted_usage)
    return lambda episode: (price.listing and vendors_bill(episode)) or by_rates(episode)


def vendors_bill(episode: Episode) -> float:
    """In US dollars. It is 0 unless the vendor stated what each request cost."""
    amounts = [request.usage.billed for request in episode.requests]
    return 0 if None in amounts else sum(filter(None, amounts))


def is_billed(price: Price | None, usages: Sequence[Usage]) -> bool:
    """Whether the vendor's bill is the cost of these requests, which then needs no rate and no count."""
    if price and not price.listing:
        return False
    counted = (usage for usage in usages if usage.input_tokens is not None)
    return any(usage.billed for usage in usages) and all(usage.billed is not None for usage in counted)


def total_cost(price: Price | None, usages: Sequence[Usage]) -> float | None:
    """With caching. None where that would rest on an assumption."""
    if is_billed(price, usages):
        return sum(usage.billed or 0 for usage in usages)
    if price and all(map(price.covers, usages)) and any(usage.cached_tokens is not None for usage in usages):
        return sum(map(price.with_caching, usages))
    return None


def cached(price: Price, *, is_counted: bool, model: str = "") -> Measure:
    """Where the price or the server's count of cached tokens is missing, it is assumed."""
    price = _with_cache_rates(price).model_copy(update={"tiers": tuple(map(_with_cache_rates, price.tiers))})
    least = least_cached_tokens(model)
    return _summed(
        price.with_caching, _counted_usage if is_counted else lambda one: _likely_usage(one, least)
    )


def _with_cache_rates(rates: _Rates) -> _Rates:
    if rates.cached is not None:
        return rates
    write = CACHE_WRITE * rates.input if rates.cache_write is None else rates.cache_write
    return rates.model_copy(update={"cached": CACHE_READ * rates.input, "cache_write": write})


def _summed(charge: Callable[[Usage], float], usage: Callable[[Episode], Iterator[Usage]]) -> Measure:
    return lambda episode: sum(map(charge, usage(episode))) if known_tokens(episode) else 0


def _counted_usage(episode: Episode) -> Iterator[Usage]:
    return (request.usage for request in episode.requests)


def _likely_usage(episode: Episode, least: int) -> Iterator[Usage]:
    """As a warm cache would count it: the instructions and definitions, and then the last request.

    A prefix of fewer than `least` tokens isn't cached.
    """
    before = None
    for request in episode.requests:
        tokens, sizes = request.usage.input_tokens or 0, request.characters
        if before is None:
            shared = sizes.get("instructions", 0) + sizes.get("definitions", 0)
            before = tokens * shared // max(1, sum(sizes.values()))
        prefix = min(before, tokens)
        yield request.usage.model_copy(update={"cached_tokens": prefix if prefix >= least else 0})
        before = tokens
