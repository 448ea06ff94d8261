"""Splits a CSV or TSV file into rows of text."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from codemode_tasks.data.grid import Record
from codemode_tasks.errors import SuiteError

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=(.)\s*", re.IGNORECASE)
_SAMPLE_LINES = 50
_MAX_CELL_CHARACTERS = 1_000_000


def text_lines(path: Path, encoding: str, fix: str) -> Iterator[str]:
    """`fix` tells the user what to do about a file in another encoding."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with path.open(encoding=codec, newline=None) as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise SuiteError(
                        f"{path.name} line {number} has a NUL, so it isn't {encoding} text. {fix}"
                    )
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f", near {error.object[max(0, error.start - 20) : error.end + 10]!r}"
        raise SuiteError(f"{path.name} isn't {encoding} text{near}. {fix}") from None


def find_separator(lines: Iterator[str], header_row: int = 1) -> str:
    """The one that splits the most lines into the same number of cells."""
    sample = list(islice(filter(str.strip, islice(lines, header_row - 1, None)), _SAMPLE_LINES))
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
        return hint[1]

    def fit(separator: str) -> tuple[bool, int, int]:
        try:
            widths = [len(row) for row in csv.reader(sample, delimiter=separator, skipinitialspace=True)]
        except csv.Error:
            return False, 0, 0
        counts = Counter(width for width in widths if width > 1)
        width, agreeing = counts.most_common(1)[0] if counts else (0, 0)
        return bool(width) and widths[0] > 1, agreeing, width

    best = max(_SEPARATORS, key=fit)
    splits_header, agreeing, _ = fit(best)
    if splits_header or agreeing * 2 >= len(sample):
        return best
    # One column: a stray mark inside a few of its cells separates nothing.
    return next((unused for unused in _SEPARATORS if unused not in "".join(sample)), ",")


def split_lines(name: str, lines: Iterator[str], separator: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    # The strict reader stops at a quote that is never closed, but also at spaces after a closed one.
    mark = re.escape(separator)
    quoted_cell = re.compile(rf'((?:^|{mark}) *"(?:[^"]|"")*+"?)(?: +(?={mark}|$))?')
    number = 1
    tidied = (
        quoted_cell.sub(r"\1", line) if at == number and '" ' in line and separator != " " else line
        for at, line in enumerate(lines, start=1)
    )
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        for cells in reader:
            if number > 1 or not _EXCEL_HINT.fullmatch(separator.join(cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise SuiteError(
            f"{name} line {number} has a stray or unclosed quote, or a huge cell ({error}). "
            'Put the cell in quotes, and write each quote inside it as "".'
        ) from None
