"""The Chat Completions wire format, which OpenAI-compatible servers and llama.cpp share."""

import json
from collections.abc import Sequence
from typing import Any

from codemode_harness.models.mending import encodable, replayable
from codemode_harness.models.protocol import Outage, Reply
from codemode_harness.models.replies import length_stop, make_reply, mapping, token_count, with_fault
from codemode_harness.records import Message, ToolCall, ToolDefinition, Usage

_ONLY_WITH_TOOLS = ("parallel_tool_calls", "tool_choice")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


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
        settings = {name: value for name, value in settings.items() if name not in _ONLY_WITH_TOOLS}
    return request | settings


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


def _usage(body: dict[str, Any]) -> Usage:
    usage = mapping(body.get("usage"))
    # No prompt is empty: a server that says 0 isn't counting.
    if usage.get("prompt_tokens") == 0:
        return Usage()
    prompt, output, total = (
        token_count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    if prompt is not None and output is not None and total is not None:
        # Some servers count reasoning in the total alone.
        output = max(output, total - prompt)
    details = mapping(usage.get("prompt_tokens_details"))
    return Usage(
        input_tokens=prompt,
        cached_tokens=token_count(details.get("cached_tokens")),
        cache_write_tokens=token_count(details.get("cache_write_tokens")),
        output_tokens=output,
    )


def read_reply(
    body: dict[str, Any], history: Sequence[Message], *, tools_offered: bool, limit: int | None
) -> Reply:
    usage = _usage(body)
    choices = body.get("choices")
    choice = mapping(choices[0] if isinstance(choices, list) and choices else None)
    message, finish = choice.get("message"), choice.get("finish_reason")
    if not isinstance(message, dict) or finish in ("error", "abort"):
        raise Outage("The server's answer holds no finished reply.")
    calls = [read_call(mapping(entry)) for entry in message.get("tool_calls") or ()]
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


def read_call(entry: dict[str, Any]) -> ToolCall:
    function = mapping(entry.get("function"))
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "{}" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(
        id=str(entry.get("id") or ""),
        name=encodable(str(function.get("name") or "")),
        arguments=encodable(arguments),
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(mapping(part).get("text") or "" for part in content)
    return "" if content is None else str(content)
