"""A request's usage, as the servers that speak Chat Completions report it."""

import math
from typing import Any

from codemode_harness.models.replies import mapping, token_count
from codemode_harness.records import Usage

_OWN_CACHE_COUNTS = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")


def chat_usage(body: dict[str, Any], *, is_openrouter: bool = False) -> Usage:
    usage = mapping(body.get("usage"))
    # Other gateways state a `cost` too, in a unit of their own.
    billed = _billed(usage) if is_openrouter or "is_byok" in usage else None
    prompt, output, total = (
        token_count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    # No prompt is empty: a server that says 0 isn't counting it.
    if prompt == 0:
        return Usage(output_tokens=output or None, billed=billed)
    details = mapping(usage.get("prompt_tokens_details"))
    thought = mapping(usage.get("completion_tokens_details")).get("reasoning_tokens")
    reasoning = _largest(thought, usage.get("reasoning_tokens"))
    if prompt is not None and output is not None and total is not None and total > prompt + output:
        # Some servers count reasoning in the total alone.
        reasoning, output = reasoning or total - prompt - output, total - prompt
    return Usage(
        input_tokens=prompt,
        cached_tokens=_largest(details.get("cached_tokens"), *map(usage.get, _OWN_CACHE_COUNTS)),
        cache_write_tokens=token_count(details.get("cache_write_tokens")),
        output_tokens=output,
        reasoning_tokens=reasoning,
        billed=billed,
    )


def _largest(*counts: Any) -> int | None:
    """A gateway may fill in 0 under one name, beside the true count under another."""
    return max((count for count in counts if token_count(count) is not None), default=None)


def _billed(usage: dict[str, Any]) -> float | None:
    """With the user's own key to the model's maker, OpenRouter's `cost` is only its fee."""
    upstream = mapping(usage.get("cost_details")).get("upstream_inference_cost")
    parts: list[Any] = [usage.get("cost"), upstream if usage.get("is_byok") else 0]
    are_amounts = all(type(part) in (int, float) and 0 <= part < math.inf for part in parts)
    return sum(parts) if are_amounts else None
