"""Chat Completions from the server's side: an agent's request as our records, and our reply as its answer."""

import json
import time
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from codemode_harness.models.chat_format import read_call
from codemode_harness.models.protocol import Reply
from codemode_harness.records import Cause, Message, ToolDefinition, Usage

# Each would change what the model is asked, and only these values of theirs ask for nothing.
_CARRIED_ONLY_AS: dict[str, list[Any]] = {
    "n": [1],
    "tool_choice": ["auto"],
    "parallel_tool_calls": [True],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "logprobs": [False],
    "logit_bias": [{}],
    **{name: [] for name in ("functions", "function_call", "audio", "prediction", "web_search_options")},
}
_CAUSES: dict[str, Cause] = {"system": "instructions", "user": "question", "assistant": "reply"}


class NotCarried(Exception):
    """The request asks for something that the meter can't pass on to every model."""


@dataclass(frozen=True)
class Asked:
    messages: list[Message]
    tools: list[ToolDefinition]
    stop: list[str]
    is_streamed: bool = False
    wants_usage: bool = False


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


class _Body(BaseModel, extra="allow"):
    messages: list[_Message]
    tools: list[_Tool] | None = None
    stop: str | list[str] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None


def read_request(text: bytes) -> Asked:
    try:
        body = _Body.model_validate_json(text)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        raise NotCarried(f"`{'.'.join(map(str, fault['loc'])) or 'its body'}`: {fault['msg']}") from None
    for name, value in (body.model_extra or {}).items():
        if value is not None and value not in _CARRIED_ONLY_AS.get(name, [value]):
            raise NotCarried(f"it sets `{name}` to {json.dumps(value)[:100]}")
    if not body.messages:
        raise NotCarried("it has no messages")
    tools = [
        ToolDefinition(
            name=function.name,
            description=function.description or "",
            parameters=function.parameters or {"type": "object", "properties": {}},
        )
        for function in (tool.function for tool in body.tools or ())
    ]
    stop = [body.stop] if isinstance(body.stop, str) else body.stop or []
    wants_usage = bool((body.stream_options or {}).get("include_usage"))
    return Asked(list(map(_message, body.messages)), tools, stop, bool(body.stream), wants_usage)


def _message(given: _Message) -> Message:
    parts = (
        given.content if isinstance(given.content, list) else [_Part(type="text", text=given.content or "")]
    )
    if other := next((part.type for part in parts if part.type != "text"), None):
        raise NotCarried(f"a message has a part of the type `{other}`, and only text is carried")
    role = "system" if given.role == "developer" else given.role
    return Message(
        role=role,
        cause=_CAUSES.get(role, "result"),
        content="\n".join(part.text for part in parts),
        calls=tuple(map(read_call, given.tool_calls or ())),
        call_id=given.tool_call_id,
    )


def written(reply: Reply, asked: Asked, model: str) -> str:
    """The whole body. A stream has the reply in one piece, since the meter needs all of it first."""
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in reply.message.calls
    ]
    finish = "tool_calls" if calls else "length" if reply.truncated else "stop"
    message: dict[str, Any] = {"role": "assistant", "content": reply.message.content or None}
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": model}
    if not asked.is_streamed:
        choice = {"index": 0, "message": message | ({"tool_calls": calls} if calls else {})}
        whole = {"object": "chat.completion", "choices": [choice | {"finish_reason": finish}]}
        return json.dumps(head | whole | _usage(reply.usage))
    message |= {"tool_calls": [{"index": n, **call} for n, call in enumerate(calls)]} if calls else {}
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        *([{"choices": [], **_usage(reply.usage)}] if asked.wants_usage else []),
    ]
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))


def _usage(usage: Usage) -> dict[str, Any]:
    if usage.input_tokens is None or usage.output_tokens is None:
        return {}
    counts: dict[str, Any] = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    if usage.cached_tokens is not None:
        counts["prompt_tokens_details"] = {"cached_tokens": usage.cached_tokens}
    if usage.reasoning_tokens is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return {"usage": counts}
