"""An MCP server's tools as a toolset, over stdio or HTTP."""

import asyncio
import json
import logging
import shlex
import sys
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from codemode_tasks.errors import ResultLost, SuiteError, ToolError, choices
from codemode_tasks.redaction import (
    Redactor,
    keys_in_command,
    keys_in_url,
    possible_credentials_in,
    shown_command,
    shown_url,
)
from codemode_tasks.tool import Origin, Tool
from codemode_tasks.tools import remote
from codemode_tasks.tools.json_values import START_SECONDS, check_tool_count, shortened
from codemode_tasks.tools.mcp_values import LARGEST_MESSAGE, Answered, describe_mcp_tool, result_value
from codemode_tasks.tools.processes import Lifeline, guarded, last_lines
from codemode_tasks.tools.remote import check_address, direct_mounts, turned_away
from codemode_tasks.tools.restarting import Connection, Disconnected, RestartingToolset

if TYPE_CHECKING:
    from codemode_tasks.tools.mcp_shortcut import Shortcut

MAX_EMPTY_PAGES = 100
_NO_HANDLER = logging.NullHandler()


class _HttpClient(httpx2.AsyncClient):
    """The SDK's HTTP client, made to wait out a rate limit at the start and to note a call's status."""

    shortcut: "Shortcut"
    is_sse = False
    status = 0
    """The status of the latest request that a connection needs in order to start."""
    start: asyncio.Timeout | None = None
    """The time limit while the connection starts. A wait for a rate limit doesn't count against it."""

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
        for least in remote.RATE_WAITS:
            limit = remote.turned_away("", response.status_code, response.headers)
            # With the same status as the request before, this limit has been waited for in vain.
            if not isinstance(limit, remote.RateLimited) or self.status == response.status_code:
                break
            if (waited := waited + (seconds := limit.seconds_left(least))) > remote.MOST_SECONDS:
                break
            await response.aclose()
            if (when := start.when()) and not start.expired():
                start.reschedule(when + seconds)
            await asyncio.sleep(seconds)
            response = await super().send(response.request, **options)
        return response


