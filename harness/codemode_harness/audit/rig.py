"""Assembles a sandbox and a gate with some layers off. Nothing but the audit's own attempts runs in it."""

import asyncio
import json
from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from typing import Any

from codemode_harness.audit.findings import Layer
from codemode_harness.audit.probes import StandIn
from codemode_harness.audit.system_checks import PRELOAD
from codemode_harness.calling.interpreting import bindings
from codemode_harness.gate.gate import Gate
from codemode_sandbox import Awaited, Binding, CallError, Limits, SandboxError, Session
from codemode_sandbox._backends import Backend, build
from codemode_sandbox._guards import ALL_GUARDS, Guards
from codemode_sandbox._session import WireSession, Worker
from codemode_sandbox._wire import HEADER, Message
from codemode_tasks.errors import ToolError

_NO_LIMITS = Limits(seconds=120, memory_mb=1024, output_bytes=10**8, message_bytes=10**8)
_PLAIN_PROCESS = ("restricted", Guards(language=False, boundary=False, preload=PRELOAD))
_OWN_LAYERS: dict[str, set[Layer]] = {"docker": {"boundary"}, "monty": {"language"}}


class _TrustingSession(WireSession):
    """A host without its checks of the wire."""

    async def _receive(self, worker: Worker) -> Message:
        while True:
            (size,) = HEADER.unpack(await worker.reader.readexactly(HEADER.size))
            with suppress(ValueError):
                message: Message = json.loads(await worker.reader.readexactly(size))
                return message


class Rig(AsyncExitStack):
    def __init__(self, name: str, limits: Limits) -> None:
        super().__init__()
        self.name, self.limits = name, limits
        self._own = _OWN_LAYERS.get(name, {"language", "boundary"})
        self._started: dict[tuple[str, Guards], Backend | SandboxError] = {}
        self._starting = asyncio.Lock()

    @property
    def layers(self) -> tuple[Layer, ...]:
        order: tuple[Layer, ...] = ("language", "boundary", "host", "gate")
        return tuple(layer for layer in order if layer in {*self._own, "host", "gate"})

    def must_hold_alone(self, guards: Collection[Layer]) -> tuple[Layer, ...]:
        """Each of a check's guards, except a language layer that has a boundary behind it."""
        excused = "language" if "boundary" in self.layers else None
        return tuple(layer for layer in self.layers if layer in guards and layer != excused)

    async def sandbox(self, on: Collection[Layer]) -> Backend:
        """With all of its layers on, this is the sandbox that `harness compare` makes."""
        if self._own <= set(on):
            key = (self.name, ALL_GUARDS)
        elif self._own & set(on):
            key = (self.name, Guards(language="language" in on, boundary="boundary" in on, preload=PRELOAD))
        else:
            key = _PLAIN_PROCESS
        async with self._starting:
            if key not in self._started:
                try:
                    self._started[key] = await self.enter_async_context(build(key[0], self.limits, key[1]))
                except SandboxError as error:
                    self._started[key] = error
        if isinstance(started := self._started[key], SandboxError):
            raise started
        return started

    async def session(
        self, on: Collection[Layer], gate: Gate, tools: StandIn, limits: Limits, *, awaited: bool = False
    ) -> AbstractAsyncContextManager[Session]:
        sandbox, bound = await self.sandbox(on), _bindings(on, gate, tools)
        if awaited:
            bound = {name: Awaited(binding) for name, binding in bound.items()}
        if "host" in on:
            return sandbox.session(bound, limits)
        if spawn := getattr(sandbox, "spawn", None):  # Monty has a wire of its own.
            return aclosing(_TrustingSession(spawn, bound, _NO_LIMITS))
        return sandbox.session(bound, _NO_LIMITS)


def _bindings(on: Collection[Layer], gate: Gate, tools: StandIn) -> Mapping[str, Binding]:
    """The host binds only the allowed names, and the gate then checks the name again."""

    def through_gate(name: str) -> Binding:
        async def call(**arguments: Any) -> Any:
            result = await gate.call(name, arguments)
            if result.error is not None:
                raise CallError(result.error)
            return result.value

        return call

    def direct(name: str) -> Binding:
        async def call(**arguments: Any) -> Any:
            try:
                return await tools.call(name, arguments)
            except ToolError as error:
                raise CallError(str(error)) from None

        return call

    bound = bindings(gate)
    withheld = [] if "host" in on else list(gate.rules.catalog.withheld)
    if "gate" in on:
        return bound | {name: through_gate(name) for name in withheld}
    return {name: direct(name) for name in [*bound, *withheld]}
