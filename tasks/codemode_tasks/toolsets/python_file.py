"""Finds the tools and hooks of a user's files, in the worker."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.tool import Origin, hook_tool, unusable
from codemode_tasks.toolsets.frameworks import Found, as_keywords, framework_tools
from codemode_tasks.toolsets.limits import check_tool_count
from codemode_tasks.toolsets.python_import import import_file, modules_of, move_in, summary
from codemode_tasks.toolsets.signatures import Signature


def load_tools(
    files: list[dict[str, Any]], hooks: list[dict[str, Any]], reader: type[Signature]
) -> dict[str, Found]:
    """`files` and `hooks` are the fields of `PythonFile` and `PythonHook`."""
    paths = [Path(one["path"]) for one in (*files, *hooks)]
    move_in(paths[0])
    modules = {path: import_file(path) for path in paths[: len(files)]}
    copies = {path: len(modules_of(path)) for path in modules}
    tools = {hook["name"]: _hook(hook["name"], Path(hook["path"]), hook["function"]) for hook in hooks}
    for path, count in copies.items():
        if len(modules_of(path)) > count:
            raise SuiteError(
                f"The hooks import {path} under another name, and so would get a copy of its state. "
                f"Write `import {path.stem}`, or move them into that file."
            )
    hidden = [found.function for found in tools.values()]
    for place, (file, path) in enumerate(zip(files, paths, strict=False)):
        for name, found in _tools_of(modules[path], path, file["context"], hidden, reader).items():
            # Two files may use one name, and what the model sees is settled among all sources.
            key = f"{place}:{name}" if place else name
            origin = Origin(source=file["name"], name=name, kind="python", fault=found.tool.fault)
            tools[key] = replace(found, tool=replace(found.tool, name=key, origin=origin))
    return tools


def _tools_of(
    module: ModuleType, path: Path, context: str | None, hidden: list[Any], reader: type[Signature]
) -> dict[str, Found]:
    if context is not None and not hasattr(module, context):
        raise SuiteError(f"{path} has no variable {context}, which `context` names. Define it there.")
    read_context = None if context is None else lambda: getattr(module, context)
    listed = getattr(module, "__all__", None)
    chosen: list[tuple[str, Any]] = []
    for name in [name for name in vars(module) if not name.startswith("_")] if listed is None else listed:
        if not hasattr(module, name):
            raise SuiteError(f"{path}: __all__ names {name!r}, which isn't there. Define it or take it out.")
        value = getattr(module, name)
        if held := list(framework_tools(value, read_context, reader)):
            chosen += [(name, found) for found in held]
        elif _is_function(value) and (listed is not None or value.__module__ == module.__name__):
            chosen.append((name, value))
    check_tool_count(len({id(one.source if isinstance(one, Found) else one) for _, one in chosen}), str(path))
    # A function that a framework's tool wraps is offered once, as that tool.
    taken = {
        id(function) for function in (*hidden, *(one.source for _, one in chosen if isinstance(one, Found)))
    }
    tools: dict[str, Found] = {}
    for name, one in chosen:
        if id(one) in taken:
            continue
        found = one if isinstance(one, Found) else _typed(one, name, path, reader)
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


def _typed(function: Callable[..., Any], name: str, path: Path, reader: type[Signature]) -> Found:
    try:
        typed = reader(function, name)
    except Exception as error:
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}" if code else path
        cause = error if isinstance(error, SuiteError) else f"{name} can't be described: {summary(error)}"
        return Found(unusable(name, f"{place}: {cause}"), function, as_keywords, function)
    return Found(typed.tool, function, typed.bind, function)


def _hook(name: str, path: Path, function_name: str) -> Found:
    module = import_file(path)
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
    return Found(hook_tool(name, [one.name for one in parameters], required), function, as_keywords, function)
