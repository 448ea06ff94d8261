"""Walk and rewrite the JSON Schemas of tools, keeping their meaning."""

import json
from collections.abc import Callable, Collection, Iterator
from itertools import count
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = ("properties", "patternProperties", *_DEFINITIONS)
_IN_ORDER = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLE = ("items", "additionalProperties", "not")
_LABELS = ("title", "$schema", "$id", "$comment")
# Definitions that each use the next one twice would otherwise grow without bound.
_MOST_INLINED = 200


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with each direct subschema changed. A property called `default` or `$ref` is no keyword."""

    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: changed(child) for name, child in value.items()}
        elif keyword in _IN_ORDER and isinstance(value, list):
            copy[keyword] = [changed(child) for child in value]
        elif keyword in _SINGLE:
            copy[keyword] = changed(value)
    return copy


def walk(schema: Schema) -> Iterator[Schema]:
    """Every subschema that applies, once. Definitions are reached through their references."""
    pending, followed = [schema], {"#"}

    def collect(child: Schema) -> Schema:
        pending.append(child)
        return child

    while pending:
        node = pending.pop(0)
        yield node
        map_children(_without(node, _DEFINITIONS), collect)
        if (target := resolve(node, schema)) is not None and node["$ref"] not in followed:
            followed.add(node["$ref"])
            pending.append(target)


def facts(schema: Schema) -> Iterator[str]:
    """The names, descriptions and allowed values that any faithful rendering of the schema shows."""
    for node in walk(schema):
        values = (*node.get("properties", ()), node.get("description"), *node.get("enum", ()))
        yield from (value for value in values if isinstance(value, str))


def resolve(node: Schema, root: Schema) -> Schema | None:
    """What the node's `$ref` points to, if it has one that leads somewhere in the root."""
    reference = node.get("$ref")
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    target: Any = root
    for part in reference.split("/")[1:]:
        key = unquote(part).replace("~1", "/").replace("~0", "~")
        try:
            target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return target if isinstance(target, dict) else None


def inline_refs(schema: Schema) -> Schema:
    """Replace references by their targets. A recursive one stays, and so do the definitions then."""
    inlined = count()

    def expand(node: Schema, within: frozenset[str]) -> Schema:
        own = map_children(_without(node, _DEFINITIONS), lambda child: expand(child, within))
        target = resolve(node, schema)
        if target is not None and node["$ref"] not in within and next(inlined) < _MOST_INLINED:
            return _both(expand(target, within | {node["$ref"]}), _without(own, ["$ref"]))
        match own.get("allOf"):
            case [dict() as only]:
                return _both(only, _without(own, ["allOf"]))
        return own

    flat = expand(schema, frozenset("#"))
    if any("$ref" in node for node in walk(flat)):
        flat |= {keyword: schema[keyword] for keyword in _DEFINITIONS if keyword in schema}
    return flat


def _both(general: Schema, particular: Schema) -> Schema:
    clashes = {key for key in general.keys() & particular.keys() if general[key] != particular[key]}
    if clashes - {"description", "default", *_LABELS}:
        return {"allOf": [general, particular]}
    merged = general | particular
    if "description" in clashes:
        merged["description"] = f"{particular['description']} {general['description']}"
    return merged


def restrict(node: Schema, understood: Collection[str]) -> Schema:
    """Say in the description whatever a server wouldn't understand as a keyword."""
    node = _without(node, _LABELS)
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    # Listing the properties says as much, and the gate refuses any other.
    if node.get("additionalProperties") is False:
        del node["additionalProperties"]
    extra = _without(node, understood)
    kept = _without(node, extra)
    if extra:
        said = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in extra.items())
        kept["description"] = f"{node.get('description', '')} ({said})".lstrip()
    return kept


def _without(node: Schema, keywords: Collection[str]) -> Schema:
    return {key: value for key, value in node.items() if key not in keywords}
