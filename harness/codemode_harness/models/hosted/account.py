"""What the library made of our settings and schemas, read from the request that it sent."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from codemode_harness.models.hosted import caching
from codemode_harness.models.hosted.sent_schemas import Change, is_strict, schema_changes, schema_note
from codemode_harness.models.hosted.wire import Exchange
from codemode_harness.models.replies import mapping
from codemode_harness.records import ToolDefinition
from codemode_tasks.redaction import shown_options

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
class Account:
    """Gathers what the report says of the requests that were answered."""

    quote: Callable[[str], str]
    is_strict: bool
    shows_stop_texts: bool
    """A mode's own stop texts are no setting of the model's, but the user's are."""
    sampling: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """By their subject, so that each is told once."""
    _told: list[set[Change]] = field(default_factory=list)

    def add(self, asked: Mapping[str, Any], tools: Sequence[ToolDefinition], seen: Exchange) -> None:
        sent = _settings_in(seen.sent)
        dropped = _setting_notes(asked, sent)
        if not self.shows_stop_texts:
            sent.pop(_name_in(sent, _STOP), None)
        if caching.KEY not in seen.options:
            sent.pop(caching.KEY, None)  # Ours differs by arm.
        self.sampling = shown_options(sent) | self.sampling
        self.notes = dropped | self.notes
        changed = schema_changes(tools, seen.sent)
        if news := {name: how for name, how in changed.items() if how not in self._told}:
            self._told += news.values()
            self.notes[f"schemas {len(self._told)}"] = schema_note(news)
        if self.is_strict and not is_strict(seen.sent):
            self.is_strict = False
            self.notes["strict"] = "pydantic-ai left out `strict` here, so --strict-tools had no effect."
        for warning in seen.warnings:
            said = self.quote(str(warning))
            is_for_programmers = re.search("Deprecation|Resource", type(warning).__name__)
            if not is_for_programmers and not any(name in said for name in dropped):
                self.notes[said] = f"pydantic-ai warns: {said}"


def _settings_in(body: Mapping[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in body.items() if name not in _GROUPS}
    for group in _GROUPS:
        flat |= mapping(body.get(group))
    return {
        name: value
        for name, value in flat.items()
        if name not in _NO_SETTINGS and value is not None and (name, value) not in _FREE_CHOICE
    }


def output_limit(body: Mapping[str, Any]) -> int | None:
    sent = _settings_in(body)
    limit = sent.get(_name_in(sent, _LIMIT))
    return limit if isinstance(limit, int) else None


def _name_in(sent: Mapping[str, Any], spelling: str) -> str:
    return next((name for name in sent if re.fullmatch(spelling, name.replace("_", "").lower())), "")


def _setting_notes(asked: Mapping[str, Any], sent: Mapping[str, Any]) -> dict[str, str]:
    """By the setting's name."""
    notes = {
        name: f"pydantic-ai left out `{name}` for this model{_EFFECTS.get(name, '')}."
        for name, spelling in _SPELLINGS.items()
        if name in asked and not _name_in(sent, spelling)
    }
    if "stop_sequences" in notes:
        notes["stop_sequences"] = (
            "This API takes no stop texts, so a reply could run on past one, and those tokens count."
        )
    if (limit := output_limit(sent)) and limit != asked["max_tokens"]:
        notes["max_tokens"] = (
            f"pydantic-ai changed `max_tokens` from {asked['max_tokens']:,} to {limit:,} for this model."
        )
    return notes
