"""Split an arm's tokens by what caused them. The parts add up to the provider's own totals.

The growth from one request to the next is known, and so is the definitions' size, from one request with
them and one without. Within those, tokens are shared out by characters.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from codemode_harness.log.format import ArmRecord, Episode, Request
from codemode_harness.records import Usage
from codemode_harness.results.billing import COMMON_PRICE
from codemode_harness.results.summary import TokensByCause


def tokens_by_cause(episodes: Iterable[Episode], definition_tokens: int | None) -> TokensByCause | None:
    totals: Counter[str] = Counter()
    is_known, definitions_estimated = False, False
    for episode in episodes:
        totals["output"] += sum(request.usage.output_tokens or 0 for request in episode.requests)
        for parts in input_by_cause(episode.requests, definition_tokens):
            definitions_estimated |= parts["definitions"] != (definition_tokens or 0)
            totals += parts
            is_known = True
    if not (is_known or totals["output"]):
        return None
    estimated = ["instructions", *["definitions"] * definitions_estimated, "question", "results", "replayed"]
    causes = ("instructions", "definitions", "question", "results", "replayed", "output")
    return TokensByCause(
        **{cause: totals[cause] for cause in causes},
        estimated=tuple(cause for cause in estimated if totals[cause]),
    )


def input_by_cause(requests: Iterable[Request], definition_tokens: int | None) -> Iterator[Counter[str]]:
    """For each request of one conversation whose input was counted."""
    parts: Counter[str] = Counter()
    previous: Request | None = None
    for request in requests:
        if (tokens := request.usage.input_tokens) is None:
            continue
        if previous is None or tokens < parts.total():
            parts = _first(tokens, request, definition_tokens)
        else:
            parts = parts + _growth(tokens - parts.total(), request, previous)
        previous = request
        yield parts


def without_examples(episode: Episode, arm: ArmRecord) -> Episode:
    """The episode as if no request had held the worked examples, whose tokens are estimated."""
    first = next((one for one in episode.requests if one.usage.input_tokens is not None), None)
    if not (arm.example_characters and first and first.characters.get("instructions")):
        return episode
    instructions = _first(first.usage.input_tokens or 0, first, arm.definition_tokens)["instructions"]
    tokens = round(instructions * min(1, arm.example_characters / first.characters["instructions"]))

    def shorter(request: Request) -> Request:
        usage = request.usage
        if usage.input_tokens is None:
            return request
        # They stand at the start of a request, which is the part that is cached.
        uncached = max(0, tokens - (usage.cached_tokens or 0))
        left = Usage(
            input_tokens=max(0, usage.input_tokens - tokens),
            cached_tokens=usage.cached_tokens and max(0, usage.cached_tokens - tokens),
            cache_write_tokens=usage.cache_write_tokens and max(0, usage.cache_write_tokens - uncached),
            output_tokens=usage.output_tokens,
        )
        if usage.billed and (whole := COMMON_PRICE.with_caching(usage)):
            left = left.model_copy(update={"billed": usage.billed * COMMON_PRICE.with_caching(left) / whole})
        sizes = Counter(request.characters) - Counter(instructions=arm.example_characters)
        return request.model_copy(update={"usage": left, "characters": dict(sizes)})

    return episode.model_copy(update={"requests": tuple(map(shorter, episode.requests))})


def _first(tokens: int, request: Request, definitions: int | None) -> Counter[str]:
    if definitions is None or definitions > tokens:
        return _shared(tokens, request.characters)
    others = {cause: size for cause, size in request.characters.items() if cause != "definitions"}
    return _shared(tokens - definitions, others) + Counter(definitions=definitions)


def _growth(tokens: int, request: Request, previous: Request) -> Counter[str]:
    added = Counter(request.characters) - Counter(previous.characters)
    written = 0 if previous.trimmed else previous.usage.output_tokens or 0
    # The last reply's own count is the best measure of its replay, unless it included unreplayed thinking.
    if not request.retold and 0 < written <= min(tokens, added["replayed"]) and len(added) > 1:
        del added["replayed"]
        return _shared(tokens - written, added) + Counter(replayed=written)
    return _shared(tokens, added or {"replayed": 1})


def _shared(tokens: int, sizes: Mapping[str, int]) -> Counter[str]:
    whole = sum(sizes.values())
    if not whole:
        return Counter(instructions=tokens)
    parts = Counter({cause: tokens * size // whole for cause, size in sizes.items()})
    parts[max(sizes, key=sizes.__getitem__)] += tokens - parts.total()
    return parts
