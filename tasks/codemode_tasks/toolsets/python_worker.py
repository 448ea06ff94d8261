"""The child process of `PythonToolset`: imports the user's files, lists their tools, and answers calls.

It and all that it imports may run in a user's environment: on Python 3.10, and with no package installed.
"""

import asyncio
import inspect
import json
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any, BinaryIO

from codemode_tasks.errors import ResultLost, SuiteError, ToolError, choices
from codemode_tasks.toolsets.frameworks import Found
from codemode_tasks.toolsets.limits import check_result_size, shortened
from codemode_tasks.toolsets.plain_functions import PlainFunction
from codemode_tasks.toolsets.python_file import load_tools
from codemode_tasks.toolsets.signatures import Signature


def _reader() -> type[Signature]:
    with suppress(ImportError):
        import pydantic

        if tuple(map(int, pydantic.VERSION.split(".")[:2])) >= (2, 7):
            from codemode_tasks.toolsets.functions import TypedFunction

            return TypedFunction
    return PlainFunction


_READER = _reader()
_Awaiter = Callable[[Coroutine[Any, Any, Any]], Any]
_MOST_THREADS = 4096


def main(given: str) -> None:
    requests, replies = _take_pipes()
    setup, sending = json.loads(given), threading.Lock()

    def send(message: bytes) -> None:
        with sending:
            replies.write(message + b"\n")
            replies.flush()

    try:
        tools = load_tools(setup["files"], setup["hooks"], _READER)
    except SuiteError as error:
        send(json.dumps({"error": str(error)}).encode())
        return
    send(json.dumps({"tools": [asdict(found.tool) for found in tools.values()]}).encode())
    # One loop for all calls, because an async client belongs to the loop that made it.
    loop = asyncio.new_event_loop()
    if not setup["overlaps"]:
        asyncio.set_event_loop(loop)
        for line in requests:
            send(_reply(json.loads(line), tools, loop.run_until_complete))
        return

    def answer(line: bytes) -> None:
        send(
            _reply(
                json.loads(line), tools, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
            )
        )

    # Frameworks run their plain functions in the loop's own threads, of which it would have only a few.
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    threads = ThreadPoolExecutor(_MOST_THREADS)
    for line in requests:
        threads.submit(answer, line)


def _reply(request: dict[str, Any], tools: dict[str, Found], wait_for: _Awaiter) -> bytes:
    """A request with no name only asks whether calls get through."""
    name = request.get("name")
    try:
        result = _call(tools, name, request["arguments"], wait_for) if name else wait_for(asyncio.sleep(0))
        return b'{"id":%d,"result":%b}' % (request["id"], _encoded(result))
    except ToolError as error:
        reply = {"error": shortened(str(error)), "ran": isinstance(error, ResultLost)}
        in_a_thread = threading.current_thread() is not threading.main_thread()
        if in_a_thread and "can only be used in that same thread" in str(error):
            # Every call would fail like this, and the model would get the blame.
            reply["unfit"] = (
                f"{name} uses a SQLite connection of another thread, and `parallel: true` runs calls in "
                "threads. Open a connection in each call, or write `parallel: isolated`."
            )
        return json.dumps({"id": request["id"], **reply}).encode()


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Keep stdin and stdout for the protocol. Tools then read an empty stdin, and print to stderr."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _call(tools: dict[str, Found], name: str, arguments: dict[str, Any], wait_for: _Awaiter) -> Any:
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


def _bound(found: Found, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    invalid: Any = getattr(sys.modules.get("pydantic_core"), "ValidationError", ())
    try:
        return found.bind(arguments)
    except invalid as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        raise ToolError(f"Invalid arguments. {'; '.join(faults)}") from None


async def _awaited(result: Any) -> Any:
    with _as_tool_errors():  # An exit that got out of here would stop the loop that all calls share.
        return [item async for item in result] if inspect.isasyncgen(result) else await result


def _encoded(result: Any) -> bytes:
    try:
        plain = _READER.jsonable(result)
        encoded = json.dumps(plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except Exception as error:
        cause = "it holds NaN or an infinity" if "Out of range float" in str(error) else error
        raise ResultLost(f"The tool ran, but its result is not JSON: {cause}.") from None
    check_result_size(len(encoded))
    return encoded
