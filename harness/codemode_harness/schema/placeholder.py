"""What a dry run returns: a blank value of the promised shape, so that code which reads it goes on."""

from collections.abc import Mapping
from typing import Any

from codemode_harness.schema.walk import resolve
from codemode_tasks.tool import Schema, Tool

_BLANKS: dict[str, Any] = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
_DEPTH = 6


def placeholder(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    """A field with an argument's name echoes it. A result with no declared fields echoes all arguments."""
    blank = _blank(tool.returns or {"type": "object"}, tool.returns or {}, _DEPTH)
    if not isinstance(blank, dict):
        return blank
    return {name: arguments.get(name, value) for name, value in blank.items()} or dict(arguments)


def _blank(schema: Any, root: Schema, depth: int) -> Any:
    if not isinstance(schema, dict) or not depth:
        return None
    if "$ref" in schema:
        return _blank(resolve(schema["$ref"], root), root, depth - 1)
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return _blank(branches[0], root, depth - 1)
    if schema.get("type") == "object":
        return {name: _blank(field, root, depth - 1) for name, field in schema.get("properties", {}).items()}
    return _BLANKS.get(str(schema.get("type")))
