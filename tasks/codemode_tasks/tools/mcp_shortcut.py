"""Sends tool calls over streamable HTTP with aiohttp, for a third of the CPU time of the MCP SDK and httpx.

It knows little of the protocol. The SDK writes each call, and it goes with the headers of the SDK's last
request. A reply that is more than a plain result is handed to the SDK, as if that had sent the call itself.
"""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
import anyio
import httpx2
import msgspec
from mcp import types
from mcp.shared.message import SessionMessage
from yarl import URL

from codemode_tasks.tools.mcp_values import LARGEST_MESSAGE, Answered

# Many servers close a connection that has been idle for 5 s, and a call sent just then would be lost.
_IDLE_SECONDS = 4.0
_LONGEST_HEADER = 2**16
_OF_ONE_MESSAGE = ("content-length", "mcp-method", "mcp-name", "mcp-param-")
_ENDS_OF_AN_EVENT = (b"\n\n", b"\n\r\n", b"\r\r")
_BEFORE_THE_DATA = re.compile(rb"(?:(?:event: message|id:[^\r\n]*)?[\r\n])*data:")


class Shortcut(httpx2.AsyncHTTPTransport):
    """The transport of the SDK's client, from whose requests it learns how to send calls."""

    def __init__(self, url: str, connect_seconds: float) -> None:
        self._trusted = httpx2.create_ssl_context()
        super().__init__(verify=self._trusted)
        self._url, self._timeout = httpx2.URL(url), aiohttp.ClientTimeout(connect=connect_seconds)
        self._address = URL(
            str(self._url.copy_with(userinfo=b"")), encoded=True
        )  # A login is in the headers.
        self._headers: dict[str, str] | None = None
        self._handed_over: dict[types.RequestId, httpx2.Response] = {}
        self._being_read: set[aiohttp.ClientResponse] = set()

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=self._trusted),
            timeout=self._timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=2**20,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        return await super().__aenter__()

    async def __aexit__(self, *exc_info: Any) -> None:
        for reply in self._being_read:
            reply.close()  # Closing the session wakes no reader.
        await self._session.close()
        await super().__aexit__(*exc_info)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method != "POST":
            return await super().handle_async_request(request)
        sent = json.loads(await request.aread()) if self._handed_over else {}
        early = self._handed_over.pop(sent["id"], None) if sent.get("method") == "tools/call" else None
        response = early or await super().handle_async_request(request)
        if response.is_redirect or "set-cookie" in response.headers or "cookie" in request.headers:
            self._headers = None  # Those are httpx's to keep up with.
        elif response.status_code == 200 and request.url == self._url:
            self._headers = {k: v for k, v in request.headers.items() if not k.startswith(_OF_ONE_MESSAGE)}
        return response

    async def send(self, item: SessionMessage, sdk: Any) -> None:
        """Send a message, by the SDK's stream if need be. Raises `Answered` with a call's plain result."""
        call = item.message
        if not (self._headers and isinstance(call, types.JSONRPCRequest) and call.method == "tools/call"):
            await sdk.send(item)
            return
        own = {name.lower(): value for name, value in (getattr(item.metadata, "headers", None) or {}).items()}
        body = call.model_dump_json(by_alias=True, exclude_unset=True).encode()
        try:
            reply = await self._session.post(
                self._address, data=body, headers=self._headers | own, allow_redirects=False
            )
        except aiohttp.ClientError:
            raise anyio.BrokenResourceError from None  # The SDK takes this for a lost connection.
        self._being_read.add(reply)
        try:
            if result := await _plain_result(reply, read := bytearray(), call.id):
                raise Answered(result)
            reason = {"reason_phrase": (reply.reason or "").encode(errors="replace")}
            self._handed_over[call.id] = httpx2.Response(
                reply.status, headers=reply.raw_headers, stream=_Body(reply, read), extensions=reason
            )
            await sdk.send(item)
        except BaseException:
            reply.release()
            raise
        finally:
            self._being_read.remove(reply)


@dataclass
class Writer:
    """Stands in for the SDK's stream of outgoing messages."""

    shortcut: Shortcut
    sdk: Any

    async def send(self, item: SessionMessage) -> None:
        await self.shortcut.send(item, self.sdk)

    async def aclose(self) -> None:
        await self.sdk.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


async def _plain_result(
    reply: aiohttp.ClientResponse, read: bytearray, number: types.RequestId
) -> dict[str, Any] | None:
    """The call's result, if that is all of the reply or its first event. `read` keeps what was read."""
    is_events = reply.content_type == "text/event-stream"
    is_plain = reply.status == 200 and not (
        "set-cookie" in reply.headers or "content-encoding" in reply.headers
    )
    if not (is_plain and (is_events or reply.content_type == "application/json")):
        return None
    with suppress(aiohttp.ClientError, ValueError, RecursionError):
        while len(read) <= LARGEST_MESSAGE and (chunk := await reply.content.readany()):
            read += chunk
            may_end = is_events and (b"\n" in chunk or b"\r" in chunk)  # One byte is far quicker to seek.
            if may_end and any(read.find(end, -len(chunk) - 2) >= 0 for end in _ENDS_OF_AN_EVENT):
                break
        match msgspec.json.decode(_only_data(read) if is_events else read):
            case {"jsonrpc": "2.0", "id": answered, "result": {"content": list()} as result} as message:
                is_whole = "error" not in message and result.get("resultType", "complete") == "complete"
                return dict(result) if answered == number and is_whole else None
    return None


def _only_data(events: bytearray) -> bytearray:
    """All from the first event's data on, which is no JSON if another field or event follows."""
    if not (before := _BEFORE_THE_DATA.match(events)):
        raise ValueError
    return events[before.end() :]


@dataclass
class _Body(httpx2.AsyncByteStream):
    reply: aiohttp.ClientResponse
    read: bytearray

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield bytes(self.read)
        try:
            async for chunk in self.reply.content.iter_any():
                yield chunk
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(type(error).__name__) from None

    async def aclose(self) -> None:
        self.reply.release()
