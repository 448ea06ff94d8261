"""The one rule for what code may pass to a binding."""

import math
from collections.abc import ItemsView, Iterator, KeysView, ValuesView

MAX_DEPTH = 64
_MAX_INT_BITS = 4096
_ORDERED = (list, tuple, range, KeysView, ValuesView, ItemsView, Iterator)
TOO_DEEP = f"a value that holds itself or is nested over {MAX_DEPTH} deep can't be passed"
DEFAULT_ADVICE = "a str, number, bool, None, list or dict"
ADVICE = {
    "set": "sorted(x)",
    "frozenset": "sorted(x)",
    "date": "x.isoformat()",
    "datetime": "x.isoformat()",
    "time": "x.isoformat()",
    "Decimal": "float(x) or str(x)",
    "Fraction": "float(x)",
    "bytes": "x.decode()",
    "deque": "list(x)",
}


class NotJson(Exception):
    """A value can't be sent as JSON. The message names it, and says what to pass instead."""


def to_json(value: object, depth: int = 0) -> object:
    """The value as JSON, with ordered collections as lists. What JSON would change or lose is refused."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _checked_text(value)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INT_BITS:
            raise NotJson(f"an integer of more than {_MAX_INT_BITS} bits can't be passed")
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(f"{value} can't be passed; use a finite number or None")
        return value
    if depth >= MAX_DEPTH:
        raise NotJson(TOO_DEEP)
    if isinstance(value, dict):
        return {_checked_key(key): to_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, _ORDERED):
        return [to_json(item, depth + 1) for item in value]
    kind = type(value).__name__
    advice = ADVICE.get(kind, DEFAULT_ADVICE)
    raise NotJson(f"a value of type {kind} can't be passed; use {advice}")


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise NotJson(f"a dict with a key of type {type(key).__name__} can't be passed; use str(key)")
    return _checked_text(key)


def _checked_text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise NotJson("a text with a lone surrogate can't be passed") from None
    return text


def too_large(what: str, size: int, limit: int) -> str:
    return f"{what} came to {size:,} bytes, over the limit of {limit:,}. Work in smaller parts."
