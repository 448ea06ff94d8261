"""The definition of a smolagents `Tool` object."""

import inspect
import json
from inspect import Parameter
from typing import Any

from codemode_tasks.tool import Schema, Tool

_JSON_TYPES = {"string", "integer", "number", "boolean", "array", "object", "null"}


def describe_smolagents_tool(source: Any) -> Tool:
    signature = inspect.signature(source.forward).parameters
    properties, required = {}, []
    for name, spec in source.inputs.items():
        implied = None if spec.get("nullable") else Parameter.empty
        default = signature[name].default if name in signature else implied
        # smolagents' `nullable` stands for "has a default" too, and only a signature tells the two apart.
        hint = signature[name].annotation if name in signature else None
        takes_none = (
            default is None or default is Parameter.empty or "None" in str(hint) or "Optional" in str(hint)
        )
        properties[name] = _schema({**spec, "nullable": spec.get("nullable") and takes_none})
        if default is Parameter.empty:
            required.append(name)
        elif _is_json(default):
            properties[name]["default"] = default
    parameters = {"type": "object", "properties": properties, "additionalProperties": False}
    # smolagents says `object` for any class, even one that doesn't become a JSON object.
    kind = "any" if source.output_type == "object" else source.output_type
    return Tool(
        name=source.name,
        description=source.description.strip(),
        parameters=parameters | ({"required": required} if required else {}),
        returns=_schema(getattr(source, "output_schema", None) or {"type": kind}) or None,
    )


def _schema(spec: Any) -> Any:
    """smolagents' dialect as JSON Schema: it has `nullable`, and the types `any`, `image` and `audio`."""
    if isinstance(spec, list):
        return [_schema(item) for item in spec]
    if not isinstance(spec, dict):
        return spec
    schema: Schema = {key: value for key, value in spec.items() if key not in ("nullable", "type")}
    for key in schema.keys() & {"items", "prefixItems", "additionalProperties", "anyOf"}:
        schema[key] = _schema(schema[key])
    if "properties" in schema:
        schema["properties"] = {name: _schema(child) for name, child in schema["properties"].items()}
    given = spec.get("type", "any")
    types = [given] if isinstance(given, str) else list(given)
    if spec.get("nullable"):
        types.append("null")
        for key, null in (("enum", None), ("anyOf", {"type": "null"})):
            if key in schema:
                schema[key] = [*schema[key], null]
    if not _JSON_TYPES.issuperset(types):
        return schema
    types = list(dict.fromkeys(types))
    return {"type": types[0] if len(types) == 1 else types, **schema}


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
