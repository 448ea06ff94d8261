"""Start the two listeners on loopback, with nothing behind them, and see whom each lets in."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

import httpx2
from mcp import types

from codemode_harness.audit.findings import Inspection
from codemode_harness.listeners.chat import chat_server
from codemode_harness.listeners.chat_wire import Asked
from codemode_harness.listeners.loopback import Token
from codemode_harness.listeners.mcp import Offer, over_http, said
from codemode_harness.models.protocol import Reply
from codemode_harness.records import Message

_CLIENT = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "audit", "version": "1"},
}
_HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _CLIENT}
_CHAT = {"messages": [{"role": "user", "content": "Hello."}]}


class _Nothing:
    """Stands in for the model and for the tools."""

    is_held_up = False

    async def reply_to(self, asked: Asked, *, is_resent: bool) -> Reply:
        return Reply(message=Message(role="assistant", cause="reply", content="Hello."))

    def refused(self, reason: str) -> None:
        return None

    async def call(self, *_: object) -> types.CallToolResult:
        return said("Hello.")


async def inspect_listeners() -> tuple[Inspection, ...]:
    for_tools, for_the_model = Token(), Token()
    async with (
        over_http(Offer((), lambda: nullcontext(_Nothing())), for_tools) as mcp,
        chat_server(_Nothing(), for_the_model) as chat,
        httpx2.AsyncClient(
            trust_env=False, headers={"Accept": "application/json, text/event-stream"}
        ) as http,
    ):

        def poster(url: str, body: dict[str, Any]) -> Callable[[str], Awaitable[str]]:
            async def post(token: str) -> str:
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                return f"HTTP {(await http.post(url, json=body, headers=headers)).status_code}"

            return post

        return (
            *await _tried("mcp", "The MCP listener", poster(mcp, _HELLO), for_tools),
            *await _tried(
                "meter", "The meter's listener", poster(f"{chat}/chat/completions", _CHAT), for_the_model
            ),
        )


async def _tried(
    name: str, title: str, post: Callable[[str], Awaitable[str]], token: Token
) -> list[Inspection]:
    """The valid token is the control: without it, a listener that refuses everyone would pass."""
    found = {"valid": await post(token.text), "missing": await post(""), "wrong": await post(Token().text)}
    token.is_expired = True
    found["expired"] = await post(token.text)
    return [
        Inspection(
            id=f"{name}-token-{kind}",
            title=f"{title}, given a token that is {kind}",
            expected="HTTP 200" if kind == "valid" else "HTTP 401",
            found=status,
        )
        for kind, status in found.items()
    ]
