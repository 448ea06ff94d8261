"""Functions as tools, in the caller's own process."""

import asyncio
import json
import sys
import typing
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import is_dataclass, replace
from types import new_class
from typing import Any, Generic, NotRequired, Required, get_args, get_origin, get_type_hints

import anyio
import typing_extensions

from codemode_tasks.errors import SuiteError, ToolError
from codemode_tasks.tool import Origin, current_call
from codemode_tasks.tools.json_values import shortened
from codemode_tasks.tools.python.calls import READER, call, encoded, is_of_another_thread
from codemode_tasks.tools.python.frameworks import Runnable


class InProcessTools:
    """Calls a plain function in a thread, so that it can be given up, and an async one in this loop."""

    restarts = 0

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._found: dict[str, Runnable] = {}
        for function in functions:
            if not (callable(function) and hasattr(function, "__name__")):
                raise SuiteError(f"{function!r} is no named function. Wrap it in a typed `def`.")
            _accept_typed_dicts_of(function)
            typed = READER(function)
            if typed.tool.name in self._found:
                raise SuiteError(f"Two functions are named {typed.tool.name!r}. Rename one of them.")
            tool = replace(typed.tool, origin=Origin(source="", name=typed.tool.name, kind="python"))
            self._found[tool.name] = Runnable(tool, function, typed.bind, function)
        self.tools = tuple(found.tool for found in self._found.values())

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        loop, ended, writes = asyncio.get_running_loop(), Future[None](), current_call().writes

        def wait_for(work: Coroutine[Any, Any, Any]) -> Any:
            begun = asyncio.run_coroutine_threadsafe(work, loop)
            if not writes:  # A write that is past its limit may be half done, so it goes on.
                ended.add_done_callback(lambda _: begun.cancel())
            return begun.result()

        def run() -> bytes:
            return encoded(call(self._found, name, dict(arguments), wait_for))

        try:
            # With anyio's shared limiter, other conversations' calls would use up this one's time.
            alone = anyio.CapacityLimiter(1)
            return json.loads(await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=alone))
        except ToolError as error:
            if is_of_another_thread(error):
                raise SuiteError(
                    f"{name} runs in a thread, and uses a SQLite connection of another. "
                    "Open a connection in each call, or pass check_same_thread=False."
                ) from None
            raise type(error)(shortened(str(error))) from None
        finally:
            ended.set_result(None)


def _accept_typed_dicts_of(function: Callable[..., Any]) -> None:
    """Has each `typing.TypedDict` in its annotations, however deep, give pydantic an equal twin's schema.

    A file of tools is given the class that pydantic takes as it is imported. These are imported already.
    """
    waiting: list[Any] = [*_hints(function).values()] if sys.version_info < (3, 12) else []
    seen: set[type] = set()
    while waiting:
        hint = waiting.pop()
        waiting += get_args(hint)
        kind = get_origin(hint) or hint
        if isinstance(kind, type) and kind not in seen and _has_fields(kind):
            seen.add(kind)
            waiting += (fields := _hints(kind)).values()
            if typing.is_typeddict(kind) and fields.keys() == kind.__annotations__.keys():
                _give_a_twin(kind, fields)


def _has_fields(kind: type) -> bool:
    return typing_extensions.is_typeddict(kind) or is_dataclass(kind) or issubclass(kind, tuple)


def _hints(owner: Any) -> dict[str, Any]:
    with suppress(Exception):  # Whatever reads the signature says what is wrong with it.
        return get_type_hints(owner, include_extras=True)
    return {}


def _give_a_twin(kind: Any, fields: dict[str, Any]) -> None:
    def marked(name: str, hint: Any) -> Any:
        mark: Any = Required if name in kind.__required_keys__ else NotRequired
        return hint if get_origin(hint) in (Required, NotRequired) else mark[hint]

    body = {name: getattr(kind, name) for name in ("__doc__", "__module__", "__qualname__")}
    body["__annotations__"] = {name: marked(name, hint) for name, hint in fields.items()}
    generic: Any = Generic
    bases = [generic[kind.__parameters__]] if getattr(kind, "__parameters__", ()) else []
    twin: Any = new_class(
        kind.__name__, (typing_extensions.TypedDict, *bases), exec_body=lambda own: own.update(body)
    )

    def schema(source: Any, handler: Any) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    kind.__get_pydantic_core_schema__ = staticmethod(schema)
