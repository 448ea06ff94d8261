"""The HTTP client under an MCP connection. It keeps the error statuses, which the SDK would hide."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2

from codemode_tasks.toolsets import statuses


@dataclass
class Exchange:
    """What became of one tool call's request."""

    failure: httpx2.Response | None = None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


_EXCHANGE: ContextVar[Exchange] = ContextVar("exchange")
"""The SDK sends each message in the context of its caller."""


@contextmanager
def watched_exchange() -> Iterator[Exchange]:
    token = _EXCHANGE.set(exchange := Exchange())
    try:
        with exchange.scope:
            yield exchange
    finally:
        _EXCHANGE.reset(token)


class McpHttpClient(httpx2.AsyncClient):
    is_sse = False
    status = 0
    """That of the latest request that a connection needs in order to start."""
    start: asyncio.Timeout | None = None
    """While the connection starts: its time limit, against which a wait for a rate limit doesn't count."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if self.start and (request.method == "POST" or self.is_sse):
            response = await self._past_a_rate_limit(self.start, response, options)
            self.status = response.status_code
        if response.status_code < 400 or request.method != "POST" or self.start:
            return response
        await response.aread()
        exchange = _EXCHANGE.get(None)
        if exchange and json.loads(request.content).get("method") == "tools/call":
            exchange.failure = response
            if self.is_sse:
                exchange.scope.cancel()
        # After one error status, the older transport would send nothing more, and tell no caller.
        return httpx2.Response(202, request=request) if self.is_sse else response

    async def _past_a_rate_limit(
        self, start: asyncio.Timeout, response: httpx2.Response, options: dict[str, Any]
    ) -> httpx2.Response:
        waited = 0.0
        for least in statuses.RATE_WAITS:
            limit = statuses.turned_away("", response.status_code, response.headers)
            # With the same status as the request before, this limit has been waited for in vain.
            if not isinstance(limit, statuses.RateLimited) or self.status == response.status_code:
                break
            if (waited := waited + (seconds := limit.seconds_left(least))) > statuses.MOST_SECONDS:
                break
            await response.aclose()
            if (when := start.when()) and not start.expired():
                start.reschedule(when + seconds)
            await asyncio.sleep(seconds)
            response = await super().send(response.request, **options)
        return response
