"""Streams the records of a file: JSON Lines, one JSON list, or JSON values one after another."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from codemode_harness.errors import UsageError
from codemode_harness.traces.gaps import Gaps
from codemode_tasks.data.user_file import check_file

MAX_CHARACTERS = 50_000_000
"""Of one record, which is held in memory whole."""

Placed = tuple[str, Any]

_CHUNK = 1 << 16
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_OPENS_A_DOCUMENT = re.compile(r"\s*(\[\s*\n|\[?\s*\{\s*\n)")
_OPENS_A_LIST = re.compile(r"\[\s*[\[{]")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "it isn't UTF-8 text"


def read_records(path: Path, gaps: Gaps) -> Iterator[Placed]:
    """Each record with its place. One that can't be read is counted in `gaps`."""
    check_file(path)
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        head = file.read(_CHUNK)
        if "\0" in head[:100]:
            raise UsageError(f"{path.name} isn't UTF-8 text. Save it as UTF-8, or unpack it if it is packed.")
        file.seek(0)
        read = _from_document if _is_document(head, path) else _from_lines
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
