"""Runs blocks in Monty, answers what they ask of the host, and words their errors."""

import asyncio
import json
import sys
import time
import traceback
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Self

import pydantic_monty as monty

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
from codemode_sandbox._hints import (
    HINTED_ERRORS,
    await_advice,
    never_awaited,
    paths_at,
    quote_line,
    source_lines,
    with_hint,
)
from codemode_sandbox._monty import gaps
from codemode_sandbox._monty.idioms import Rewritten, UnsupportedConstruct, rewrite
from codemode_sandbox._monty.source import (
    HOST_BEGIN,
    HOST_CALL,
    NAMING_UNAWAITED,
    TOOL_ERROR,
    prelude,
    printing_hint,
    showing_last_value,
)
from codemode_sandbox._stopping import MOST_STOPS
from codemode_sandbox.protocol import Binding, BlockResult, CallError, Limits, SandboxError, StopBlock

NO_SYSTEM = "There are no files or environment here. Get data from the functions that you were given."
_STALE = "A call from an earlier block can't be awaited here. Make the call again."

_Step = Awaitable[monty.AsyncSnapshot]
_Pause = monty.AsyncFunctionSnapshot | monty.AsyncFutureSnapshot | monty.AsyncNameLookupSnapshot

_MAX_SESSIONS = 1024
_HINT_CHARS = 4000


class MontySandbox:
    name = "monty"
    modules = gaps.MODULES
    lacks = gaps.LACKS
    layers = (
        "Monty interpreter with no access to the system (no kernel layer)",
        "limits on time, memory and output",
    )

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._pool: monty.AsyncMonty | None = None
        self._open = AsyncExitStack()

    async def __aenter__(self) -> Self:
        try:
            pool = monty.AsyncMonty(max_processes=_MAX_SESSIONS, max_checkouts_per_worker=1)
            self._pool = await self._open.enter_async_context(pool)
        except (OSError, RuntimeError, monty.MontyError) as error:
            raise SandboxError(f"Monty can't start: {error}. Reinstall pydantic-monty.") from error
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._pool = None
        await self._open.aclose()
        # Monty's threads wake the loop from Python code, and one that is still in it at exit aborts Python.
        while _is_waking_a_loop_from_outside():
            await asyncio.sleep(0.001)

    def session(
        self, bindings: Mapping[str, Binding], limits: Limits | None = None
    ) -> AbstractAsyncContextManager["_MontySession"]:
        if self._pool is None:
            raise SandboxError("The sandbox isn't running. Enter it first, with `async with`.")
        return aclosing(_MontySession(self._pool, checked_bindings(bindings), limits or self._limits))


