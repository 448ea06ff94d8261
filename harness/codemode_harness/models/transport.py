"""JSON over HTTP, for the servers that are reached without an SDK."""

import asyncio
from dataclasses import dataclass
from typing import Any

import httpx

from codemode_harness.models.failures import CONNECT_SECONDS, Response, Server

_ONLY_TO_CONNECT = httpx.Timeout(None, connect=CONNECT_SECONDS)


@dataclass(frozen=True)
class Transport:
    client: httpx.AsyncClient
    server: Server
    seconds: float

    async def request(self, path: str, body: dict[str, Any] | None = None) -> Response:
        """POST the body, or GET without one. Raises `Outage` if no response comes."""
        method = "GET" if body is None else "POST"
        try:
            async with asyncio.timeout(self.seconds):
                response = await self.client.request(method, path, json=body, timeout=_ONLY_TO_CONNECT)
        except TimeoutError:
            raise self.server.too_slow(self.seconds) from None
        except httpx.RequestError as error:
            raise self.server.unreachable(error) from None
        return self.server.response(response.status_code, response.text, response.headers)
