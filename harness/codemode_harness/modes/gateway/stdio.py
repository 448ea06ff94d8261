"""A gateway that is a command, which serves MCP on its standard input and output.

The SDK's own transport reads a line of any length, and passes over one that isn't MCP.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
from mcp import ClientSession, types
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from codemode_harness.modes.agent.program import Running, started
from codemode_harness.modes.gateway.protocol import Answer, GatewayFailed
from codemode_harness.modes.racing import unless
from codemode_harness.records import Product, ToolDefinition
from codemode_harness.runtime.calling.native import as_json
from codemode_sandbox import Limits
from codemode_tasks.tools.json_values import START_SECONDS
from codemode_tasks.tools.mcp_values import placeholder, schema_fault
from codemode_tasks.tools.processes import last_lines

URL_VARIABLE = "HARNESS_MCP_URL"
_MOST_MESSAGES = 10_000
"""The most that it may send for one request of ours, such as progress and logs."""
_MOST_PAGES = 1_000
_SECONDS_TO_LEAVE = 0.5
_NO_HANDLER = logging.NullHandler()
_Value = TypeVar("_Value")


def answer_of(name: str, result: types.CallToolResult) -> Answer:
    """What a client shows a model of a tool's result: its text, or else its structured content."""
    texts = [_text(block) for block in result.content]
    shown = [
        placeholder(one) if text is None else text for one, text in zip(result.content, texts, strict=True)
    ]
    if not any(texts) and result.structured_content is not None:
        shown.insert(0, as_json(result.structured_content))
    return Answer("\n".join(filter(None, shown)), result.is_error, is_whole=None not in texts)


def _text(block: types.ContentBlock) -> str | None:
    if isinstance(block, types.ResourceLink):
        return block.model_dump_json(by_alias=True, exclude_none=True)
    return getattr(block.resource if isinstance(block, types.EmbeddedResource) else block, "text", None)


@dataclass(frozen=True)
class StdioGateway:
    command: Sequence[str]
    environment: Mapping[str, str]
    """All of its environment but the tools' URL."""
    product: Product | None = None
    """By default, what the server says that it is."""
    read: Callable[[str, types.CallToolResult], Answer] = answer_of
    start_seconds: float = START_SECONDS

    @asynccontextmanager
    async def start(self, tools_url: str, limits: Limits) -> AsyncIterator["StdioSession"]:
        # The SDK logs tracebacks, which Python would print among the results.
        for name in ("mcp", "client"):
            logging.getLogger(name).addHandler(_NO_HANDLER)
        environment = {**self.environment, URL_VARIABLE: tools_url}
        async with (
            started(self.command, environment, longest_line=limits.message_bytes) as running,
            _Connection(running, limits.message_bytes).open() as connection,
        ):
            session = StdioSession(self, connection)
            try:
                async with asyncio.timeout(self.start_seconds):
                    await connection.unless_lost(session.begin())
            except TimeoutError:
                raise connection.failure(
                    f"It hadn't listed its tools after {self.start_seconds:g} s."
                ) from None
            yield session


class StdioSession:
    product: Product
    instructions: str
    definitions: Sequence[ToolDefinition]

    def __init__(self, gateway: StdioGateway, connection: "_Connection") -> None:
        self._gateway, self._connection, self._client = gateway, connection, connection.client

    async def begin(self) -> None:
        try:
            await self._client.initialize()
        except MCPError as refusal:
            # The handshake comes first, since only its versions tell of a changed list unasked.
            if refusal.code not in (types.METHOD_NOT_FOUND, types.UNSUPPORTED_PROTOCOL_VERSION):
                raise
            await self._client.discover()
        info = self._client.server_info
        self.product = self._gateway.product or Product(
            name=(info and last_lines(info.name)) or "a gateway",
            version=(info and last_lines(info.version)) or None,
            needs="a process of its own before your MCP servers",
        )
        self.instructions = (self._client.instructions or "").strip()
        await self._list()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        return await self._connection.unless_lost(self._call(name, arguments))

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        try:
            answer = self._gateway.read(name, await self._client.call_tool(name, dict(arguments)))
        except MCPError as error:
            answer = Answer(error.message, is_error=True)
        if self._connection.list_has_changed:
            await self._list()
        return answer

    async def _list(self) -> None:
        self._connection.list_has_changed = False
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        while len(cursors) <= _MOST_PAGES:
            asked = types.PaginatedRequestParams(cursor=cursors[-1]) if cursors[1:] else None
            page, known = await self._client.list_tools(params=asked), len(tools)
            for tool in page.tools:
                if tools.setdefault(tool.name, tool) != tool:
                    raise GatewayFailed(f"It lists two tools named {tool.name!r}.")
            # Some servers repeat a cursor for ever, and some use one cursor for every page.
            if not page.next_cursor or (page.next_cursor in cursors and len(tools) == known):
                self.definitions = [_definition(tool) for tool in tools.values()]
                return
            cursors.append(page.next_cursor)
        raise GatewayFailed("It never ends its list of tools.")


