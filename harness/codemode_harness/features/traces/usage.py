"""Reads a request's usage. Formats differ in their keys, and in whether the input includes cached tokens.

A vendor's own usage is read as `genai-prices` maps it. Any other key is read by the words in it.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from codemode_harness.features.traces.conversation import Tokens, fields_of

_MOST_TOKENS = 10**12
_OF_SPANS = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")
_APIS = (
    *(("openai", "chat"), ("openai", "responses")),
    *(("anthropic", "default"), ("aws", "default"), ("google", "default")),
)
"""The forms of usage that other vendors copy, as `genai-prices` names them."""
_UNITS = {
    "input_tokens": "input", "output_tokens": "output", "output_reasoning_tokens": "reasoning",
    "cache_read_tokens": "cached", "cache_write_tokens": "written",
    "cache_write_5m_tokens": "5m", "cache_write_1h_tokens": "1h",
}  # fmt: skip

_SIDES = ("input", "output")
_WORD = re.compile(r"\d+[a-z]?(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_INPUT = {"input", "prompt", "request", "in"}
_OUTPUT = {"output", "completion", "candidates", "response", "out"}
_CACHE = {"cache", "cached"}
_WRITE = {"write", "creation", "created"}
_REASONING = {"reasoning", "thoughts", "thought", "thinking"}
_PARTS = {
    "text", "image", "video", "document", "prediction", "accepted", "rejected", "tool", "use", "miss", "no",
    "uncached", "iterations", "message",
}  # fmt: skip
"""Words for a part of the input or output that has no rate of its own."""
_PADDING = {
    "token", "tokens", "count", "num", "details", "usage", "total", "ephemeral", "content", "read", "hit",
}  # fmt: skip
_KNOWN = _INPUT | _OUTPUT | _CACHE | _WRITE | _REASONING | _PARTS | _PADDING | {"5m", "1h"}
_NOT_COUNTS = {"cost", "costs", "price", "time", "duration", "latency", "seconds", "sec", "ms"}


class _Reading(NamedTuple):
    """What the keys of one form of usage mean."""

    summed: tuple[tuple[str, str], ...]
    """A vendor's keys, each with a count that it adds to."""
    named: tuple[tuple[str, str], ...]
    """Other keys, each with its count. Several may be spellings of one."""
    unread: tuple[str, ...]


def vendor_tokens(usage: Any) -> Tokens | None:
    """Read a response's `usage`."""
    return _tokens(dict(_leaves(fields_of(usage))), is_a_vendors=True)


def span_tokens(attributes: Mapping[str, Any]) -> Tokens | None:
    """Read a span's attributes, whose input includes the cached tokens, unless the counts show otherwise."""
    return _tokens({name: value for name, value in attributes.items() if name.startswith(_OF_SPANS)})


def langfuse_tokens(details: Any) -> Tokens | None:
    """Read Langfuse's usage, which counts each token under one key, unless its total shows otherwise."""
    fields = fields_of(details)
    if "id" in fields:  # The observation itself, as older versions have no other usage.
        fields = {name: value for name, value in fields.items() if name.lower().endswith("tokens")}
    return _tokens(dict(_leaves(fields)), are_apart=True)


