"""Schemas for providers that refuse some valid ones, or understand only a part of JSON Schema."""

import json
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from codemode_harness import prompts
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.schema import schemas
from codemode_harness.runtime.schema.alternatives import NOT_AT_THE_TOP, flat_arguments
from codemode_harness.runtime.schema.schemas import DEFINITIONS, map_children, resolve, types_of, without
from codemode_tasks.tool import Schema

_LOOKS_AROUND_OR_BACK = re.compile(r"\(\?<?[=!]|\\[1-9]")

_LABELS = ("title", "$schema", "$id", "$comment")
# Definitions that each use the next one twice would otherwise grow without bound.
_MOST_INLINED = 200


class Adaptation(NamedTuple):
    """A rewriting of one form of schema that some provider refuses."""

    form: str
    """What is refused, as the report names it."""
    refusal: str
    """A pattern for the words in which providers refuse it."""
    apply: Callable[[ToolDefinition], ToolDefinition]


def portable(tool: ToolDefinition, chosen: Iterable[Adaptation] | None = None) -> ToolDefinition:
    """The definition after these adaptations, or after all. One that needs none stays as it is."""
    for adaptation in ADAPTATIONS if chosen is None else chosen:
        tool = adaptation.apply(tool)
    return tool


def flat_parameters(parameters: Schema) -> Schema:
    """One object with every parameter among its properties, for code that reads a schema.

    Only recursive types, and long ones that repeat, are left as references.
    """
    return portable(ToolDefinition(name="", description="", parameters=parameters)).parameters


def with_one_object(tool: ToolDefinition) -> ToolDefinition:
    """The definition with every parameter in one list, and a sentence on how they go together."""
    return tool if tool.parameters.keys().isdisjoint(NOT_AT_THE_TOP) else _flat(tool)


def _flat(tool: ToolDefinition) -> ToolDefinition:
    top, defs, rules = flat_arguments(tool.parameters)
    description = "\n".join(filter(None, (tool.description, rules)))
    return ToolDefinition(name=tool.name, description=description, parameters=schemas.inline(top, defs))


def _with_properties(tool: ToolDefinition) -> ToolDefinition:
    if "properties" in tool.parameters:
        return tool
    parameters: Schema = tool.parameters | {"properties": {}}
    return ToolDefinition(name=tool.name, description=tool.description, parameters=parameters)


def _at_any_depth(change: Callable[[Schema], Schema]) -> Callable[[ToolDefinition], ToolDefinition]:
    def changed(node: Schema, _name: str = "") -> Schema:
        return change(map_children(node, changed))

    def apply(tool: ToolDefinition) -> ToolDefinition:
        if (parameters := changed(tool.parameters)) == tool.parameters:
            return tool
        # An old draft would read the new forms otherwise.
        parameters.pop("$schema", None)
        return ToolDefinition(name=tool.name, description=tool.description, parameters=parameters)

    return apply


def _tuple(node: Schema) -> Schema:
    """A tuple with its positions under `prefixItems`, and `items` for the servers that read nothing else."""
    first, rest = schemas.tuple_keywords(node)
    if first not in node or (first == "prefixItems" and isinstance(node.get(rest), dict)):
        return node
    members, others = node[first], node.get(rest, True)
    node = without(node, (first, rest))
    if others is False:
        node["maxItems"] = min(len(members), node.get("maxItems", len(members)))
    if members and node.get("maxItems", float("inf")) <= len(members):
        ways = list({json.dumps(member): member for member in members}.values())
        others = ways[0] if len(ways) == 1 else {"anyOf": ways}
    return node | ({"prefixItems": members} if members else {}) | {"items": _as_items(others)}


def _array(node: Schema) -> Schema:
    if "array" not in types_of(node) or "prefixItems" in node or isinstance(node.get("items"), dict | list):
        return node
    return node | {"items": _as_items(True)} | ({"maxItems": 0} if node.get("items") is False else {})


def _as_items(schema: Any) -> Schema:
    # Some servers take an empty schema for a missing one.
    return schema if isinstance(schema, dict) and schema else {"description": prompts.ANY_VALUE}


def _pattern(node: Schema) -> Schema:
    notes = []
    if isinstance(pattern := node.get("pattern"), str) and not _is_portable(pattern):
        notes.append(prompts.MUST_MATCH.format(pattern=pattern))
        node = without(node, ["pattern"])
    if not all(map(_is_portable, node.get("patternProperties", ()))):
        moved = {key: node[key] for key in ("patternProperties", "additionalProperties") if key in node}
        notes.append(prompts.KEYS_MUST_MATCH.format(schema=json.dumps(moved, ensure_ascii=False)))
        node = without(node, moved) | {"additionalProperties": True}
    return node | {"description": " ".join([node.get("description", ""), *notes]).strip()} if notes else node


def _is_portable(pattern: str) -> bool:
    """Whether a pattern compiles with Python's `re`, and to a grammar that can't look around or back."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except re.error:
        return False
    return not _LOOKS_AROUND_OR_BACK.search(pattern)


def _bounds(node: Schema) -> Schema:
    """The node with plain bounds for the `minimum: 0, exclusiveMinimum: true` of Draft 4 and OpenAPI 3.0."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool):
            node = dict(node)
            if node.pop(flag) and bound in node:
                node[flag] = node.pop(bound)
    return node


ADAPTATIONS = (
    Adaptation("alternatives or conditions at the top", "top.level|at the root", with_one_object),
    Adaptation("no `properties`", "missing properties", _with_properties),
    Adaptation("a tuple", "missing items|is not of type 'object'|2020-12", _at_any_depth(_tuple)),
    Adaptation("an array with no `items`", "missing items|items: missing", _at_any_depth(_array)),
    Adaptation("a pattern, now in the description", "regex|pattern|grammar", _at_any_depth(_pattern)),
    Adaptation("a bound in an old draft's form", "is not of type 'number'|2020-12", _at_any_depth(_bounds)),
    Adaptation("references, titles or a draft's name", r"extraneous key|resolving ref|\$ref|\$defs", _flat),
)


def facts(schema: Schema) -> Iterator[str]:
    """The names, descriptions and allowed values that any faithful rendering of the schema shows."""
    for node in schemas.subschemas(schema):
        values = (*node.get("properties", ()), node.get("description"), *node.get("enum", ()))
        yield from (value for value in values if isinstance(value, str))


def inline_refs(schema: Schema) -> Schema:
    """Replace references by their targets. A recursive one stays, and so do the definitions then."""
    inlined = count()

    def expand(node: Schema, within: frozenset[str]) -> Schema:
        own = map_children(without(node, DEFINITIONS), lambda child, _: expand(child, within))
        target = resolve(node.get("$ref"), schema)
        if isinstance(target, dict) and node["$ref"] not in within and next(inlined) < _MOST_INLINED:
            return _both(expand(target, within | {node["$ref"]}), without(own, ["$ref"]))
        match own.get("allOf"):
            case [dict() as only]:
                return _both(only, without(own, ["allOf"]))
        return own

    flat = expand(schema, frozenset("#"))
    if any("$ref" in node for node in schemas.subschemas(flat)):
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
    """The node with only the keywords that a server understands, and the others in its description."""
    node = without(node, _LABELS)
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    # The gate refuses unlisted properties anyway, so this isn't worth words in the description.
    if node.get("additionalProperties") is False:
        del node["additionalProperties"]
    extra = without(node, understood)
    kept = without(node, extra)
    if extra:
        said = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in extra.items())
        kept["description"] = f"{node.get('description', '')} ({said})".lstrip()
    return kept
