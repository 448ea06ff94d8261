"""A Chat Completions server on loopback, whose answers come from the run's model."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from codemode_harness.listeners.chat_wire import Asked, NotCarried, read_request, written
from codemode_harness.listeners.loopback import Token, listening, refusal
from codemode_harness.models.protocol import Reply

LARGEST_REQUEST = 32_000_000
MODEL = "harness"
"""What the model is called here. A request may use any name."""
HEARTBEAT_SECONDS = 0.5


class Backend(Protocol):
    @property
    def is_held_up(self) -> bool:
        """The request in hand has met an outage."""

    async def reply_to(self, asked: Asked, *, is_resent: bool) -> Reply: ...

    def refused(self, reason: str) -> None: ...


@asynccontextmanager
async def chat_server(backend: Backend, token: Token) -> AsyncIterator[str]:
    """Gives the base URL."""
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
        except NotCarried as cause:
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
            model = {"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}
            return JSONResponse({"object": "list", "data": [model]})
        if (request.method, path) != ("POST", "/v1/chat/completions"):
            raise NotCarried(f"it goes to {path[:100]}, and only Chat Completions is served")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_REQUEST:
                raise NotCarried(f"it is over {LARGEST_REQUEST:,} bytes")
        asked, mark = read_request(bytes(body)), hashlib.sha256(body).digest()
        # In a task of its own, so that a request that was paid for is counted even if its sender hangs up.
        task = asyncio.create_task(self._backend.reply_to(asked, is_resent=mark in self._given_up))
        self._given_up.discard(mark)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        kind = "text/event-stream" if asked.is_streamed else "application/json"
        return StreamingResponse(self._body(task, asked, mark), media_type=kind)

    async def _body(self, task: asyncio.Task[Reply], asked: Asked, mark: bytes) -> AsyncIterator[str]:
        """During an outage it sends blanks, which keep the agent's own timeout from seeing that."""
        try:
            while not (await asyncio.wait([task], timeout=HEARTBEAT_SECONDS))[0]:
                if self._backend.is_held_up:
                    yield ":\n\n" if asked.is_streamed else " "
        except BaseException:
            self._given_up.add(mark)
            raise
        if not task.cancelled():
            yield written(task.result(), asked, MODEL)
