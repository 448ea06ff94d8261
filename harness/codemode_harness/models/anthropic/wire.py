"""The Messages API's format."""

import json
from collections.abc import Sequence
from typing import Any

from codemode_harness.models.mending import encodable, replayable
from codemode_harness.models.protocol import Outage, Reply
from codemode_harness.models.replies import Stop, make_reply, mapping, token_count, with_fault
from codemode_harness.records import Message, ToolCall, Usage

Block = dict[str, Any]

_THINKING = ("thinking", "redacted_thinking")
_STOPS: dict[str, Stop] = {"max_tokens": "output_limit", "model_context_window_exceeded": "window"}


def conversation(messages: Sequence[Message]) -> dict[str, Any]:
    """A request's `system` and `messages`, with cache marks after the fixed prefix and at the end."""
    system: list[Block] = []
    turns: list[dict[str, Any]] = []
    prefix_end: Block = {}
    last: Block = {}
    in_prefix = True
    for message in replayable(messages):
        in_prefix = in_prefix and message.cause in ("instructions", "example")
        if not (blocks := _blocks(message)):
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            system += blocks
        elif turns and turns[-1]["role"] == role:
            # All of a reply's results must come in one user turn.
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
        last = blocks[-1]
        if in_prefix:
            prefix_end = last
    # Without the second mark, each round-trip would pay in full for the episode so far.
    for block in (prefix_end, last):
        block["cache_control"] = {"type": "ephemeral"}
    return {"messages": turns} | ({"system": system} if system else {})


def _blocks(message: Message) -> list[Block]:
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.content, "is_error": message.is_error}
        return [{"type": "tool_result", **result}]
    calls: list[Block] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        for call in message.calls
    ]
    # Thinking is signed, and must come back unchanged and, unless the text was trimmed, in its place.
    if message.reasoning and _text(message.reasoning) == message.content:
        blocks = [calls.pop(0) if old["type"] == "tool_use" else dict(old) for old in message.reasoning]
    else:
        signed = [dict(old) for old in message.reasoning or () if old["type"] in _THINKING]
        blocks = [*signed, {"type": "text", "text": message.content}, *calls]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def read_reply(body: dict[str, Any], history: Sequence[Message], *, tools_offered: bool) -> Reply:
    usage = _usage(mapping(body.get("usage")))
    if not isinstance(body.get("content"), list):
        raise Outage("The server's answer holds no reply.")
    blocks = [block for block in map(mapping, body["content"]) if "type" in block]
    calls = [_call(block) for block in blocks if block["type"] == "tool_use"]
    stop_reason = str(body.get("stop_reason"))
    reply = make_reply(
        history,
        text=_text(blocks),
        calls=calls,
        usage=usage,
        tools_offered=tools_offered,
        stop=_STOPS.get(stop_reason, "end"),
        reasoning=blocks if any(block["type"] in _THINKING for block in blocks) else None,
    )
    if stop_reason == "schema_enforcement_failed" or (stop_reason == "tool_use" and not calls):
        return with_fault(reply, "bad_reply", f"the reply stopped for {stop_reason} with no usable call")
    return reply


def _text(blocks: Sequence[Block]) -> str:
    return "\n".join(block.get("text") or "" for block in blocks if block["type"] == "text")


def _call(block: Block) -> ToolCall:
    arguments = encodable(json.dumps(block.get("input", {}), ensure_ascii=False))
    return ToolCall(id=str(block.get("id") or ""), name=str(block.get("name") or ""), arguments=arguments)


def _usage(usage: dict[str, Any]) -> Usage:
    fresh = token_count(usage.get("input_tokens"))
    read = token_count(usage.get("cache_read_input_tokens"))
    written = token_count(usage.get("cache_creation_input_tokens"))
    total = None if fresh is None else fresh + (read or 0) + (written or 0)
    # No prompt is empty: a server that says 0 isn't counting.
    if total == 0:
        return Usage()
    return Usage(
        input_tokens=total,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=token_count(usage.get("output_tokens")),
    )
