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

_LISTS = frozenset(("llm.input_messages", "llm.output_messages", "llm.tools", "llm.request.functions"))
_IN_A_LIST = re.compile(rf"({'|'.join(sorted(_LISTS))}|gen_ai.prompt|gen_ai.completion)\.(\d+(?:\..*)?)")
# OpenInference puts these between a list's index and the item's own fields.
_WRAPPER = re.compile(r"(?<=\d)\.(?:message|message_content|tool_call|tool(?:\.json_schema)?)(?=\.|$)")
_VALUES = (".json_schema", ".parameters", ".input_schema", ".arguments", ".content")
"""The ends of names whose value is the user's own JSON, and no further level of attributes."""
_PLAIN = frozenset((str, int, float, bool))
_REDACTED = "__REDACTED__"
_BODIES = ("input.value", "output.value")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_PART_KEYS = frozenset(("type", "text", "toolUse", "toolResult"))

_Shape = str | list["_Shape"] | dict[str, "_Shape"]
"""A value that was flattened, with the name of the attribute that holds each of its leaves."""


def gather(stored: dict[str, Any], events: Iterable[Event] = ()) -> Attributes:
    flat = _of_events(events) | stored if events else stored
    values = flat.values()
    if not _PLAIN.issuperset(map(type, values)) or _REDACTED in values or not _LISTS.isdisjoint(flat):
        nested, flat = flat, {}
        _flatten(nested, "", flat)
    others, lists = _shapes(tuple(flat))
    if not lists:
        return flat
    whole: Attributes = _filled(lists, flat)
    return {name: flat[name] for name in others} | whole


def _flatten(stored: Mapping[str, Any], prefix: str, flat: Attributes) -> None:
    """Put the values in `flat` by dotted names, since some stores nest them."""
    for key, value in stored.items():
        name = prefix + key
        if isinstance(value, str) and name not in _LISTS:
            if value != _REDACTED:
                flat[name] = value
        elif isinstance(value, (str, list, dict)):
            _flatten_nested(name, decoded(value), flat)
        elif value is not None:
            flat[name] = value


def _flatten_nested(name: str, value: Any, flat: Attributes) -> None:
    is_listed = name in _LISTS or _IN_A_LIST.fullmatch(name)
    if not is_listed or name.endswith(_VALUES):
        flat[name] = value
        if is_listed or name in _BODIES or isinstance(value, list):
            return
    if isinstance(value, list):
        value = {str(at): item for at, item in enumerate(value)}
    _flatten(fields_of(value), f"{name}.", flat)


@lru_cache(maxsize=256)
def _shapes(names: tuple[str, ...]) -> tuple[list[str], dict[str, _Shape]]:
    """The names that are in no list, and the lists that were flattened to NAME.0.role and so on.

    A log's spans have few sets of names, so this is cached.
    """
    others, lists = [], dict[str, Any]()
    for name in names:
        if not (path := _path(name)):
            others.append(name)
            continue
        tree = lists
        for step in path[:-1]:
            if not isinstance(tree.get(step), dict):
                tree[step] = {}
            tree = tree[step]
        tree[path[-1]] = name
    return others, {name: _with_lists(tree) for name, tree in lists.items()}


@lru_cache(maxsize=4096)
def _path(name: str) -> tuple[str, ...]:
    found = _IN_A_LIST.fullmatch(name)
    return (found[1], *_WRAPPER.sub("", found[2]).split(".")) if found else ()


def _with_lists(tree: str | dict[str, Any]) -> _Shape:
    if isinstance(tree, str):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_with_lists(tree[at]) for at in sorted(tree, key=float)]
    return {key: _with_lists(inner) for key, inner in tree.items()}


def _filled(shape: Any, flat: Attributes) -> Any:
    if type(shape) is list:
        return [flat[item] if type(item) is str else _filled(item, flat) for item in shape]
    return {key: flat[item] if type(item) is str else _filled(item, flat) for key, item in shape.items()}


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
