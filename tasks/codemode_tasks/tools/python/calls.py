"""Call a user's function with JSON arguments, and make JSON of its result. It runs on Python 3.10 too."""

import inspect
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from codemode_tasks.errors import ToolError, choices
from codemode_tasks.tools.json_values import as_result, not_json
from codemode_tasks.tools.python.frameworks import Runnable
from codemode_tasks.tools.python.plain_functions import PlainFunction
from codemode_tasks.tools.python.signatures import Signature


def _reader() -> type[Signature]:
    with suppress(ImportError):
        import pydantic

        if tuple(map(int, pydantic.VERSION.split(".")[:2])) >= (2, 7):
            from codemode_tasks.tools.python.typed_functions import TypedFunction

            return TypedFunction
    return PlainFunction


READER = _reader()
Awaiter = Callable[[Coroutine[Any, Any, Any]], Any]


def call(tools: dict[str, Runnable], name: str, arguments: dict[str, Any], wait_for: Awaiter) -> Any:
    """A tool's result, as its function gave it. Whatever the function raises becomes a `ToolError`."""
    if name not in tools:
        raise ToolError(f"There is no tool {name!r}. {choices(name, tools)}")
    with _as_tool_errors():
        positional, keywords = _bound(tools[name], arguments)
        result = tools[name].function(*positional, **keywords)
        if inspect.isasyncgen(result) or inspect.isawaitable(result):
            result = wait_for(_awaited(result))
        return list(result) if inspect.isgenerator(result) else result


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except ToolError:
        raise
    except BaseException as error:
        raise ToolError(f"{type(error).__name__}: {error}".removesuffix(": ")) from None


def _bound(found: Runnable, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    invalid: Any = getattr(sys.modules.get("pydantic_core"), "ValidationError", ())
    try:
        return found.bind(arguments)
    except invalid as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        raise ToolError(f"Invalid arguments. {'; '.join(faults)}") from None


async def _awaited(result: Any) -> Any:
    with _as_tool_errors():  # An exit that got out of here would stop the loop that all calls share.
        return [item async for item in result] if inspect.isasyncgen(result) else await result


def encoded(result: Any) -> bytes:
    try:
        plain = READER.jsonable(result)
    except Exception as error:
        raise not_json(error) from None
    return as_result(plain)[1]


def is_of_another_thread(error: ToolError) -> bool:
    """Whether it is SQLite's refusal of a connection that another thread opened."""
    return "can only be used in that same thread" in str(error)
