"""The names of a tool and its parameters: in Python, in a tool list's definition, and in a suite file."""

import keyword
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.schema import schemas
from codemode_harness.runtime.schema.alternatives import editable, parameters_of
from codemode_harness.runtime.schema.portable import flat_parameters, portable
from codemode_harness.runtime.schema.python import stubs
from codemode_harness.runtime.schema.schemas import branches
from codemode_harness.runtime.schema.source import BUILT_IN_NAMES, ascii_words, is_plain_name, numbered
from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.tool import Schema, Tool

# The keywords whose subschemas are about the same object, and so use the same parameter names.
_SAME_OBJECT = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_KEYED_BY_PARAMETER = ("dependentRequired", "dependentSchemas", "dependencies")
# What every provider takes, since the models of a run share its arms. Gemini is strictest about a tool's
# first letter, and Anthropic about a parameter.
_LISTED_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_LISTED_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


@dataclass(frozen=True, kw_only=True)
class ToolForPython(Tool):
    """A tool under names that Python takes, where a tool list keeps some of its source's."""

    listed: Tool
    listed_parameters: Mapping[str, str]
    """The list's name for each parameter that Python calls otherwise."""


@dataclass(frozen=True, kw_only=True)
class Renamed:
    tool: Tool
    """The tool under the names that code, the gate, plans and logs use."""
    source: Tool
    source_parameters: Mapping[str, str]
    """The source's name for each parameter that was renamed."""

    def restore(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments under the names that the source knows."""
        return {self.source_parameters.get(name, name): value for name, value in arguments.items()}


def definition(tool: Tool) -> ToolDefinition:
    """The tool's definition in a tool list."""
    listed = _listed_tool(tool)
    # MCP and every provider insist on this one keyword.
    parameters = listed.parameters | {"type": "object"}
    return ToolDefinition(name=listed.name, description=listed.description, parameters=parameters)


def _listed_tool(tool: Tool) -> Tool:
    return tool.listed if isinstance(tool, ToolForPython) else tool


def without_listing(tool: Tool) -> Tool:
    """The tool with Python's names, even in a tool list."""
    return Tool(**_fields(tool))


def rename(tools: Sequence[Tool], *, reserved: Collection[str] = ()) -> list[Renamed]:
    """Give tools and parameters valid names. The tools' order doesn't affect them."""
    seen: set[str] = set()
    for tool in tools:
        if tool.name in seen:
            raise SuiteError(f"Two tools are named {tool.name!r}. Rename one of them.")
        seen.add(tool.name)
    names = _new_names(seen, {*BUILT_IN_NAMES, *reserved}, "tool")
    return [_checked(tool, names.get(tool.name, tool.name), reserved) for tool in tools]


def _checked(source: Tool, name: str, reserved: Collection[str]) -> Renamed:
    """The renamed tool, tried in both renderings, so that it is refused before the run and for every mode."""
    try:
        renamed = _renamed(source, name, reserved)
        portable(definition(renamed.tool))
        stubs([renamed.tool])
    except RecursionError:
        raise SuiteError(f"The types of {source.name!r} nest too deeply to be shown. Flatten them.") from None
    return renamed


def _renamed(source: Tool, name: str, reserved: Collection[str]) -> Renamed:
    required = schemas.arguments_schema(source.parameters)[0].get("required", ())
    names = _new_names([*parameters_of(source.parameters), *required], set(), "arg")
    refused = {old: new for old, new in names.items() if not _LISTED_PARAMETER.fullmatch(old)}
    keeps_its_name = _LISTED_TOOL.fullmatch(source.name) and source.name not in reserved
    tool = _with_listing(
        _under_names(source, name, names),
        _under_names(source, source.name if keeps_its_name else name, refused),
        {new: old for old, new in names.items() if old not in refused},
    )
    return Renamed(tool=tool, source=source, source_parameters={new: old for old, new in names.items()})


def _under_names(source: Tool, name: str, names: Mapping[str, str]) -> Tool:
    """The tool under new names. Descriptions show the old ones, whose sense a `DateSent_2` may lose."""
    tool = source
    if name != source.name:
        tool = replace(tool, name=name, description=f"{source.name}: {source.description}".rstrip())
    if names:
        schema = editable(source.parameters)
        if "additionalProperties" not in schema:
            declared = parameters_of(schema)
            only_required: Schema = {old: {} for old in names if declared.get(old, {}) == {}}
            schema = schema | {"properties": schema.get("properties", {}) | only_required}
        tool = replace(tool, parameters=_with_names(schema, names, set(names)))
    return tool


def _new_names(names: Iterable[str], reserved: set[str], kind: str) -> dict[str, str]:
    """A new name for each one that is reserved, or that Python or a provider would refuse."""
    given = set(names)
    taken = given | reserved
    changes = {}
    for name in sorted(name for name in given if name in reserved or not is_plain_name(name)):
        base = "_".join(ascii_words(name)) or kind
        if base[0].isdigit():
            base = f"{kind}_{base}"
        if base in reserved or keyword.iskeyword(base):
            base += "_"
        changes[name] = numbered(base, taken, "" if base.endswith("_") else "_")
        taken.add(changes[name])
    return changes


def _with_old_name(name: str, schema: Any) -> Schema:
    given = schemas.as_dict(schema)
    return given | {"description": f"{name}: {given.get('description', '')}".rstrip()}


def _with_names(schema: Any, names: Mapping[str, str], unsaid: set[str]) -> Any:
    """The schema with its parameters renamed. `unsaid` are the old names that no schema above it shows."""
    if isinstance(schema, list):
        return [_with_names(item, names, unsaid) for item in schema]
    if isinstance(schema, str):
        return names.get(schema, schema)
    if not isinstance(schema, dict):
        return schema
    result, below = dict(schema), unsaid - schema.get("properties", {}).keys()
    for key, value in schema.items():
        if key == "properties":
            result[key] = {
                names.get(name, name): _with_old_name(name, child) if name in unsaid else child
                for name, child in value.items()
            }
        elif key in _KEYED_BY_PARAMETER:
            result[key] = {
                names.get(name, name): _with_names(child, names, below) for name, child in value.items()
            }
        elif key == "required" or key in _SAME_OBJECT:
            result[key] = _with_names(value, names, below)
    return result


def _with_listing(tool: Tool, listed: Tool, listed_parameters: Mapping[str, str]) -> Tool:
    if tool.name == listed.name and not listed_parameters:
        return listed
    return ToolForPython(**_fields(tool), listed=listed, listed_parameters=listed_parameters)


def _fields(tool: Tool) -> Schema:
    return {field.name: getattr(tool, field.name) for field in fields(Tool)}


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
    """The parameters that a suite's `place` names: `tool.argument`, or `argument` in every tool."""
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
