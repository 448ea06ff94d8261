"""A call's arguments for a log and for an approver. Each is cut alone, so padding hides no other."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from typing import Any

from codemode_harness.words import visible

LOGGED_ARGUMENT_BYTES = 16_000
_LOGGED_CALL_BYTES = 200_000
_DEEPEST = 20
"""Code can pass a nest that no reader of the log could parse."""
_SHOWN_CHARACTERS = 2_000
_LOGGED_ARGUMENTS = 50
_LONGEST_QUESTION = 50_000


class TooLargeToShow(Exception):
    """An approver would have to say yes to keys or items that they can't see."""


def for_the_log(arguments: Any, *, takes_effect: bool, known: Container[str] = ()) -> Any:
    """A write that `takes_effect` keeps every key and item. Any other call is bounded as a whole too.

    The `known` arguments then come first, so that made-up ones can't push the tool's own out.
    """
    text = json.dumps(arguments)
    if len(text) <= LOGGED_ARGUMENT_BYTES and text.count("[") + text.count("{") < _DEEPEST:
        return arguments
    cut = _with_texts_cut(arguments, _DEEPEST)
    if takes_effect or len(json.dumps(cut)) <= _LOGGED_CALL_BYTES:
        return cut
    if not isinstance(arguments, dict):
        return _excerpt(text)
    ordered = sorted(arguments.items(), key=lambda item: item[0] not in known)
    kept = {_key(key): _alone(value) for key, value in ordered[:_LOGGED_ARGUMENTS]}
    rest = dict(ordered[_LOGGED_ARGUMENTS:])
    return kept | ({"...": _excerpt(json.dumps(rest))} if rest else {})


def _with_texts_cut(value: Any, depth: int) -> Any:
    if isinstance(value, dict | list) and not depth:
        return _excerpt(json.dumps(value))
    if isinstance(value, dict):
        return {_key(key): _with_texts_cut(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts_cut(item, depth - 1) for item in value]
    return _excerpt(value) if isinstance(value, str) and len(value) > LOGGED_ARGUMENT_BYTES else value


def _alone(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value)
    return _excerpt(text) if len(text) > LOGGED_ARGUMENT_BYTES else _with_texts_cut(value, _DEEPEST)


def _key(key: str) -> str:
    return key if len(key) <= 200 else f"{key[:200]} [sha256 {_excerpt(key)['sha256']}]"


def _excerpt(text: str) -> dict[str, Any]:
    start, end = _ends(_squeezed(text), LOGGED_ARGUMENT_BYTES)
    raw = text.encode(errors="backslashreplace")
    return {"start": start, "end": end, "bytes": len(raw), "sha256": hashlib.sha256(raw).hexdigest()}


def _squeezed(text: str) -> str:
    return re.sub(r"\s{40,}", lambda run: f" [{len(run[0]):,} blanks] ", text)


def _ends(text: str, room: int) -> tuple[str, str]:
    """Its start, and its end if the start isn't all of it."""
    return (text, "") if len(text) <= room else (text[: room * 3 // 4], text[-room // 4 :])


def for_an_approver(arguments: Mapping[str, Any]) -> str:
    """A write's arguments for a person: every key and item, the shortest first, and nothing invisible.

    Only the middle of a long text is left out, with a mark. If it is still too long, this raises, and the
    gate has the model send smaller writes.
    """
    if len(text := "\n".join(_lines(dict(arguments), _DEEPEST))) > _LONGEST_QUESTION:
        raise TooLargeToShow
    return text


def _lines(value: Any, depth: int) -> list[str]:
    if not (value and isinstance(value, dict | list)):
        return [_line(value)]
    if not depth or len(value) > _LONGEST_QUESTION:
        raise TooLargeToShow
    if isinstance(value, list):
        opening, closing, members = "[", "]", [_lines(item, depth - 1) for item in value]
    else:
        keyed = (_keyed(key, _lines(item, depth - 1)) for key, item in value.items())
        opening, closing, members = "{", "}", sorted(keyed, key=lambda lines: sum(map(len, lines)))
    return [opening, *(f"  {line}" for member in members for line in member), closing]


def _line(value: Any) -> str:
    text = visible(json.dumps(_squeezed(value) if isinstance(value, str) else value, ensure_ascii=False))
    start, end = _ends(text, _SHOWN_CHARACTERS)
    return f"{start} [{len(text) - len(start + end):,} characters NOT SHOWN] {end}" if end else start


def _keyed(key: str, lines: list[str]) -> list[str]:
    return [f"{_line(key)}: {lines[0]}", *lines[1:]]