class McpToolset(RestartingToolset):
    """One server's tools. `name` goes before a tool's name that is shared, and messages use `called`.

    With `is_sse` None, the older transport is tried if the newer is refused.
    """

    def __init__(
        self,
        *,
        command: Sequence[str] | None = None,
        url: str | None = None,
        cwd: Path,
        env: Mapping[str, str] = {},
        headers: Mapping[str, str] = {},
        name: str | None = None,
        called: str | None = None,
        secrets: Sequence[str] = (),
        is_sse: bool | None = False,
        include: Collection[str] | None = None,
        exclude: Collection[str] = (),
        overlaps: bool = False,
        start_seconds: float = START_SECONDS,
    ) -> None:
        self._include, self._exclude = include, exclude
        self._name, self._is_sse, self.overlaps = name, is_sse, overlaps
        if bool(command) == bool(url):
            raise SuiteError("Give the MCP server either a `command` or a `url`.")
        self._command, self._url, self._cwd = list(command or ()), url or "", cwd
        self._env, self._headers, self._start_seconds = dict(env), dict(headers), start_seconds
        if url:
            check_address(url, headers, "The MCP server")
            address, keys = shown_url(url), keys_in_url(url)
        else:
            address = f"`{shlex.join(shown_command(self._command))}`"
            keys = keys_in_command(self._command)
        self._secrets = Redactor.of_keys([*possible_credentials_in(env), *headers.values(), *keys, *secrets])
        self._label = f"The MCP server {called or address}"

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            try:
                server = await stack.enter_async_context(self._connect_by(is_sse=bool(self._is_sse)))
            except _NoEndpoint as refusal:
                if self._is_sse is not None:
                    raise
                try:
                    server = await stack.enter_async_context(self._connect_by(is_sse=True))
                except SuiteError:
                    raise refusal from None
            yield server

    @asynccontextmanager
    async def _connect_by(self, *, is_sse: bool) -> AsyncIterator[Connection]:
        # The SDK logs tracebacks, which Python would print among the results. Each failure is reported here.
        for name in ("mcp", "client"):
            logging.getLogger(name).addHandler(_NO_HANDLER)
        lifeline = Lifeline() if self._command else None
        http = None if lifeline else self._http_client(is_sse=is_sse)
        try:
            async with AsyncExitStack() as stack:
                deadline = await stack.enter_async_context(asyncio.timeout(self._start_seconds))
                if http:
                    http.start, transport = deadline, self._http(http)
                else:
                    assert lifeline
                    transport = self._stdio(lifeline)
                client = await stack.enter_async_context(
                    Client(transport, cache=None, validate_tool_results=False)
                )
                listed = await self._list_tools(client)
                server = _Server(client, listed, lifeline, self._secrets, self._label)
                server.describe(self._name)
                deadline.reschedule(None)
                if http:
                    http.start = None
                yield server
        except Exception as error:
            status = http.status if http else 0
            kind = _NoEndpoint if status in (400, 404, 405) else SuiteError
            raise kind(self._secrets.hide(self._failure(error, lifeline, status))) from None
        finally:
            if lifeline:
                lifeline.cut()

    @asynccontextmanager
    async def _stdio(self, lifeline: Lifeline) -> AsyncIterator[Any]:
        program, *arguments = self._command
        # Where no environment is activated, the `python` on the PATH is missing or lacks the packages.
        program = sys.executable if program in ("python", "python3") else program
        guard, *arguments = guarded([program, *arguments])
        server = StdioServerParameters(command=guard, args=arguments, env=self._env, cwd=self._cwd)
        async with stdio_client(server, errlog=lifeline.stderr) as streams:
            lifeline.stderr.close()
            try:
                yield streams
            except BaseException:
                lifeline.cut()
                raise

    def _http_client(self, *, is_sse: bool) -> _HttpClient:
        from codemode_tasks.tools.mcp_shortcut import Shortcut  # aiohttp is slow to import.

        timeout = httpx2.Timeout(self._start_seconds, read=None)  # The gate limits a call.
        shortcut = Shortcut(self._url, self._start_seconds)
        # What the environment sends through a proxy takes no shortcut. Its patterns come before the widest.
        widest = [] if getproxies().get("all") else ["all://"]
        mounts = dict.fromkeys(direct_mounts(self._url) or widest, shortcut)
        http = _HttpClient(headers=self._headers, mounts=mounts, timeout=timeout)
        http.shortcut, http.is_sse = shortcut, is_sse
        return http

    @asynccontextmanager
    async def _http(self, http: _HttpClient) -> AsyncIterator[Any]:
        from codemode_tasks.tools.mcp_shortcut import Writer

        if http.is_sse:
            async with sse_client(
                self._url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=LARGEST_MESSAGE
            ) as streams:
                yield streams
            return
        async with (
            http,
            streamable_http_client(
                self._url, http_client=http, max_sse_event_size=LARGEST_MESSAGE
            ) as streams,
        ):
            yield streams[0], Writer(http.shortcut, streams[1])

    async def _list_tools(self, client: Client) -> dict[str, types.Tool]:
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        while len(cursors) <= len(tools) + MAX_EMPTY_PAGES:
            page, known = await client.list_tools(cursor=cursors[-1]), len(tools)
            for tool in page.tools:
                if tools.setdefault(tool.name, tool) != tool:
                    raise SuiteError(f"{self._label} has two tools named {tool.name!r}. Rename one of them.")
            check_tool_count(len(tools), self._label)
            # Some servers repeat a cursor for ever, and some use one cursor for every page.
            if page.next_cursor is None or (page.next_cursor in cursors and len(tools) == known):
                if not tools:
                    raise SuiteError(f"{self._label} offers no tools. Check that it is the right server.")
                return {name: tool for name, tool in tools.items() if self._is_offered(name)}
            cursors.append(page.next_cursor)
        raise SuiteError(f"{self._label} never ends its list of tools. Mend its paging.")

    def _is_offered(self, name: str) -> bool:
        return name not in self._exclude and (self._include is None or name in self._include)

    def _failure(self, error: BaseException, lifeline: Lifeline | None, status: int) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SuiteError):
            return str(error)
        cause = last_lines(self._secrets.hide(str(error) or type(error).__name__), 1).rstrip(".")
        if isinstance(error, TimeoutError):
            cause = f"no answer in {self._start_seconds:g} s"
        if lifeline:
            said = last_lines(self._secrets.hide(lifeline.text()))
            fix = f"Check that the command, run in {self._cwd}, serves MCP on stdio."
            last_words = f"\nIts last words: {said}" if said else ""
            return f"{self._label} did not start: {cause}. {fix}{last_words}"
        fix = "Check that it is running, and that the URL is its streamable HTTP endpoint (often /mcp)."
        if status >= 400:
            cause = f"HTTP {status}"
            fix = "Check the credentials under `headers`." if status in (401, 403) else fix
            fix = "Wait until its rate limit lifts." if status == 429 else fix
        return f"{self._label} can't be used: {cause}. {fix}"


