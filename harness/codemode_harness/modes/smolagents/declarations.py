"""Our tools in the form that the library puts in its prompts."""

from collections.abc import Callable
from typing import Any

import smolagents

from codemode_harness.runtime.calling.native import as_json
from codemode_harness.runtime.schema import parameter_order
from codemode_harness.runtime.schema.alternatives import flat_arguments
from codemode_harness.runtime.schema.portable import flat_parameters
from codemode_harness.runtime.schema.shapes import result_outline
from codemode_tasks.tool import Schema, Tool

FINAL_ANSWER = "final_answer"


class DeclaredTool(smolagents.Tool):  # type: ignore[misc]
    skip_forward_signature_validation = True

    def __init__(self, tool: Tool, forward: Callable[..., str] | None = None, *, as_stub: bool) -> None:
        super().__init__()
        # The library takes only Python's names, and a flat list of inputs.
        schema, rules = flat_parameters(tool.parameters), flat_arguments(tool.parameters).rules
        properties, required = schema["properties"], schema.get("required", ())
        self.name, self.description = tool.name, "\n".join(filter(None, (tool.description.strip(), rules)))
        self.output_type = _type(tool.returns) if isinstance(_type(tool.returns), str) else "any"
        self.inputs = {
            name: _input(properties.get(name), optional=name not in required, as_stub=as_stub)
            for name in parameter_order(tool)
        }
        # Code must know a result's fields, and the library's `output_schema` calls every result a dict.
        if as_stub and (outline := result_outline(tool.returns)):
            self.description = f"{self.description}\nReturns {outline}".lstrip()
        if "$defs" in schema:
            self.description += f"\n$defs: {as_json(schema['$defs'])}"
        if forward:
            self.forward = forward


def _input(schema: Any, *, optional: bool, as_stub: bool) -> Schema:
    schema = schema if isinstance(schema, dict) else {}
    details = {key: value for key, value in schema.items() if key not in ("type", "description")}
    description = schema.get("description", "")
    if as_stub:
        # The library's stubs show a type and a description alone, which would lose enums and defaults.
        notes = [description, "Optional." if optional else "", as_json(details) if details else ""]
        return {"type": _type(schema), "description": " ".join(filter(None, notes))}
    details |= {"nullable": True} if optional else {}
    return {"type": _type(schema), "description": description, **details}


def _type(schema: Any) -> str | list[str]:
    names = list(dict.fromkeys(_types(schema)))
    if "any" in names:
        return "any"
    if len(names) == 1:
        return names[0]
    # Within a list, the library doesn't take an integer for a number.
    return [*names, "integer"] if "number" in names and "integer" not in names else names


def _types(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return ["any"]
    if stated := schema.get("type"):
        return [stated] if isinstance(stated, str) else stated
    return [
        name for member in schema.get("anyOf") or schema.get("oneOf") or [None] for name in _types(member)
    ]
