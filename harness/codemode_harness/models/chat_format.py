"""The Chat Completions wire format, which OpenAI-compatible servers and llama.cpp share."""

import json
import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from codemode_harness.models.protocol import Outage, Refusal, Reply
from codemode_harness.models.replies import (
    Stop,
    encodable,
    failed,
    length_stop,
    make_reply,
    mapping,
    replayable,
    token_count,
    with_fault,
)
from codemode_harness.records import Message, ToolCall, ToolDefinition, Usage

ONLY_WITH_TOOLS = ("parallel_tool_calls", "tool_choice")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
# Servers make up their own values of `finish_reason`, so these match parts of words.
MALFORMED = re.compile("malformed|unexpected_tool|repetition")
FILTERED = re.compile("filter|safety|sensitive|prohibited|recitation|blocklist|guardrail|moderat")
BROKEN_OFF = re.compile("error|fail|abort|cancel|interrupt|resource|overload|capacity|time_?out|unavailable")
WINDOW = re.compile("model_length|context")
_ENDINGS = ("", "stop", "eos", "end_turn", "length", "tool_calls", "function_call")
_OWN_CACHE_COUNTS = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")


def tool_entry(tool: ToolDefinition) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def chat_request(
    messages: Sequence[Message], tools: Sequence[ToolDefinition], settings: dict[str, Any]
) -> dict[str, Any]:
    request: dict[str, Any] = {"messages": [_entry(message) for message in replayable(messages)]}
    if tools:
        request["tools"] = [tool_entry(tool) for tool in tools]
    else:
        settings = {name: value for name, value in settings.items() if name not in ONLY_WITH_TOOLS}
    return request | settings


def _entry(message: Message) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        entry["tool_call_id"] = message.call_id
    if message.calls:
        entry["tool_calls"] = [
            {"type": "function"} | call_entry(call, call.arguments) for call in message.calls
        ]
    entry |= (message.reasoning or {}) | (message.extras or {})
    # A null or a list of parts goes back as it came, unless the reply was trimmed since.
    is_whole = _text(entry["content"]) == message.content and (entry["content"] or message.calls)
    return entry if is_whole else entry | {"content": message.content}


def call_entry(call: ToolCall, arguments: Any) -> dict[str, Any]:
    extras = mapping(call.extras)
    function = {"name": call.name, "arguments": arguments} | extras.get("function", {})
    return {"id": call.id, **extras, "function": function}


def other_fields(entry: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The fields that the harness doesn't know, which are kept to be sent back."""
    return {name: value for name, value in entry.items() if name not in known and value is not None}


def read_reply(
    body: dict[str, Any], history: Sequence[Message], *, tools_offered: bool, limit: int | None
) -> Reply:
    """The reply in a response's body. Raises `Refusal` or `Outage` if the server ended it."""
    usage = chat_usage(body)
    choices = body.get("choices")
    choice = mapping(choices[0] if isinstance(choices, list) and choices else None)
    finish = str(choice.get("finish_reason") or "").lower()[:60]
    ended = f"The server ended the reply with `{finish}`."
    if MALFORMED.search(finish):
        return failed("bad_reply", f"the server ended the reply with `{finish}`", usage)
    if FILTERED.search(finish):
        raise Refusal(ended, usage=usage)
    if BROKEN_OFF.search(finish):
        raise Outage(ended, usage=usage)
    if not isinstance(message := choice.get("message"), dict) or choice.get("error"):
        raise Outage("The server's answer holds no finished reply.", usage=usage)
    calls = [read_call(mapping(entry)) for entry in message.get("tool_calls") or ()]
    text = _text(message.get("content") or message.get("refusal"))
    stop: Stop = "window" if WINDOW.search(finish) else "end"
    if not (finish in _ENDINGS or stop == "window" or calls or text.strip()):
        raise Outage(ended, usage=usage)
    reasoning = {name: message[name] for name in _REASONING_FIELDS if message.get(name)}
    extras = other_fields(message, ("role", "content", "tool_calls", *reasoning))
    if not isinstance(content := message.get("content"), str):
        extras["content"] = content
    reply = make_reply(
        history,
        text=text,
        calls=calls,
        usage=usage,
        tools_offered=tools_offered,
        stop=length_stop(usage, limit) if finish == "length" else stop,
        reasoning=reasoning or None,
        extras=extras or None,
    )
    if finish == "tool_calls" and not calls:
        return with_fault(reply, "bad_reply", "the server announced a tool call and returned none")
    return reply


def read_call(entry: dict[str, Any]) -> ToolCall:
    function = mapping(entry.get("function"))
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "{}" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    extras = other_fields(entry, ("id", "type", "function"))
    if inner := other_fields(function, ("name", "arguments")):
        extras["function"] = inner
    return ToolCall(
        id=encodable(str(entry.get("id") or "")),
        name=encodable(str(function.get("name") or "")),
        arguments=encodable(arguments),
        extras=extras or None,
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(mapping(part).get("text") or "" for part in content)
    return "" if content is None else str(content)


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
    """The largest count, since a gateway may fill in 0 under one name beside the true count."""
    return max((count for count in counts if token_count(count) is not None), default=None)


def _billed(usage: dict[str, Any]) -> float | None:
    """What OpenRouter billed. With the user's own key to the model's maker, `cost` is only its fee."""
    upstream = mapping(usage.get("cost_details")).get("upstream_inference_cost")
    parts: list[Any] = [usage.get("cost"), upstream if usage.get("is_byok") else 0]
    are_amounts = all(type(part) in (int, float) and 0 <= part < math.inf for part in parts)
    return sum(parts) if are_amounts else None
