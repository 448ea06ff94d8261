"""Gathers a span's attributes, which may be flat, nested or spread over events, into one form."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from codemode_harness.features.traces.conversation import decoded, fields_of

Attributes = dict[str, Any]
"""Values by their dotted names. A list of messages or tools is whole, however it was stored."""

Event = tuple[str, dict[str, Any]]
"""An event's name and attributes."""

_LISTED = re.compile(
    r"(llm\.(?:input_messages|output_messages|tools|request\.functions)"
    r"|gen_ai\.(?:prompt|completion)(?=\.\d))(?:\.(\d{1,9}(?:\..*)?))?"
)
# OpenInference puts these between a list's index and the item's own fields.
_WRAPPER = re.compile(r"(?<=\d)\.(?:message|message_content|tool_call|tool(?:\.json_schema)?)(?=\.|$)")
_VALUES = (".json_schema", ".parameters", ".input_schema", ".arguments", ".content")
"""The ends of names whose value is the user's own JSON, and no further level of attributes."""
_BODIES = ("input.value", "output.value")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_PART_KEYS = frozenset(("type", "text", "toolUse", "toolResult"))

_Path = tuple[str | int, ...]


def gather(stored: Mapping[str, Any], events: Iterable[Event] = ()) -> Attributes:
    attributes: Attributes = {}
    lists: dict[Any, Any] = {}
    _add(stored, "", attributes, lists)
    if events:
        _add(_of_events(events), "", of_events := {}, lists)
        attributes = of_events | attributes
    for name, tree in lists.items():
        attributes[name] = _with_lists(tree)
    return attributes


def _add(stored: Mapping[str, Any], prefix: str, attributes: Attributes, lists: dict[Any, Any]) -> None:
    for key, value in stored.items():
        if value is None or value == "__REDACTED__":
            continue
        if path := _path(name := prefix + key):
            _put(lists, name, path, value)
        else:
            attributes[name] = value
            if type(value) is dict and name not in _BODIES:
                _add(value, f"{name}.", attributes, lists)


@lru_cache(maxsize=8192)
def _path(name: str) -> _Path:
    """Where in a list of messages or tools an attribute such as NAME.0.role belongs. Empty for any other."""
    if not (found := _LISTED.fullmatch(name)):
        return ()
    steps = _WRAPPER.sub("", found[2]).split(".") if found[2] else []
    return (found[1], *(int(step) if step.isdecimal() and len(step) < 10 else step for step in steps))


def _put(lists: dict[Any, Any], name: str, path: _Path, value: Any) -> None:
    if len(path) == 1:
        value = decoded(value)
    if isinstance(value, (list, dict)) and not name.endswith(_VALUES):
        inner = value if isinstance(value, dict) else {str(at): item for at, item in enumerate(value)}
        _add(inner, f"{name}.", {}, lists)
        return
    tree = lists
    for step in path[:-1]:
        if type(branch := tree.get(step)) is not _Branch:
            branch = tree[step] = _Branch()
        tree = branch
    tree[path[-1]] = value


class _Branch(dict[Any, Any]):
    """A level of flattened names, as against a value that happens to be an object."""


def _with_lists(tree: Any) -> Any:
    if type(tree) is not _Branch:
        return tree
    if type(next(iter(tree))) is int:
        return [_with_lists(tree[at]) for at in sorted(key for key in tree if type(key) is int)]
    return {str(key): _with_lists(inner) if type(inner) is _Branch else inner for key, inner in tree.items()}


def _of_events(events: Iterable[Event]) -> Attributes:
    """The attributes that a span's events stand for, since the GenAI conventions began with those."""
    found: Attributes = {}
    for name, fields in events:
        body = fields_of(fields.get("gen_ai.event.content")) or fields
        if sent := _MESSAGE_EVENT.fullmatch(name):
            message = {"role": sent[1]} | (fields_of(body.get("message")) or body)
            found.setdefault("event.messages", []).append(message | {"content": _content(message)})
        elif name == "gen_ai.choice":
            reply = body.get("message") or body.get("content")
            message = fields_of(reply) or {"content": reply}
            found.setdefault("event.choice", {"role": "assistant"} | message | {"content": _content(message)})
        elif name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
            found |= fields
    return found


def _content(message: Mapping[str, Any]) -> Any:
    """A message's content. An event's attribute can't hold a list of parts, so that comes as JSON."""
    parts = decoded(content := message.get("content"))
    is_parts = isinstance(parts, list) and all(
        isinstance(part, dict) and not _PART_KEYS.isdisjoint(part) for part in parts
    )
    return parts if parts and is_parts else content
