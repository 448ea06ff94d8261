"""One episode's bill: what its tokens cost, with or without caching, and what they were spent on."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from codemode_harness.log.format import ArmRecord, Episode, RequestRecord
from codemode_harness.log.storage import Run
from codemode_harness.models.prices import Price, Purchase, Rates, least_cached_tokens, stated_prices
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Fees, Usage
from codemode_harness.results.pairs import Pair
from codemode_harness.results.summary import TokensByCause
from codemode_harness.results.wording import listed
from codemode_harness.words import counted

Measure = Callable[[Episode], float]
"""What an episode spent. It is 0 unless every request's usage is known."""

CACHE_READ = 0.1
CACHE_WRITE = 1.25
"""What such a token costs as a share of a plain one, where no price says otherwise."""
COMMON_PRICE = Price(input=3, output=15, cached=0.3)
"""The price that shows what a saving in tokens is worth where none is known. It never decides."""
CUT_SHORT = ("context_overflow", "timeout", "bad_reply")
"""The outcomes of an episode whose last request may have failed."""
_FREE_TOOLS = re.compile("tool_search.*|web_fetch|program")
"""The vendors' built-in tools that cost only their tokens. The last is OpenAI's programmatic tool calling."""
_Rates = TypeVar("_Rates", bound=Rates)


def known_tokens(episode: Episode) -> int:
    """The episode's input and output tokens. It is 0 unless all are known."""
    tokens = 0
    for usage in _counted_usage(episode):
        if usage.input_tokens is None or usage.output_tokens is None:
            return 0
        tokens += usage.input_tokens + usage.output_tokens
    return tokens


def unknown(_: Episode) -> float:
    """The measure of a cost that can't be known."""
    return 0


def uncounted(arm: ArmRecord, episodes: Iterable[Episode]) -> str | None:
    """What the arm is charged for beside tokens, as a phrase. No measure includes it."""
    charges = [arm.product.uncounted] if arm.product and arm.product.uncounted else []
    if used := _unpriced_tools(episodes):
        uses = counted(sum(used.values()), "use")
        charges.append(f"{uses} of the vendor's {listed(sorted(used))}")
    return ", and ".join(charges) or None


def fees(arm: ArmRecord, episodes: Iterable[Episode]) -> Fees | None:
    """The ceiling on what is `uncounted`, if it has one."""
    return arm.product.fees if arm.product and not _unpriced_tools(episodes) else None


def most_charged(rates: Fees, episode: Episode) -> float:
    """The most that the episode is charged beside tokens, in US dollars."""
    blocks = len(episode.blocks)
    turns = min(blocks, len(episode.turns) or 1)
    rest = rates.call * len(episode.calls) + rates.second * episode.seconds
    return rates.turn * turns + rates.block * blocks + rest * bool(blocks)


def most_charged_in_all(arm: ArmRecord, episodes: Sequence[Episode]) -> float | None:
    rates = fees(arm, episodes)
    return sum(most_charged(rates, episode) for episode in episodes) if rates else None


def _unpriced_tools(episodes: Iterable[Episode]) -> dict[str, int]:
    return {name: uses for name, uses in vendor_tools(episodes).items() if not _FREE_TOOLS.fullmatch(name)}


def vendor_tools(episodes: Iterable[Episode]) -> Counter[str]:
    """How often each of the vendor's built-in tools was used."""
    return Counter(
        name for episode in episodes for request in episode.requests for name in request.vendor_tools
    )


def context(request: RequestRecord) -> int | None:
    """The size of the request's prompt, which its input tokens may hold several times."""
    return request.usage.input_tokens and request.usage.input_tokens // request.passes


def by_arm(measures: Mapping[str, Measure]) -> Measure:
    """Each arm's own measure. A summary asks for an episode's cost many times, so it is worked out once."""
    known: dict[int, tuple[float, Episode]] = {}

    def measure(episode: Episode) -> float:
        if id(episode) not in known:  # The episode is kept, so that no other gets its id.
            known[id(episode)] = measures[episode.arm](episode), episode
        return known[id(episode)][0]

    return measure


def uncached(price: Price) -> Measure:
    return _summed(price.without_caching, _counted_usage)


def as_billed(price: Price) -> Measure:
    """The vendor's bill or else the cost with only the caching that is both counted and priced."""
    by_rates = _summed(price.with_caching, _counted_usage)
    return lambda episode: (price.listing and vendors_bill(episode)) or by_rates(episode)


