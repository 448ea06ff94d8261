"""OpenAI's Chat Completions, which is translated for every model."""

import json
import time
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel

from codemode_harness.models.chat_format import read_call
from codemode_harness.models.passthrough.reading import CAUSES, Json, NotCarried, Reading
from codemode_harness.models.protocol import Reply
from codemode_harness.models.replies import mapping
from codemode_harness.modes.listeners.apis.protocol import MODEL, ChatRequest
from codemode_harness.records import Message, ToolDefinition, Usage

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


class Completions:
    def read(self, body: Json) -> ChatRequest:
        return ChatRequest(_read(_Body.model_validate(body)), body)

    def whole(self, reply: Reply, asked: ChatRequest) -> Json:
        calls = [
            {"id": one.id, "type": "function", "function": {"name": one.name, "arguments": one.arguments}}
            for one in reply.message.calls
        ]
        message: Json = {"role": "assistant", "content": reply.message.content or None}
        choice = {
            "index": 0,
            "message": message | ({"tool_calls": calls} if calls else {}),
            "finish_reason": "tool_calls" if calls else "length" if reply.truncated else "stop",
        }
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": MODEL}
        return head | {"object": "chat.completion", "choices": [choice]} | _usage(reply.usage)

    def stream(self, whole: Json, asked: ChatRequest) -> str:
        (choice,) = whole["choices"]
        message = choice["message"]
        if calls := message.get("tool_calls"):
            message = message | {"tool_calls": [{"index": n, **call} for n, call in enumerate(calls)]}
        chunks: list[Json] = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        ]
        if mapping(asked.body.get("stream_options")).get("include_usage"):
            chunks.append({"choices": []} | ({"usage": whole["usage"]} if "usage" in whole else {}))
        head = {name: whole[name] for name in ("id", "created", "model")}
        events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        return "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))


def _read(body: _Body) -> Reading:
    for name, value in (body.model_extra or {}).items():
        if value is not None and value not in _CARRIED_ONLY_AS.get(name, [value]):
            raise NotCarried(f"it sets `{name}` to {json.dumps(value)[:100]}")
    tools = [
        ToolDefinition(
            name=function.name,
            description=function.description or "",
            parameters=function.parameters or {"type": "object", "properties": {}},
        )
        for function in (tool.function for tool in body.tools or ())
    ]
    stop = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return Reading(list(map(_message, body.messages)), tools=tools, stop=stop)


def _message(given: _Message) -> Message:
    content = given.content or ""
    parts = content if isinstance(content, list) else [_Part(type="text", text=content)]
    if other := next((part.type for part in parts if part.type != "text"), None):
        raise NotCarried(f"a message has a part of the type `{other}`, and only text is carried")
    role = "system" if given.role == "developer" else given.role
    return Message(
        role=role,
        cause=CAUSES.get(role, "result"),
        content="\n".join(part.text for part in parts),
        calls=tuple(map(read_call, given.tool_calls or ())),
        call_id=given.tool_call_id,
    )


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
