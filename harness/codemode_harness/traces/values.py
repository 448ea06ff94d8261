"""Loose JSON values, which exporters store as text or not, and under one name or another."""

import json
from collections.abc import Mapping
from typing import Any

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def first(fields: Mapping[str, Any], *names: str) -> Any:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def decoded(value: Any) -> Any:
    """The list or object that a text holds, even if it was encoded twice. Any other value stays as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", '"')):
        return value
    try:
        return decoded(json.loads(value))
    except ValueError:
        return value


def fields_of(value: Any) -> dict[str, Any]:
    return found if isinstance(found := decoded(value), dict) else {}


def items_of(value: Any) -> list[Any]:
    return found if isinstance(found := decoded(value), list) else []


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else _COMPACT.encode(value)
