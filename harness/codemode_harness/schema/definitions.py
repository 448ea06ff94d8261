"""A tool as native function calling shows it."""

from codemode_harness.records import ToolDefinition
from codemode_harness.schema import schemas
from codemode_harness.schema.alternatives import flat_arguments
from codemode_harness.schema.portable import portable
from codemode_tasks.tool import Tool


def definition(tool: Tool) -> ToolDefinition:
    top, defs, rules = flat_arguments(tool.parameters)
    return ToolDefinition(
        name=tool.name,
        description="\n".join(filter(None, (tool.description.strip(), rules))),
        parameters=portable(schemas.inline(top, defs)),
    )
