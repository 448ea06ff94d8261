"""The Chat Completions wire format, which OpenAI-compatible servers and llama.cpp share."""

import json
from collections.abc import Sequence
from typing import Any

from codemode_harness.models.history import encodable, replayable
from codemode_harness.models.protocol import Outage, Reply
from codemode_harness.models.replies import length_stop, make_reply, token_count, with_fault
from codemode_harness.records import Message, ToolCall, ToolDefinition, Usage

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


def tool_entry(tool: ToolDefinition) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def chat_request(messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> dict[str, Any]:
    request: dict[str, Any] = {"messages": [_entry(message) for message in replayable(messages)]}
    if tools:
        request |= {"tools": [tool_entry(tool) for tool in tools], "parallel_tool_calls": True}
    return request


def _entry(message: Message) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        entry["tool_call_id"] = message.call_id
    if message.calls:
        entry["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return entry | (message.reasoning or {})


def read_usage(body: dict[str, Any]) -> Usage:
    usage = _mapping(body.get("usage"))
    # No prompt is empty: a server that says 0 isn't counting.
    if usage.get("prompt_tokens") == 0:
        return Usage()
    return Usage(
        input_tokens=token_count(usage.get("prompt_tokens")),
        cached_tokens=token_count(_mapping(usage.get("prompt_tokens_details")).get("cached_tokens")),
        output_tokens=token_count(usage.get("completion_tokens")),
    )


def read_reply(
    body: dict[str, Any], history: Sequence[Message], *, tools_offered: bool, limit: int | None
) -> Reply:
    usage = read_usage(body)
    choices = body.get("choices")
    choice = _mapping(choices[0] if isinstance(choices, list) and choices else None)
    message, finish = choice.get("message"), choice.get("finish_reason")
    if not isinstance(message, dict) or finish in ("error", "abort"):
        raise Outage("The server's answer holds no finished reply.")
    calls = [_call(_mapping(entry)) for entry in message.get("tool_calls") or ()]
    reply = make_reply(
        history,
        text=_text(message.get("content") or message.get("refusal")),
        calls=calls,
        usage=usage,
        tools_offered=tools_offered,
        stop=length_stop(usage, limit) if finish == "length" else "end",
        reasoning={name: message[name] for name in _REASONING_FIELDS if message.get(name)} or None,
    )
    if finish == "tool_calls" and not calls:
        return with_fault(reply, "bad_reply", "the server announced a tool call and returned none")
    return reply


def _call(entry: dict[str, Any]) -> ToolCall:
    function = _mapping(entry.get("function"))
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "{}" if arguments is None else json.dumps(arguments)
    return ToolCall(
        id=str(entry.get("id") or ""),
        name=encodable(str(function.get("name") or "")),
        arguments=encodable(arguments),
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(_mapping(part).get("text") or "" for part in content)
    return "" if content is None else str(content)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
