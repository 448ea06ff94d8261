"""Show a tool with more or less in its schema than it really has."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from codemode_harness import prompts
from codemode_harness.gate.catalog import Catalog, Entry
from codemode_harness.lab.sets import Knowledge, parameters_of
from codemode_harness.schema import rename
from codemode_harness.schema.alternatives import flat_arguments
from codemode_harness.schema.arguments import ArgumentChecker
from codemode_harness.schema.definitions import without_listing
from codemode_harness.schema.parameters import named_parameters
from codemode_harness.schema.walk import branches, types_of
from codemode_tasks.suite import Task
from codemode_tasks.tool import Schema, Tool


@dataclass(frozen=True, kw_only=True)
class SchemaParts:
    """With nothing on: the real names, the tool's own description, and free strings."""

    opaque: bool = False
    enums: bool = False
    descriptions: bool = False
    examples: bool = False


def with_parts(catalog: Catalog, parts: SchemaParts, known: Knowledge, examples: Sequence[Task]) -> Catalog:
    """The gate goes on checking calls against the real schema. Only opaque tools, which never run, differ."""
    entries = []
    for number, entry in enumerate(catalog.allowed.values(), start=1):
        # The varied parameters are flat, so the description takes what their alternatives said.
        description = f"{entry.tool.description}\n{flat_arguments(entry.tool.parameters).rules}".rstrip()
        parameters = _parameters(entry, parts, known)
        tool = replace(without_listing(entry.tool), description=description, parameters=parameters)
        shown = replace(entry, renamed=replace(entry.renamed, tool=tool))
        shown = _opaque(shown, number) if parts.opaque else shown
        entries.append(_with_examples(shown, examples) if parts.examples else shown)
    return Catalog({entry.tool.name: entry for entry in entries}, catalog.withheld)


def _parameters(entry: Entry, parts: SchemaParts, known: Knowledge) -> Schema:
    parameters = parameters_of(entry.tool)
    for root in (parameters, *parameters.get("$defs", {}).values()):
        for name, schema in named_parameters(root):
            place = entry.source_name, entry.renamed.source_parameters.get(name, name)
            if parts.descriptions and place in known.descriptions:
                schema["description"] = known.descriptions[place]
            for branch in branches(schema):
                if not parts.descriptions:
                    branch.pop("description", None)
                    branch.pop("examples", None)
                if place in known.values:
                    _set_enum(branch, known.values[place] if parts.enums else None)
    return parameters


def _set_enum(branch: Schema, values: list[str] | None) -> None:
    listed = branch.get("enum", ())
    if any(isinstance(value, str) for value in listed):
        del branch["enum"]
        branch.pop("title", None)
        branch["type"] = ["string", "null"] if None in listed else "string"
    types = types_of(branch)
    if values and "string" in types:
        branch["enum"] = [*values, *[None] * ("null" in types)]


def _opaque(entry: Entry, number: int) -> Entry:
    schema = entry.tool.parameters
    names = {name: f"p{place}" for place, name in enumerate(schema["properties"], start=1)}
    parameters = {
        "type": "object",
        "properties": {names[name]: child for name, child in schema["properties"].items()},
        "required": [names[name] for name in schema.get("required", ()) if name in names],
        **{key: schema[key] for key in schema.keys() & {"$defs"}},
    }
    (renamed,) = rename([Tool(name=f"fn{number}", description="", parameters=parameters)])
    sources = {new: entry.renamed.source_parameters.get(old, old) for old, new in names.items()}
    return replace(
        entry,
        renamed=replace(renamed, source=entry.renamed.source, source_parameters=sources),
        checker=ArgumentChecker(renamed.tool),
    )


def _with_examples(entry: Entry, examples: Sequence[Task]) -> Entry:
    lines = [
        prompts.EXAMPLE_CALL.format(
            question=json.dumps(task.question, ensure_ascii=False),
            arguments=json.dumps(as_shown(entry, task), ensure_ascii=False),
        )
        for task in examples
        if task.kind == entry.source_name
    ]
    tool = replace(entry.tool, description="\n".join([entry.tool.description, *lines]).strip())
    return replace(entry, renamed=replace(entry.renamed, tool=tool))


def as_shown(entry: Entry, task: Task) -> dict[str, object]:
    """A request's expected arguments, under the names that the model is shown."""
    shown = {source: name for name, source in entry.renamed.source_parameters.items()}
    return {shown.get(name, name): value for name, value in (task.call or {})["arguments"].items()}
