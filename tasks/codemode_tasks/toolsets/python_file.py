"""Imports a user's file and finds its tools. It changes the whole process, so only the worker calls it."""

import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import typing_extensions

from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Tool
from codemode_tasks.toolsets.functions import TypedFunction
from codemode_tasks.toolsets.limits import check_tool_count
from codemode_tasks.toolsets.smolagents_tools import describe_smolagents_tool, is_smolagents_tool


@dataclass(frozen=True)
class Found:
    tool: Tool
    function: Callable[..., Any]
    bind: Callable[[Mapping[str, Any]], tuple[list[Any], dict[str, Any]]]


def load_tools(path: Path) -> dict[str, Found]:
    module = _import(path)
    listed = getattr(module, "__all__", None)
    chosen = {}
    for name in [name for name in vars(module) if not name.startswith("_")] if listed is None else listed:
        if not hasattr(module, name):
            raise SuiteError(f"{path}: __all__ names {name!r}, which isn't there. Define it or take it out.")
        value = getattr(module, name)
        is_function = _is_function(value) and (listed is not None or value.__module__ == module.__name__)
        if is_function or is_smolagents_tool(value):
            chosen[name] = value
    check_tool_count(len(chosen), str(path))
    tools: dict[str, Found] = {}
    for name, value in chosen.items():
        if is_smolagents_tool(value):
            found = Found(describe_smolagents_tool(value), value, lambda arguments: ([], dict(arguments)))
        else:
            found = _typed(value, name, path)
        if tools.setdefault(found.tool.name, found).function is not found.function:
            raise SuiteError(f"{path}: two tools are named {found.tool.name!r}. Rename one of them.")
    if not tools:
        raise SuiteError(
            f"{path} has no tools. Define a public, typed function in it, or list imported ones in __all__."
        )
    return tools


def _is_function(value: Any) -> bool:
    """Whether the value is a function, even one wrapped by a decorator such as `functools.cache`."""
    if inspect.isclass(value) or not callable(value):
        return False
    # Looked up statically, because a proxy or a mock has every attribute.
    wraps = inspect.getattr_static(value, "__wrapped__", None) is not None
    return inspect.isfunction(value) or inspect.ismethod(value) or wraps


def _typed(function: Callable[..., Any], name: str, path: Path) -> Found:
    try:
        typed = TypedFunction(function, name)
    except Exception as error:
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else path
        cause = error if isinstance(error, SuiteError) else f"{name} can't be described: {_summary(error)}"
        raise SuiteError(f"{place}: {cause}") from None
    return Found(typed.tool, function, typed.bind)


def _import(path: Path) -> ModuleType:
    sys.path[:] = [str(Path(entry).absolute()) for entry in sys.path]
    os.chdir(path.parent)
    # As for a script, neighbours come before installed packages; but a json.py can't hide the standard one.
    installed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    first_installed = next((i for i, entry in enumerate(sys.path) if entry in installed), len(sys.path))
    sys.path.insert(first_installed, str(path.parent))
    sys.argv = [str(path)]
    sys.dont_write_bytecode = True
    if sys.version_info < (3, 12):
        # Before Python 3.12 pydantic refuses typing.TypedDict, and users shouldn't have to rewrite theirs.
        typing.TypedDict = typing_extensions.TypedDict

    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names or not path.stem.isidentifier()
    loader = importlib.machinery.SourceFileLoader("suite_tools" if taken else path.stem, str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException as error:
        raise SuiteError(f"{_place(error, path)}: {_summary(error)}. {_fix(error, path)}") from None
    return module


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
