"""The narrower schemas that strict tool calling takes."""

import json
from collections.abc import Mapping
from typing import Any

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Reply
from codemode_harness.records import ToolDefinition
from codemode_harness.schema.portable import flat_parameters
from codemode_harness.schema.restricting import inline_refs, restrict
from codemode_harness.schema.walk import (
    DEFINITIONS,
    SHAPING,
    alternatives,
    map_children,
    subschemas,
    types_of,
)
from codemode_tasks.tool import Schema

_OPENAI_KEYWORDS = {
    *(
        "type",
        "description",
        "enum",
        "anyOf",
        "properties",
        "required",
        "items",
        "$ref",
        "$defs",
        "definitions",
    ),
    *("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"),
}


def closed_parameters(tool: ToolDefinition) -> Schema:
    """The tool's schema, unless closing its objects would forbid calls that the tool takes."""
    schema = inline_refs(flat_parameters(tool.parameters))
    for node in subschemas(schema):
        untyped = not node.keys() & {"type", "enum", "const", "anyOf", "oneOf", "$ref"}
        untyped |= any(isinstance(child, bool) for child in node.get("properties", {}).values())
        untyped |= "array" in types_of(node) and not isinstance(node.get("items"), dict)
        free_keys = "object" in types_of(node) and node.get("additionalProperties", "properties" not in node)
        if untyped or free_keys is not False:
            raise RunError(
                f"The tool {tool.name} takes a value of any type or an object with any keys, which strict "
                "tools can't express. Give that parameter a fixed shape, or drop --strict-tools."
            )
    return schema


def all_required(schema: Schema) -> Schema:
    """OpenAI's form, in which every property is required and null stands for one that is left out."""

    def rewrite(node: Schema, _name: str = "") -> Schema:
        strict = restrict(map_children(node, rewrite, (*SHAPING, *DEFINITIONS)), _OPENAI_KEYWORDS)
        if "$ref" in strict and len(strict) > 1:
            return {"anyOf": [{"$ref": strict.pop("$ref")}], **strict}
        if "properties" in node:
            for name in _null_means_absent(node, schema):
                strict["properties"][name] = {"anyOf": [strict["properties"][name], {"type": "null"}]}
            strict |= {"required": list(node["properties"]), "additionalProperties": False}
        return strict

    return rewrite(schema)


def as_meant(reply: Reply, closed: Mapping[str, Schema]) -> Reply:
    """The reply without the nulls that stand for left-out arguments. `closed` holds each tool's schema."""
    calls = tuple(
        call.model_copy(update={"arguments": without_filler_nulls(call.arguments, closed[call.name])})
        if call.name in closed
        else call
        for call in reply.message.calls
    )
    return reply.model_copy(update={"message": reply.message.model_copy(update={"calls": calls})})


def without_filler_nulls(arguments: str, schema: Schema) -> str:
    """Undo `all_required` on a call's arguments, so that the tool's defaults apply."""

    def clean(value: Any, candidates: list[Any]) -> Any:
        nodes = [node for candidate in candidates for node in alternatives(candidate, schema)]
        if isinstance(value, list):
            return [clean(item, [node.get("items") for node in nodes]) for item in value]
        if not isinstance(value, dict):
            return value
        shapes = [node for node in nodes if node.get("properties", {}).keys() == value.keys()]
        return {
            name: clean(item, [shape["properties"][name] for shape in shapes])
            for name, item in value.items()
            if item is not None or not any(name in _null_means_absent(shape, schema) for shape in shapes)
        }

    try:
        return json.dumps(clean(json.loads(arguments), [schema]), ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments


def _null_means_absent(node: Schema, root: Schema) -> list[str]:
    return [
        name
        for name, child in node["properties"].items()
        if name not in node.get("required", ())
        and not any(
            "null" in types_of(way) or None in way.get("enum", ()) for way in alternatives(child, root)
        )
    ]
