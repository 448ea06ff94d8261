"""Answers a session's tool calls over HTTP without the MCP SDK's server, whose layers cost more than a block.

It takes only a well-formed call in a session that is under way. All else is left to the SDK, so that words
every refusal.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp import MCPError, types
from mcp.server.streamable_http import REQUEST_CANCELLED, check_accept_headers
from mcp_types.methods import serialize_server_result
from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import Response

_JSON = "application/json"
_FAILED = {"code": types.INTERNAL_ERROR, "message": "Internal server error"}
_CANCELLED = {"code": REQUEST_CANCELLED, "message": "Request cancelled"}


class Shortcut:
    def __init__(self, call: Callable[[str, Mapping[str, Any]], Awaitable[types.CallToolResult]]) -> None:
        self._call = call
        self._is_open = False
        self._running: dict[asyncio.Task[dict[str, Any]], str] = {}
        """The calls in hand, each with its request's id."""

    async def reply(self, request: Request, body: bytes) -> Response | None:
        """The reply to a POST, or None if the SDK is to give it."""
        version = request.headers.get("mcp-protocol-version")
        is_json = request.headers.get("content-type", "").partition(";")[0] == _JSON
        try:
            message = from_json(body) if is_json and check_accept_headers(request)[0] else None
        except ValueError:
            return None
        match message:
            case {"method": "notifications/initialized"}:
                self._is_open = True
            case {"method": "notifications/cancelled", "params": {"requestId": given_up}}:
                for task in [task for task, one in self._running.items() if one == str(given_up)]:
                    task.cancel()
            case {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": str()} as asked}:
                is_plain = type(number) in (int, str) and asked.keys() <= {"name", "arguments", "_meta"}
                if self._is_open and version and is_plain and type(asked.get("arguments", {})) is dict:
                    outcome = await self._outcome(str(number), asked, version)
                    return Response(to_json({"jsonrpc": "2.0", "id": number, **outcome}), media_type=_JSON)
        return None

    async def end(self) -> None:
        """Cancel the calls in hand, and wait for them."""
        self._is_open = False
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _outcome(self, number: str, asked: dict[str, Any], version: str) -> dict[str, Any]:
        # In a task of its own, the call ends with its session, and not with the connection.
        task = asyncio.create_task(self._answer(asked, version))
        self._running[task] = number
        task.add_done_callback(self._running.pop)
        await asyncio.wait([task])
        return {"error": _CANCELLED} if task.cancelled() else task.result()

    async def _answer(self, asked: dict[str, Any], version: str) -> dict[str, Any]:
        try:
            result = await self._call(asked["name"], asked.get("arguments", {}))
            fields = result.model_dump(by_alias=True, mode="json", exclude_none=True)
            return {"result": serialize_server_result("tools/call", version, fields)}
        except MCPError as error:
            return {"error": error.error.model_dump(mode="json", exclude_unset=True)}
        except Exception:
            return {"error": _FAILED}  # Its own text may hold a secret.
