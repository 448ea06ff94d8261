"""The `monty` sandbox: Pydantic's interpreter of a subset of Python, in a process of its own."""

import asyncio
import builtins
import importlib
import json
import re
import sys
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from dataclasses import replace
from typing import Self

import pydantic_monty as monty

from codemode_sandbox._block import Block, OutOfTime, UnboundName, call_binding, checked_bindings
from codemode_sandbox._hints import HINTED_ERRORS, paths_at, with_hint
from codemode_sandbox._monty_source import HOST_CALL, TOOL_ERROR, prelude, printing_hint, showing_last_value
from codemode_sandbox._source import quote_line, source_lines
from codemode_sandbox.protocol import Binding, BlockResult, CallError, Limits, SandboxError, StopBlock

_MODULES = (
    *("base64", "bisect", "collections", "copy", "csv", "dataclasses", "datetime", "decimal", "functools"),
    *("itertools", "json", "math", "random", "re", "statistics", "time", "typing", "unicodedata"),
)
_MAX_SESSIONS = 1024
_HINT_CHARS = 4000
_NO_SYSTEM = "There are no files or environment here. Get data from the functions that you were given."


class MontySandbox:
    name = "monty"
    modules = _MODULES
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
        self._feeds = 0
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
            await repl.feed_run(prelude(self._bindings))
        except monty.MontyError as error:
            raise SandboxError(
                f"Monty can't start: {error}. Raise the limits if you lowered them."
            ) from error
        self._feeds = 0
        return repl

    async def _outcome(self, repl: monty.AsyncMontySession, code: str) -> BlockResult:
        block = Block(self._limits)
        self._feeds += 1
        try:
            try:
                await self._drive(repl, code, block)
            except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
                return await self._with_hint(repl, code, error, self._explain(error, code, block))
        except OutOfTime:
            return block.out_of_time()
        except StopBlock as stop:
            return block.stopped(stop)
        except UnboundName as refusal:
            return block.killed("refused", str(refusal))
        except monty.MontyError as error:
            return block.killed("crashed", f"The sandbox's process ended: {error}")
        return block.finished("ok")

    async def _with_hint(
        self,
        repl: monty.AsyncMontySession,
        code: str,
        error: monty.MontySyntaxError | monty.MontyRuntimeError,
        result: BlockResult,
    ) -> BlockResult:
        """A function's own variables are gone after a failure, so the block's outermost line is described."""
        lines = self._own_lines(error)
        if result.status != "error" or not lines or not error.display("type-msg").startswith(HINTED_ERRORS):
            return result
        probe = Block(self._limits)
        self._feeds += 1
        with suppress(monty.MontyRuntimeError):  # The code may have put its own values in built-ins' names.
            await self._drive(repl, printing_hint(paths_at(code, lines[0], self._bindings)), probe)
        return replace(result, error=with_hint(result.error or "", probe.output.text.strip()[:_HINT_CHARS]))

    def _own_lines(self, error: monty.MontySyntaxError | monty.MontyRuntimeError) -> list[int]:
        """Outermost first."""
        return [f.line for f in error.traceback() if f.filename == f"<python-input-{self._feeds}>"]

    async def _drive(self, repl: monty.AsyncMontySession, code: str, block: Block) -> None:
        source = showing_last_value(code.encode(errors="backslashreplace").decode())
        step: Awaitable[monty.AsyncSnapshot]
        step = repl.feed_start(source, print_callback=lambda _, text: block.output.add(text))
        while True:
            async with block.charged():
                paused = await step
            if isinstance(paused, monty.MontyComplete):
                if paused.output is not None:
                    block.value.add(str(paused.output))
                return
            if isinstance(paused, monty.AsyncFunctionSnapshot):
                step = await self._answer(paused, block)
            else:
                step = paused.resume_auto()  # The name is unknown, so Monty raises NameError.

    async def _answer(
        self, call: monty.AsyncFunctionSnapshot, block: Block
    ) -> Awaitable[monty.AsyncSnapshot]:
        """Runs the host's side of a call, and returns the step that carries its answer back."""
        if call.is_os_function:
            if call.function_name == "time.sleep":
                async with block.charged():
                    await asyncio.sleep(float(call.args[0]))
                return call.resume({"return_value": None})
            if call.function_name == "import":
                return call.resume_auto()
            return call.resume({"exc_type": "PermissionError", "message": _NO_SYSTEM})
        match call.function_name, call.args:
            case function, (str(name), list(args), dict(kwargs)) if function == HOST_CALL:
                try:
                    result = await call_binding(self._bindings, name, args, kwargs, self._limits)
                except CallError as failure:
                    return call.resume({"exc_type": TOOL_ERROR, "message": str(failure)})
                return call.resume({"return_value": json.loads(result)})
        return call.resume_auto()

    def _explain(
        self, error: monty.MontySyntaxError | monty.MontyRuntimeError, code: str, block: Block
    ) -> BlockResult:
        cause = error.display("type-msg").replace(TOOL_ERROR, "ToolError")
        kind, _, message = cause.partition(": ")
        if kind == "MemoryError":
            return block.out_of_memory()
        lines = list(dict.fromkeys(self._own_lines(error)))[-3:]
        place = "".join(f"Line {line}: {quote_line(source_lines(code), line)}\n" for line in lines)
        if kind == "ModuleNotFoundError":
            return block.finished("refused", f"{place}{message}. You may import: {', '.join(_MODULES)}.")
        if message == _NO_SYSTEM:
            return block.finished("refused", place + message)
        if any(sign in message for sign in ("monty", "Monty", "cannot suspend", "not yet support")):
            return block.finished("refused", f"{place}{message}. Write it in plainer Python.")
        if missing := _known_only_to_cpython(message):
            return block.finished(
                "refused", f"{place}`{missing}` isn't available here. Write the code without it."
            )
        return block.finished("error", place + cause)


def _known_only_to_cpython(message: str) -> str | None:
    """Tells a gap in Monty from a name that the code made up."""
    if found := re.match(r"name '(\w+)' is not defined", message):
        return found[1] if hasattr(builtins, found[1]) else None
    if (found := re.match(r"cannot import name '(\w+)' from '(\w+)'", message)) and found[2] in _MODULES:
        return found[1] if hasattr(importlib.import_module(found[2]), found[1]) else None
    return None
