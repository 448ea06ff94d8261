"""Walk and rewrite the JSON Schemas of tools."""

from collections.abc import Callable, Iterator
from typing import Any

Schema = dict[str, Any]

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_IN_ORDER = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties", "not")


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with each direct subschema changed. A property called `default` or `$ref` is no keyword."""

    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: changed(child) for name, child in value.items()}
        elif keyword in (*_IN_ORDER, "items") and isinstance(value, list):
            copy[keyword] = [changed(child) for child in value]
        elif keyword in _SINGLE:
            copy[keyword] = changed(value)
    return copy


def walk(schema: Schema) -> Iterator[Schema]:
    yield schema
    children: list[Schema] = []

    def collect(child: Schema) -> Schema:
        children.append(child)
        return child

    map_children(schema, collect)
    for child in children:
        yield from walk(child)


def facts(schema: Schema) -> Iterator[str]:
    """The names, descriptions and allowed values that any faithful rendering of the schema shows."""
    for node in walk(schema):
        yield from node.get("properties", ())
        yield from (
            value for value in (node.get("description"), *node.get("enum", ())) if isinstance(value, str)
        )
