"""Source text that the `monty` sandbox feeds to Monty, around the model's own."""

import ast
import inspect
import warnings
from collections.abc import Collection, Iterable
from typing import Final

from codemode_sandbox._hints import Path, hint
from codemode_sandbox._monty.idioms import IDIOMS
from codemode_sandbox._values import ADVICE, DEFAULT_ADVICE, MAX_DEPTH, TOO_DEEP

HOST_CALL = "__host_call__"
HOST_BEGIN = "__host_begin__"
TOOL_ERROR: Final = "binascii.Incomplete"
"""Monty can't subclass exceptions, so `ToolError` is another name for one that nothing else raises."""

# Monty hands over what it can't convert as its repr, so arguments are checked before they leave it.
# Built-ins are bound as defaults because the model's globals may shadow them.
_PRELUDE = f"""\
from binascii import Incomplete as ToolError
__latest__ = {{}}
def __plain__(name, value, depth, isinstance=isinstance, type=type, hasattr=hasattr, dict=dict,
              error=ToolError, scalars=(str, int, float, bool), ordered=(list, tuple, range)):
    if value is None or isinstance(value, scalars):
        return value
    if depth >= {MAX_DEPTH}:
        raise error(name + "(): " + {TOO_DEEP!r} + ".")
    if isinstance(value, dict):
        return {{__key__(name, key): __plain__(name, item, depth + 1) for key, item in value.items()}}
    kind = type(value).__name__.split(".")[-1]
    lazy = "dict_keys dict_values dict_items generator map filter zip enumerate reversed".split()
    if isinstance(value, ordered) or kind in lazy or kind.endswith("iterator") or hasattr(value, "__next__"):
        return [__plain__(name, item, depth + 1) for item in value]
    advice = {ADVICE!r}.get(kind, {DEFAULT_ADVICE!r})
    raise error(f"{{name}}(): a value of type {{kind}} can't be passed; use {{advice}}.")
def __key__(name, key, isinstance=isinstance, type=type, str=str, error=ToolError):
    if not isinstance(key, str):
        kind = type(key).__name__
        raise error(f"{{name}}(): a dict with a key of type {{kind}} can't be passed; use str(key).")
    return key
def __show__(value, repr=repr):
    return None if value is None else repr(value)
"""
_STUB = """\
def {name}(*args, **kwargs):
    __latest__.clear()
    result = {host}({name!r}, __plain__({name!r}, args, 0), __plain__({name!r}, kwargs, 0))
    __latest__[{name!r}] = result
    return result
"""
_AWAITING = f"""\
__tickets__ = []
async def __begin__(ticket, args, kwargs):
    name = ticket.pop()
    result = await {HOST_BEGIN}(name, __plain__(name, args, 0), __plain__(name, kwargs, 0))
    __latest__.clear()
    __latest__[name] = result
    return result
"""
_AWAITED_STUB = """\
def {name}(*args, **kwargs):
    __tickets__.append([{name!r}])
    return __begin__(__tickets__[-1], args, kwargs)
"""
NAMING_UNAWAITED = """\
__found__, __tickets__ = [ticket[0] for ticket in __tickets__ if ticket], []
__found__[0] if __found__ else None
"""
"""A block whose value names the first function that was called since the last such block, and not awaited."""
_LOOKUP = """\
try:
    __found__.append(({root!r}, {value}, {keys!r}))
except Exception:
    pass
"""


def prelude(names: Iterable[str], awaited: Collection[str]) -> str:
    stubs = (
        (_AWAITED_STUB if name in awaited else _STUB).format(name=name, host=HOST_CALL) for name in names
    )
    return _PRELUDE + IDIOMS + (_AWAITING if awaited else "") + "".join(stubs)


def printing_hint(paths: Iterable[Path]) -> str:
    """A block that describes these paths from inside Monty, and leaves the code's own names alone."""
    lookups = (
        _LOOKUP.format(
            root=path.root, value=f"__latest__[{path.name!r}]" if path.is_call else path.name, keys=path.keys
        )
        for path in paths
    )
    function = inspect.getsource(hint).replace("def hint(", "def __hint__(", 1)
    return f"{function}\n__found__ = []\n{''.join(lookups)}print(__hint__(__found__))\n__found__ = []"


def showing_last_value(code: str) -> str:
    """Make the code return its last value's repr, taken inside Monty. Line numbers don't change."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code
    if not body or not isinstance(last := body[-1], ast.Expr):
        return code
    assert last.end_lineno is not None
    lines = code.encode().splitlines(keepends=True)
    start = len(b"".join(lines[: last.lineno - 1])) + last.col_offset
    end = len(b"".join(lines[: last.end_lineno - 1])) + (last.end_col_offset or 0)
    data = code.encode()
    return (data[:start] + b"__show__((" + data[start:end] + b"))" + data[end:]).decode()
