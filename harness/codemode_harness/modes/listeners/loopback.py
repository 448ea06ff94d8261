"""An HTTP server on loopback, which takes a request only with a token that is still valid."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from codemode_harness.errors import UsageError

_HOST = "127.0.0.1"


@dataclass
class Token:
    text: str = field(default_factory=secrets.token_urlsafe, repr=False)
    is_expired: bool = False

    def admits(self, scope: Scope) -> bool:
        """Whether the request has it: as a bearer token, in Anthropic's header, or ending the path."""
        headers = Headers(scope=scope)
        bearer = headers.get("authorization", "").partition(" ")[2]
        given = (bearer, headers.get("x-api-key", ""), scope["path"].rstrip("/").rpartition("/")[2])
        matches = [secrets.compare_digest(one.encode(errors="replace"), self.text.encode()) for one in given]
        return any(matches) and not self.is_expired


def refusal(status: int, message: str) -> Response:
    """An error in a form that is both OpenAI's and Anthropic's. MCP's clients show its message too."""
    kind = "authentication_error" if status == 401 else "invalid_request_error"
    return JSONResponse({"type": "error", "error": {"message": message, "type": kind}}, status)


class _Connection(H11Protocol):
    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # After a reset, uvicorn leaves this timer running, which would keep the connection in memory.
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()


class _Embedded(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Ctrl-C is the command's.


@asynccontextmanager
async def listening(app: ASGIApp, token: Token, port: int = 0) -> AsyncIterator[str]:
    """Serve the app, and give the server's origin. The token expires when this is left."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app if token.admits(scope) else refusal(401, "The token is missing, wrong or expired.")
        await answer(scope, receive, send)

    try:
        bound = socket.create_server((_HOST, port), backlog=1024)
    except OSError as error:
        raise UsageError(f"Can't listen on port {port}: {error.strerror}. Choose another.") from None
    # Accepted sockets inherit it. Without it, each reply's body waits 40 ms behind its headers.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A client that hangs up is no news, and an access log would hold the token.
    logging.getLogger("uvicorn").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        guarded, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False,
        timeout_keep_alive=3600, timeout_graceful_shutdown=1, http=_Connection, server_header=False,
    )  # fmt: skip
    server = _Embedded(config)
    serving = asyncio.create_task(server.serve([bound]))
    try:
        yield f"http://{_HOST}:{bound.getsockname()[1]}"
    finally:
        token.is_expired = server.should_exit = True
        await asyncio.wait([serving])
        bound.close()
