"""Find the parameters that a suite file names, and the values that they take."""

from collections.abc import Iterator, Sequence
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.schema.portable import flat_parameters
from codemode_harness.schema.walk import branches
from codemode_tasks.errors import suggestion
from codemode_tasks.tool import Schema, Tool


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
