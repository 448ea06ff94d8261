"""Hints on mistakes that Python lets pass or words badly: a record taken for rows, or a tool's name.

`len(found)` on `{"table": "t_abcd", "row_count": 64}` is 2. A tool list can't make this mistake, since it
reads each result. A hint gives only the record's keys, which the tool list has read too.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from warnings import catch_warnings

from codemode_harness import prompts
from codemode_harness.runtime.gate.catalog import Entry
from codemode_sandbox import Binding, JsonText
from codemode_tasks.tool import Tool

_ITERATING = frozenset({"enumerate", "iter", "list", "max", "min", "set", "sorted", "sum", "tuple", "zip"})
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, *_COMPREHENSIONS)
_MOST_NOTES = 2
_MOST_KEYS = 40

# As a source may write a tool's name: `calendar.search`, `list-events` or `github/get_issue`.
_CALLED = re.compile(r"(?<![\w.])\w+(?:[./-]\w+){0,8}(?=\()")
_MAYBE_BOUND = re.compile(r"\b(?:def|class) +(\w+)|^[ \t]*(\w+) *=|^[ \t]*from .* import (.*)", re.MULTILINE)
_FROM = re.compile(r"^[ \t]*from ([\w.]+) import (.*)", re.MULTILINE)
_NO_SUCH_OWNER = re.compile(r"name '(\w+)' is not defined|module [`'](\w+)")


class ResultHints:
    """Finds where an episode's code takes a record for rows. It reads the source, so any sandbox will do."""

    def __init__(self, tools: Sequence[Tool], *, awaited: bool = False) -> None:
        self._awaited = awaited
        self._schemas = {tool.name: tool.returns or {} for tool in tools}
        self._latest: dict[str, str] = {}
        """Each tool's latest result, as JSON."""
        self._origins: dict[str, str] = {}
        """The tool whose result each variable holds."""

    def watching(self, bindings: Mapping[str, Binding]) -> dict[str, Binding]:
        return {name: self._watched(name, binding) for name, binding in bindings.items()}

    def _watched(self, name: str, binding: Binding) -> Binding:
        async def call(*args: Any, **kwargs: Any) -> object:
            result = await binding(*args, **kwargs)
            if isinstance(result, JsonText):
                self._latest[name] = result.text if result.text.startswith("{") else "{}"
            return result

        call.__doc__ = binding.__doc__
        return call

    def notes(self, code: str) -> list[str]:
        """The hints for a block that has just run."""
        if not self._latest:
            return []
        try:
            return list(dict.fromkeys(self._visit(parsed(code), self._origins)))[:_MOST_NOTES]
        except (ValueError, RecursionError, MemoryError):
            return []

    def _visit(self, node: ast.AST, origins: dict[str, str]) -> Iterator[str]:
        """The hints below a node, in running order, so that each use meets the assignment before it."""
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                yield from self._visit(value, origins)
                origins[name] = self._origin(value, origins)
                return
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.Subscript(ast.Name(name), _, ast.Store()):
                origins.pop(name, None)
        yield from self._misread(node, origins)
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, _SCOPES):
            origins = dict(origins)
            children.sort(key=lambda child: not isinstance(child, ast.comprehension))
        for child in children:
            yield from self._visit(child, origins)

    def _misread(self, node: ast.AST, origins: Mapping[str, str]) -> Iterator[str]:
        wanted = None
        match node:
            case ast.Call(ast.Name("len"), [value]):
                what = prompts.COUNTS_KEYS
            case ast.Call(ast.Name(function), [value, *_]) if function in _ITERATING:
                what = prompts.LOOPS_OVER_KEYS
            case ast.For(_, value) if not _looks_up_its_keys(node, node.target, value):
                what = prompts.LOOPS_OVER_KEYS
            case (
                ast.ListComp(generators=[ast.comprehension(target, value), *_])
                | ast.SetComp(generators=[ast.comprehension(target, value), *_])
                | ast.DictComp(generators=[ast.comprehension(target, value), *_])
                | ast.GeneratorExp(generators=[ast.comprehension(target, value), *_])
            ) if not _looks_up_its_keys(node, target, value):
                what = prompts.LOOPS_OVER_KEYS
            case ast.Call(ast.Attribute(value, "get"), [ast.Constant(str() as key), *_]):
                what, wanted = prompts.LACKS_KEY.format(key=key), key
            case _:
                return
        tool = self._origin(value, origins)
        if (keys := self._record_keys(tool)) and wanted not in keys:
            written = value.id if isinstance(value, ast.Name) else f"{tool}(...)"
            listed = ", ".join(map(repr, keys[:_MOST_KEYS])) + (", ..." if keys[_MOST_KEYS:] else "")
            yield prompts.MISREAD.format(written=written, keys=listed, what=what)

    def _origin(self, value: ast.expr, origins: Mapping[str, str]) -> str:
        """The tool whose result this is, or an empty text."""
        match value:
            case ast.Name(name):
                return origins.get(name, "")
            case ast.Call(ast.Name(name)) if name in self._latest and not self._awaited:
                return name
            case ast.Await(ast.Call(ast.Name(name))) if name in self._latest:
                return name
        return ""

    def _record_keys(self, tool: str) -> list[str]:
        """The keys of a tool's latest result, unless it is a mapping, whose keys are rightly looped over."""
        if not (result := json.loads(self._latest.get(tool, "{}"))):
            return []
        schema = self._schemas.get(tool, {})
        if fields := schema.get("properties"):
            return list({**result, **fields})
        kinds = {float if type(one) is int else type(one) for one in result.values() if one is not None}
        is_one_list = len(result) == 1 and kinds == {list}
        is_mapping = isinstance(schema.get("additionalProperties"), dict) and schema["additionalProperties"]
        return list(result) if (len(kinds) > 1 or is_one_list) and not is_mapping else []