def _definition(tool: types.Tool) -> ToolDefinition:
    if fault := schema_fault(tool.name, tool.input_schema, None):
        raise GatewayFailed(fault)
    description = tool.description or tool.title or ""
    return ToolDefinition(name=tool.name, description=description, parameters=tool.input_schema)


class _Connection:
    """The SDK's client on a process's pipes. The first thing amiss on those ends it."""

    def __init__(self, running: Running, longest_line: int) -> None:
        self._running, self._longest_line = running, longest_line
        self._to_the_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, self._from_the_client = anyio.create_memory_object_stream[SessionMessage]()
        self._streams = (self._to_the_client, incoming, outgoing, self._from_the_client)
        self.client = ClientSession(incoming, outgoing, validate_tool_results=False)
        self.list_has_changed = False
        self._messages = 0
        self._lost: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def open(self) -> AsyncIterator["_Connection"]:
        # In a task of its own, the client's task group can't wrap the episode's errors in a group.
        is_ready = asyncio.Event()
        tasks = [asyncio.create_task(one) for one in (self._keep(is_ready), self._read(), self._write())]
        try:
            await is_ready.wait()
            yield self
            self._running.stdin.close()  # This is how MCP asks a server to clean up and leave.
            await asyncio.wait([self._lost], timeout=_SECONDS_TO_LEAVE)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for stream in self._streams:
                stream.close()

    async def unless_lost(self, work: Coroutine[Any, Any, _Value]) -> _Value:
        self._messages = 0
        try:
            return await unless([self._lost], work)
        except ValidationError as invalid:
            fault = invalid.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise self.failure(last_lines(f"Its answer isn't MCP's: {place}: {fault['msg']}.")) from None
        except (MCPError, RuntimeError, ValueError) as error:
            raise self.failure(f"Its answer can't be used: {last_lines(str(error)).rstrip('.')}.") from None

    def failure(self, what: str) -> GatewayFailed:
        said = last_lines(self._running.stderr.text())
        return GatewayFailed(f"{what} Its last words: {said}" if said else what)

    async def _keep(self, is_ready: asyncio.Event) -> None:
        async with self.client:
            is_ready.set()
            await asyncio.Event().wait()

    async def _write(self) -> None:
        async for sent in self._from_the_client:
            fields = sent.message.model_dump(by_alias=True, exclude_unset=True)
            if not self._running.stdin.is_closing():
                self._running.stdin.write(json.dumps(fields).encode() + b"\n")

    async def _read(self) -> None:
        self._lost.set_result(self.failure(await self._first_fault()))

    async def _first_fault(self) -> str:
        """Pass on its messages until one is amiss, and say how."""
        while self._messages < _MOST_MESSAGES:
            try:
                line = (await self._running.stdout.readline()).decode(errors="replace")
            except ValueError:
                return f"It printed a line of over {self._longest_line:,} bytes."
            if not line:
                return "It exited."
            self._messages += 1
            if line.isspace():
                continue
            if (message := _parsed(line)) is None:
                shown = last_lines(line)
                return f"It printed {shown!r}, which isn't MCP. Have it log to standard error instead."
            self.list_has_changed |= getattr(message, "method", "") == "notifications/tools/list_changed"
            await self._to_the_client.send(SessionMessage(message))
        return f"It sent over {_MOST_MESSAGES:,} messages for one request."


def _parsed(line: str) -> types.JSONRPCMessage | None:
    # JavaScript that cuts a text may leave half of a surrogate pair, which pydantic's parser refuses.
    with suppress(ValueError, RecursionError):
        return types.jsonrpc_message_adapter.validate_python(json.loads(line), by_name=False)
    return None
