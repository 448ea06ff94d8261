"""Reads the records of a JSON Lines file or a JSON document, one at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from codemode_harness.errors import UsageError
from codemode_harness.features.traces.conversation import Gaps
from codemode_tasks.errors import SuiteError
from codemode_tasks.user_files import check_file, open_text

MAX_CHARACTERS = 50_000_000
"""The length of one record, which is held in memory whole."""

Placed = tuple[str, Any]

_CHUNK = 1 << 16
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_OPENS_A_DOCUMENT = re.compile(r"\s*(\[\s*\n|\[?\s*\{\s*\n)")
_OPENS_A_LIST = re.compile(r"\[\s*[\[{]")
_OPENS_AN_EXPORT = re.compile(r'\s*\{\s*"(?:data|batches|resourceSpans|runs|items)"\s*:\s*\[(?=\s*\{)')
"""An object around one list of records, which may be far longer than a record."""
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_ENCODING_FIX = "Save it as UTF-8, or unpack it if it is packed."
_NOT_UTF8 = "it isn't UTF-8 text"


def read_records(path: Path, gaps: Gaps) -> Iterator[Placed]:
    """Each record with its place. One that can't be read is counted in `gaps`."""
    return chain.from_iterable(read_batches(path, gaps))


def read_batches(path: Path, gaps: Gaps) -> Iterator[list[Placed]]:
    """The records, with short lines taken together. Doing each stage on many at once is a tenth quicker."""
    check_file(path)
    try:
        file = open_text(path, errors="surrogateescape", fix=_ENCODING_FIX)
    except SuiteError as error:
        raise UsageError(error) from None
    with file:
        read = _from_document if _is_document(file, path) else _from_lines
        file.seek(0)
        yield from read(file, path.name, gaps)


def _is_document(file: TextIO, path: Path) -> bool:
    head = file.read(_CHUNK)
    if _OPENS_A_DOCUMENT.match(head):
        return True
    if export := _OPENS_AN_EXPORT.match(head):
        return head[export.end() :].startswith("\n") or _is_one_line(file)
    # Lines are the safer reading, since a bad one costs only itself.
    lines = head.strip().split("\n")
    is_a_list = bool(_OPENS_A_LIST.match(lines[0])) and not (
        len(lines) > 1 and lines[0].rstrip().endswith("]")
    )
    return path.suffix.lower() == ".json" and is_a_list


def _is_one_line(file: TextIO) -> bool:
    file.seek(0)
    _skip_line(file)
    return not file.read(_CHUNK).strip()


def _skip_line(file: TextIO) -> None:
    while (rest := file.readline(_CHUNK)) and not rest.endswith("\n"):
        pass


def _from_lines(file: TextIO, name: str, gaps: Gaps) -> Iterator[list[Placed]]:
    batch, size = [], 0
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), start=1):
        place = f"{name} line {number}"
        if len(line) > MAX_CHARACTERS and not line.endswith("\n"):
            _skip_line(file)
            gaps.add("bad_record", f"{place}: {_too_long()}")
        elif _has_bad_bytes(line):
            gaps.add("bad_record", f"{place}: {_NOT_UTF8}")
        # Files that were joined have a byte order mark at the start of each.
        elif line := line.strip().removeprefix("\ufeff"):
            try:
                batch.append((place, json.loads(line)))
            except (ValueError, RecursionError) as error:
                gaps.add("bad_record", f"{place}: {_fault(error)}")
        if (size := size + len(line)) >= _CHUNK:
            yield batch
            batch, size = [], 0
    yield batch


def _from_document(file: TextIO, name: str, gaps: Gaps) -> Iterator[list[Placed]]:
    decoder, text, number = json.JSONDecoder(), file.read(_CHUNK), 1
    export = _OPENS_AN_EXPORT.match(text)
    start, in_export, is_tail = export.end() if export else 0, bool(export), False
    while True:
        between = (_BETWEEN_ITEMS if in_export else _BETWEEN_RECORDS).match(text, start)
        start = between.end() if between else start
        if in_export and text.startswith("]", start):
            # The export's other keys are read as an object of their own, and dropped.
            text, start, in_export, is_tail = '{"": 0' + text[start + 1 :], 0, False, True
        place = f"{name} record {number}"
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # The record may only be unfinished. Doubling what is held keeps the retries linear.
            held = len(text) - start
            if held < MAX_CHARACTERS and (more := file.read(min(max(_CHUNK, held), MAX_CHARACTERS - held))):
                text, start = text[start:] + more, 0
                continue
            if held or in_export:
                cause = _fault(error) + f", or {_too_long()}" * (held >= MAX_CHARACTERS)
                gaps.add("unread_rest", f"{place}: {cause}")
            return
        if _has_bad_bytes(text[start:end]):
            gaps.add("bad_record", f"{place}: {_NOT_UTF8}")
        elif not is_tail:
            yield [(place, record)]
        start, number, is_tail = end, number + (not is_tail), False


def _has_bad_bytes(text: str) -> bool:
    return not text.isascii() and bool(_BAD_BYTE.search(text))


def _too_long() -> str:
    return f"it is longer than {MAX_CHARACTERS:,} characters"


def _fault(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else "it isn't whole, valid JSON"