def _leaves(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The values by their dotted paths. An item of a list goes by its texts, such as `{"ttl": "1h"}`."""
    for name, value in fields.items():
        if isinstance(value, list):
            items = map(fields_of, value)
            value = {".".join(text for text in one.values() if isinstance(text, str)): one for one in items}
        if isinstance(value, dict):
            yield from ((f"{name}.{path}", leaf) for path, leaf in _leaves(value))
        else:
            yield name, value


def _tokens(fields: dict[str, Any], *, is_a_vendors: bool = False, are_apart: bool = False) -> Tokens | None:
    values = {key: count for key, value in fields.items() if (count := _count(value)) is not None}
    reading = _reading(tuple(values), is_a_vendors)
    counts: dict[str, int] = {}
    for key, meaning in reading.named:
        counts[meaning] = max(values[key], counts.get(meaning, 0))
    for key, meaning in reading.summed:
        counts[meaning] = values[key] + counts.get(meaning, 0)
    # Gemini leaves out a count that is 0, as when a reply is blocked or is all thought.
    if "input" not in counts or not ("output" in counts or "total" in counts):
        return None
    read, output, total = counts["input"], counts.get("output", 0), counts.get("total")
    cached, reasoning, hour = counts.get("cached", 0), counts.get("reasoning", 0), counts.get("1h", 0)
    written, timed = counts.get("written", 0), counts.get("5m", 0) + hour
    if are_apart and total != read + output:
        read, output = (sum(values[key] for key in values if _side(key) == side) for side in _SIDES)
        # Some integrations repeat the sum of the timed writes.
        is_repeated = written == timed and total != read + output
        read, written = (read - timed, timed) if is_repeated else (read, written + timed)
    else:
        written = max(written, timed)
        # One request may write a prefix and read it too, so a vendor's two counts may overlap.
        least = max(cached, written) if reading.summed else cached + written
        if least > read or total == read + cached + written + output:
            read += cached + written
        if reasoning > output and not total:
            output += reasoning
    unread = tuple(key for key in reading.unread if values[key])
    if total and (rest := total - read - output) > 0:
        # Some servers count reasoning in the total alone.
        is_input = any(_side(key) == "input" for key in unread)
        read, output = (read + rest, output) if is_input else (read, output + rest)
    # No prompt is empty: a log that says 0 isn't counting.
    return Tokens(read, output, cached, written, min(output, reasoning), hour, unread) if read else None


def _count(value: Any) -> int | None:
    """A value as a count of tokens, if it is one. OTLP writes integers as text."""
    if type(value) in (int, float):
        return int(value) if 0 <= value < _MOST_TOKENS else None
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,12}", value) else None


@lru_cache(256)
def _reading(keys: tuple[str, ...], is_a_vendors: bool) -> _Reading:
    apis = _vendors() if is_a_vendors else []
    # A vendor's SDK may respell its keys, as Google's does.
    spelled = {_words(key): key for key in keys}
    fitting = ([(spelled[_words(key)], to) for key, to in api if _words(key) in spelled] for api in apis)
    whole = [api for api in fitting if {to for key, to in api if _meaning(key) == to} >= {*_SIDES}]
    summed = max(whole, key=len, default=[])
    taken = {name for mapping in summed for name in mapping}
    others = [(key, _meaning(key)) for key in keys if key not in taken]
    return _Reading(
        tuple(summed),
        tuple((key, meaning) for key, meaning in others if meaning and meaning not in taken),
        tuple(key for key, meaning in others if meaning is None),
    )


@cache
def _vendors() -> list[list[tuple[str, str]]]:
    """Each API's keys, with the counts that they add to. The library's own reader is too slow for a log."""
    from genai_prices.data import providers

    def dotted(path: Any) -> str:
        steps = [path] if isinstance(path, str) else path
        return ".".join(one if isinstance(one, str) else getattr(one.match, "equals", "") for one in steps)

    found = {(seller.id, api.api_flavor): api for seller in providers for api in seller.extractors or ()}
    return [
        [(dotted(one.path), _UNITS[one.dest]) for one in found[api].mappings if one.dest in _UNITS]
        for api in _APIS
        if api in found
    ]


@lru_cache(1024)
def _meaning(key: str) -> str | None:
    """The count that a key names, by its words. It is empty if the key adds nothing, and None if unknown."""
    words = _words(key)
    if not _counts_tokens(words):
        return ""
    # An image that a model makes has a rate of its own.
    if not words <= _KNOWN or ("image" in words and words & _OUTPUT):
        return None
    if words & _PARTS:
        return ""
    if words & _CACHE or words & {"5m", "1h"}:
        return next(iter(words & {"5m", "1h"}), "written" if words & _WRITE else "cached")
    if words & _REASONING:
        return "reasoning"
    return _side(key) or ("total" if "total" in words else None)


def _side(key: str) -> str:
    """Whether the key counts some of the input or of the output. It is empty if neither."""
    words = _words(key)
    if not _counts_tokens(words):
        return ""
    return "output" if words & (_OUTPUT | _REASONING) else "input" if words & (_INPUT | _CACHE) else ""


def _counts_tokens(words: frozenset[str]) -> bool:
    return not (words & _NOT_COUNTS or words <= {"request", "requests", "count", "num"})


@lru_cache(1024)
def _words(key: str) -> frozenset[str]:
    for prefix in _OF_SPANS:
        key = key.removeprefix(prefix)
    return frozenset(word.lower() for word in _WORD.findall(key))
