"""A typed Python function as a tool, where there is no pydantic. Its schemas are those of pydantic."""

import dataclasses
import inspect
import json
import sys
from collections import abc
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Optional, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from codemode_tasks.errors import ToolError
from codemode_tasks.tool import Schema
from codemode_tasks.tools.json_values import BYTES, BYTES_SCHEMA, from_base64, is_blank, to_base64
from codemode_tasks.tools.python.signatures import Signature

_SIMPLE = {str: "string", bool: "boolean", int: "integer", float: "number", NoneType: "null"}
_FORMATS = {datetime: "date-time", date: "date", time: "time", UUID: "uuid", Path: "path"}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Iterator, abc.Generator)
_SETS = (set, frozenset, abc.Set)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
_REQUIRED: Any = inspect.Parameter.empty
_OPTIONAL: Any = object()
"""What stands for a default that can't be shown."""
Fields = dict[str, tuple[Any, Any]]
"""Each field's type and default, by name."""


class PlainFunction(Signature):
    other_types = f"Use plain values or dataclasses, or install pydantic 2.7 or later for {sys.executable}"

    @staticmethod
    def jsonable(result: Any) -> Any:
        return _to_json(result)

    @staticmethod
    def schema(hint: Any, *, of_result: bool = False) -> Schema | None:
        schemas = _Schemas(of_result=of_result)
        with suppress(TypeError, NameError):
            return schemas.whole(schemas.of(hint))
        return None

    def _describe_parameters(self) -> Schema:
        self._fields: Fields = {}
        for parameter in self._parameters:
            hint = self._hints[parameter.name]
            try:
                if parameter.default is None:
                    _from_json(hint, None)
            except ValueError:
                hint = Optional[hint]  # noqa: UP045 (not every hint has `|`)
            self._fields[parameter.name] = (hint, parameter.default)
        schemas = _Schemas()
        return schemas.whole({"additionalProperties": False, **schemas.of_fields(self._fields)})

    def _values(self, arguments: Mapping[str, Any]) -> list[Any]:
        try:
            given = _from_fields(self._fields, arguments)
        except ValueError as error:
            raise ToolError(f"Invalid arguments. {error}") from None
        return [given.get(parameter.name, parameter.default) for parameter in self._parameters]


def as_builtin(value: Any) -> Any:
    """Common values that pydantic doesn't know either: numpy's, sqlite3's rows, and views of a dict."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__ == "sqlite3" and hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, abc.Mapping):
        return dict(value)
    if isinstance(value, abc.KeysView | abc.ValuesView | abc.ItemsView | abc.Sequence):
        return list(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


class _Schemas:
    """Makes one document's schemas. Raises `TypeError` for a type that it doesn't know."""

    def __init__(self, *, of_result: bool = False) -> None:
        self._of_result = of_result
        self._definitions: dict[str, Schema] = {}
        self._names: dict[type, str] = {}

    def whole(self, schema: Schema) -> Schema:
        if list(schema) == ["$ref"] and json.dumps(schema["$ref"]) not in json.dumps(self._definitions):
            schema = self._definitions.pop(schema["$ref"].rpartition("/")[2])
        return {"$defs": self._definitions, **schema} if self._definitions else schema

    def of(self, hint: Any) -> Schema:
        if get_origin(hint) is Annotated:
            inner, *notes = get_args(hint)
            if not all(isinstance(note, str) for note in notes):
                raise TypeError(hint)  # It may be a limit, which mustn't be dropped in silence.
            return {**self.of(inner), "description": " ".join(notes)}
        kind, inner = _parts(hint)
        if kind in (Any, object):
            return {}
        if kind in _SIMPLE:
            return {"type": _SIMPLE[kind]}
        if kind in _FORMATS:
            return {"format": _FORMATS[kind], "type": "string"}
        if kind is bytes:
            return dict(BYTES_SCHEMA)
        if kind is Decimal:
            return self.of(str if self._of_result else float | str)
        if kind is Literal:
            return _fixed(inner, "const" if len(inner) == 1 else "enum")
        if kind is Union:
            return {"anyOf": [self.of(one) for one in sorted(inner, key=lambda one: one is NoneType)]}
        if kind is tuple and inner and inner[-1] is not ...:
            size = {"maxItems": len(inner), "minItems": len(inner)}
            return {**size, "prefixItems": [self.of(one) for one in inner], "type": "array"}
        if kind in (*_LISTS, *_SETS, tuple):
            unique = {"uniqueItems": True} if kind in _SETS else {}
            return {"items": self.of(inner[0]) if inner else {}, "type": "array", **unique}
        if kind in _DICTS:
            return {"additionalProperties": (inner and self.of(inner[1])) or True, "type": "object"}
        return self._reference(kind)

    def of_fields(self, fields: Fields) -> Schema:
        properties = {name: self.of(hint) for name, (hint, _) in fields.items()}
        for name, (_, default) in fields.items():
            if default is not _REQUIRED and default is not _OPTIONAL:
                with suppress(TypeError):
                    properties[name]["default"] = _to_json(default)
        required = [name for name, (_, default) in fields.items() if default is _REQUIRED]
        return {"properties": properties, **({"required": required} if required else {}), "type": "object"}

    def _reference(self, kind: Any) -> Schema:
        if kind not in self._names:
            fields = None if _is_a(kind, Enum) else _fields(kind)
            is_taken = kind.__name__ in self._names.values()
            name = self._names[kind] = f"{kind.__name__}{len(self._names) if is_taken else ''}"
            schema = _fixed(list(kind), "enum") if fields is None else self.of_fields(fields)
            text = inspect.cleandoc(vars(kind).get("__doc__") or "")
            is_made_up = text.startswith(f"{kind.__name__}(") or text == "An enumeration."
            about = {"description": text} if text and not is_made_up else {}
            self._definitions[name] = {**about, **schema, "title": kind.__name__}
        return {"$ref": f"#/$defs/{self._names[kind]}"}


def _from_json(hint: Any, value: Any) -> Any:
    """The value as the type asks for it. Raises `ValueError` if it can't be that."""
    kind, inner = _parts(hint)
    if kind in (Any, object) or (kind in _SIMPLE and type(value) is kind):
        return value
    if kind in (int, float) and type(value) in (int, float) and (kind is float or value % 1 == 0):
        return kind(value)
    if kind is Union:
        for one in sorted(inner, key=lambda one: one is not type(value)):
            with suppress(ValueError):
                return _from_json(one, value)
    elif kind is Literal or _is_a(kind, Enum):
        for member in inner or kind:
            if _to_json(member) == value:
                return member
    elif kind in _FORMATS and isinstance(value, str):
        return kind(value) if kind in (UUID, Path) else kind.fromisoformat(value.replace("Z", "+00:00"))
    elif kind is bytes and isinstance(value, str):
        return from_base64(value)
    elif kind is Decimal:
        with suppress(ArithmeticError):
            return Decimal(str(value))
    elif kind in (*_LISTS, *_SETS, tuple) and isinstance(value, list):
        is_fixed = kind is tuple and inner and inner[-1] is not ...
        hints = inner if is_fixed else [inner[0] if inner else Any] * len(value)
        items = [_from_json(one, item) for one, item in zip(hints, value, strict=True)]
        return kind(items) if kind in (tuple, frozenset) else set(items) if kind in _SETS else items
    elif kind in _DICTS and isinstance(value, dict):
        keys, items = inner or (Any, Any)
        return {_key(keys, key): _from_json(items, item) for key, item in value.items()}
    elif isinstance(value, dict) and _has_fields(kind):
        return kind(**_from_fields(_fields(kind), value))
    raise ValueError(f"{json.dumps(value)[:100]} is not a valid {inspect.formatannotation(hint)}")


