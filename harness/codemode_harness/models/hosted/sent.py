"""What the library made of our settings and schemas, read from the request that it sent."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from codemode_harness.models.fallbacks import first_names
from codemode_harness.models.hosted.settings import CACHE_KEY
from codemode_harness.models.hosted.wire import Exchange
from codemode_harness.models.replies import mapping
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.schema.schemas import descend
from codemode_tasks.redaction import shown_options

_Change = tuple[str, str]
"""What was done to a schema, and to which keyword."""

_SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema", "inputSchema")
_NO_SETTINGS = (
    "include",
    "n",
    "responseModalities",
    "model",
    "messages",
    "input",
    "contents",
    "instructions",
    "system",
    "systemInstruction",
    "tools",
    "stream",
)
_GROUPS = ("generationConfig", "inferenceConfig", "additionalModelRequestFields", "toolConfig")
_FREE_CHOICE: list[tuple[str, Any]] = [
    ("tool_choice", "auto"),
    ("tool_choice", {"type": "auto"}),
    ("toolChoice", {"auto": {}}),
    ("functionCallingConfig", {"mode": "AUTO"}),
]
_STOP = "stop|stopsequences"
_LIMIT = "max(completion|output)?tokens"
# How the APIs spell a setting of the library's, without case and underscores.
_SPELLINGS = {
    "seed": "(random)?seed",
    "max_tokens": _LIMIT,
    "stop_sequences": _STOP,
    "thinking": "thinking.*|reasoning.*",
    **{
        name: name.replace("_", "")
        for name in ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "logit_bias")
    },
}
_EFFECTS = {
    "temperature": ", so sampling was the provider's default",
    "thinking": ", so the model's own default applied",
}


@dataclass
class SentRequests:
    """Gathers what the report says of the requests that were answered."""

    quote: Callable[[str], str]
    is_strict: bool
    shows_stop_texts: bool
    """Whether the user gave stop texts. A mode's own are no setting of the model's."""
    sampling: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """The notes by their subject, so that each is told once."""
    _told: list[set[_Change]] = field(default_factory=list)

    def add(
        self, asked: Mapping[str, Any], tools: Sequence[ToolDefinition], seen: Exchange, *, is_strict: bool
    ) -> None:
        sent = _settings_in(seen.sent)
        dropped = _setting_notes(asked, sent)
        if not (self.shows_stop_texts or _name_in(_settings_in(seen.options), _STOP)):
            sent.pop(_name_in(sent, _STOP), None)
        if CACHE_KEY not in seen.options:
            sent.pop(CACHE_KEY, None)  # Ours differs by arm.
        self.sampling = shown_options(sent) | self.sampling
        self.notes = dropped | self.notes
        changed = _schema_changes(tools, seen.sent)
        if news := {name: how for name, how in changed.items() if how not in self._told}:
            self._told += news.values()
            self.notes[f"schemas {len(self._told)}"] = _schema_note(news)
        if is_strict and self.is_strict and not _is_strict(seen.sent):
            self.is_strict = False
            self.notes["strict"] = "pydantic-ai left out `strict` here, so --strict-tools had no effect."
        for warning in seen.warnings:
            said = self.quote(str(warning))
            is_for_programmers = re.search("Deprecation|Resource", type(warning).__name__)
            if not is_for_programmers and not any(name in said for name in dropped):
                self.notes[said] = f"pydantic-ai warns: {said}"


def _settings_in(body: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in a request's body, however the API nests them."""
    flat = {name: value for name, value in body.items() if name not in _GROUPS}
    for group in _GROUPS:
        flat |= mapping(body.get(group))
    return {
        name: value
        for name, value in flat.items()
        if name not in _NO_SETTINGS and value is not None and (name, value) not in _FREE_CHOICE
    }


def sent_limit(body: Mapping[str, Any]) -> int | None:
    sent = _settings_in(body)
    limit = sent.get(_name_in(sent, _LIMIT))
    return limit if isinstance(limit, int) else None


def _name_in(sent: Mapping[str, Any], spelling: str) -> str:
    return next((name for name in sent if re.fullmatch(spelling, name.replace("_", "").lower())), "")


def _setting_notes(asked: Mapping[str, Any], sent: Mapping[str, Any]) -> dict[str, str]:
    """A note on each setting that the library left out or changed, by its name."""
    notes = {
        name: f"pydantic-ai left out `{name}` for this model{_EFFECTS.get(name, '')}."
        for name, spelling in _SPELLINGS.items()
        if name in asked and not _name_in(sent, spelling)
    }
    if "stop_sequences" in notes:
        notes["stop_sequences"] = (
            "This API takes no stop texts, so a reply could run on past one, and those tokens count."
        )
    if (limit := sent_limit(sent)) and limit != asked["max_tokens"]:
        notes["max_tokens"] = (
            f"pydantic-ai changed `max_tokens` from {asked['max_tokens']:,} to {limit:,} for this model."
        )
    return notes


def _tools_in(body: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each tool's entry by its name, however the API nests them."""
    entries = body.get("tools") or mapping(body.get("toolConfig")).get("tools") or []
    entries = [one for entry in entries for one in entry.get("functionDeclarations", [entry])]
    inner = (entry.get("function") or entry.get("toolSpec") or entry for entry in entries)
    # A tool of the vendor's own may have a name too, and has no schema of ours.
    return {one["name"]: one for one in inner if "name" in one and "tool_search" not in one.get("type", "")}


def _is_strict(body: Mapping[str, Any]) -> bool:
    calling = mapping(mapping(body.get("toolConfig")).get("functionCallingConfig"))
    return calling.get("mode") == "VALIDATED" or all(one.get("strict") for one in _tools_in(body).values())


def _schema_changes(tools: Sequence[ToolDefinition], body: Mapping[str, Any]) -> dict[str, set[_Change]]:
    """The changes to each tool's schema that wasn't sent as it is, by the tool's name."""
    entries, changed = _tools_in(body), {}
    for tool in tools:
        key = next((key for key in _SCHEMA_KEYS if key in entries.get(tool.name, ())), None)
        sent = entries[tool.name][key] if key else {}
        if (sent := sent["json"] if key == "inputSchema" else sent) != tool.parameters:
            changed[tool.name] = _changes(_keywords(tool.parameters), _keywords(sent))
    return changed


def _schema_note(changed: Mapping[str, set[_Change]]) -> str:
    by_verb: dict[str, list[str]] = {}
    for verb, keyword in sorted(set().union(*changed.values())):
        by_verb.setdefault(verb, []).append(f"`{keyword}`")
    details = "; ".join(f"{verb} {', '.join(keywords)}" for verb, keywords in by_verb.items())
    return (
        f"For this model, pydantic-ai changed the schema of {first_names([*changed])} "
        f"({details or 'rearranged'}). Calls are checked against the original."
    )


def _changes(before: Counter[tuple[str, str]], after: Counter[tuple[str, str]]) -> set[_Change]:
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
