"""Find the subschemas of a JSON Schema. A property that is called `items` or `$ref` is no keyword."""

from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import unquote

from codemode_tasks.tool import Schema

DEFINITIONS = ("$defs", "definitions")
COMBINATORS = ("anyOf", "oneOf", "allOf")
_OF_OBJECTS = ("properties", "patternProperties", "additionalProperties")
# These keywords give a value its shape. The others that hold subschemas only add conditions to it.
SHAPING = (*COMBINATORS, *_OF_OBJECTS, "not", "prefixItems", "items")
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS}
_ALL = {
    *(*SHAPING, *_BY_NAME, "if", "then", "else", "contentSchema", "propertyNames"),
    *("additionalItems", "unevaluatedItems", "contains", "unevaluatedProperties"),
}


def map_children(
    schema: Schema, change: Callable[[Schema, str], Any], keywords: Collection[str] = _ALL
) -> Schema:
    """A copy with `change(subschema, its name or "")` for each direct subschema. `true` and `false` stay."""

    def changed(child: Any, name: str = "") -> Any:
        return change(child, name) if isinstance(child, dict) else child

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in keywords and keyword not in _BY_NAME:
            copy[keyword] = [changed(child) for child in value] if isinstance(value, list) else changed(value)
        elif keyword in keywords and isinstance(value, dict):
            copy[keyword] = {name: changed(child, name) for name, child in value.items()}
    return copy


def descend(schema: Any, keywords: Collection[str] = _ALL, root: Schema | None = None) -> Iterator[Schema]:
    """The schema and all below it through these keywords. Given a `root`, each `$ref` is followed once."""
    pending, followed = [schema] if isinstance(schema, dict) else [], {id(schema)}
    while pending:
        node = pending.pop()
        yield node
        children: list[Schema] = []
        map_children(node, lambda child, _: children.append(child), keywords)  # noqa: B023
        target = resolve(node.get("$ref"), root) if root else None
        if isinstance(target, dict) and id(target) not in followed:
            followed.add(id(target))
            children.append(target)
        pending += reversed(children)


def subschemas(root: Schema) -> Iterator[Schema]:
    """Every part of a whole schema that describes a value."""
    return descend(root, SHAPING, root)


def alternatives(schema: Any, root: Schema | None = None) -> Iterator[Schema]:
    """A schema and those that it is combined from."""
    return descend(schema, COMBINATORS, root)


def branches(schema: Any) -> Iterator[Schema]:
    """A schema, its alternatives and its items: all that describes one argument's own values."""
    return descend(schema, (*COMBINATORS, "items"))


def resolve(reference: Any, root: Schema) -> Schema | bool | None:
    """What a `$ref` points to, or None if it leads nowhere in the root."""
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    node: Any = root
    for step in unquote(reference).split("/")[1:]:
        try:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None
    return node if isinstance(node, dict | bool) else None


def types_of(schema: Schema) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else list(kind)
