"""Tells a log of a model's work from a table, so that `init` never asks about a log's columns.

A record is from such a log if it holds, at any depth, a model's message, a call of a tool, a span, or a
prompt with its reply. Whose log it is doesn't matter.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.features.traces.conversation import Gaps, decoded
from codemode_harness.features.traces.json_records import read_records
from codemode_harness.features.traces.reading import is_trace_file, read_conversations
from codemode_tasks.tables.reading import FORMATS
from codemode_tasks.tables.table import Table

_MOST_RECORDS = 200
_MOST_ITEMS = 200
"""How many items of each list are looked at."""

_MEANINGS = {
    "speaker": r"role|type|from|sender|speaker|author|source",
    "words": r"content|parts|text|message|value",
    "call": r"tool_?(calls|call_id|use_id|input)|function_call",
    "trace": r"trace_?id",
    "span": r"span_?id|(parent|parent_run|parent_observation)_?id",
    "prompt": r"prompt",
    "input": r"inputs?|request|question|query",
    "reply": r"completion|response|reply|answer|outputs?",
    "tokens": r"tokens|token_count",
}
_KEYS = {meaning: re.compile(rf"(^|_)({pattern})$") for meaning, pattern in _MEANINGS.items()}
_NOT_RECORDED = ("expected_", "example_", "sample_", "ideal_")
"""What a library of prompts or tests puts before a reply that no model gave."""
_MODELS = frozenset(("assistant", "ai", "gpt", "llm", "model"))
_CALLS = frozenset(("tool_use", "tool_call", "tool_result", "function_call"))


def is_traces(file: Path) -> bool:
    """Whether the file is to be read as traces. A log in no known form is refused."""
    if is_trace_file(file):
        return True
    if not (sign := _sign_in_file(file)):
        return False
    # Its name may be unusual, or its first records may be about something else.
    with suppress(UsageError):
        return any(read_conversations([file], Gaps()))
    raise _refusal(file.name, sign, file)


def check_is_no_log(table: Table, place: str, file: Path) -> None:
    """Refuse a log that was exported as a table, such as a CSV file of spans."""
    rows = (dict(zip(table.names, row, strict=True)) for row in islice(table.rows, _MOST_RECORDS))
    if sign := _first_sign(rows):
        raise _refusal(place, sign, file)


def as_a_table(file: Path) -> str:
    return f"If it is a table to ask about, give it as --table {shlex.quote(str(file))}."


def _refusal(place: str, sign: str, file: Path) -> UsageError:
    return UsageError(
        f"{place} looks like an agent's log, since it holds {sign}, but init can't read its form. "
        'Save each conversation as a JSON line, {"messages": [...]}, or export another of the forms in '
        f"docs/reference/traces.md. {as_a_table(file)}"
    )


def _sign_in_file(file: Path) -> str | None:
    # A file that can't be read is for the reader of tables to refuse.
    with suppress(UsageError, OSError), file.open("rb") as start:
        if FORMATS.get(file.suffix.lower(), "JSON").startswith("JSON") or start.read(1) == b"{":
            return _first_sign(record for _, record in islice(read_records(file, Gaps()), _MOST_RECORDS))
    return None


def _first_sign(records: Iterable[Any]) -> str | None:
    with suppress(RecursionError):
        return next(filter(None, (_sign(one) for record in records for one in _objects(record))), None)
    return None


def _objects(value: Any) -> Iterator[Mapping[str, Any]]:
    """Each object within a value, also where a text holds it as JSON."""
    if isinstance(value := decoded(value), dict):
        yield value
    if isinstance(value, dict | list):
        for item in islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS):
            yield from _objects(item)


def _sign(fields: Mapping[str, Any]) -> str | None:
    """What shows that an object is from a log, if anything does."""
    values: dict[str, list[Any]] = defaultdict(list)
    for key, value in fields.items():
        for meaning in _meanings(key) if value else ():
            values[meaning].append(value)
    has = {
        meaning for meaning, found in values.items() if not all(isinstance(one, int | float) for one in found)
    }
    kinds = {_snake_case(one) for one in values["speaker"] if isinstance(one, str) and len(one) < 20}
    if kinds & _MODELS and "words" in has:
        return "a model's messages"
    if kinds & _CALLS or "call" in has:
        return "calls of tools"
    if values["trace"] and values["span"]:
        return "spans"
    if "reply" in has and ("prompt" in has or ("input" in has and _counts_tokens(fields))):
        return "prompts and their replies"
    return None


def _counts_tokens(fields: Mapping[str, Any]) -> bool:
    return any("tokens" in _meanings(key) for inner in _objects(fields) for key in inner)


@lru_cache(maxsize=4096)
def _meanings(key: str) -> list[str]:
    """What a key may mean, by its last words: a table has `message_role` where JSON nests the two."""
    name = _snake_case(key)
    if name.startswith(_NOT_RECORDED):
        return []
    return [meaning for meaning, pattern in _KEYS.items() if pattern.search(name)]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()
