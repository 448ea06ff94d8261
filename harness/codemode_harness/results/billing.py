"""What an episode cost at a given price, with or without caching."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from codemode_harness.log.format import ArmRecord, Episode
from codemode_harness.models.prices import Price
from codemode_harness.records import Usage
from codemode_harness.results.pairs import Pair

Measure = Callable[[Episode], float]
"""What an episode spent. It is 0 unless every request's usage is known."""

CACHE_READ = 0.1
CACHE_WRITE = 1.25
"""Assumed where no price says otherwise: what such a token costs, as a share of a plain one."""
COMMON_PRICE = Price(input=3, output=15, cached=0.3)
"""Shows what a saving in tokens is worth where no price is known. It never decides."""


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
    """With only the caching that the server counted and the price names."""
    return _summed(price.with_caching, _counted_usage)


def cached(price: Price, *, is_counted: bool) -> Measure:
    """Where the price or the server's count of cached tokens is missing, it is assumed."""
    if price.cached is None:
        price = price.model_copy(
            update={"cached": CACHE_READ * price.input, "cache_write": CACHE_WRITE * price.input}
        )
    return _summed(price.with_caching, _counted_usage if is_counted else _likely_usage)


def _summed(charge: Callable[[Usage], float], usage: Callable[[Episode], Iterator[Usage]]) -> Measure:
    return lambda episode: sum(map(charge, usage(episode))) if known_tokens(episode) else 0


def _counted_usage(episode: Episode) -> Iterator[Usage]:
    return (request.usage for request in episode.requests)


def _likely_usage(episode: Episode) -> Iterator[Usage]:
    """As a warm cache would count it: the instructions and definitions, and then the last request."""
    before = None
    for request in episode.requests:
        tokens, sizes = request.usage.input_tokens or 0, request.characters
        if before is None:
            shared = sizes.get("instructions", 0) + sizes.get("definitions", 0)
            before = tokens * shared // max(1, sum(sizes.values()))
        yield Usage(
            input_tokens=tokens, cached_tokens=min(before, tokens), output_tokens=request.usage.output_tokens
        )
        before = tokens
