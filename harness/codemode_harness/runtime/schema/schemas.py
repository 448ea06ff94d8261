"""Walks a JSON Schema, and rewrites it with no change of meaning: references inlined, `allOf` merged."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import unquote

from codemode_harness.runtime.schema.source import ascii_words, numbered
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

DEFS = "#/$defs/"
_SHORT_ENOUGH_TO_REPEAT = 300
ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
)

_NOISE = {"$schema", "$id", "$anchor", "$comment", "$defs", "definitions"}
# The keywords of a group depend on each other, so two schemas that both use one group can't be merged.
_BOUND_TOGETHER = (
    {"items", "prefixItems", "additionalItems"},
    {"if", "then", "else"},
    {"contains", "minContains", "maxContains"},
)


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


def without(schema: Schema, keys: Collection[str]) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}


def types_of(schema: Schema) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else list(kind)


def tuple_keywords(schema: Schema) -> tuple[str, str]:
    """The keywords for an array's first items and for the rest, which old drafts spell otherwise."""
    return ("items", "additionalItems") if isinstance(schema.get("items"), list) else ("prefixItems", "items")


def _references(schema: Any) -> list[str]:
    """The names that a tidy schema refers to directly, with repeats."""
    return [name for node in descend(schema) if (name := referred(node))]


def referred(schema: Schema) -> str | None:
    reference = schema.get("$ref")
    return reference.removeprefix(DEFS) if isinstance(reference, str) and reference.startswith(DEFS) else None


def reachable(schema: Any, defs: Schema) -> Schema:
    found: Schema = {}
    waiting = _references(schema)
    while waiting:
        name = waiting.pop()
        if name not in found:
            found[name] = defs[name]
            waiting += _references(defs[name])
    return found


def tidy(root: Schema) -> tuple[Schema, Schema]:
    """The schema without noise, and its definitions. Every local `$ref` then names one of those."""
    names: dict[str, str] = {}
    defs: Schema = {}
    waiting: list[tuple[str, Any]] = []

    def visit(node: Schema, key: str) -> Schema:
        result = map_children(without(node, _NOISE), visit)
        if "properties" not in node and _same_words(str(node.get("title", "")), key):
            result.pop("title", None)
        is_tagged = isinstance(result.pop("discriminator", None), dict)
        if is_tagged and "oneOf" in result and "anyOf" not in result:
            result["anyOf"] = result.pop("oneOf")  # With a discriminator, only one member can match anyway.
        reference = result.pop("$ref", None)
        if reference is None:
            return result
        if reference not in names:
            target = resolve(reference, root)
            if target is None:
                return {**result, "unresolvedRef": reference}
            title = target.get("title") if isinstance(target, dict) else None
            names[reference] = numbered(type_name(str(title or reference.split("/")[-1])), names.values(), "")
            waiting.append((names[reference], target))
        return {"$ref": DEFS + names[reference], **result}

    top = visit(root, "")
    while waiting:
        name, target = waiting.pop(0)
        defs[name] = without(visit(as_dict(target), ""), ["title"])
    return top, defs


def type_name(text: str) -> str:
    name = "".join(word[0].upper() + word[1:] for word in ascii_words(text))
    return name if name[:1].isalpha() else f"Type{name}"


def as_dict(schema: Any) -> Schema:
    return schema if isinstance(schema, dict) else {"not": {}} if schema is False else {}


def inline(schema: Schema, defs: Schema) -> Schema:
    """A tidy schema that stands alone. Only recursive types, and long ones that repeat, stay in `$defs`."""
    defs = reachable(schema, defs)
    uses = Counter(name for node in (schema, *defs.values()) for name in _references(node))
    bodies: Schema = {}

    def visit(node: Schema, _key: str = "") -> Schema:
        result = map_children(node, visit)
        name = referred(node)
        if name is None or name in reachable(defs[name], defs):
            return result
        if uses[name] > 1 and len(json.dumps(body(name))) > _SHORT_ENOUGH_TO_REPEAT:
            return result
        del result["$ref"]
        return merge(result, {"title": name, **body(name)})

    def body(name: str) -> Any:
        if name not in bodies:
            bodies[name] = visit(defs[name])
        return bodies[name]

    top = visit(schema)
    kept = reachable(top, {name: body(name) for name in defs})
    return {**top, "$defs": kept} if kept else top


def flatten(schema: Schema, defs: Schema, inside: frozenset[str] = frozenset()) -> Schema:
    """The schema with its own `$ref` and `allOf` merged in. What can't be merged stays under `allOf`."""
    result = without(schema, ["$ref", "allOf"])
    name = referred(schema)
    if name and name not in inside:
        result = merge(result, flatten(defs[name], defs, inside | {name}))
    for part in schema.get("allOf", ()):
        result = merge(result, flatten(as_dict(part), defs, inside))
    return result


def merge(first: Schema, second: Schema) -> Schema:
    """One schema that accepts what both do."""
    if _entangled(first, second):
        return {**first, "allOf": [*first.get("allOf", ()), second]}
    result, clashes = {**first}, {}
    for key, value in second.items():
        mine = first.get(key)
        if key not in first or json.dumps(mine) == json.dumps(value):
            result[key] = value
        elif key == "description":
            result[key] = f"{mine} {value}"
        elif key in ("required", "allOf"):
            result[key] = [*first[key], *(item for item in value if item not in first[key])]
        elif key == "type" and (common := _common_types(first, second)):
            result[key] = common[0] if len(common) == 1 else common
        elif key == "additionalProperties":
            result[key] = _both(mine, value)
        elif key != "properties" and key not in ANNOTATIONS:
            clashes[key] = value
    if "properties" in result:
        result["properties"] = {
            name: _both(_property(first, name), _property(second, name))
            for name in {**first.get("properties", {}), **second.get("properties", {})}
        }
    if clashes:
        result["allOf"] = [*result.get("allOf", ()), clashes]
    return result


def _entangled(first: Schema, second: Schema) -> bool:
    """Whether merging the two would change what a keyword of either means."""
    if first.keys() <= ANNOTATIONS or second.keys() <= ANNOTATIONS:
        return False
    keys = first.keys() | second.keys()
    if keys & {"unevaluatedProperties", "unevaluatedItems", "patternProperties"}:
        return True
    return any(group & first.keys() and group & second.keys() for group in _BOUND_TOGETHER)


def _property(schema: Schema, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties", True))


def _both(first: Any, second: Any) -> Any:
    if first is False or second is False:
        return False
    return second if first is True else first if second is True else {"allOf": [first, second]}


def _common_types(first: Schema, second: Schema) -> list[str]:
    listed = (types_of(first), types_of(second))
    mine, theirs = ([*types, "integer"] if "number" in types else types for types in listed)
    common = [name for name in dict.fromkeys(mine) if name in theirs]
    return [name for name in common if name != "integer" or "number" not in common]


def _same_words(title: str, key: str) -> bool:
    return re.sub(r"[\W_]", "", title).casefold() == re.sub(r"[\W_]", "", key).casefold()


def arguments_schema(parameters: Schema) -> tuple[Schema, Schema]:
    """A tool's parameters, tidy and with every property at the top, and their definitions."""
    top, defs = tidy(parameters)
    top = flatten(top, defs)
    top.pop("title", None)
    return {"type": "object", "properties": {}, **top}, defs
