"""One rule, for every provider, on when a reply is the model's own failure."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from codemode_harness.models.mending import encodable, with_unique_ids
from codemode_harness.models.protocol import Reply
from codemode_harness.records import Message, ToolCall, Usage
from codemode_tasks.thinking import without_thinking

Fault = Literal["bad_reply", "context_overflow"]
Stop = Literal["end", "output_limit", "window"]

_UNPARSED_CALL = re.compile(
    r"<tool_call>(?!\s*\[\s*\])|\[TOOL_CALLS\]|<\|python_tag\|>|<function="
    r"""|\A\s*(```(json)?)?[\s\[]*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)"\s*:"""
)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def token_count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def failed(fault: Fault, detail: str, usage: Usage | None = None) -> Reply:
    message = Message(role="assistant", cause="reply")
    return Reply(message=message, usage=usage or Usage(), fault=fault, detail=detail)


def make_reply(
    history: Sequence[Message],
    *,
    text: str,
    calls: Iterable[ToolCall],
    usage: Usage,
    tools_offered: bool,
    stop: Stop,
    reasoning: Any = None,
    extras: Any = None,
) -> Reply:
    message = Message(
        role="assistant",
        cause="reply",
        content=encodable(text),
        calls=with_unique_ids(calls, history),
        reasoning=reasoning,
        extras=extras,
    )
    reply = Reply(message=message, usage=usage, truncated=stop == "output_limit")
    if stop == "window":
        return with_fault(reply, "context_overflow", "the context window filled up during the reply")
    if any(not call.name for call in message.calls):
        return with_fault(reply, "bad_reply", "the reply holds a tool call with no name")
    if message.calls:
        return reply
    if tools_offered and _UNPARSED_CALL.search(without_thinking(text)):
        return with_fault(reply, "bad_reply", "the reply holds a tool call that the server didn't parse")
    if not text.strip():
        return with_fault(reply, "bad_reply", "the server returned no text and no call")
    return reply


def with_fault(reply: Reply, fault: Fault, detail: str) -> Reply:
    return reply.model_copy(update={"fault": fault, "detail": detail})


def length_stop(usage: Usage, limit: int | None) -> Stop:
    """Servers say "length" for both limits. A reply that is short of its own limit met the window."""
    short = limit is not None and usage.output_tokens is not None and usage.output_tokens < limit
    return "window" if short else "output_limit"


def is_cut(reply: Reply) -> bool:
    """The model was still writing when it met its limit, or the end of the window."""
    return reply.truncated or (reply.fault == "context_overflow" and reply.usage.output_tokens is not None)
