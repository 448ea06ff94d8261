"""Writes texts and JSON values safely as Python source, and chooses valid names for it."""

import builtins
import keyword
import math
import re
import unicodedata
from collections.abc import Container
from typing import Any

TYPING_NAMES = ("Annotated", "Any", "Literal", "Never", "NotRequired", "TypedDict", "Union")
BUILT_IN_NAMES = frozenset({*dir(builtins), "exit", "quit", "help", "ToolError", *TYPING_NAMES})
_LONGEST_NAME = 64


def literal(value: Any) -> str:
    if isinstance(value, str):
        return '"' + _printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def docstring(text: str) -> str:
    """The text as a docstring, indented for the body of a function or a class."""
    lines = [_printable(line.rstrip()) for line in text.replace("\\", "\\\\").strip().splitlines()]
    body = "\n".join(f"    {line}" if line else "" for line in lines).lstrip()
    body = re.sub(r'"(?=""|"?\Z)', r"\\\g<0>", body)
    return f'    """{body}"""'


def one_line(text: str) -> str:
    return _printable(re.sub(r"\s*[\r\n]\s*", " ", text.strip()))


def is_plain_name(name: str) -> bool:
    """Whether Python, the sandboxes and the providers all accept the name unchanged."""
    # Python mangles `__x`, and RestrictedPython keeps `_x_` for its guards.
    special = name.startswith("__") or (name.startswith("_") and name.endswith("_"))
    valid = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return valid and not special and len(name) <= _LONGEST_NAME


def ascii_words(text: str) -> list[str]:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.findall(r"[A-Za-z0-9]+", unaccented)


def numbered(name: str, taken: Container[str], separator: str) -> str:
    """The name itself, or else the first of name2, name3, ... that is free."""
    candidate, number = name[:_LONGEST_NAME], 1
    while candidate in taken or not is_plain_name(candidate):
        number += 1
        suffix = f"{separator}{number}"
        candidate = name[: _LONGEST_NAME - len(suffix)] + suffix
    return candidate


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
