"""Flattens alternatives and conditions at a schema's top, which providers refuse and a signature can't say.

Their parameters are listed with the others, and a sentence says how they go together.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from codemode_harness import prompts
from codemode_harness.runtime.schema import schemas
from codemode_harness.runtime.schema.schemas import COMBINATORS, DEFINITIONS, descend, map_children, resolve
from codemode_tasks.tool import Schema

_WITH_PARAMETERS = (*COMBINATORS, "if", "then", "else")
_RULES = (*_WITH_PARAMETERS, "not", "enum", "const")
NOT_AT_THE_TOP = (*_RULES, "$ref")


class FlatArguments(NamedTuple):
    """A tool's parameters as one flat object."""

    schema: Schema
    """A tidy object with every parameter among its properties. It accepts all that the original does."""
    defs: Schema
    rules: str
    """What the original requires beyond `schema`, in words. It is often empty."""


def flat_arguments(parameters: Schema) -> FlatArguments:
    top, defs = schemas.arguments_schema(parameters)
    if top.keys().isdisjoint(_RULES):
        return FlatArguments(top, defs, "")
    top = _flattened(top, defs, frozenset())
    rules = {key: top.pop(key) for key in _RULES if key in top}
    parts = list(descend(rules, _WITH_PARAMETERS))
    for name in dict.fromkeys(name for part in parts for name in _names(part)):
        if top["properties"].get(name, {}) in ({}, True):
            top["properties"] = {**top["properties"], name: _union_for(name, parts)}
    if required := list(dict.fromkeys([*top.get("required", ()), *_always_required(rules)])):
        top["required"] = required
    if any(part.get("additionalProperties") or "patternProperties" in part for part in parts):
        top.setdefault("additionalProperties", True)
    return FlatArguments(top | {"type": "object"}, defs, " ".join(_sentences(rules, top, defs)))


def parameters_of(parameters: Schema) -> Schema:
    """Each parameter's schema, wherever it is declared."""
    properties: Schema = flat_arguments(parameters).schema["properties"]
    return properties


def without_parameters(parameters: Schema, names: Collection[str]) -> Schema:
    def strip(node: Schema, _key: str = "") -> Schema:
        node = map_children(node, strip, _WITH_PARAMETERS)
        if "properties" in node:
            node["properties"] = schemas.without(node["properties"], names)
        if "required" in node:
            node["required"] = [name for name in node["required"] if name not in names]
        return node

    return _without_unused_types(strip(editable(parameters))) if names else parameters


def editable(parameters: Schema) -> Schema:
    """A form of the schema in which no reference hides a parameter from an edit, or is changed by one."""
    is_behind_a_reference = any("$ref" in part for part in descend(parameters, (*_WITH_PARAMETERS, "not")))
    references = (node["$ref"] for node in descend(parameters) if "$ref" in node)
    homes = tuple(f"#/{keyword}/" for keyword in DEFINITIONS)
    if not is_behind_a_reference and all(str(reference).startswith(homes) for reference in references):
        return parameters
    top, defs = schemas.arguments_schema(parameters)
    draft = {key: value for key, value in parameters.items() if key == "$schema"}
    return draft | _flattened(top, defs, frozenset()) | ({"$defs": defs} if defs else {})


def _without_unused_types(schema: Schema) -> Schema:
    """The schema without its unused definitions, so that a hidden parameter's type is hidden too."""
    own = schemas.without(schema, DEFINITIONS)
    references = (str(node["$ref"]) for node in descend(own, root=schema) if "$ref" in node)
    used = {id(resolve("/".join(reference.split("/")[:3]), schema)) for reference in references}
    kept = {
        key: {name: one for name, one in value.items() if id(one) in used} if key in DEFINITIONS else value
        for key, value in schema.items()
    }
    return {key: value for key, value in kept.items() if value or key not in DEFINITIONS}


def _flattened(node: Schema, defs: Schema, inside: frozenset[str]) -> Schema:
    flat = schemas.flatten(node, defs, inside)
    inside |= {schemas.referred(node) or ""}
    return map_children(flat, lambda child, _: _flattened(child, defs, inside), _WITH_PARAMETERS)


def _names(part: Schema) -> list[str]:
    return [*part.get("properties", ()), *part.get("required", ())]


def _union_for(name: str, parts: list[Schema]) -> Any:
    """A schema for whatever an alternative takes under this name."""
    tests = {id(node) for part in parts for node in descend(part.get("if"), _WITH_PARAMETERS)}
    given = (part.get("properties", {}).get(name, False) for part in parts if id(part) not in tests)
    ways = list({json.dumps(way): schemas.as_dict(way) for way in given if way is not False}.values())
    if len(ways) < 2:
        return ways[0] if ways else {}
    if all(way.keys() & {"const", "enum"} for way in ways):
        values = [value for way in ways for value in way.get("enum", [way.get("const")])]
        if all(isinstance(value, str) for value in values):
            return {"type": "string", "enum": list(dict.fromkeys(values))}
    return {"anyOf": ways}


def _always_required(rules: Schema) -> Iterator[str]:
    for key in ("anyOf", "oneOf"):
        lists = [schemas.as_dict(way).get("required", ()) for way in rules.get(key, ())]
        yield from (name for first in lists[:1] for name in first if all(name in other for other in lists))


def _sentences(rules: Schema, top: Schema, defs: Schema) -> Iterator[str]:
    def text(schema: Any) -> str:
        return json.dumps(schemas.inline(schemas.as_dict(schema), defs), ensure_ascii=False)

    def outline(way: Schema) -> str:
        """The alternative's parameters, with a schema only where the listed one says less."""
        members = []
        for name in dict.fromkeys(_names(way)):
            own = way.get("properties", {}).get(name, True)
            detail = "" if own in (True, top["properties"][name]) else f": {text(own)}"
            members.append(f"{name}{'' if name in way.get('required', ()) else '?'}{detail}")
        said = {"type", "title", "properties", "required"}
        said |= set() if way.get("additionalProperties") else {"additionalProperties"}
        rest = schemas.without(way, said)
        return f"({', '.join(members)})" + (f" with {text(rest)}" if rest else "")

    for key, sentence in (("oneOf", prompts.ONE_FORM), ("anyOf", prompts.ANY_FORM)):
        if key in rules:
            yield sentence.format(forms=" or ".join(outline(schemas.as_dict(way)) for way in rules[key]))
    if others := schemas.without(rules, ("oneOf", "anyOf")):
        yield prompts.FURTHER_RULES.format(schema=text(others))
