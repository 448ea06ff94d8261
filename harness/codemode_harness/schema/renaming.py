"""Names that work in every mode, and the way back to the tool's own."""

import keyword
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codemode_harness.schema import schemas
from codemode_harness.schema.alternatives import parameters_of
from codemode_harness.schema.definitions import definition
from codemode_harness.schema.python import stubs
from codemode_harness.schema.source import BUILT_IN_NAMES, ascii_words, is_plain_name, numbered
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Schema, Tool

# The keywords whose subschemas are about the same object, and so use the same parameter names.
_SAME_OBJECT = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_KEYED_BY_PARAMETER = ("dependentRequired", "dependentSchemas", "dependencies")


@dataclass(frozen=True, kw_only=True)
class Renamed:
    tool: Tool
    """The tool under the names that every mode shows."""
    source: Tool
    source_parameters: Mapping[str, str]
    """The source's name for each parameter that was renamed."""

    def restore(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments under the names that the source knows."""
        return {self.source_parameters.get(name, name): value for name, value in arguments.items()}


def rename(tools: Sequence[Tool], *, reserved: Collection[str] = ()) -> list[Renamed]:
    """Give tools and parameters names that are valid everywhere. The tools' order doesn't affect them."""
    seen: set[str] = set()
    for tool in tools:
        if tool.name in seen:
            raise SuiteError(f"Two tools are named {tool.name!r}. Rename one of them.")
        seen.add(tool.name)
    names = _new_names(seen, {*BUILT_IN_NAMES, *reserved}, "tool")
    return [_shown(tool, names.get(tool.name, tool.name)) for tool in tools]


def _shown(source: Tool, name: str) -> Renamed:
    """Both renderings are tried here, so that a tool is refused before the run and for every mode."""
    try:
        renamed = _renamed(source, name)
        definition(renamed.tool)
        stubs([renamed.tool])
    except RecursionError:
        raise SuiteError(f"The types of {source.name!r} nest too deeply to be shown. Flatten them.") from None
    return renamed


def _renamed(source: Tool, name: str) -> Renamed:
    top, defs = schemas.arguments_schema(source.parameters)
    names = _new_names([*parameters_of(source.parameters), *top.get("required", ())], set(), "arg")
    parameters = source.parameters
    if names:
        for old in names.keys() & top["properties"].keys():
            top["properties"] = {**top["properties"], old: _recalling(old, top["properties"][old])}
        draft = {key: value for key, value in parameters.items() if key == "$schema"}
        parameters = draft | _with_names(top, names, defs) | ({"$defs": defs} if defs else {})
    description = source.description if source.name.isascii() else f"{source.name}: {source.description}"
    return Renamed(
        tool=replace(source, name=name, description=description, parameters=parameters),
        source=source,
        source_parameters={new: old for old, new in names.items()},
    )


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


def _recalling(name: str, schema: Any) -> Any:
    """A name in another script loses its meaning in ASCII, so the description keeps it."""
    return schema if name.isascii() else schemas.merge({"description": f"{name}:"}, schemas.as_dict(schema))


def _with_names(schema: Any, names: Mapping[str, str], defs: Schema) -> Any:
    if isinstance(schema, list):
        return [_with_names(item, names, defs) for item in schema]
    if isinstance(schema, str):
        return names.get(schema, schema)
    if not isinstance(schema, dict):
        return schema
    result = schemas.flatten(schema, defs)
    for key, value in result.items():
        if key == "properties":
            result[key] = {names.get(name, name): child for name, child in value.items()}
        elif key in _KEYED_BY_PARAMETER:
            result[key] = {
                names.get(name, name): _with_names(child, names, defs) for name, child in value.items()
            }
        elif key == "required" or key in _SAME_OBJECT:
            result[key] = _with_names(value, names, defs)
    return result
