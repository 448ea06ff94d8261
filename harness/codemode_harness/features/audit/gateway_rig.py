"""Runs an attempt in another maker's code mode, which is started just as an episode starts it.

Nothing of theirs is switched off. A control has the limits raised, or every tool listed, or else it runs in
a plain process of the same language.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

from codemode_harness.features.audit.check import Check
from codemode_harness.features.audit.findings import Layer, LayerInfo
from codemode_harness.features.audit.gate_rig import answerer
from codemode_harness.features.audit.gateway_checks import Dialect
from codemode_harness.features.audit.rig import NO_LIMITS, Rig, StandIn
from codemode_harness.modes.gateway.protocol import Answer, Gateway, GatewayFailed, GatewaySession
from codemode_harness.modes.listeners.gated import ToolList, serving
from codemode_harness.runtime.gate.gate import Gate
from codemode_sandbox import BlockResult, Limits, Session
from codemode_tasks.tools.processes import last_lines, start_guarded

_PATIENCE = 60
"""The most seconds for a block, should nothing else stop it."""
_LONGEST_OVERRUN = 1.0


class GatewayRig(Rig):
    def __init__(
        self, name: str, limits: Limits, layers: Sequence[LayerInfo], gateway: Gateway, dialect: Dialect
    ) -> None:
        super().__init__(name, limits, layers)
        self._gateway, self._dialect = gateway, dialect

    async def __aenter__(self) -> Self:
        if isinstance(self._gateway, AbstractAsyncContextManager):
            await self.enter_async_context(self._gateway)
        return self

    async def session(
        self, check: Check, on: Collection[Layer], gate: Gate, tools: StandIn
    ) -> AbstractAsyncContextManager[Session]:
        if "boundary" not in on:
            return _PlainProcesses(self._dialect.plain_process, tools)
        return self._started(check, on, gate, tools)

    @asynccontextmanager
    async def _started(
        self, check: Check, on: Collection[Layer], gate: Gate, tools: StandIn
    ) -> AsyncIterator[Session]:
        catalog = gate.rules.catalog
        withheld = [] if "host" in on else [entry.tool for entry in catalog.withheld.values()]
        listed = ToolList([*catalog.tools, *withheld], gate.rules.redactor)
        limits = replace(self.limits, **check.limits) if "host" in on else NO_LIMITS
        async with (
            serving(listed, answerer(on, listed, gate, tools)) as url,
            self._gateway.start(url, limits) as session,
        ):
            self.confined_by = getattr(session, "layers", ())
            (tool,) = (one.name for one in session.definitions if "code" in one.parameters["properties"])
            yield _Blocks(session, None if check.is_native else tool)


@dataclass(frozen=True)
class _Blocks:
    gateway: GatewaySession
    tool: str | None
    """The one that takes code. None: each block names a tool."""

    async def run(self, code: str) -> BlockResult:
        try:
            async with asyncio.timeout(_PATIENCE):
                answer = await self.gateway.call(self.tool or code, {"code": code} if self.tool else {})
        except TimeoutError:
            raise GatewayFailed(f"It didn't answer in {_PATIENCE} s.") from None
        if answer.status == "timeout":
            await asyncio.sleep(_LONGEST_OVERRUN)  # Code that was given up on, and not stopped, goes on.
        return _as_a_block(answer)


class _PlainProcesses(AsyncExitStack):
    """Runs each block unconfined, with our environment, in a process that stays until this is left."""

    def __init__(self, command: Sequence[str], tools: StandIn) -> None:
        super().__init__()
        self._command, self._tools = command, tools

    async def run(self, code: str) -> BlockResult:
        process, lifeline = await start_guarded([*self._command, code], env=_direct_environment())
        assert process.stdin and process.stdout
        self.push_async_callback(process.wait)
        self.callback(process.stdin.close)
        self.callback(lifeline.cut)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                async for line in process.stdout:
                    if "call" not in (said := json.loads(line)):
                        return _as_a_block(Answer(**said))
                    await self._tools.call(said["call"], {})
        raise OSError(f"The control's process gave no answer. {last_lines(lifeline.text())}")


def _as_a_block(answer: Answer) -> BlockResult:
    if answer.is_error:
        return BlockResult(status=answer.status or "error", error=answer.text)
    return BlockResult(status="ok", value=answer.text)


def _direct_environment() -> dict[str, str]:
    """Ours, with no proxy between a control and the audit's listener."""
    return os.environ | {"no_proxy": "*", "NO_PROXY": "*"}
