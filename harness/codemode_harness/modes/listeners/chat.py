"""A Chat Completions server on loopback, whose answers come from the run's model."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from codemode_harness.models.chat_format import read_call
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.listeners.loopback import Token, listening, refusal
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
_LARGEST_REQUEST = 32_000_000
_MODEL = "harness"
"""What the model is called here. A request may use any name."""
_HEARTBEAT_SECONDS = 0.5


@dataclass(frozen=True)
class ChatRequest:
    messages: list[Message]
    tools: list[ToolDefinition]
    stop: list[str]
    is_streamed: bool = False
    wants_usage: bool = False


class Backend(Protocol):
    """What answers the requests."""

    @property
    def is_held_up(self) -> bool:
        """Whether the request in hand has met an outage."""

    async def reply_to(self, asked: ChatRequest, *, is_resent: bool) -> Reply: ...

    def refused(self, reason: str) -> None: ...


@asynccontextmanager
async def chat_server(backend: Backend, token: Token) -> AsyncIterator[str]:
    """Serve the backend on loopback, and give the base URL."""
    chats = _Chats(backend)
    async with listening(chats, token) as origin:
        try:
            yield f"{origin}/v1"
        finally:
            token.is_expired = True
            await chats.end()


class _Chats:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._running: set[asyncio.Task[Reply]] = set()
        self._given_up: set[bytes] = set()
        """The requests whose sender hung up before the reply."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except _NotCarried as cause:
            self._backend.refused(str(cause))
            response = refusal(400, f"codemode-harness can't carry this request: {cause}.")
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def end(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _respond(self, request: Request) -> Response:
        path = request.url.path.rstrip("/")
        if path == "/v1/models":
            model = {"id": _MODEL, "object": "model", "created": 0, "owned_by": _MODEL}
            return JSONResponse({"object": "list", "data": [model]})
        if (request.method, path) != ("POST", "/v1/chat/completions"):
            raise _NotCarried(f"it goes to {path[:100]}, and only Chat Completions is served")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_REQUEST:
                raise _NotCarried(f"it is over {_LARGEST_REQUEST:,} bytes")
        asked, mark = _read_request(bytes(body)), hashlib.sha256(body).digest()
        # In a task of its own, so that a request that was paid for is counted even if its sender hangs up.
        task = asyncio.create_task(self._backend.reply_to(asked, is_resent=mark in self._given_up))
        self._given_up.discard(mark)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        kind = "text/event-stream" if asked.is_streamed else "application/json"
        return StreamingResponse(self._body(task, asked, mark), media_type=kind)

    async def _body(self, task: asyncio.Task[Reply], asked: ChatRequest, mark: bytes) -> AsyncIterator[str]:
        """The response's body. During an outage, blanks keep the agent's own timeout from seeing that."""
        try:
            while not (await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS))[0]:
                if self._backend.is_held_up:
                    yield ":\n\n" if asked.is_streamed else " "
        except BaseException:
            self._given_up.add(mark)
            raise
        if not task.cancelled():
            yield _response_body(task.result(), asked, _MODEL)


class _NotCarried(Exception):
    """The request asks for something that the meter can't pass on to every model."""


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


def _read_request(text: bytes) -> ChatRequest:
    try:
        body = _Body.model_validate_json(text)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        raise _NotCarried(f"`{'.'.join(map(str, fault['loc'])) or 'its body'}`: {fault['msg']}") from None
    for name, value in (body.model_extra or {}).items():
        if value is not None and value not in _CARRIED_ONLY_AS.get(name, [value]):
            raise _NotCarried(f"it sets `{name}` to {json.dumps(value)[:100]}")
    if not body.messages:
        raise _NotCarried("it has no messages")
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
    return ChatRequest(list(map(_message, body.messages)), tools, stop, bool(body.stream), wants_usage)


def _message(given: _Message) -> Message:
    content = given.content or ""
    parts = content if isinstance(content, list) else [_Part(type="text", text=content)]
    if other := next((part.type for part in parts if part.type != "text"), None):
        raise _NotCarried(f"a message has a part of the type `{other}`, and only text is carried")
    role = "system" if given.role == "developer" else given.role
    return Message(
        role=role,
        cause=_CAUSES.get(role, "result"),
        content="\n".join(part.text for part in parts),
        calls=tuple(map(read_call, given.tool_calls or ())),
        call_id=given.tool_call_id,
    )


def _response_body(reply: Reply, asked: ChatRequest, model: str) -> str:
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