class _MontySession:
    def __init__(self, pool: monty.AsyncMonty, bindings: Mapping[str, Binding], limits: Limits) -> None:
        self._pool, self._bindings, self._limits = pool, bindings, limits
        self._repl: monty.AsyncMontySession | None = None
        self._awaited = awaited_names(bindings)
        self._feeds = 0
        self._rewritten = Rewritten("")
        self._turn = asyncio.Lock()

    async def run(self, code: str) -> BlockResult:
        async with self._turn:
            try:
                result = await self._outcome(self._repl or await self._start(), code)
            except BaseException:
                await self.aclose()
                raise
            if result.variables_lost:
                await self.aclose()
            return result

    async def aclose(self) -> None:
        repl, self._repl = self._repl, None
        if repl:
            await repl.__aexit__(None, None, None)

    async def _start(self) -> monty.AsyncMontySession:
        checkout = self._pool.checkout(
            limits={
                "max_memory": self._limits.memory_mb * 2**20,
                # A backstop just after the host's own timeout. It ends a busy worker whose host was killed.
                "max_feed_duration_secs": self._limits.seconds + 1,
                "max_suspensions": sys.maxsize,
            },
            assert_message_annotations=False,
            print_flush_interval=0,
            os_policy={"sleep": "call_host"},
        )
        try:
            repl = self._repl = await checkout.__aenter__()
            await repl.feed_run(prelude(self._bindings, self._awaited))
        except monty.MontyError as error:
            raise SandboxError(
                f"Monty can't start: {error}. Raise the limits if you lowered them."
            ) from error
        self._feeds = 0
        return repl

    async def _outcome(self, repl: monty.AsyncMontySession, code: str) -> BlockResult:
        block = Block(self._limits)
        code = code.encode(errors="backslashreplace").decode()
        try:
            self._rewritten = rewrite(code, docstrings(self._bindings, code))
        except UnsupportedConstruct as lacking:
            return block.finished(
                "refused", _place(code, lacking.line) + gaps.lacks(lacking.what, lacking.advice)
            )
        except SyntaxError as error:
            return block.finished(
                "error", f"{_place(code, error.lineno or 1)}{type(error).__name__}: {error.msg}"
            )
        except (ValueError, RecursionError, MemoryError) as error:
            return block.finished(
                "refused", f"This sandbox can't read the code ({error}). Write it in plainer Python."
            )
        self._feeds += 1
        try:
            try:
                await self._drive(repl, self._rewritten.source, block)
            except _Stop as stop:
                result = block.stopped(stop.cause)  # First, so that it holds nothing that is printed later.
                if not await _unwinds(stop.paused, block):
                    return replace(result, variables_lost=True)
                await self._unawaited(repl)
                return result
            except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
                result = await self._with_hint(repl, code, error, self._explain(error, code, block))
                if not result.variables_lost:
                    await self._unawaited(repl)  # So that the next block isn't blamed for this one's.
                return result
            if name := await self._unawaited(repl):
                return block.finished("error", never_awaited(name))
        except OutOfTime:
            return block.out_of_time()
        except OutOfMemory:
            return block.out_of_memory()
        except _Stop as stop:  # In a probe, which may run the code's own methods.
            return replace(block.stopped(stop.cause), variables_lost=True)
        except UnboundName as refusal:
            return block.killed("refused", str(refusal))
        except monty.MontyError as error:
            return block.killed("crashed", f"The sandbox's process ended: {error}")
        return block.finished("ok")

    async def _unawaited(self, repl: monty.AsyncMontySession) -> str:
        return (await self._probe(repl, NAMING_UNAWAITED)).value.text.strip("'") if self._awaited else ""

    async def _probe(self, repl: monty.AsyncMontySession, code: str) -> Block:
        probe = Block(self._limits)
        self._feeds += 1
        with suppress(monty.MontyRuntimeError):  # The code may have put its own values in built-ins' names.
            await self._drive(repl, code, probe)
        return probe

    async def _with_hint(
        self,
        repl: monty.AsyncMontySession,
        code: str,
        error: monty.MontySyntaxError | monty.MontyRuntimeError,
        result: BlockResult,
    ) -> BlockResult:
        """The result with a hint on its outermost line, since a function's own variables are gone."""
        lines, cause = self._own_lines(error), error.display("type-msg")
        line = quote_line(source_lines(code), lines[-1]) if lines else ""
        if advice := await_advice(cause, line, has_awaited=bool(self._awaited)):
            return replace(result, error=with_hint(result.error or "", advice))
        if result.status != "error" or not lines or not cause.startswith(HINTED_ERRORS):
            return result
        probe = await self._probe(repl, printing_hint(paths_at(code, lines[0], self._bindings)))
        return replace(result, error=with_hint(result.error or "", probe.output.text.strip()[:_HINT_CHARS]))

    def _own_lines(self, error: monty.MontySyntaxError | monty.MontyRuntimeError) -> list[int]:
        """The block's lines in the error's traceback, outermost first."""
        lines = [f.line for f in error.traceback() if f.filename == f"<python-input-{self._feeds}>"]
        return [self._rewritten.line_as_written(line) for line in lines]

    async def _drive(self, repl: monty.AsyncMontySession, code: str, block: Block) -> None:
        step: Awaitable[monty.AsyncSnapshot]
        step = repl.feed_start(
            showing_last_value(code), print_callback=lambda _, text: block.output.add(text)
        )
        try:
            async with Overlap(self._bindings, self._limits, block) as overlap:
                answerer = _Answerer(self._bindings, self._limits, block, overlap)
                while True:
                    async with block.charged():
                        paused = await step
                    if isinstance(paused, monty.MontyComplete):
                        break
                    step = await answerer.answer(paused)
        except StopBlock as stop:
            raise _Stop(stop, paused) from None
        if paused.output is not None:
            block.value.add(str(paused.output))

    def _explain(
        self, error: monty.MontySyntaxError | monty.MontyRuntimeError, code: str, block: Block
    ) -> BlockResult:
        cause = (
            error.display("type-msg").replace(TOOL_ERROR, "ToolError").replace("__generator__", "generator")
        )
        kind, _, message = cause.partition(": ")
        if kind == "MemoryError":
            return block.out_of_memory()
        place = "".join(_place(code, line) for line in list(dict.fromkeys(self._own_lines(error)))[-3:])
        if kind == "ModuleNotFoundError":
            return block.finished("refused", place + gaps.missing_module(message), refused_import=True)
        if message == NO_SYSTEM:
            return block.finished("refused", place + message)
        if kind != "ToolError" and (said := gaps.gap(message)):
            return block.finished("refused", place + said)
        return block.finished("error", place + cause)


