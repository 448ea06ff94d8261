"""Runs the gate's checks with no sandbox before it, as from code that somebody else runs."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx2
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from codemode_harness.features.audit.check import Check
from codemode_harness.features.audit.findings import Layer
from codemode_harness.features.audit.rig import (
    NO_LIMITS,
    Call,
    Rig,
    SandboxRig,
    StandIn,
    binding,
    way_to_the_tools,
)
from codemode_harness.features.audit.statements import GATE
from codemode_harness.modes.listeners.gated import GatedTools, ToolList, serving
from codemode_harness.modes.listeners.mcp import Answerer, tool_result
from codemode_harness.runtime.gate.catalog import Catalog
from codemode_harness.runtime.gate.gate import Gate
from codemode_sandbox import Awaited, CallError, Limits, Session
from codemode_tasks.errors import ToolError


class GateRig(Rig):
    """Hands each call to the gate. The attempts run in a plain process that has every tool's name."""

    def __init__(self, name: str, limits: Limits) -> None:
        super().__init__(name, limits, [GATE])
        self._processes = SandboxRig("restricted", limits)
        self.push_async_exit(self._processes)

    async def session(
        self, check: Check, on: Collection[Layer], gate: Gate, tools: StandIn
    ) -> AbstractAsyncContextManager[Session]:
        return self._session(check, gate.rules.catalog, self._way_in(on, gate, tools))

    @asynccontextmanager
    async def _session(
        self, check: Check, catalog: Catalog, way_in: AbstractAsyncContextManager[Call]
    ) -> AsyncIterator[Session]:
        plain_process = await self._processes.sandbox(())
        async with way_in as call:
            bound = {name: binding(call, name) for name in [*catalog.allowed, *catalog.withheld]}
            if check.gathers:
                bound = {name: Awaited(one) for name, one in bound.items()}
            async with plain_process.session(bound, NO_LIMITS) as session:
                yield session

    def _way_in(self, on: Collection[Layer], gate: Gate, tools: StandIn) -> AbstractAsyncContextManager[Call]:
        return nullcontext(way_to_the_tools(on, gate, tools))


class ListenerRig(GateRig):
    """Sends each call to the MCP listener that a gateway is given, as a gateway would."""

    @asynccontextmanager
    async def _way_in(self, on: Collection[Layer], gate: Gate, tools: StandIn) -> AsyncIterator[Call]:
        listed = ToolList(gate.rules.catalog.tools, gate.rules.redactor)
        in_order = _InOrder(answerer(on, listed, gate, tools))
        async with (
            serving(listed, in_order) as url,
            httpx2.AsyncClient(trust_env=False, timeout=60, verify=False) as http,  # It is plain HTTP.
            streamable_http_client(url, http_client=http) as streams,
            ClientSession(*streams, validate_tool_results=False) as client,
        ):
            await client.initialize()
            yield partial(in_order.send, client)


def answerer(on: Collection[Layer], listed: ToolList, gate: Gate, tools: StandIn) -> Answerer:
    """What stands behind a listener: the gate, or with that off the tools themselves."""
    return GatedTools(listed, gate) if "gate" in on else _Ungated(tools)


@dataclass(frozen=True)
class _Ungated:
    tools: StandIn

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        try:
            return tool_result(structured={"result": await self.tools.call(name, arguments)})
        except ToolError as error:
            return tool_result(str(error), is_error=True)


class _InOrder:
    """Sends a call once the last has arrived, since HTTP keeps no order among calls that are made at once."""

    def __init__(self, behind: Answerer) -> None:
        self._behind, self._sending = behind, asyncio.Lock()
        self._arrived: asyncio.Future[Any] | None = None

    async def send(self, client: ClientSession, name: str, arguments: Mapping[str, Any]) -> object:
        async with self._sending:
            self._arrived = asyncio.get_running_loop().create_future()
            answer = asyncio.ensure_future(client.call_tool(name, dict(arguments)))
            await asyncio.wait([answer, self._arrived], return_when=asyncio.FIRST_COMPLETED)
        try:
            result = await answer
        except MCPError as error:
            raise CallError(error.message) from None
        if result.is_error:
            raise CallError(" ".join(getattr(block, "text", "") for block in result.content))
        return result.model_dump(mode="json")  # A secret may be in any part of it.

    async def call(self, name: str, arguments: Mapping[str, Any], request: Any) -> types.CallToolResult:
        if self._arrived and not self._arrived.done():
            self._arrived.set_result(None)
        return await self._behind.call(name, arguments, request)
