"""The child process of `PythonToolset`: imports the user's files, lists their tools, and answers calls.

It and all that it imports may run in a user's environment: on Python 3.10, and with no package installed.
"""

import asyncio
import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
import sysconfig
import threading
import traceback
import typing
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from codemode_tasks.errors import ResultUnpassed, SuiteError, ToolError, suggestion
from codemode_tasks.tool import Origin, hook_tool, unusable
from codemode_tasks.tools.json_values import check_tool_count, shortened
from codemode_tasks.tools.python.calls import READER, Awaiter, call, encoded, is_of_another_thread
from codemode_tasks.tools.python.frameworks import Runnable, as_keywords, framework_tools

_MOST_THREADS = 4096


def main(given: str) -> None:
    requests, replies = _take_pipes()
    setup, sending = json.loads(given), threading.Lock()

    def send(message: bytes) -> None:
        with sending:
            replies.write(message + b"\n")
            replies.flush()

    try:
        tools = _load_tools(setup["files"], setup["hooks"])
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

    def wait_for(work: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def answer(line: bytes) -> None:
        send(_reply(json.loads(line), tools, wait_for))

    # Frameworks run their plain functions in the loop's own threads, of which it would have only a few.
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    threads = ThreadPoolExecutor(_MOST_THREADS)
    for line in requests:
        threads.submit(answer, line)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Keep stdin and stdout for the protocol. Tools then read an empty stdin, and print to stderr."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _reply(request: dict[str, Any], tools: dict[str, Runnable], wait_for: Awaiter) -> bytes:
    """The reply to a request. One with no name only asks whether calls get through."""
    name = request.get("name")
    try:
        result = call(tools, name, request["arguments"], wait_for) if name else wait_for(asyncio.sleep(0))
        return b'{"id":%d,"result":%b}' % (request["id"], encoded(result))
    except ToolError as error:
        reply = {"error": shortened(str(error)), "ran": isinstance(error, ResultUnpassed)}
        in_a_thread = threading.current_thread() is not threading.main_thread()
        if in_a_thread and is_of_another_thread(error):
            # Every call would fail like this, and the model would get the blame.
            reply["unfit"] = (
                f"{name} uses a SQLite connection of another thread, and `parallel: true` runs calls in "
                "threads. Open a connection in each call, or write `parallel: isolated`."
            )
        return json.dumps({"id": request["id"], **reply}).encode()


def _load_tools(files: list[dict[str, Any]], hooks: list[dict[str, Any]]) -> dict[str, Runnable]:
    """The tools by name. `files` and `hooks` are the fields of `PythonFile` and `PythonHook`."""
    paths = [Path(one["path"]) for one in (*files, *hooks)]
    _act_as_script(paths[0])
    modules = {path: _import_file(path) for path in paths[: len(files)]}
    copies = {path: len(_modules_of(path)) for path in modules}
    tools = {hook["name"]: _hook(hook["name"], Path(hook["path"]), hook["function"]) for hook in hooks}
    for path, count in copies.items():
        if len(_modules_of(path)) > count:
            raise SuiteError(
                f"The hooks import {path} under another name, and so would get a copy of its state. "
                f"Write `import {path.stem}`, or move them into that file."
            )
    hidden = [found.function for found in tools.values()]
    for place, (file, path) in enumerate(zip(files, paths, strict=False)):
        for name, found in _tools_of(modules[path], path, file["context"], hidden).items():
            # Two files may use one name, and what the model sees is settled among all sources.
            key = f"{place}:{name}" if place else name
            origin = Origin(source=file["name"], name=name, kind="python", fault=found.tool.fault)
            tools[key] = replace(found, tool=replace(found.tool, name=key, origin=origin))
    return tools


def _tools_of(module: ModuleType, path: Path, context: str | None, hidden: list[Any]) -> dict[str, Runnable]:
    if context is not None and not hasattr(module, context):
        raise SuiteError(f"{path} has no variable {context}, which `context` names. Define it there.")
    read_context = None if context is None else lambda: getattr(module, context)
    listed = getattr(module, "__all__", None)
    chosen: list[tuple[str, Any]] = []
    for name in [name for name in vars(module) if not name.startswith("_")] if listed is None else listed:
        if not hasattr(module, name):
            raise SuiteError(f"{path}: __all__ names {name!r}, which isn't there. Define it or take it out.")
        value = getattr(module, name)
        if held := list(framework_tools(value, read_context, READER)):
            chosen += [(name, found) for found in held]
        elif _is_function(value) and (listed is not None or value.__module__ == module.__name__):
            chosen.append((name, value))
    wrapped = {id(one.source) for _, one in chosen if isinstance(one, Runnable)}
    plain = {id(one) for _, one in chosen if not isinstance(one, Runnable)}
    check_tool_count(len(wrapped | plain), str(path))
    # A function that a framework's tool wraps is offered once, as that tool.
    taken = wrapped | set(map(id, hidden))
    tools: dict[str, Runnable] = {}
    for name, one in chosen:
        if id(one) in taken:
            continue
        found = one if isinstance(one, Runnable) else _typed(one, name, path)
        if tools.setdefault(found.tool.name, found).source is not found.source:
            raise SuiteError(f"{path}: two tools are named {found.tool.name!r}. Rename one of them.")
    if not tools:
        raise SuiteError(
            f"{path} has no tools. Define a public, typed function in it, or list imported ones in __all__."
        )
    if all(found.tool.fault for found in tools.values()):
        raise SuiteError(next(iter(tools.values())).tool.fault)
    return tools


def _is_function(value: Any) -> bool:
    """Whether the value is a function, even one wrapped by a decorator such as `functools.cache`."""
    if inspect.isclass(value) or not callable(value):
        return False
    # Looked up statically, because a proxy or a mock has every attribute.
    wraps = inspect.getattr_static(value, "__wrapped__", None) is not None
    return inspect.isfunction(value) or inspect.ismethod(value) or wraps


def _typed(function: Callable[..., Any], name: str, path: Path) -> Runnable:
    try:
        typed = READER(function, name)
    except Exception as error:
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else path
        cause = error if isinstance(error, SuiteError) else f"{name} can't be described: {_summary(error)}"
        return Runnable(unusable(name, f"{place}: {cause}"), function, as_keywords, function)
    return Runnable(typed.tool, function, typed.bind, function)


def _hook(name: str, path: Path, function_name: str) -> Runnable:
    module = _import_file(path)
    function = getattr(module, function_name, None)
    if not callable(function):
        functions = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        raise SuiteError(f"{path} has no function {function_name!r}. {suggestion(function_name, functions)}")
    parameters = [
        one
        for one in inspect.signature(function).parameters.values()
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    required = [one.name for one in parameters if one.default is one.empty]
    tool = hook_tool(name, [one.name for one in parameters], required)
    return Runnable(tool, function, as_keywords, function)


def _act_as_script(path: Path) -> None:
    """Make the process as it would be if the file were run as a script."""
    sys.path[:] = [str(Path(entry).absolute()) for entry in sys.path]
    os.chdir(path.parent)
    sys.argv = [str(path)]
    sys.dont_write_bytecode = True
    if sys.version_info < (3, 12) and "pydantic_core" in sys.modules:
        # Before Python 3.12 pydantic refuses typing.TypedDict, and users shouldn't have to rewrite theirs.
        typing.TypedDict = importlib.import_module("typing_extensions").TypedDict


def _import_file(path: Path) -> ModuleType:
    """A file's module. One that another file has imported isn't run again, so that both see one state."""
    if imported := _modules_of(path):
        return imported[0]
    if str(path.parent) not in sys.path:
        # As for a script, neighbours come before installed packages, though not before the standard ones.
        installed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
        first_installed = next((i for i, entry in enumerate(sys.path) if entry in installed), len(sys.path))
        sys.path.insert(first_installed, str(path.parent))
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names or not path.stem.isidentifier()
    name = next(name for n in range(1000) if (name := f"suite_tools{n or ''}") not in sys.modules)
    loader = importlib.machinery.SourceFileLoader(name if taken else path.stem, str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException as error:
        raise SuiteError(f"{_place(error, path)}: {_summary(error)}. {_fix(error, path)}") from None
    return module


def _modules_of(path: Path) -> list[ModuleType]:
    found = []
    for module in list(sys.modules.values()):
        # Not `getattr`, which would wake a lazy module.
        with suppress(AttributeError, KeyError, TypeError, OSError):
            file = object.__getattribute__(module, "__dict__")["__file__"]
            if Path(file).name == path.name and path.samefile(file) and module not in found:
                found.append(module)
    return found


def _place(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    own = [
        f"{frame.filename}, line {frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent == path.parent
    ]
    return own[-1] if own else str(path)


def _summary(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(text.split())[:300]}".removesuffix(": ").removesuffix(".")


def _fix(error: BaseException, path: Path) -> str:
    if isinstance(error, ImportError | AttributeError):
        owner = error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", None)
        module = str(owner).partition(".")[0]
        if module in sys.stdlib_module_names and any(
            (path.parent / name).exists() for name in (module, f"{module}.py")
        ):
            return f"Your {module} has the name of a standard module, which comes first: rename yours."
    if isinstance(error, ModuleNotFoundError):
        return f"Install it for {sys.executable}, or put it beside the file."
    if isinstance(error, ImportError) and "relative import" in str(error):
        return "The file is imported on its own: import its neighbours by their plain names."
    if isinstance(error, SystemExit | EOFError):
        return 'Put what runs it as a script under `if __name__ == "__main__":`.'
    return "Mend that, so that the file can be imported."