@dataclass
class _Answerer:
    """Answers what one block asks of the host: calls, sleeps and the system."""

    bindings: Mapping[str, Binding]
    limits: Limits
    block: Block
    overlap: Overlap
    _sleeps: dict[int, float] = field(default_factory=dict)
    """When each `asyncio.sleep` ends, by Monty's number for it."""

    async def answer(self, paused: _Pause) -> _Step:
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

    async def _answer_for_the_system(self, call: monty.AsyncFunctionSnapshot) -> _Step:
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


def _stopping(paused: _Pause) -> _Step:
    """The step that raises a stop where the code waits."""
    stop: monty.ExternalSettledResult = {"exc_type": "KeyboardInterrupt", "message": ""}
    if isinstance(paused, monty.AsyncFutureSnapshot):
        return paused.resume({paused.pending_call_ids[0]: stop})
    return paused.resume(stop) if isinstance(paused, monty.AsyncFunctionSnapshot) else paused.resume_auto()


def _for_monty(result: str | CallError) -> monty.ExternalSettledResult:
    if isinstance(result, CallError):
        return {"exc_type": TOOL_ERROR, "message": str(result)}
    return {"return_value": json.loads(result)}


@dataclass
class _Stop(Exception):
    """A binding stopped the block, and Monty waits here."""

    cause: StopBlock
    paused: monty.AsyncSnapshot


async def _unwinds(paused: monty.AsyncSnapshot, block: Block) -> bool:
    """Whether the block ends when it is told to stop. None of its further calls reaches a binding."""
    for _ in range(MOST_STOPS):
        if isinstance(paused, monty.MontyComplete):
            return True
        try:
            async with block.charged():
                paused = await _stopping(paused)
        except monty.MontyRuntimeError as error:
            return not error.display("type-msg").startswith(("MemoryError", "TimeoutError"))
        except (OutOfTime, monty.MontyError):
            return False
    return False


def _place(code: str, line: int) -> str:
    return f"Line {line}: {quote_line(source_lines(code), line)}\n"


def _is_waking_a_loop_from_outside() -> bool:
    """Whether a thread that Python didn't start is inside `call_soon_threadsafe`."""
    for frame in sys._current_frames().values():
        *_, (outermost, _) = traceback.walk_stack(frame)
        if outermost.f_code.co_name == "call_soon_threadsafe":
            return True
    return False
