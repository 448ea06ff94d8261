"""The child process of `PythonToolset`: imports the user's file, lists its tools, and answers calls."""

import asyncio
import inspect
import json
import os
from collections.abc import ItemsView, KeysView, Mapping, Sequence, ValuesView
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from codemode_tasks.errors import ResultLost, SuiteError, ToolError, choices
from codemode_tasks.toolsets.limits import check_result_size, shortened
from codemode_tasks.toolsets.python_file import Found, load_tools

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


def main(path: str) -> None:
    requests, replies = _take_pipes()

    def send(message: bytes) -> None:
        replies.write(message + b"\n")
        replies.flush()

    try:
        tools = load_tools(Path(path))
    except SuiteError as error:
        send(json.dumps({"error": str(error)}).encode())
        return
    send(json.dumps({"tools": [asdict(found.tool) for found in tools.values()]}).encode())
    # One loop for all calls, because an async client belongs to the loop that made it.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    for line in requests:
        request = json.loads(line)
        try:
            send(b'{"result":%b}' % _encoded(_call(tools, request["name"], request["arguments"], loop)))
        except ToolError as error:
            send(json.dumps({"error": shortened(str(error)), "ran": isinstance(error, ResultLost)}).encode())


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Keep stdin and stdout for the protocol. Tools then read an empty stdin, and print to stderr."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _call(
    tools: dict[str, Found], name: str, arguments: dict[str, Any], loop: asyncio.AbstractEventLoop
) -> Any:
    if name not in tools:
        raise ToolError(f"There is no tool {name!r}. {choices(name, tools)}")
    try:
        try:
            positional, keywords = tools[name].bind(arguments)
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
            raise ToolError(f"Invalid arguments. {'; '.join(faults)}") from None
        result = tools[name].function(*positional, **keywords)
        if inspect.isasyncgen(result):
            result = _collected(result)
        if inspect.isawaitable(result):
            result = loop.run_until_complete(result)
        return list(result) if inspect.isgenerator(result) else result
    except ToolError:
        raise
    except BaseException as error:
        raise ToolError(f"{type(error).__name__}: {error}".removesuffix(": ")) from None


async def _collected(items: Any) -> list[Any]:
    return [item async for item in items]


def _encoded(result: Any) -> bytes:
    try:
        plain = to_jsonable_python(result, by_alias=True, inf_nan_mode="constants", fallback=_plain)
        encoded = json.dumps(plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
        if b"null" in encoded:
            # Inside a model, pydantic turns some NaNs into null without a word.
            json.dumps(_ANY.dump_python(result), allow_nan=False, skipkeys=True, default=lambda _: None)
    except Exception as error:
        cause = "it holds NaN or an infinity" if "Out of range float" in str(error) else error
        raise ResultLost(f"The tool ran, but its result is not JSON: {cause}.") from None
    check_result_size(len(encoded))
    return encoded


def _plain(value: Any) -> Any:
    """Common values that pydantic doesn't know: numpy's, sqlite3's rows, and views of a dict."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__ == "sqlite3" and hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, KeysView | ValuesView | ItemsView | Sequence):
        return list(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")
