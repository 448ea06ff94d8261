"""Answers what Monty asks of the host while a block runs: calls, sleeps and the results that it awaits."""

import asyncio
import json
import time
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field

import pydantic_monty as monty

from codemode_sandbox._block import Block, prepare_call
from codemode_sandbox._monty.source import HOST_BEGIN, HOST_CALL, TOOL_ERROR
from codemode_sandbox._overlap import Overlap
from codemode_sandbox.protocol import Binding, CallError, Limits

NO_SYSTEM = "There are no files or environment here. Get data from the functions that you were given."
_STALE = "A call from an earlier block can't be awaited here. Make the call again."

Step = Awaitable[monty.AsyncSnapshot]
Pause = monty.AsyncFunctionSnapshot | monty.AsyncFutureSnapshot | monty.AsyncNameLookupSnapshot


@dataclass
class Answerer:
    bindings: Mapping[str, Binding]
    limits: Limits
    block: Block
    overlap: Overlap
    _sleeps: dict[int, float] = field(default_factory=dict)
    """When each `asyncio.sleep` ends, by Monty's number for it."""

    async def answer(self, paused: Pause) -> Step:
        """Does the host's part, and returns the step that carries the answer back."""
        if isinstance(paused, monty.AsyncFutureSnapshot):
            return paused.resume(await self._settle(paused.pending_call_ids))
        if not isinstance(paused, monty.AsyncFunctionSnapshot):
            return paused.resume_auto()  # The name is unknown, so Monty raises NameError.
        if paused.is_os_function:
            return await self._answer_for_the_system(paused)
        match paused.function_name, paused.args:
            case function, (str(name), list(args), dict(kwargs)) if function == HOST_BEGIN:
                await self.overlap.start(paused.call_id, name, args, kwargs)
                return paused.resume({"future": ...})
            case function, (str(name), list(args), dict(kwargs)) if function == HOST_CALL:
                try:
                    with self.block.in_bindings():
                        result = await prepare_call(self.bindings, name, args, kwargs, self.limits).run()
                except CallError as failure:
                    return paused.resume(_for_monty(failure))
                return paused.resume(_for_monty(result))
        return paused.resume_auto()

    async def _answer_for_the_system(self, call: monty.AsyncFunctionSnapshot) -> Step:
        match call.function_name:
            case "time.sleep":
                await self._sleep(float(call.args[0]))
                return call.resume({"return_value": None})
            case "asyncio.sleep":
                self._sleeps[call.call_id] = time.monotonic() + float(call.args[0])
                return call.resume({"future": ...})
            case "import":
                return call.resume_auto()
        return call.resume({"exc_type": "PermissionError", "message": NO_SYSTEM})

    async def _settle(self, pending: list[int]) -> dict[int, monty.ExternalSettledResult]:
        """Wait for the first of these calls and sleeps to end."""
        while True:
            sleeps = [(self._sleeps[number], number) for number in pending if number in self._sleeps]
            seconds = max(0.0, min(sleeps)[0] - time.monotonic()) if sleeps else None
            if self.overlap.is_busy:
                if settled := await self.overlap.next_settled(seconds):
                    if settled.number in pending:
                        return {settled.number: _for_monty(settled.result)}
                    continue
            elif seconds is None:
                return {pending[0]: {"exc_type": "RuntimeError", "message": _STALE}}
            else:
                await self._sleep(seconds)
            del self._sleeps[number := min(sleeps)[1]]
            return {number: {"return_value": None}}

    async def _sleep(self, seconds: float) -> None:
        async with self.block.charged():
            await asyncio.sleep(seconds)


def stopping(paused: Pause) -> Step:
    """The step that raises a stop where the code waits."""
    stop: monty.ExternalSettledResult = {"exc_type": "KeyboardInterrupt", "message": ""}
    if isinstance(paused, monty.AsyncFutureSnapshot):
        return paused.resume({paused.pending_call_ids[0]: stop})
    return paused.resume(stop) if isinstance(paused, monty.AsyncFunctionSnapshot) else paused.resume_auto()


def _for_monty(result: str | CallError) -> monty.ExternalSettledResult:
    if isinstance(result, CallError):
        return {"exc_type": TOOL_ERROR, "message": str(result)}
    return {"return_value": json.loads(result)}