class _Server:
    def __init__(
        self,
        client: Client,
        listed: dict[str, types.Tool],
        lifeline: Lifeline | None,
        secrets: Redactor,
        label: str,
    ) -> None:
        self._client, self._listed, self._lifeline, self._secrets = client, listed, lifeline, secrets
        self._label = secrets.hide(label)
        self.tools: tuple[Tool, ...] = ()

    def describe(self, name: str | None) -> None:
        server = Origin(
            source=name or getattr(self._client.server_info, "name", None) or "mcp",
            name="",
            kind="mcp",
            instructions=(self._client.instructions or "").strip(),
            is_remote=self._lifeline is None,
        )
        self.tools = tuple(describe_mcp_tool(tool, server) for tool in self._listed.values())
        if self.tools and all(tool.fault for tool in self.tools):
            raise SuiteError(self.tools[0].fault)

    @property
    def ended(self) -> bool:
        return self._lifeline is not None and self._lifeline.ended

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._listed:
            raise ToolError(f"There is no tool {name!r}. {choices(name, self._listed)}")
        with _watched_exchange() as exchange:
            try:
                return await self._value(name, arguments)
            except Exception as error:
                if exchange.failure is None or isinstance(error, SessionNotFoundError):
                    raise self._failed(error) from None
        assert exchange.failure
        raise self._failed_with(exchange.failure, is_sse=exchange.scope.cancelled_caught)

    async def _value(self, name: str, arguments: dict[str, Any]) -> Any:
        schema = self._listed[name].output_schema
        try:
            return result_value(await self._client.call_tool(name, arguments), schema)
        except Answered as answer:
            result = types.CallToolResult.model_validate(answer.result, by_name=False)
        # The shortcut leaves a reply with NaN or an infinity to the SDK, but doesn't look into a text.
        return result_value(result, schema, is_finite=result.structured_content is not None)

    def _failed(self, error: Exception) -> Exception:
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            said = last_lines(self._secrets.hide(self._lifeline.text())) if self._lifeline else ""
            return Disconnected(f"The MCP server went away during the call{f' ({said})' if said else ''}.")
        kind = ToolError if _is_the_servers_refusal(error) else ResultLost
        text = shortened(self._secrets.hide(str(error) or type(error).__name__))
        return (type(error) if isinstance(error, ToolError) else kind)(text)

    def _failed_with(self, response: httpx2.Response, *, is_sse: bool) -> Exception:
        status = response.status_code
        if refusal := turned_away(self._label, status, response.headers):
            return refusal
        if is_sse and status == 404:
            return Disconnected("The MCP server has ended the session (HTTP 404).")
        body = "" if "html" in response.headers.get("content-type", "") else response.text.strip()
        text = f"HTTP error {status}: {response.reason_phrase} - {body}".removesuffix(" - ")
        return (ResultLost if status >= 500 else ToolError)(shortened(self._secrets.hide(text)))

    async def ping(self) -> None:
        try:
            await self._client.list_tools()  # Not every version of the protocol has a ping.
        except Exception:
            raise Disconnected from None

    def kill(self) -> None:
        if self._lifeline:
            self._lifeline.cut()


@dataclass
class _Exchange:
    """What became of one tool call's request."""

    failure: httpx2.Response | None = None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


_EXCHANGE: ContextVar[_Exchange] = ContextVar("exchange")
"""The exchange that is under way. The SDK sends each message in the context of its caller."""


@contextmanager
def _watched_exchange() -> Iterator[_Exchange]:
    token = _EXCHANGE.set(exchange := _Exchange())
    try:
        with exchange.scope:
            yield exchange
    finally:
        _EXCHANGE.reset(token)


class _NoEndpoint(SuiteError):
    """The address doesn't take this transport."""


def _is_the_servers_refusal(error: Exception) -> bool:
    """Whether the server itself reported the error, since only that shows that the call failed."""
    if type(error) is not MCPError:
        return False
    # The SDK gives these codes to a reply that it couldn't read or never got.
    of_the_sdk = ("Unexpected content type", "server answered a request with 202")
    is_unread = error.code == types.INVALID_REQUEST and error.message.startswith(of_the_sdk)
    unsure = (types.PARSE_ERROR, types.INTERNAL_ERROR, types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)
    return not is_unread and error.code not in unsure
