"""Reads trace files into conversations, in flat memory."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from codemode_harness.errors import RunError, UsageError
from codemode_harness.features.traces.conversation import Conversation, Entry, Gaps
from codemode_harness.features.traces.json_records import Placed, read_batches, read_records
from codemode_harness.features.traces.messages import read_chat, role_of
from codemode_harness.features.traces.sorting import Sorter
from codemode_harness.features.traces.spans import Span, read_spans
from codemode_tasks.user_files import check_file

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log")
_RECORDS_TO_TELL_BY = 50
_CONVERSATIONS_AT_ONCE = 32
"""How many are put together before the first is taken, since that is quicker than taking turns."""
_A_MESSAGE = ': a message alone. Save each conversation as {"messages": [...]}'
_NO_REQUEST = "The traces hold no request to a model."
_FORMATS = (
    "Give OpenAI or Anthropic messages as JSON Lines, an export of Langfuse, LangSmith or Phoenix, or "
    "OpenTelemetry spans as JSON: see docs/reference/traces.md."
)


def read_conversations(paths: Sequence[Path], gaps: Gaps) -> Iterator[Conversation]:
    """The files' conversations. `gaps` counts what can't be read, and is complete once the last is taken."""
    for path in paths:
        check_file(path)
    try:
        with closing(Sorter(gaps)) as sorter:
            for path in {path.resolve(): path for path in paths}.values():
                _add_file(path, sorter, gaps)
            conversations = sorter.conversations()
            if (opening := next(conversations, None)) is None:
                raise UsageError(" ".join([_NO_REQUEST, *(gap.message for gap in gaps), _FORMATS]))
            yield opening
            while batch := list(islice(conversations, _CONVERSATIONS_AT_ONCE)):
                yield from batch
    except sqlite3.OperationalError as error:
        raise RunError(
            f"The traces can't be sorted in a temporary file: {error}. "
            "Set TMPDIR to a folder with as much room as they take."
        ) from None


def is_trace_file(path: Path) -> bool:
    """Whether its first records are traces. Its name won't tell, since a table may be JSON too."""
    if path.suffix.lower() in _SUFFIXES:
        with suppress(UsageError, RecursionError):
            return any(_read(record) for _, record in islice(read_records(path, Gaps()), _RECORDS_TO_TELL_BY))
    return False


def _add_file(path: Path, sorter: Sorter, gaps: Gaps) -> None:
    has_traces = False
    for batch in read_batches(path, gaps):
        for one in _read_all(batch, gaps):
            has_traces = True
            sorter.add_span(one) if isinstance(one, Span) else sorter.add_entry(one)
    if not has_traces:
        faults = "".join(f"{gap.message} " for gap in gaps if path.name in gap.message)
        raise UsageError(f"{path} holds no traces. {faults}{_FORMATS}")


def _read_all(records: Sequence[Placed], gaps: Gaps) -> list[Span | Entry]:
    every: list[Span | Entry] = []
    for place, record in records:
        try:
            every += (found := _read(record))
        except RecursionError:
            gaps.add("bad_record", f"{place}: it is nested too deeply")
            continue
        if not found:
            gaps.add("other_record", place + _A_MESSAGE * bool(role_of(record)))
    return every


def _read(record: Any) -> Sequence[Span | Entry]:
    if isinstance(record, list):
        if not any(map(role_of, record)) or any(_read(item) for item in record[:1]):
            return [found for item in record for found in _read(item)]
        record = {"messages": record}
    if not isinstance(record, dict):
        return []
    if (spans := read_spans(record)) is not None:
        return spans
    if entry := read_chat(record):
        return [entry]
    # A page of an API's listing.
    page = record.get("data") or record.get("spans")
    return _read(page) if isinstance(page, list) else []
