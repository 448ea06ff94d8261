"""Tell code when it calls a tool by the wrong name, or takes a tool's name for itself."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping

from codemode_harness import prompts
from codemode_harness.gate.catalog import Entry

# As a source may write a tool's name: `calendar.search`, `list-events` or `github/get_issue`.
_CALLED = re.compile(r"(?<![\w.])\w+(?:[./-]\w+){0,8}(?=\()")
_MAYBE_BOUND = re.compile(r"\b(?:def|class) +(\w+)|^[ \t]*(\w+) *=|^[ \t]*from .* import (.*)", re.MULTILINE)
_FROM = re.compile(r"^[ \t]*from ([\w.]+) import (.*)", re.MULTILINE)
_NO_SUCH_OWNER = re.compile(r"name '(\w+)' is not defined|module [`'](\w+)")


def misnamed_calls(code: str, error: str, tools: Mapping[str, Entry]) -> list[str]:
    """For a block that failed with this error: the name to use for each tool that it called by another."""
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
        if meant:
            hints.append(
                prompts.CALL_IT.format(written=written, names=" or ".join(f"`{name}(...)`" for name in meant))
            )
    return hints


def _spellings(entry: Entry) -> set[str]:
    origin = entry.tool.origin
    at_source = (origin.name, f"{origin.source}.{origin.name}") if origin else ()
    return {_letters(name) for name in (entry.tool.name, entry.source_name, *at_source)}


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


class TakenNames:
    """One session's. A tool gets a second name before code takes its first, so that it can be had back."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._defined: list[str] = []

    def saving(self, code: str, tools: Mapping[str, Entry]) -> str:
        """A block to run before this one, or an empty text."""
        taken = [(name, is_function) for name, is_function in _bound(code, tools) if name in tools]
        self._defined = [name for name, is_function in taken if is_function]
        new = {name: f"_tool_{name}" for name, _ in taken if name not in self._aliases}
        self._aliases |= new
        return "\n".join(f"{alias} = {name}" for name, alias in new.items())

    def notes(self, error: str) -> list[str]:
        """For the block that has just run."""
        called = set(_CALLED.findall(error)) if "TypeError" in error else ()
        texts = {name: prompts.OWN_VARIABLE for name in self._aliases if name in called}
        texts |= dict.fromkeys(self._defined, prompts.OWN_FUNCTION)
        return [text.format(name=name, alias=self._aliases[name]) for name, text in texts.items()]

    def forget(self) -> None:
        """The variables were lost, so each tool has its own name again."""
        self._aliases, self._defined = {}, []


def _bound(code: str, tools: Mapping[str, Entry]) -> Iterator[tuple[str, bool]]:
    """Each name that the code binds, and whether to a function of its own."""
    hinted = re.findall(r"\w+", " ".join(map(" ".join, _MAYBE_BOUND.findall(code))))
    if tools.keys().isdisjoint(hinted):  # Most blocks need no parsing.
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            waiting: list[ast.AST] = [ast.parse(code)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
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