def _from_fields(fields: Fields, given: abc.Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, (hint, default) in fields.items():
        try:
            if name in given:
                values[name] = _from_json(hint, given[name])
            elif default is _REQUIRED:
                raise ValueError("Field required")
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return values


def _to_json(value: Any) -> Any:
    if isinstance(value, Enum):
        return _to_json(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if is_blank(value):
        return None
    if isinstance(value, datetime | date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, BYTES):
        return to_base64(value)
    if dataclasses.is_dataclass(value):
        return {field.name: _to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {_to_json(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | abc.Iterator):
        return [_to_json(item) for item in value]
    return _to_json(as_builtin(value))


def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    origin = get_origin(hint)
    if origin is Annotated:
        return _parts(get_args(hint)[0])
    for attribute in ("__supertype__", "__value__"):  # NewType, and the `type` statement
        if origin is None and hasattr(hint, attribute):
            return _parts(getattr(hint, attribute))
    return (Union if origin is UnionType else origin or hint or NoneType), get_args(hint)


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _has_fields(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__")


def _fields(kind: Any) -> Fields:
    if not _has_fields(kind):
        raise TypeError(kind)
    hints = get_type_hints(kind, include_extras=True)
    if dataclasses.is_dataclass(kind):
        return {one.name: (hints[one.name], _default(one)) for one in dataclasses.fields(kind) if one.init}
    fields = {}
    for name, hint in hints.items():
        # `__required_keys__` misses these marks where annotations are postponed.
        mark = getattr(get_origin(hint), "_name", None)
        is_marked = mark in ("Required", "NotRequired")
        is_required = mark == "Required" if is_marked else name in kind.__required_keys__
        fields[name] = (get_args(hint)[0] if is_marked else hint, _REQUIRED if is_required else _OPTIONAL)
    return fields


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default is not dataclasses.MISSING:
        return field.default
    return _REQUIRED if field.default_factory is dataclasses.MISSING else _OPTIONAL


def _fixed(members: abc.Sequence[Any], key: str) -> Schema:
    values = [_to_json(member) for member in members]
    kinds = {_SIMPLE.get(type(value)) for value in values} - {None}
    return {
        key: values[0] if key == "const" else values,
        **({"type": kinds.pop()} if len(kinds) == 1 else {}),
    }


def _key(hint: Any, key: str) -> Any:
    return hint(key) if hint in (int, float) else _from_json(hint, key)
