"""Reads a request's usage."""

import re
from collections.abc import Mapping
from typing import Any

from codemode_harness.features.traces.conversation import Tokens, fields_of

_USAGE_NAMES = {
    "input": "input input_tokens prompt_tokens prompt prompt_token_count",
    "output": "output output_tokens completion_tokens completion candidates_token_count",
    "total": "total total_tokens total_token_count",
    "cached": "cache_read_input_tokens prompt_tokens_details.cached_tokens "
    "input_tokens_details.cached_tokens cache_read.input_tokens prompt_details.cache_read "
    "input_cached_tokens input_cache_read input_tokens.cached "
    "cached_tokens cached_input_tokens cached_content_token_count prompt_cache_hit_tokens "
    "details.cache_read_tokens details.cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens cache_creation.input_tokens prompt_details.cache_write "
    "input_cache_creation prompt_tokens_details.cache_write_tokens details.cache_write_tokens "
    "details.cache_creation_input_tokens",
    "reasoning": "completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens "
    "completion_details.reasoning output_reasoning_tokens output_reasoning reasoning_tokens "
    "reasoning.output_tokens thoughts_token_count details.reasoning_tokens",
}
_ANTHROPIC = ("cache_read_input_tokens", "cache_creation_input_tokens")
_OF_SPANS = re.compile(r"(?:gen_ai\.usage|llm\.token_count|llm\.usage|ai\.usage)\.(.+)")
_MOST_TOKENS = 10**12


def _plain(name: str) -> str:
    """A name in the form in which promptTokens equals prompt_tokens."""
    return name.replace("_", "").lower()


_MEANINGS = {_plain(name): meaning for meaning, names in _USAGE_NAMES.items() for name in names.split()}


def vendor_tokens(usage: Any) -> Tokens | None:
    """Read a response's `usage`. Anthropic's input leaves out the cache, and `prompt_tokens` never does."""
    fields = fields_of(usage)
    inner = {f"{name}.{key}": count for name, one in fields.items() for key, count in fields_of(one).items()}
    apart = "prompt_tokens" not in fields and any(name in fields for name in _ANTHROPIC)
    return _tokens(_counts(fields | inner), cache_is_apart=apart)


def span_tokens(attributes: Mapping[str, Any]) -> Tokens | None:
    named = {found[1]: count for name, count in attributes.items() if (found := _OF_SPANS.match(name))}
    return _tokens(_counts(named), cache_is_apart=False)


def langfuse_tokens(details: Any) -> Tokens | None:
    """Read Langfuse's usage, which counts each token under one name, unless its total shows otherwise."""
    counts = _counts(fields_of(details))
    apart = counts.get("total") != counts.get("input", 0) + counts.get("output", 0)
    if apart and "output" in counts and "total" not in counts:
        counts["output"] += counts.get("reasoning", 0)
    return _tokens(counts, cache_is_apart=apart)


def _counts(fields: Mapping[str, Any]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for name, value in fields.items():
        if (meaning := _MEANINGS.get(_plain(name))) and (count := _count(value)) is not None:
            counts[meaning] = max(count, counts.get(meaning, 0))
    return counts


def _count(value: Any) -> int | None:
    """A value as a count of tokens, if it is one. OTLP writes integers as text."""
    if isinstance(value, str) and re.fullmatch("[0-9]{1,12}", value):
        return int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < _MOST_TOKENS else None


def _tokens(counts: Mapping[str, int], *, cache_is_apart: bool) -> Tokens | None:
    if "input" not in counts or "output" not in counts:
        return None
    cached, written = counts.get("cached", 0), counts.get("cache_write", 0)
    read = counts["input"]
    # Left out of the input, the cache would be taken for output below.
    is_in_total_alone = counts.get("total") == read + cached + written + counts["output"]
    if cache_is_apart or is_in_total_alone or cached + written > read:
        read += cached + written
    # Some servers count reasoning in the total alone.
    output = max(counts["output"], counts.get("total", 0) - read)
    # No prompt is empty: a log that says 0 isn't counting.
    return Tokens(read, output, cached, written, min(output, counts.get("reasoning", 0))) if read else None
