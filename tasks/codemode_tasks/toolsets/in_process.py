"""Functions as tools, in the caller's own process."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import anyio

from codemode_tasks.errors import SuiteError, ToolError
from codemode_tasks.running_call import current_call
from codemode_tasks.tool import Origin
from codemode_tasks.toolsets.frameworks import Found
from codemode_tasks.toolsets.function_calls import READER, call, encoded, is_of_another_thread
from codemode_tasks.toolsets.limits import shortened
from codemode_tasks.toolsets.typed_dicts import accept_typed_dicts_of


class InProcessTools:
    """A plain function runs in a thread, so that a call can be given up. An async one runs in this loop."""

    restarts = 0

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._found: dict[str, Found] = {}
        for function in functions:
            if not (callable(function) and hasattr(function, "__name__")):
                raise SuiteError(f"{function!r} is no named function. Wrap it in a typed `def`.")
            accept_typed_dicts_of(function)
            typed = READER(function)
            if typed.tool.name in self._found:
                raise SuiteError(f"Two functions are named {typed.tool.name!r}. Rename one of them.")
            tool = replace(typed.tool, origin=Origin(source="", name=typed.tool.name, kind="python"))
            self._found[tool.name] = Found(tool, function, typed.bind, function)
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
