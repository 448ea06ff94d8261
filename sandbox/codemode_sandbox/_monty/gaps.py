"""Tells a gap in Monty from a mistake in the code, and says what to write instead."""

import builtins
import importlib
import re

from codemode_sandbox._monty.idioms import TYPES

MODULES = (
    *("base64", "bisect", "collections", "copy", "csv", "dataclasses", "datetime", "decimal", "functools"),
    *("hashlib", "itertools", "json", "math", "random", "re", "statistics", "time", "typing", "unicodedata"),
)
LACKS = (
    "This Python is a subset, with no `yield`, `@property`, `super`, named time zones "
    "or subclasses of built-in types. Call the functions in loops and comprehensions, "
    "not from `map` or a sort key."
)

_WITHOUT_IT = "Write the code without it."
_INSTEAD = {
    "io": "The `csv` readers take `text.splitlines()`.",
    "zoneinfo": "Write a fixed offset, such as `timezone(timedelta(hours=9))`, and mind summer time.",
    "heapq": "Write `sorted(...)`.",
    "operator": "Write a `lambda`.",
    "pprint": "Write `json.dumps(value, indent=2)`.",
    "traceback": "Print the exception itself.",
    "UTC": "Write `timezone.utc`.",
    "OrderedDict": "Write a `dict`, which keeps its order.",
    "asdict": "Write a `dict`.",
    "isocalendar": 'Write `strftime("%G %V %u")`.',
}
# A part of Monty's own message, what that means is missing, and what to write.
_SIGNS = (
    ("support yield", "`yield`", "Build a list and return it."),
    ("'del' statement", "`del` of anything but one item", "Assign a new value instead."),
    ("unknown encoding", "that encoding", "Use UTF-8 or ASCII."),
    ("no attribute '__dict__'", "`__dict__`", "Name each attribute."),
    ("method decorators", "decorators on methods", "Write an ordinary method."),
    (
        "support subclassing",
        "subclasses of built-in types",
        "Use the built-in type itself, such as `ValueError`.",
    ),
    (
        "cannot suspend",
        "a way to call your functions from inside a built-in, such as `map` or a sort key",
        "Call them in a loop or a list comprehension first.",
    ),
)
_UNSUPPORTED = ("monty", "Monty", "not yet support")
_MISSING_MEMBER = (
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<owner>\w+)'"),
    re.compile(r"(?:module|type object) '(?:\w+\.)?(?P<owner>\w+)' has no attribute '(?P<name>\w+)'"),
    re.compile(r"'(?:\w+\.)?(?P<owner>\w+)' object has no attribute '(?P<name>\w+)'"),
)


def lacks(what: str, advice: str) -> str:
    return f"This sandbox lacks {what}. {advice}"


def missing_module(message: str) -> str:
    name = message.removeprefix("No module named ").strip("'")
    advice = f"{_INSTEAD.get(name, '')} You may import: {', '.join(MODULES)}."
    return lacks(f"the module `{name}`", advice.lstrip())


def gap(message: str) -> str | None:
    """What to tell the code's author, if CPython wouldn't have raised an error with this message."""
    for sign, what, advice in _SIGNS:
        if sign in message:
            return lacks(what, advice)
    if any(sign in message for sign in _UNSUPPORTED):
        return f"{message}. Write it in plainer Python."
    if (found := re.match(r"name '(\w+)' is not defined", message)) and hasattr(builtins, found[1]):
        return lacks(f"`{found[1]}`", _WITHOUT_IT)
    for pattern in _MISSING_MEMBER:
        if found := pattern.match(message):
            owner, name = found["owner"], found["name"]
            real = _in_cpython(owner, is_module=message.startswith(("module", "cannot")))
            if real and hasattr(real, name):
                return lacks(f"`{owner}.{name}`", _INSTEAD.get(name, _WITHOUT_IT))
    return None


def _in_cpython(owner: str, *, is_module: bool) -> object:
    if is_module:
        return importlib.import_module(owner) if owner in (*MODULES, "asyncio") else None
    return gap if owner == "function" else TYPES.get(owner)
