"""The words of a block's error: its quoted lines, and what the failing line's values are.

A hint gives kinds, lengths and keys, and no value. It is read from the code's own variables after the
failure, so it changes nothing about how code runs, and holds nothing that the code couldn't have printed.
"""

import ast
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

HINTED_ERRORS = ("KeyError", "IndexError", "TypeError", "AttributeError")
_MOST_PATHS = 12
_NOT_AWAITED = re.compile(
    r"'(?:coroutine|_GatheringFuture|_asyncio\.\w+)'|coroutine object|type (?:coroutine|_GatheringFuture)"
    r"|await wasn't used with future"
)
_NEEDLESS_AWAIT = re.compile(r"can't be (?:used in 'await'|awaited)|a coroutine or an awaitable is required")


@dataclass(frozen=True)
class Path:
    """A variable, or a tool's call, and the literal subscripts after it: `page["rows"][0]`."""

    name: str
    is_call: bool
    keys: tuple[str | int, ...]

    @property
    def root(self) -> str:
        return f"{self.name}(...)" if self.is_call else self.name


def paths_at(code: str, line: int, tools: Collection[str]) -> list[Path]:
    """The paths that the statement on this line reads. A comprehension's own variables are gone by then."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(_nodes_at(ast.parse(code), line))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    targets = [node.target for node in nodes if isinstance(node, ast.comprehension)]
    inner = {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    inner |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    continued = {node.value for node in nodes if isinstance(node, ast.Subscript) and _key(node) is not None}
    continued |= {node.value for node in nodes if isinstance(node, ast.Await)}
    ends = [node for node in nodes if isinstance(node, ast.expr) and node not in continued]
    found = [path for end in ends if (path := _path(end, tools)) and path.name not in inner]
    # Only a tool's latest result is at hand, so with two calls it isn't known which one that is.
    calls = [node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    return [p for p in dict.fromkeys(found) if not p.is_call or calls.count(p.name) == 1][:_MOST_PATHS]


# Monty is given this function's source, so it is plain Python and uses nothing outside itself.
def hint(found: list[Any]) -> str:
    """What the paths hold, in words. `found` has each one's root as written, its value and the keys."""

    def keys_of(record: Any) -> str:
        names = [repr(key)[:80] for key in list(record)[:40]]
        more = f" and {len(record) - 40} more" if len(record) > 40 else ""
        return f"a dict with the keys {', '.join(names)}{more}" if names else "an empty dict"

    def holds_dicts(value: Any) -> bool:
        return isinstance(value, (list, tuple)) and len(value) > 0 and isinstance(value[0], dict)

    def kind_of(value: Any) -> str:
        if isinstance(value, dict):
            return keys_of(value)
        if isinstance(value, (list, tuple)):
            first = f", whose first item is {keys_of(value[0])}" if holds_dicts(value) else ""
            return f"a {type(value).__name__} of length {len(value)}{first}"
        return "None" if value is None else f"of type {type(value).__name__}"

    def has(value: Any, key: Any) -> bool:
        if isinstance(value, (list, tuple, str)):
            return isinstance(key, int) and -len(value) <= key < len(value)
        return isinstance(value, dict) and key in value

    broken, others = [], []
    for written, value, keys in found:
        left = list(keys)
        while left and has(value, left[0]):
            written, value, left = f"{written}[{left[0]!r}]", value[left[0]], left[1:]
        sentence = f"`{written}` is {kind_of(value)}."
        if left:
            broken.append(sentence)
        elif isinstance(value, dict) or holds_dicts(value) or value is None or value == []:
            others.append(sentence)
    return " ".join(list(dict.fromkeys(broken or others))[:2])


def await_advice(error: str, line: str, *, has_awaited: bool) -> str:
    """The advice for an error that comes of an `await` too few or too many on this line, or before it."""
    if _NOT_AWAITED.search(error):
        return "A call wasn't awaited. Write `x = await function(...)`, and then use `x`."
    # asyncio.gather hashes what it is given, so a plain function's dict or list fails there.
    if _NEEDLESS_AWAIT.search(error) or ("unhashable" in error and "gather(" in line):
        if has_awaited:
            return "Await each call once: what that gives is the result itself."
        return "The functions that you were given return their results directly. Call them without `await`."
    return ""


def never_awaited(name: str) -> str:
    return f"`{name}(...)` was called without `await`, so it never ran. Write `await {name}(...)`."


def with_hint(error: str, said: str) -> str:
    return f"{error.removesuffix('.')}. {said}" if said else error


def source_lines(code: str) -> list[str]:
    """Split into lines as Python's parser does. `splitlines` would also split at form feeds."""
    return code.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def quote_line(lines: list[str], number: int) -> str:
    text = lines[number - 1].strip() if 0 < number <= len(lines) else ""
    return text if len(text) <= 200 else f"{text[:200]}..."


def _nodes_at(tree: ast.Module, line: int) -> Iterator[ast.AST]:
    """The nodes of the innermost statement on the line, without the statements in its body."""
    around = [
        n for n in ast.walk(tree) if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)
    ]
    waiting: list[ast.AST] = [n for n in around if n.lineno == around[-1].lineno]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed([one for one in ast.iter_child_nodes(node) if not isinstance(one, ast.stmt)])


def _key(subscript: ast.Subscript) -> str | int | None:
    match subscript.slice:
        case ast.Constant(str() | int() as key):
            return key
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    return None


def _path(node: ast.expr, tools: Collection[str]) -> Path | None:
    keys: list[str | int] = []
    while isinstance(node, ast.Subscript) and (key := _key(node)) is not None:
        # Assigning to a key that isn't there yet is no mistake.
        keys[:0] = [key] if isinstance(node.ctx, ast.Load) else []
        node = node.value
    match node:
        case ast.Name(name, ast.Load()):
            return Path(name, False, tuple(keys))
        case ast.Call(ast.Name(name)) | ast.Await(ast.Call(ast.Name(name))) if name in tools:
            return Path(name, True, tuple(keys))
    return None
