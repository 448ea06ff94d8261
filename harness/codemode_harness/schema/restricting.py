"""Rewrite a schema for a server that understands only a part of JSON Schema."""

import json
from collections.abc import Collection, Iterator
from itertools import count

from codemode_harness.schema.walk import DEFINITIONS, map_children, resolve, subschemas
from codemode_tasks.tool import Schema

_LABELS = ("title", "$schema", "$id", "$comment")
# Definitions that each use the next one twice would otherwise grow without bound.
_MOST_INLINED = 200


def facts(schema: Schema) -> Iterator[str]:
    """The names, descriptions and allowed values that any faithful rendering of the schema shows."""
    for node in subschemas(schema):
        values = (*node.get("properties", ()), node.get("description"), *node.get("enum", ()))
        yield from (value for value in values if isinstance(value, str))


def inline_refs(schema: Schema) -> Schema:
    """Replace references by their targets. A recursive one stays, and so do the definitions then."""
    inlined = count()

    def expand(node: Schema, within: frozenset[str]) -> Schema:
        own = map_children(_without(node, DEFINITIONS), lambda child, _: expand(child, within))
        target = resolve(node.get("$ref"), schema)
        if isinstance(target, dict) and node["$ref"] not in within and next(inlined) < _MOST_INLINED:
            return _both(expand(target, within | {node["$ref"]}), _without(own, ["$ref"]))
        match own.get("allOf"):
            case [dict() as only]:
                return _both(only, _without(own, ["allOf"]))
        return own

    flat = expand(schema, frozenset("#"))
    if any("$ref" in node for node in subschemas(flat)):
        flat |= {keyword: schema[keyword] for keyword in DEFINITIONS if keyword in schema}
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
    # The gate refuses unlisted properties anyway, so this isn't worth words in the description.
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
