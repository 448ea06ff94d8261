"""Reads trace files into conversations, in flat memory."""

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from codemode_harness.errors import RunError, UsageError
from codemode_harness.features.traces.conversation import Conversation, Entry, Gaps
from codemode_harness.features.traces.messages import read_chat, role_of
from codemode_harness.features.traces.sorting import Sorter
from codemode_harness.features.traces.spans import Span, read_spans
from codemode_tasks.errors import SuiteError
from codemode_tasks.user_files import check_file, open_text

MAX_CHARACTERS = 50_000_000
"""The length of one record, which is held in memory whole."""

Placed = tuple[str, Any]

_CHUNK = 1 << 16
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_OPENS_A_DOCUMENT = re.compile(r"\s*(\[\s*\n|\[?\s*\{\s*\n)")
_OPENS_A_LIST = re.compile(r"\[\s*[\[{]")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_ENCODING_FIX = "Save it as UTF-8, or unpack it if it is packed."
_NOT_UTF8 = "it isn't UTF-8 text"

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log")
_RECORDS_TO_TELL_BY = 50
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
            yield from conversations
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
    for place, record in read_records(path, gaps):
        try:
            found = _read(record)
        except RecursionError:
            gaps.add("bad_record", f"{place}: it is nested too deeply")
            continue
        if not found:
            gaps.add("other_record", place + _A_MESSAGE * bool(role_of(record)))
        for one in found:
            has_traces = True
            sorter.add_span(one) if isinstance(one, Span) else sorter.add_entry(one)
    if not has_traces:
        faults = "".join(f"{gap.message} " for gap in gaps if path.name in gap.message)
        raise UsageError(f"{path} holds no traces. {faults}{_FORMATS}")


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


def read_records(path: Path, gaps: Gaps) -> Iterator[Placed]:
    """Each record with its place. One that can't be read is counted in `gaps`."""
    check_file(path)
    try:
        file = open_text(path, errors="surrogateescape", fix=_ENCODING_FIX)
    except SuiteError as error:
        raise UsageError(error) from None
    with file:
        read = _from_document if _is_document(file.read(_CHUNK), path) else _from_lines
        file.seek(0)
        yield from read(file, path.name, gaps)


def _is_document(head: str, path: Path) -> bool:
    if _OPENS_A_DOCUMENT.match(head):
        return True
    # Lines are the safer reading, since a bad one costs only itself.
    lines = head.strip().split("\n")
    is_a_list = bool(_OPENS_A_LIST.match(lines[0])) and not (
        len(lines) > 1 and lines[0].rstrip().endswith("]")
    )
    return path.suffix.lower() == ".json" and is_a_list


def _from_lines(file: TextIO, name: str, gaps: Gaps) -> Iterator[Placed]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), start=1):
        place = f"{name} line {number}"
        if len(line) > MAX_CHARACTERS and not line.endswith("\n"):
            while (rest := file.readline(_CHUNK)) and not rest.endswith("\n"):
                pass
            gaps.add("bad_record", f"{place}: {_too_long()}")
        elif _has_bad_bytes(line):
            gaps.add("bad_record", f"{place}: {_NOT_UTF8}")
        # Files that were joined have a byte order mark at the start of each.
        elif line := line.strip().removeprefix("\ufeff"):
            try:
                yield place, json.loads(line)
            except (ValueError, RecursionError) as error:
                gaps.add("bad_record", f"{place}: {_fault(error)}")


def _from_document(file: TextIO, name: str, gaps: Gaps) -> Iterator[Placed]:
    decoder, text, start, number = json.JSONDecoder(), "", 0, 1
    while True:
        between = _BETWEEN_RECORDS.match(text, start)
        start = between.end() if between else start
        place = f"{name} record {number}"
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # The record may only be unfinished. Doubling what is held keeps the retries linear.
            held = len(text) - start
            if held < MAX_CHARACTERS and (more := file.read(min(max(_CHUNK, held), MAX_CHARACTERS - held))):
                text, start = text[start:] + more, 0
                continue
            if held:
                cause = _fault(error) + f", or {_too_long()}" * (held >= MAX_CHARACTERS)
                gaps.add("unread_rest", f"{place}: {cause}")
            return
        if _has_bad_bytes(text[start:end]):
            gaps.add("bad_record", f"{place}: {_NOT_UTF8}")
        else:
            yield place, record
        start, number = end, number + 1


def _has_bad_bytes(text: str) -> bool:
    return not text.isascii() and bool(_BAD_BYTE.search(text))


def _too_long() -> str:
    return f"it is longer than {MAX_CHARACTERS:,} characters"


def _fault(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else "it isn't whole, valid JSON"
