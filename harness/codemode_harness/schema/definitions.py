"""A tool as a tool list shows it: as its source gave it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from codemode_harness.records import ToolDefinition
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