def _looks_up_its_keys(loop: ast.AST, target: ast.expr, value: ast.expr) -> bool:
    """Whether a loop means to go over keys, as `for key in record: print(record[key])` does."""
    lookup = f"{ast.unparse(value)}[{ast.unparse(target)}]"
    return isinstance(value, ast.Name) and lookup in ast.unparse(loop)


def misnamed_calls(code: str, error: str, tools: Mapping[str, Entry]) -> list[str]:
    """The hints for a failed block that give the right name of each tool that it called by another."""
    cause = error.rpartition("\n")[2].partition("You may import")[0]
    if cause.startswith(("ToolError", "KeyError")):  # Their words are data, and name nothing in the code.
        return []
    blamed = set(re.findall(r"\w+", cause))
    owners = {name for found in _NO_SUCH_OWNER.findall(cause) for name in found}
    imported_from = {
        name: module for module, names in _FROM.findall(code) for name in re.findall(r"\w+", names)
    }
    hints = []
    for written in dict.fromkeys(_CALLED.findall(code)):
        whole = f"{imported_from[written]}.{written}" if written in imported_from else written
        words = re.findall(r"\w+", whole)
        if whole in tools or not (blamed.intersection(words) or "SyntaxError" in blamed):
            continue
        meant = [name for name, entry in tools.items() if _letters(whole) in _spellings(entry)]
        if not meant and words[0] in owners and words[-1] in tools:  # As in `tools.get_order(...)`.
            meant = words[-1:]
        if names := " or ".join(f"`{name}(...)`" for name in meant):
            hints.append(prompts.CALL_IT.format(written=written, names=names))
    return hints


def _spellings(entry: Entry) -> set[str]:
    origin = entry.tool.origin
    at_source = (origin.name, f"{origin.source}.{origin.name}") if origin else ()
    return {_letters(name) for name in (entry.tool.name, entry.source_name, *at_source)}


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


class ShadowedTools:
    """Gives a tool a second name before a session's code shadows its first, so that it can be had back."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._defined: list[str] = []

    def saving(self, code: str, tools: Mapping[str, Entry]) -> str:
        """The block that saves the tools which this code shadows, or an empty text."""
        taken = [(name, is_function) for name, is_function in _bound_names(code, tools) if name in tools]
        self._defined = [name for name, is_function in taken if is_function]
        new = {name: f"_tool_{name}" for name, _ in taken if name not in self._aliases}
        self._aliases |= new
        return "\n".join(f"{alias} = {name}" for name, alias in new.items())

    def notes(self, error: str) -> list[str]:
        """The hints for the block that has just run."""
        called = set(_CALLED.findall(error)) if "TypeError" in error else ()
        texts = {name: prompts.OWN_VARIABLE for name in self._aliases if name in called}
        texts |= dict.fromkeys(self._defined, prompts.OWN_FUNCTION)
        return [text.format(name=name, alias=self._aliases[name]) for name, text in texts.items()]

    def forget(self) -> None:
        """Start afresh after the variables were lost, when each tool has its own name again."""
        self._aliases, self._defined = {}, []


def _bound_names(code: str, tools: Mapping[str, Entry]) -> Iterator[tuple[str, bool]]:
    """Each name that the code binds, and whether to a function of its own."""
    hinted = re.findall(r"\w+", " ".join(map(" ".join, _MAYBE_BOUND.findall(code))))
    if tools.keys().isdisjoint(hinted):  # Most blocks need no parsing.
        return
    waiting: list[ast.AST] = [parsed(code)]
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, True
            case ast.Assign([ast.Name(name)], value):
                yield name, isinstance(value, ast.Lambda)
            case ast.ImportFrom(names=names):
                yield from ((one.asname or one.name, False) for one in names)
        if not isinstance(node, ast.ClassDef):  # A method hides nothing.
            waiting += ast.iter_child_nodes(node)


def parsed(code: str) -> ast.Module:
    """The code's syntax tree, which is empty if the code can't be parsed."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), catch_warnings(action="ignore"):
        return ast.parse(code)
    return ast.Module([], [])
