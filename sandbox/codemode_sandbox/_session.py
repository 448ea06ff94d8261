"""The host's side of the wire. It trusts nothing that a worker sends."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Protocol

from codemode_sandbox import _wire
from codemode_sandbox._block import (
    Block,
    OutOfMemory,
    OutOfTime,
    Overlap,
    UnboundName,
    awaited_names,
    checked_bindings,
    docstrings,
    prepare_call,
)
from codemode_sandbox._stopping import MOST_STOPS
from codemode_sandbox._wire import Message, WireError
from codemode_sandbox.protocol import Binding, BlockResult, CallError, Limits, SandboxError, StopBlock

START_SECONDS = 120.0
_GONE = (asyncio.IncompleteReadError, ConnectionError)


class Reader(Protocol):
    async def readexactly(self, n: int) -> bytes: ...


class Worker(Protocol):
    """A process at the far end of a byte stream."""

    @property
    def reader(self) -> Reader: ...

    @property
    def writer(self) -> asyncio.StreamWriter: ...

    async def end(self) -> int | None:
        """Kills it, even if this call is cancelled. Returns its exit code, where that is known."""


Spawn = Callable[[Limits], Awaitable[Worker]]


class WireSession:
    def __init__(self, spawn: Spawn, bindings: Mapping[str, Binding], limits: Limits) -> None:
        self._spawn = spawn
        self._bindings = checked_bindings(bindings)
        self._limits = limits
        self._worker: Worker | None = None
        self._turn = asyncio.Lock()

    async def run(self, code: str) -> BlockResult:
        async with self._turn:
            try:
                result = await self._outcome(self._worker or await self.start(), code)
            except BaseException:
                await self.aclose()
                raise
            if result.variables_lost:
                await self.aclose()
            return result

    async def start(self) -> Worker:
        start = {
            "type": "start",
            "names": list(self._bindings),
            "awaited": awaited_names(self._bindings),
            "memory_mb": self._limits.memory_mb,
            "output_bytes": self._limits.output_bytes,
            "message_bytes": self._limits.message_bytes,
        }
        worker = self._worker = await self._told_to_start(_wire.encode(start))
        try:
            async with asyncio.timeout(START_SECONDS):
                reply = await self._receive(worker)
        except (TimeoutError, WireError, *_GONE) as error:
            raise SandboxError(
                f"The sandbox's worker didn't start (exit code {await self.aclose()}). "
                "Check that the machine has memory to spare, and raise the memory limit if you lowered it."
            ) from error
        if reply["type"] != "ready":
            raise SandboxError(f"The sandbox can't confine its worker: {reply.get('reason')}")
        return worker

    async def _told_to_start(self, start: bytes) -> Worker:
        worker = await self._spawn(self._limits)
        worker.writer.write(start)
        return worker

    async def aclose(self) -> int | None:
        worker, self._worker = self._worker, None
        return await worker.end() if worker else None

    async def _outcome(self, worker: Worker, code: str) -> BlockResult:
        block = Block(self._limits)
        try:
            return await self._converse(worker, code, block)
        except OutOfTime:
            return block.out_of_time()
        except OutOfMemory:
            return block.out_of_memory()
        except UnboundName as refusal:
            return block.killed("refused", str(refusal))
        except WireError as fault:
            return block.killed("crashed", f"The sandbox sent {fault} and was stopped.")
        except _WorkerGone:
            exit_code = await self.aclose()
            if exit_code == _wire.OUT_OF_MEMORY_EXIT:
                return block.out_of_memory()
            if self._was_killed_from_outside(exit_code):
                raise SandboxError(
                    "Something killed the sandbox's worker. Check that the machine has memory to spare."
                ) from None
            return block.killed("crashed", f"The sandbox's process ended (exit code {exit_code}).")

    def _was_killed_from_outside(self, exit_code: int | None) -> bool:
        """True only if the code can't have caused the exit, since such an episode is run again."""
        return False

    async def _converse(self, worker: Worker, code: str, block: Block) -> BlockResult:
        outgoing = _wire.encode({"type": "run", "code": code, "docs": docstrings(self._bindings, code)})
        try:
            async with Overlap(self._bindings, self._limits, block) as overlap:
                while (message := await self._exchange(worker, outgoing, block))["type"] != "done":
                    outgoing = await self._answer(message, overlap, block)
        except StopBlock as stop:
            result = block.stopped(stop)  # First, so that it holds nothing that is printed after the stop.
            return replace(result, variables_lost=not await self._unwinds(worker, message, block))
        if status := _wire.IMPORT_STATUSES.get(message["status"]):
            return block.finished(status, message["error"], refused_import=True)
        return block.finished(message["status"], message["error"])

    async def _unwinds(self, worker: Worker, message: Message, block: Block) -> bool:
        """Whether the block ends when it is told to stop. None of its further calls reaches a binding."""
        stops = 0
        with contextlib.suppress(OutOfTime, WireError, _WorkerGone):
            while message["type"] != "done" and stops < MOST_STOPS:
                expects_reply = message["type"] != "begin"
                stops += expects_reply
                reply = _wire.encode({"type": "stop"}) if expects_reply else b""
                message = await self._exchange(worker, reply, block)
        return bool(message["type"] == "done")

    async def _exchange(self, worker: Worker, outgoing: bytes, block: Block) -> Message:
        """Lets the worker run until it calls, waits or ends."""
        try:
            async with block.charged():
                worker.writer.write(outgoing)
                await worker.writer.drain()
                while (message := await self._receive(worker))["type"] in ("output", "value"):
                    (block.output if message["type"] == "output" else block.value).add(message["text"])
        except _GONE:
            raise _WorkerGone from None
        if message["type"] not in ("call", "begin", "wait", "done"):
            raise WireError(f"a `{message['type']}` message out of turn")
        return message

    async def _receive(self, worker: Worker) -> Message:
        (size,) = _wire.HEADER.unpack(await worker.reader.readexactly(_wire.HEADER.size))
        if size > self._limits.message_bytes + _wire.FRAME_SLACK_BYTES:
            raise WireError(f"a message of {size:,} bytes, over the limit")
        return _wire.decode_from_worker(await worker.reader.readexactly(size))

    async def _answer(self, message: Message, overlap: Overlap, block: Block) -> bytes:
        if message["type"] == "wait":
            if not overlap.is_busy:
                raise WireError("a `wait` message with no call to wait for")
            settled = await overlap.next_settled(message["seconds"])
            return _reply(settled.result, settled.number) if settled else _wire.encode({"type": "none_yet"})
        call = message["name"], message["args"], message["kwargs"]
        if message["type"] == "begin":
            await overlap.start(message["number"], *call)
            return b""
        try:
            with block.in_bindings():
                return _reply(await prepare_call(self._bindings, *call, self._limits).run())
        except CallError as failure:
            return _reply(failure)


def _reply(result: str | CallError, number: int = -1) -> bytes:
    if isinstance(result, CallError):
        return _wire.encode({"type": "failure", "number": number, "message": str(result)})
    return _wire.frame(f'{{"type":"result","number":{number},"value":{result}}}')


class _WorkerGone(Exception):
    """The worker's stream closed. It isn't a ConnectionError, because a binding might raise one too."""
