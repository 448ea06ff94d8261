"""Which of the library's changes to a schema a model needs, and how the schemas that were sent differ."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.profiles import ModelProfile

from codemode_harness.models.protocol import Refusal
from codemode_harness.models.replies import mapping
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.schema.portable import inline_refs
from codemode_harness.runtime.schema.schemas import descend, map_children
from codemode_tasks.tool import Schema

Change = tuple[str, str]
"""What was done to a schema, and to which keyword."""

_SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema", "inputSchema")
_PROBE = {
    "type": "object",
    "properties": {"named": {"$ref": "#/$defs/Named"}, "fixed": {"const": "a"}},
    "$defs": {"Named": {"type": "string"}},
}


class NeededChanges:
    """pydantic-ai rewrites every schema, if only to drop its titles. This keeps what a model needs of that.

    Some models never see `$defs`, and Gemini reads only a part of JSON Schema. Neither is told by a refusal.
    """

    def __init__(self, profile: ModelProfile, *, is_strict: bool) -> None:
        """Takes the rewriting out of the profile, unless strict tools need it."""
        self._transformer = profile.get("json_schema_transformer")
        probed = self._transformed(_PROBE)
        self._inlines = "$defs" not in probed
        self._reads_a_part = "const" not in probed["properties"]["fixed"]
        if not is_strict:
            profile["json_schema_transformer"] = None

    def applied_to(self, given: Schema) -> Schema:
        has_references = self._inlines and any("$ref" in node for node in descend(given))
        # The library's own inlining loses the description that stands beside a `$ref`.
        schema = inline_refs(given) if has_references else given
        if not self._reads_a_part:
            return schema
        rewritten = self._transformed(schema)
        return schema if rewritten == _without_harmless_titles(schema) else rewritten

    def _transformed(self, schema: Schema) -> Schema:
        try:
            return self._transformer(schema, strict=False).walk() if self._transformer else schema
        except UserError as error:
            raise Refusal(f"pydantic-ai can't send a tool's schema to this model: {error}") from None


def _without_harmless_titles(schema: Schema) -> Schema:
    """Gemini may take the title of an object inside the arguments for a function, and try to call it."""

    def inner(node: Schema, _name: str) -> Schema:
        return node if "title" in node and "properties" in node else _without_harmless_titles(node)

    return {key: value for key, value in map_children(schema, inner).items() if key != "title"}


def _tools_in(body: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each tool's entry by its name, however the API nests them."""
    entries = body.get("tools") or mapping(body.get("toolConfig")).get("tools") or []
    entries = [one for entry in entries for one in entry.get("functionDeclarations", [entry])]
    inner = (entry.get("function") or entry.get("toolSpec") or entry for entry in entries)
    return {entry["name"]: entry for entry in inner if "name" in entry}


def is_strict(body: Mapping[str, Any]) -> bool:
    calling = mapping(mapping(body.get("toolConfig")).get("functionCallingConfig"))
    return calling.get("mode") == "VALIDATED" or all(one.get("strict") for one in _tools_in(body).values())


def schema_changes(tools: Sequence[ToolDefinition], body: Mapping[str, Any]) -> dict[str, set[Change]]:
    """By the name of each tool whose schema wasn't sent as it is."""
    entries, changed = _tools_in(body), {}
    for tool in tools:
        key = next((key for key in _SCHEMA_KEYS if key in entries.get(tool.name, ())), None)
        sent = entries[tool.name][key] if key else {}
        if (sent := sent["json"] if key == "inputSchema" else sent) != tool.parameters:
            changed[tool.name] = _changes(_keywords(tool.parameters), _keywords(sent))
    return changed


def schema_note(changed: Mapping[str, set[Change]]) -> str:
    names = ", ".join(list(changed)[:5]) + (f" and {len(changed) - 5} more" if len(changed) > 5 else "")
    by_verb: dict[str, list[str]] = {}
    for verb, keyword in sorted(set().union(*changed.values())):
        by_verb.setdefault(verb, []).append(f"`{keyword}`")
    details = "; ".join(f"{verb} {', '.join(keywords)}" for verb, keywords in by_verb.items())
    return (
        f"For this model, pydantic-ai changed the schema of {names} ({details or 'rearranged'}). "
        "Calls are checked against the original."
    )


def _changes(before: Counter[tuple[str, str]], after: Counter[tuple[str, str]]) -> set[Change]:
    # Counts differ for every keyword of an inlined definition, so they are the last resort.
    differences = (before.keys() - after.keys(), after.keys() - before.keys())
    lost, gained = (
        {keyword for keyword, _ in pairs}
        for pairs in (differences if any(differences) else (before - after, after - before))
    )
    return {
        ("rewrote" if one in lost & gained else "removed" if one in lost else "added", one)
        for one in lost | gained
    }


def _keywords(schema: dict[str, Any]) -> Counter[tuple[str, str]]:
    """Each keyword with its value, or with none where that holds subschemas."""
    nodes = list(descend(schema))
    inner = set(map(id, nodes))

    def shown(value: Any) -> str:
        members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return "" if inner & {id(value), *map(id, members)} else json.dumps(value, sort_keys=True)

    return Counter((keyword, shown(value)) for node in nodes for keyword, value in node.items())
