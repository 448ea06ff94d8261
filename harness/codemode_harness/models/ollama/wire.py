"""ollama's chat format, written here since its client drops parts of schemas and can't forbid truncation."""

import json
from collections.abc import Sequence
from typing import Any

from codemode_harness.models.chat_format import call_entry, other_fields, read_call, tool_entry
from codemode_harness.models.mending import replayable
from codemode_harness.models.protocol import Outage, Reply
from codemode_harness.models.replies import length_stop, make_reply, mapping, token_count, with_fault
from codemode_harness.records import Message, ToolDefinition, Usage
from codemode_harness.schema.portable import with_one_object
from codemode_harness.schema.restricting import inline_refs, restrict
from codemode_tasks.tool import Schema

# The server silently drops every other keyword.
_KEPT_AT_THE_ROOT = ("type", "description", "properties", "required", "$defs")
_KEPT_IN_A_PROPERTY = ("type", "description", "properties", "required", "enum", "anyOf", "items")


def chat_request(messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> dict[str, Any]:
    entries = []
    names: dict[str | None, str] = {}
    for message in replayable(messages):
        entry: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.calls:
            names = {call.id: call.name for call in message.calls}
            entry["tool_calls"] = [call_entry(call, json.loads(call.arguments)) for call in message.calls]
        if message.role == "tool":
            entry |= {"tool_call_id": message.call_id, "tool_name": names.get(message.call_id, "")}
        if message.reasoning:
            entry["thinking"] = message.reasoning
        entries.append(entry | (message.extras or {}))
    request = {"messages": entries, "stream": False, "truncate": False, "shift": False}
    return request | ({"tools": [tool_entry(_whole(tool)) for tool in tools]} if tools else {})


def _whole(given: ToolDefinition) -> ToolDefinition:
    tool = with_one_object(given)
    root = _kept(inline_refs(tool.parameters), _KEPT_AT_THE_ROOT)
    root.setdefault("properties", {})
    description = " ".join(filter(None, (tool.description, root.pop("description", ""))))
    return ToolDefinition(name=tool.name, description=description, parameters=root)


def _kept(schema: Schema | bool, keywords: Sequence[str] = _KEPT_IN_A_PROPERTY) -> Schema:
    if isinstance(schema, bool):
        return {} if schema else {"description": "Not allowed."}
    node = restrict(schema, keywords)
    if "properties" in node:
        node["properties"] = {name: _kept(child) for name, child in node["properties"].items()}
    if "anyOf" in node:
        node["anyOf"] = [_kept(child) for child in node["anyOf"]]
    return node


def read_reply(
    body: dict[str, Any], history: Sequence[Message], *, tools_offered: bool, limit: int, counts_cached: bool
) -> Reply:
    usage = Usage(
        input_tokens=(token_count(body.get("prompt_eval_count")) or None) if counts_cached else None,
        cached_tokens=token_count(body.get("prompt_eval_cached_count")),
        output_tokens=token_count(body.get("eval_count")),
    )
    message = body.get("message")
    if not isinstance(message, dict):
        raise Outage("ollama's answer holds no reply.")
    reply = make_reply(
        history,
        text=str(message.get("content") or ""),
        calls=[read_call(mapping(entry)) for entry in message.get("tool_calls") or ()],
        usage=usage,
        tools_offered=tools_offered,
        stop=length_stop(usage, limit) if body.get("done_reason") == "length" else "end",
        reasoning=message.get("thinking") or None,
        extras=other_fields(message, ("role", "content", "tool_calls", "thinking")) or None,
    )
    if body.get("done") is False:
        return with_fault(reply, "bad_reply", "ollama broke off the reply, as it does in a repeat loop")
    return reply
