"""Names that Python takes and names that providers take, and the way back to the tool's own."""

import keyword
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codemode_harness.runtime.schema import schemas
from codemode_harness.runtime.schema.alternatives import editable, parameters_of
from codemode_harness.runtime.schema.definitions import definition, with_listing
from codemode_harness.runtime.schema.portable import portable
from codemode_harness.runtime.schema.python import stubs
from codemode_harness.runtime.schema.source import BUILT_IN_NAMES, ascii_words, is_plain_name, numbered
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Schema, Tool

# The keywords whose subschemas are about the same object, and so use the same parameter names.
_SAME_OBJECT = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_KEYED_BY_PARAMETER = ("dependentRequired", "dependentSchemas", "dependencies")
# What every provider takes, since the models of a run share its arms. Gemini is strictest about a tool's
# first letter, and Anthropic about a parameter.
_LISTED_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_LISTED_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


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


def rename(tools: Sequence[Tool], *, reserved: Collection[str] = ()) -> list[Renamed]:
    """Give tools and parameters valid names. The tools' order doesn't affect them."""
    seen: set[str] = set()
    for tool in tools:
        if tool.name in seen:
            raise SuiteError(f"Two tools are named {tool.name!r}. Rename one of them.")
        seen.add(tool.name)
    names = _new_names(seen, {*BUILT_IN_NAMES, *reserved}, "tool")
    return [_shown(tool, names.get(tool.name, tool.name), reserved) for tool in tools]


def _shown(source: Tool, name: str, reserved: Collection[str]) -> Renamed:
    """Both renderings are tried here, so that a tool is refused before the run and for every mode."""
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
    tool = with_listing(
        _under(source, name, names),
        _under(source, source.name if keeps_its_name else name, refused),
        {new: old for old, new in names.items() if old not in refused},
    )
    return Renamed(tool=tool, source=source, source_parameters={new: old for old, new in names.items()})


def _under(source: Tool, name: str, names: Mapping[str, str]) -> Tool:
    """A new name may lose what the given one said, as `DateSent_2` does, so its description shows that."""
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


def _recalling(name: str, schema: Any) -> Schema:
    given = schemas.as_dict(schema)
    return given | {"description": f"{name}: {given.get('description', '')}".rstrip()}


def _with_names(schema: Any, names: Mapping[str, str], unsaid: set[str]) -> Any:
    """`unsaid` are the given names that no schema above this one shows."""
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
                names.get(name, name): _recalling(name, child) if name in unsaid else child
                for name, child in value.items()
            }
        elif key in _KEYED_BY_PARAMETER:
            result[key] = {
                names.get(name, name): _with_names(child, names, below) for name, child in value.items()
            }
        elif key == "required" or key in _SAME_OBJECT:
            result[key] = _with_names(value, names, below)
    return result
