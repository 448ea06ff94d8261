"""A tool as a tool list shows it, and the parameters of it that a suite file names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.schema.portable import flat_parameters
from codemode_harness.runtime.schema.schemas import branches
from codemode_tasks.errors import suggestion
from codemode_tasks.tool import Schema, Tool


@dataclass(frozen=True, kw_only=True)
class ToolForPython(Tool):
    """A tool under names that Python takes, where a tool list keeps some of its source's."""

    listed: Tool
    listed_parameters: Mapping[str, str]
    """The list's name for each parameter that Python calls otherwise."""


def with_listing(tool: Tool, listed: Tool, listed_parameters: Mapping[str, str]) -> Tool:
    if tool.name == listed.name and not listed_parameters:
        return listed
    return ToolForPython(**_fields(tool), listed=listed, listed_parameters=listed_parameters)


def without_listing(tool: Tool) -> Tool:
    """The tool under Python's names in a tool list too."""
    return Tool(**_fields(tool))


def _fields(tool: Tool) -> Schema:
    return {field.name: getattr(tool, field.name) for field in fields(Tool)}


def listed_tool(tool: Tool) -> Tool:
    return tool.listed if isinstance(tool, ToolForPython) else tool


def definition(tool: Tool) -> ToolDefinition:
    listed = listed_tool(tool)
    # MCP and every provider insist on this one keyword.
    parameters = listed.parameters | {"type": "object"}
    return ToolDefinition(name=listed.name, description=listed.description, parameters=parameters)


def named_parameters(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """Each parameter, and each key of an object inside one. The schema has no `$ref`."""
    for branch in branches(schema):
        for name, child in branch.get("properties", {}).items():
            if isinstance(child, dict):
                yield name, child
                yield from named_parameters(child)


def enum_of(schema: Schema) -> list[Any]:
    listed = (value for branch in branches(schema) for value in branch.get("enum", ()))
    return [value for value in listed if value is not None]


def find_parameters(key: str, place: str, tools: Sequence[Tool]) -> list[tuple[Tool, str, Schema]]:
    """`place` is `argument`, for every tool that has it, or `tool.argument`."""
    known = [
        (tool, name, schema)
        for tool in tools
        for name, schema in named_parameters(flat_parameters(tool.parameters))
    ]
    found = [(tool, name, schema) for tool, name, schema in known if place in (name, f"{tool.name}.{name}")]
    if not found:
        names = dict.fromkeys(f"{tool.name}.{name}" if "." in place else name for tool, name, _ in known)
        raise UsageError(f"{key} names the unknown argument {place!r}. {suggestion(place, names)}")
    return found
