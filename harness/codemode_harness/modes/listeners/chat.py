"""A model's server on loopback, which speaks three APIs, and whose answers come from the run's model."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Protocol

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from codemode_harness.episode.meter import characters
from codemode_harness.models.passthrough.passage import AGENTS_HEADERS
from codemode_harness.models.passthrough.reading import NotCarried
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.listeners.apis.completions import Completions
from codemode_harness.modes.listeners.apis.messages import Messages
from codemode_harness.modes.listeners.apis.protocol import MODEL, Api, ChatRequest
from codemode_harness.modes.listeners.apis.responses import Responses
from codemode_harness.modes.listeners.loopback import Token, listening, refusal

__all__ = ["Backend", "ChatRequest", "Counting", "chat_server"]

_LARGEST_REQUEST = 32_000_000
_HEARTBEAT_SECONDS = 0.5
_CHARACTERS_A_TOKEN = 4
_COUNTS = {"/messages/count_tokens": "/messages", "/responses/input_tokens": "/responses"}
_MODELS = {
    "object": "list",
    "has_more": False,
    "data": [{"id": MODEL, "object": "model", "type": "model", "created": 0, "owned_by": MODEL}],
}

Counting = Callable[[ChatRequest], Awaitable[int | None]]
"""Gives a request's tokens, if the model's server tells them."""


class Backend(Protocol):
    """What answers the requests."""

    @property
    def is_held_up(self) -> bool:
        """Whether the request in hand has met an outage."""

    async def reply_to(self, asked: ChatRequest, *, is_resent: bool) -> Reply:
        """Raises `NotCarried` for a request that this model can't be sent."""

    def refused(self, reason: str) -> None: ...


@asynccontextmanager
async def chat_server(backend: Backend, token: Token, count: Counting | None = None) -> AsyncIterator[str]:
    """Serve the backend on loopback, and give the base URL, which ends in /v1."""
    chats = _Chats(backend, count)
    async with listening(chats, token) as origin:
        try:
            yield f"{origin}/v1"
        finally:
            token.is_expired = True
            await chats.end()


class _Chats:
    def __init__(self, backend: Backend, count: Counting | None) -> None:
        self._backend, self._count = backend, count
        self._apis: dict[str, Api] = {
            "/chat/completions": Completions(),
            "/messages": Messages(),
            "/responses": Responses(),
        }
        self._running: set[asyncio.Task[Response]] = set()
        self._given_up: set[bytes] = set()
        """The requests whose sender hung up before the reply."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except NotCarried as cause:
            response = self._refuse(cause)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def end(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _refuse(self, cause: NotCarried) -> Response:
        self._backend.refused(str(cause))
        return refusal(400, f"codemode-harness can't carry this request: {cause}.")

    async def _respond(self, request: Request) -> Response:
        # Some clients take the base URL of Messages to end in /v1, and some don't.
        route = request.url.path.rstrip("/").removeprefix("/v1")
        if route == "/models":
            return JSONResponse(_MODELS)
        if request.method != "POST" or not (api := self._apis.get(_COUNTS.get(route, route))):
            served = "only Chat Completions, Messages and Responses are served"
            raise NotCarried(f"it is a {request.method[:10]} to {request.url.path[:100]}, and {served}")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_REQUEST:
                raise NotCarried(f"it is over {_LARGEST_REQUEST:,} bytes")
        names = (*AGENTS_HEADERS, "user-agent")
        headers = {name: ",".join(given) for name in names if (given := request.headers.getlist(name))}
        asked = replace(_read(api, bytes(body)), headers=headers)
        if route in _COUNTS:
            return await self._counted(asked)
        mark = hashlib.sha256(body).digest()
        # In a task of its own, so that a request that was paid for is counted even if its sender hangs up.
        task = asyncio.create_task(self._answer(api, asked, is_resent=mark in self._given_up))
        self._given_up.discard(mark)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        # The status waits for the answer, which may be a refusal.
        hang_up = asyncio.ensure_future(request.receive())
        try:
            while not (task.done() or hang_up.done() or self._backend.is_held_up):
                either: list[asyncio.Future[Any]] = [task, hang_up]
                await asyncio.wait(either, timeout=_HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if hang_up.done() or task.cancelled():
                self._given_up.add(mark)
                raise ClientDisconnect
        finally:
            hang_up.cancel()
        if task.done():
            return task.result()
        return StreamingResponse(self._with_heartbeats(task, asked, mark), media_type=_media_type(asked))

    async def _answer(self, api: Api, asked: ChatRequest, *, is_resent: bool) -> Response:
        try:
            whole = api.whole(await self._backend.reply_to(asked, is_resent=is_resent), asked)
        except NotCarried as cause:
            return self._refuse(cause)
        text = api.stream(whole, asked) if asked.is_streamed else json.dumps(whole)
        return Response(text, media_type=_media_type(asked))

    async def _with_heartbeats(
        self, task: asyncio.Task[Response], asked: ChatRequest, mark: bytes
    ) -> AsyncIterator[bytes]:
        """The body after an outage, during which blanks keep the agent's own timeout from seeing that."""
        try:
            while not task.done():
                yield b":\n\n" if asked.is_streamed else b" "
                await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS)
        except BaseException:
            self._given_up.add(mark)
            raise
        if not task.cancelled():
            body, is_refused = bytes(task.result().body), task.result().status_code != 200
            yield b"event: error\ndata: %b\n\n" % body if is_refused and asked.is_streamed else body

    async def _counted(self, asked: ChatRequest) -> Response:
        """A count of tokens for the agent's own use. No figure of the run rests on it."""
        tokens = await self._count(asked) if self._count else None
        if tokens is None:
            size = sum(characters(asked.reading.messages, asked.reading.tools).values())
            tokens = 1 + size // _CHARACTERS_A_TOKEN
        return JSONResponse({"object": "response.input_tokens", "input_tokens": tokens})


def _read(api: Api, text: bytes) -> ChatRequest:
    try:
        if not isinstance(body := json.loads(text), dict):
            raise NotCarried("its body is no JSON object")
        asked = api.read(body)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        raise NotCarried(f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise NotCarried(f"its body can't be read ({str(error)[:100]})") from None
    if not asked.reading.messages:
        raise NotCarried("it has no messages")
    return asked


def _media_type(asked: ChatRequest) -> str:
    return "text/event-stream" if asked.is_streamed else "application/json"