def vendors_bill(episode: Episode) -> float:
    """What the vendor charged, in US dollars. It is 0 unless the vendor stated what each request cost."""
    amounts = [request.usage.billed for request in episode.requests]
    return 0 if None in amounts else sum(filter(None, amounts))


def is_billed(price: Price | None, usages: Sequence[Usage]) -> bool:
    """Whether the vendor's bill is the cost of these requests, which then needs no rate and no count."""
    if price and not price.listing:
        return False
    known = (usage for usage in usages if usage.input_tokens is not None)
    return any(usage.billed for usage in usages) and all(usage.billed is not None for usage in known)


def total_cost(price: Price | None, usages: Sequence[Usage]) -> float | None:
    """What the requests cost, with caching. None where that would rest on an assumption."""
    if is_billed(price, usages):
        return sum(usage.billed or 0 for usage in usages)
    if price and all(map(price.covers, usages)) and any(usage.cached_tokens is not None for usage in usages):
        return sum(map(price.with_caching, usages))
    return None


def cached(price: Price, *, is_counted: bool, model: str = "") -> Measure:
    """The cost with caching. Where the price or the count of cached tokens is missing, it is assumed."""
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
    """The usage that a warm cache would count: the instructions and definitions, and then the last request.

    A prefix of fewer than `least` tokens isn't cached.
    """
    before = None
    for request in episode.requests:
        tokens, sizes = context(request) or 0, request.characters
        if before is None:
            shared = sizes.get("instructions", 0) + sizes.get("definitions", 0)
            before = tokens * shared // max(1, sum(sizes.values()))
        prefix = min(before, tokens)
        read, sent = prefix * request.passes if prefix >= least else 0, request.usage.input_tokens or 0
        yield Usage(input_tokens=sent, output_tokens=request.usage.output_tokens, cached_tokens=read)
        before = tokens


def tokens_by_cause(episodes: Iterable[Episode], definition_tokens: int | None) -> TokensByCause | None:
    totals: Counter[str] = Counter()
    is_known, definitions_estimated = False, False
    for episode in episodes:
        totals["output"] += sum(request.usage.output_tokens or 0 for request in episode.requests)
        for parts in input_by_cause(episode.requests, definition_tokens):
            definitions_estimated |= parts["definitions"] != (definition_tokens or 0)
            totals.update(parts)
            is_known = True
    if not (is_known or totals["output"]):
        return None
    estimated = ["instructions", *["definitions"] * definitions_estimated, "question", "results", "replayed"]
    causes = ("instructions", "definitions", "question", "results", "replayed", "output")
    return TokensByCause(
        **{cause: totals[cause] for cause in causes},
        estimated=tuple(cause for cause in estimated if totals[cause]),
    )


def input_by_cause(
    requests: Iterable[RequestRecord], definition_tokens: int | None
) -> Iterator[defaultdict[str, int]]:
    """Split by cause the input of each request of one conversation, where it was counted.

    The growth from one request to the next is known, and so is the definitions' size, from one request with
    them and one without. Within those, tokens are shared out by characters.
    """
    parts: defaultdict[str, int] = defaultdict(int)
    previous: RequestRecord | None = None
    before = 0
    for request in requests:
        if (tokens := request.usage.input_tokens) is None:
            continue
        # The growth says nothing where either count holds the prompt more than once.
        if previous is None or tokens < before or max(request.passes, previous.passes) > 1:
            parts = defaultdict(int, _first_by_cause(tokens, request, definition_tokens))
        else:
            parts = parts.copy()
            for cause, grown in _growth_by_cause(tokens - before, request, previous).items():
                parts[cause] += grown
        parts["definitions"] += parts.pop("loaded", 0)  # A vendor's search loaded them.
        previous, before = request, tokens
        yield parts


def without_examples(pair: Pair, arms: Iterable[ArmRecord]) -> Pair:
    """These arms' episodes as if no request had held the worked examples, whose tokens are estimated."""
    return replace(
        pair, episodes={arm.label: _without_examples(pair.episodes[arm.label], arm) for arm in arms}
    )


