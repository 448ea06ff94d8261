"""Runs blocks as plain CPython does, and words their errors."""

import ast
import contextlib
import inspect
import linecache
import sys
import types
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from codemode_sandbox._hints import (
    HINTED_ERRORS,
    await_advice,
    hint,
    never_awaited,
    paths_at,
    quote_line,
    source_lines,
    with_hint,
)
from codemode_sandbox._stopping import STOP, Stopped, let_stops_through
from codemode_sandbox._worker.host import Host, ToolError, value_of

if TYPE_CHECKING:
    from codemode_sandbox._worker.event_loop import Loop

_FRAMES_SHOWN = 3
_EXPRESSION_FRAMES = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>", "<lambda>")


class _NeverAwaited(Exception):
    """A call wasn't awaited. Python only warns of this, and code would take a write for done."""


class Refusal(Exception):
    """The language policy forbids this. The message says what to write instead."""


class Engine(Protocol):
    stubs: dict[str, Callable[..., object]]

    def execute(self, code: str) -> object:
        """Runs a block, and returns the value of a last expression."""

    def explain(self, error: BaseException) -> tuple[str, str]:
        """The status and the error text for what `execute` raised."""


EngineFactory = Callable[[Host], Engine]


class CPython:
    def __init__(self, host: Host) -> None:
        self._host = host
        # dataclasses and typing look a class's module up by name.
        self._replaced_main = sys.modules["__main__"]
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        self.namespace = vars(main)
        self.stubs = {
            name: (self._awaited if name in host.awaited else self._plain)(name) for name in host.names
        }
        for name, function in self.stubs.items():
            function.__name__ = function.__qualname__ = name
        self.namespace.update({**self.stubs, "ToolError": ToolError, STOP: Stopped})
        self._sources: dict[str, list[str]] = {}
        self._latest: dict[str, object] = {}
        """The latest call's result, by its tool's name, for a line such as `get_order(7)["price"]`."""
        self._unbegun: dict[object, tuple[Any, str, int]] = {}
        """The awaited functions' coroutines that haven't begun, each with the file and line that made it."""
        if host.awaited:
            from codemode_sandbox._worker.event_loop import make_default

            make_default(self.loop, sys.modules["asyncio"])

    @cached_property
    def loop(self) -> "Loop":
        """The event loop. It is made on first use, since importing asyncio would slow every container."""
        from codemode_sandbox._worker.event_loop import Loop

        return Loop(self._host.wait)

    def _plain(self, name: str) -> Callable[..., object]:
        stub = self._host.stub(name)

        def call(*args: object, **kwargs: object) -> object:
            self._latest = {}  # First, so that two large results aren't held at once.
            result = stub(*args, **kwargs)
            self._latest = {name: result}
            return result

        return call

    def _awaited(self, name: str) -> Callable[..., object]:
        plain = self._plain(name)

        async def begin(ticket: object, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
            self._unbegun.pop(ticket, None)
            if sys.modules["asyncio"]._get_running_loop() is not self.loop:
                return plain(*args, **kwargs)  # In a container, code can make a loop of its own.
            result = value_of(await self.loop.reply_to(self._host.begin(name, args, kwargs)))
            self._latest = {name: result}
            return result

        def call(*args: object, **kwargs: object) -> object:
            caller, coroutine = sys._getframe(1), begin(ticket := object(), args, kwargs)
            self._unbegun[ticket] = coroutine, caller.f_code.co_filename, caller.f_lineno
            return coroutine

        begin.__name__ = begin.__qualname__ = name
        return call

    def execute(self, code: str) -> object:
        self._latest, self._unbegun = {}, {}
        filename = f"<block {len(self._sources) + 1}>"
        self._sources[filename] = source_lines(code)
        tree = ast.parse(code, filename)
        self.check(code)
        if "except" in code:
            let_stops_through(tree)
        # Where `traceback` finds the lines that it quotes.
        lines = [f"{one}\n" for one in self._sources[filename]]
        linecache.cache[filename] = (len(code), None, lines, filename)
        last = tree.body[-1] if tree.body else None
        parts: list[tuple[ast.Module | ast.Expression, str]] = [(tree, "exec")]
        if isinstance(last, ast.Expr):
            tree.body.pop()
            parts.append((ast.Expression(last.value), "eval"))
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = [compile(part, filename, mode, flags, dont_inherit=True) for part, mode in parts]
        try:
            if any(part.co_flags & inspect.CO_COROUTINE for part in compiled):
                value = self.loop.run(self._run_awaiting(compiled))
            else:
                value = [eval(part, self.namespace) for part in compiled][-1]
            self._require_awaits(value)
            return value
        finally:
            if self._has_unrun_tasks:
                self.loop.cancel_tasks()

    async def _run_awaiting(self, compiled: list[types.CodeType]) -> object:
        for part in compiled:
            value = eval(part, self.namespace)
            value = await value if part.co_flags & inspect.CO_COROUTINE else value
        return value

    @property
    def _has_unrun_tasks(self) -> bool:
        return "loop" in vars(self) and self.loop.has_work

    def _require_awaits(self, last_value: object) -> None:
        if self._has_unrun_tasks:
            raise _NeverAwaited(never_awaited("asyncio.gather"))
        for coroutine, filename, line in self._unbegun.values():
            if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
                place = f"{self._place(filename, line)}\n" if filename in self._sources else ""
                raise _NeverAwaited(place + never_awaited(coroutine.__name__))
        if inspect.iscoroutine(last_value):
            raise _NeverAwaited(never_awaited(last_value.__name__))

    def check(self, code: str) -> None:
        """Check a block against the policy, and raise `Refusal` before any of it has run."""

    def explain(self, error: BaseException) -> tuple[str, str]:
        if isinstance(error, _NeverAwaited):
            return "error", str(error)
        if isinstance(error, BaseExceptionGroup) and "TaskGroup" in error.message:
            return self.explain(error.exceptions[0])  # The group's own text names no cause.
        if isinstance(error, SyntaxError) and error.filename in self._sources:
            return "error", f"{self._place(error.filename, error.lineno or 1)}\n{summary(error)}"
        places, statement = [], None
        trace = error.__traceback__
        while trace:
            if (filename := trace.tb_frame.f_code.co_filename) in self._sources:
                places.append(self._place(filename, trace.tb_lineno or 1))
                statement = statement if trace.tb_frame.f_code.co_name in _EXPRESSION_FRAMES else trace
            trace = trace.tb_next
        places = list(dict.fromkeys(places))[-_FRAMES_SHOWN:]
        if isinstance(error, Refusal):
            status = "refused_import" if isinstance(error, ImportError) else "refused"
            return status, "\n".join([*places, str(error)])
        if isinstance(error, ModuleNotFoundError):
            return "missing_import", "\n".join([*places, summary(error)])
        said = await_advice(summary(error), "".join(places[-1:]), has_awaited=bool(self._host.awaited))
        if not said and statement and type(error).__name__ in HINTED_ERRORS:
            with contextlib.suppress(Exception):  # The code's own classes may raise anything when looked at.
                said = self._hint(statement)
        return "error", "\n".join([*places, with_hint(summary(error), said)])

    def _hint(self, statement: types.TracebackType) -> str:
        frame = statement.tb_frame
        code = "\n".join(self._sources[frame.f_code.co_filename])
        variables = {**frame.f_globals, **frame.f_locals}
        return hint(
            [
                (path.root, scope[path.name], path.keys)
                for path in paths_at(code, statement.tb_lineno, self._latest)
                if path.name in (scope := self._latest if path.is_call else variables)
            ]
        )

    def _place(self, filename: str, line: int) -> str:
        earlier = "" if filename == next(reversed(self._sources)) else " of an earlier block"
        return f"Line {line}{earlier}: {quote_line(self._sources[filename], line)}"


def summary(error: BaseException) -> str:
    try:
        message = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        message = "(its __str__ failed)"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
