"""Let pydantic read a `typing.TypedDict`, which it refuses before Python 3.12.

A file of tools is given the class that pydantic takes as it is imported. These are imported already.
"""

import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from types import new_class
from typing import Any, Generic, NotRequired, Required, get_args, get_origin, get_type_hints

import typing_extensions


def accept_typed_dicts_of(function: Callable[..., Any]) -> None:
    """Each one in its annotations, however deep, is told to give pydantic the schema of an equal twin."""
    waiting: list[Any] = [*_hints(function).values()] if sys.version_info < (3, 12) else []
    seen: set[type] = set()
    while waiting:
        hint = waiting.pop()
        waiting += get_args(hint)
        kind = get_origin(hint) or hint
        if isinstance(kind, type) and kind not in seen and _has_fields(kind):
            seen.add(kind)
            waiting += (fields := _hints(kind)).values()
            if typing.is_typeddict(kind) and fields.keys() == kind.__annotations__.keys():
                _give_a_twin(kind, fields)


def _has_fields(kind: type) -> bool:
    return typing_extensions.is_typeddict(kind) or is_dataclass(kind) or issubclass(kind, tuple)


def _hints(owner: Any) -> dict[str, Any]:
    with suppress(Exception):  # Whatever reads the signature says what is wrong with it.
        return get_type_hints(owner, include_extras=True)
    return {}


def _give_a_twin(kind: Any, fields: dict[str, Any]) -> None:
    def marked(name: str, hint: Any) -> Any:
        mark: Any = Required if name in kind.__required_keys__ else NotRequired
        return hint if get_origin(hint) in (Required, NotRequired) else mark[hint]

    body = {name: getattr(kind, name) for name in ("__doc__", "__module__", "__qualname__")}
    body["__annotations__"] = {name: marked(name, hint) for name, hint in fields.items()}
    generic: Any = Generic
    bases = [generic[kind.__parameters__]] if getattr(kind, "__parameters__", ()) else []
    twin: Any = new_class(
        kind.__name__, (typing_extensions.TypedDict, *bases), exec_body=lambda own: own.update(body)
    )

    def schema(source: Any, handler: Any) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    kind.__get_pydantic_core_schema__ = staticmethod(schema)
