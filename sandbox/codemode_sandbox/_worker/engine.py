"""Runs blocks as plain CPython does, and words their errors."""

import ast
import contextlib
import sys
import types
from collections.abc import Callable, Mapping
from typing import Protocol

from codemode_sandbox._hints import HINTED_ERRORS, hint, paths_at, with_hint
from codemode_sandbox._source import quote_line, source_lines

_FRAMES_SHOWN = 3
_EXPRESSION_FRAMES = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>", "<lambda>")


class ToolError(Exception):
    """A function of the host failed or refused."""


class Refusal(Exception):
    """The language policy forbids this. The message says what to write instead."""


class Engine(Protocol):
    def execute(self, code: str) -> object:
        """Returns the value of a last expression."""

    def explain(self, error: BaseException) -> tuple[str, str]:
        """The status and the error text for what `execute` raised."""


EngineFactory = Callable[[Mapping[str, Callable[..., object]]], Engine]


class CPython:
    def __init__(self, stubs: Mapping[str, Callable[..., object]]) -> None:
        # dataclasses and typing look a class's module up by name.
        self._replaced_main = sys.modules["__main__"]
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        self.namespace = vars(main)
        self.namespace.update({name: self._watched(name, stub) for name, stub in stubs.items()})
        self.namespace["ToolError"] = ToolError
        self._sources: dict[str, list[str]] = {}
        self._latest: dict[str, object] = {}
        """The latest call's result, by its tool's name, for a line such as `get_order(7)["price"]`."""

    def _watched(self, name: str, stub: Callable[..., object]) -> Callable[..., object]:
        def call(*args: object, **kwargs: object) -> object:
            self._latest = {}  # First, so that two large results aren't held at once.
            result = stub(*args, **kwargs)
            self._latest = {name: result}
            return result

        call.__name__ = call.__qualname__ = name
        return call

    def execute(self, code: str) -> object:
        self._latest = {}
        filename = f"<block {len(self._sources) + 1}>"
        self._sources[filename] = source_lines(code)
        tree = ast.parse(code, filename)
        self.check(code)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            exec(compile(tree, filename, "exec"), self.namespace)
            return None
        statements = compile(ast.Module(tree.body[:-1], []), filename, "exec")
        expression = compile(ast.Expression(last.value), filename, "eval")
        exec(statements, self.namespace)
        return eval(expression, self.namespace)

    def check(self, code: str) -> None:
        """Raises `Refusal` before any of the block has run."""

    def explain(self, error: BaseException) -> tuple[str, str]:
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
            return "refused", "\n".join([*places, str(error)])
        said = ""
        if statement and type(error).__name__ in HINTED_ERRORS:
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
