"""When a reply is the model's own failure, and how one is mended so that a server takes it back."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Literal, TypeVar

from codemode_harness import prompts
from codemode_harness.models.protocol import Fault, Reply
from codemode_harness.records import Message, Search, ToolCall, Usage
from codemode_tasks.replies import without_thinking

Stop = Literal["end", "output_limit", "window"]
"""Why a reply ended."""
_UNPARSED_CALL = re.compile(
    r"<tool_call>(?!\s*\[\s*\])|\[TOOL_CALLS\]|<\|python_tag\|>|<function="
    r"""|\A\s*(```(json)?)?[\s\[]*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)"\s*:"""
)
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_SAID_NOTHING = "the server returned no text and no call"
_Record = TypeVar("_Record", Message, ToolCall)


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
    searches: tuple[Search, ...] = (),
    is_paused: bool = False,
) -> Reply:
    """A reply from its parts, with a fault if it met the window, is empty, or holds a broken call."""
    message = Message(
        role="assistant",
        cause="reply",
        content=encodable(text),
        calls=_unique(calls, {call.id for earlier in history for call in earlier.calls}),
        reasoning=reasoning,
        extras=extras,
        searches=searches,
        is_paused=is_paused,
    )
    reply = Reply(message=message, usage=usage, truncated=stop == "output_limit")
    if stop == "window":
        return with_fault(reply, "context_overflow", "the context window filled up during the reply")
    if any(not call.name for call in message.calls):
        return with_fault(reply, "bad_reply", "the reply holds a tool call with no name")
    if message.calls or is_paused:
        return reply
    if tools_offered and _UNPARSED_CALL.search(without_thinking(text)):
        return with_fault(reply, "bad_reply", "the reply holds a tool call that the server didn't parse")
    if not text.strip():
        return with_fault(reply, "bad_reply", _SAID_NOTHING)
    return reply


def with_fault(reply: Reply, fault: Fault, detail: str) -> Reply:
    return reply.model_copy(update={"fault": fault, "detail": detail})


def length_stop(usage: Usage, limit: int | None) -> Stop:
    """Which limit a server means by "length": the window, if the reply is short of its own limit."""
    short = limit is not None and usage.output_tokens is not None and usage.output_tokens < limit
    return "window" if short else "output_limit"


def is_cut(reply: Reply) -> bool:
    """Whether the model was still writing when it met its limit, or the end of the window."""
    return reply.truncated or (reply.fault == "context_overflow" and reply.usage.output_tokens is not None)


def replayable(messages: Sequence[Message]) -> list[Message]:
    """The messages with unique call ids, legal tool names, JSON objects as arguments, and no empty reply."""
    replay: list[Message] = []
    taken: set[str] = set()
    unanswered: defaultdict[str | None, deque[str]] = defaultdict(deque)
    for message in messages:
        changes: dict[str, Any] = {"content": encodable(message.content)}
        if message.role == "assistant" and is_silent(message):
            # Servers refuse an empty reply, one that only thinks, and a user's turn straight after a result.
            changes = {"content": prompts.SILENCE, "reasoning": None, "extras": None}
        if message.calls:
            changes["calls"] = _unique(map(_valid_call, message.calls), taken)
            for old, new in zip(message.calls, changes["calls"], strict=True):
                unanswered[old.id].append(new.id)
        elif unanswered[message.call_id]:
            changes["call_id"] = unanswered[message.call_id].popleft()
        replay.append(_with(message, **changes))
    return replay


def is_silent(reply: Message) -> bool:
    return not (reply.calls or reply.is_paused or reply.content.strip())


def chose_silence(reply: Reply) -> bool:
    """Whether the model ended its reply with nothing said. A lost call or a limit may leave no text too."""
    has_failed = reply.truncated or (reply.fault and reply.detail != _SAID_NOTHING)
    return is_silent(reply.message) and not has_failed


def encodable(text: str) -> str:
    """The text without any half of a surrogate pair, which code can print and UTF-8 can't carry."""
    return text.encode(errors="replace").decode()


def _valid_call(call: ToolCall) -> ToolCall:
    name = _NOT_IN_A_NAME.sub("_", call.name)[:64] or "_"
    return _with(call, name=name, arguments=_json_object(encodable(call.arguments)))


def _with(record: _Record, **fields: Any) -> _Record:
    """The record with these fields. It is copied only if one differs, since each request mends them all."""
    is_same = fields.items() <= vars(record).items()
    return record if is_same else record.model_copy(update=fields)


@lru_cache(maxsize=256)
def _json_object(arguments: str) -> str:
    if arguments.strip() in ("", "null"):
        return "{}"
    try:
        value = json.loads(arguments)
        # Python's reader lets NaN, 1e999 and lone surrogates through; servers don't.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        value = None
    # Wrapped, not emptied, so that the model can see what the error result is about.
    return arguments if isinstance(value, dict) else json.dumps({"invalid_json": arguments})


def _unique(calls: Iterable[ToolCall], taken: set[str]) -> tuple[ToolCall, ...]:
    """The calls with ids that aren't in `taken`, which they are added to."""
    fresh = map(portable_id, count(len(taken) + 1))
    unique = []
    for call in calls:
        # Only a missing or repeated id is replaced, since some servers read meaning from their own.
        call_id = call.id
        while call_id in taken or not call_id:
            call_id = next(fresh)
        taken.add(call_id)
        unique.append(_with(call, id=call_id))
    return tuple(unique)


def portable_id(number: int, prefix: str = "call") -> str:
    """A call id of nine letters and digits, which is all that Mistral takes."""
    return f"{prefix}{number:0{9 - len(prefix)}}"


def mapping(value: Any) -> dict[str, Any]:
    """The value if it is a JSON object, and else an empty one."""
    return value if isinstance(value, dict) else {}


def token_count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None
