"""Runs a block's awaited calls side by side on the host, for every back end."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from codemode_sandbox._block import Block, OutOfMemory, prepare_call
from codemode_sandbox.protocol import Binding, CallError, Limits, StopBlock

MOST_AT_ONCE = 64
_BYTES_A_RESULT = 1000
"""What holding a result costs besides its text, so that a flood of empty ones is bounded too."""


@dataclass(frozen=True)
class Settled:
    number: int
    result: str | CallError
    """JSON text, or the failure that the code is to see."""


class Overlap:
    """Leaving it waits for the calls that have begun, so that a block's end never cuts a write in half."""

    def __init__(self, bindings: Mapping[str, Binding], limits: Limits, block: Block) -> None:
        self._bindings, self._limits, self._block = bindings, limits, block
        self._running: dict[asyncio.Task[Settled], int] = {}
        """In the order in which they began, with the size of their arguments."""
        self._settled: asyncio.Queue[Settled] = asyncio.Queue()
        self._held_bytes = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._running:
            return
        is_cancelled = kind is not None and not issubclass(kind, Exception)
        for task in self._running if is_cancelled else ():
            task.cancel()
        with self._block.in_bindings():
            ends = await asyncio.gather(*self._running, return_exceptions=True)
        for end in () if is_cancelled else ends:
            # A binding's own fault matters more than whatever else ended the block.
            if isinstance(end, Exception) and not isinstance(end, StopBlock):
                raise end
        if kind is None:
            self._collect()

    @property
    def is_busy(self) -> bool:
        return bool(self._running) or not self._settled.empty()

    async def start(self, number: int, name: str, args: object, kwargs: object) -> None:
        """Returns once the binding has begun, so bindings begin in the order of the code's calls."""
        try:
            call = prepare_call(self._bindings, name, args, kwargs, self._limits)
        except CallError as failure:
            self._hold(Settled(number, failure))
            return
        room = self._limits.message_bytes - call.size
        while len(self._running) >= MOST_AT_ONCE or sum(self._running.values()) > room:
            await self._wait(None)

        async def settle() -> Settled:
            try:
                return Settled(number, await call.run())
            except CallError as failure:
                return Settled(number, failure)

        self._running[asyncio.create_task(settle())] = call.size
        with self._block.in_bindings():
            await asyncio.sleep(0)
        self._collect()

    async def next_settled(self, seconds: float | None) -> Settled | None:
        """None if no call ends within that time."""
        if self._settled.empty():
            await self._wait(seconds)
        if self._settled.empty():
            return None
        settled = self._settled.get_nowait()
        self._held_bytes -= _size(settled)
        return settled

    async def _wait(self, seconds: float | None) -> None:
        with self._block.in_bindings():
            await asyncio.wait(self._running, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        self._collect()

    def _collect(self) -> None:
        """Raises what a binding raised, unless that is a `CallError`."""
        for task in [task for task in self._running if task.done()]:
            del self._running[task]
            self._hold(task.result())

    def _hold(self, settled: Settled) -> None:
        self._settled.put_nowait(settled)
        self._held_bytes += _size(settled)
        if self._held_bytes > self._limits.memory_mb * 2**20:
            raise OutOfMemory


def _size(settled: Settled) -> int:
    return len(str(settled.result)) + _BYTES_A_RESULT