def _without_examples(episode: Episode, arm: ArmRecord) -> Episode:
    first = next((one for one in episode.requests if one.usage.input_tokens is not None), None)
    if not (arm.example_characters and first and first.characters.get("instructions")):
        return episode
    instructions = _first_by_cause(first.usage.input_tokens or 0, first, arm.definition_tokens)[
        "instructions"
    ]
    each_pass = (
        instructions * min(1, arm.example_characters / first.characters["instructions"]) / first.passes
    )

    def shorter(request: RequestRecord) -> RequestRecord:
        usage, tokens = request.usage, round(each_pass * request.passes)
        if usage.input_tokens is None:
            return request
        # They stand at the start of a request, which is the part that is cached.
        uncached = max(0, tokens - (usage.cached_tokens or 0))
        left = Usage(
            input_tokens=max(0, usage.input_tokens - tokens),
            cached_tokens=usage.cached_tokens and max(0, usage.cached_tokens - tokens),
            cache_write_tokens=usage.cache_write_tokens and max(0, usage.cache_write_tokens - uncached),
            hour_write_tokens=usage.hour_write_tokens and max(0, usage.hour_write_tokens - uncached),
            output_tokens=usage.output_tokens,
        )
        if usage.billed and (whole := COMMON_PRICE.with_caching(usage)):
            left = left.model_copy(update={"billed": usage.billed * COMMON_PRICE.with_caching(left) / whole})
        sizes = Counter(request.characters) - Counter(instructions=arm.example_characters)
        return request.model_copy(update={"usage": left, "characters": dict(sizes)})

    return episode.model_copy(update={"requests": tuple(map(shorter, episode.requests))})


def _first_by_cause(tokens: int, request: RequestRecord, definitions: int | None) -> dict[str, int]:
    definitions = definitions and definitions * request.passes
    if definitions is None or definitions > tokens:
        return _shared_out(tokens, request.characters)
    others = {cause: size for cause, size in request.characters.items() if cause != "definitions"}
    return _shared_out(tokens - definitions, others) | {"definitions": definitions}


def _growth_by_cause(tokens: int, request: RequestRecord, previous: RequestRecord) -> dict[str, int]:
    sizes, earlier = request.characters.items(), previous.characters
    added = {cause: grown for cause, size in sizes if (grown := size - earlier.get(cause, 0)) > 0}
    written = 0 if previous.trimmed else previous.usage.output_tokens or 0
    if "question" in added:  # Thinking isn't replayed once the user has spoken again.
        written -= previous.usage.reasoning_tokens or 0
    # The last reply's own count is the best measure of its replay, unless it included unreplayed thinking.
    if not request.retold and 0 < written <= min(tokens, added.get("replayed", 0)) and len(added) > 1:
        del added["replayed"]
        return _shared_out(tokens - written, added) | {"replayed": written}
    return _shared_out(tokens, added or {"replayed": 1})


def _shared_out(tokens: int, sizes: Mapping[str, int]) -> dict[str, int]:
    whole = sum(sizes.values())
    if not whole:
        return {"instructions": tokens}
    parts = {cause: tokens * size // whole for cause, size in sizes.items()}
    parts[max(sizes, key=sizes.__getitem__)] += tokens - sum(parts.values())
    return parts


def reprice(run: Run, given: Sequence[str]) -> Run:
    """The run at the prices `given`, as for `--price`. A list price is the one that held when it began."""
    header = run.header
    options, day = header.settings.get("provider_options", {}), datetime.fromisoformat(header.started)
    models = {arm.model.name: Purchase(_addresses(arm.model), options, day) for arm in header.arms}
    user, names = header.user, set(models)
    if user:
        names.add(user.model.name)
        # A price that names no model is the arms', so the user's model is among them only if it is named.
        if any(text.rpartition("=")[0] == user.model.name for text in given):
            models.setdefault(user.model.name, Purchase(_addresses(user.model), day=day))
    prices = stated_prices(given, models)
    if user:
        user = user.model_copy(update={"price": prices.get(user.model.name, user.price)})
    arms = tuple(
        arm.model_copy(update={"price": prices.get(arm.model.name, arm.price)}) for arm in header.arms
    )
    kept = [
        text for text in header.settings.get("price", ()) if text.rpartition("=")[0] in names - prices.keys()
    ]
    header = header.model_copy(
        update={"arms": arms, "user": user, "settings": header.settings | {"price": [*kept, *given]}}
    )
    return replace(run, header=header, notes=(*run.notes, "The price was set after the run."))


def _addresses(model: ModelInfo) -> list[str]:
    return [server for server in (model.server or "").split(", ") if "://" in server]
