"""A review as a spreadsheet, out and back."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from codemode_harness.errors import UsageError
from codemode_harness.features.review.items import Item, Ruling
from codemode_harness.report.spreadsheet import to_csv
from codemode_tasks.tables.formats import find_separator, split_lines, workbook_grid
from codemode_tasks.tables.table import Record, TableFile
from codemode_tasks.user_files import check_file, open_text

COLUMNS = ("id", "question", "expected", "answer_a", "answer_b", "right", "writes_a", "writes_b")
MAX_BYTES = 50_000_000
_LONGEST_CELL = 30_000
"""Excel breaks a row at a cell of over 32,767 characters."""
_REWRITTEN_BY_EXCEL = re.compile(r"0\d+|\d{12,}|\d{1,2}[-/:]\d{1,4}|\d+[eE]\d+")


def write_sheet(items: Sequence[Item]) -> bytes:
    rows = [
        (one.id, one.asked, one.expected, one.a.answer, one.b.answer, "", one.a.writes, one.b.writes)
        for one in items
    ]
    has_keys = any(one.expected for one in items)
    places = [place for place, name in enumerate(COLUMNS) if has_keys or name != "expected"]
    text = to_csv([_as_text(row[place]) for place in places] for row in (COLUMNS, *rows))
    # Without a byte order mark, Excel garbles all but ASCII.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_text(cell: str) -> str:
    if len(cell) > _LONGEST_CELL:
        half = _LONGEST_CELL // 2
        gap = f"{len(cell) - 2 * half:,} characters don't fit a cell. To read them, leave `right` empty"
        return f"{cell[:half]}\n[{gap} and review this row in the terminal.]\n{cell[-half:]}"
    return f"'{cell}" if _REWRITTEN_BY_EXCEL.fullmatch(cell) else cell


def read_sheet(path: Path, items: Sequence[Item]) -> dict[str, Ruling]:
    """The rulings by id. Any fault is raised before one of them is used."""
    known, rulings = {item.id: item for item in items}, dict[str, Ruling]()
    for number, row in _rows(path):
        place, name, given = f"{path.name}, row {number}", row["id"], row["right"]
        if not given or (name, given) == ("id", "right"):
            continue
        if name not in known:
            raise UsageError(
                f"{place}: this run has no pair with the id {name[:40]!r}. Name the run that the sheet came "
                "from, and leave the ids as they are. Nothing was saved."
            )
        if (ruling := known[name].spellings.get(given.removesuffix("."))) is None:
            choices = "yes or no" if known[name].expected else "a, b, both or neither"
            raise UsageError(
                f"{place}: `right` is {given[:40]!r}. Write {choices}, or leave it empty. Nothing was saved."
            )
        if rulings.setdefault(name, ruling) != ruling:
            raise UsageError(
                f"{place}: {name} is judged {given} here, and otherwise further up. Keep one of them. "
                "Nothing was saved."
            )
    return rulings


def _rows(path: Path) -> Iterable[tuple[int, Mapping[str, str]]]:
    records = ((number, [_tidy(cell) for cell in cells]) for number, cells in _records(path))
    names = next((cells for _, cells in records if "id" in cells and "right" in cells), None)
    if names is None:
        raise UsageError(
            f"{path.name} has no columns `id` and `right`. Keep the first row that `--sheet` wrote, "
            "and save the sheet as CSV or .xlsx."
        )
    if names.count("right") > 1:
        raise UsageError(f"{path.name} has two columns named `right`. Keep the one that counts.")
    for number, cells in records:
        yield number, {"id": "", "right": ""} | dict(zip(names, cells, strict=False))


def _tidy(cell: object) -> str:
    typed = unicodedata.normalize("NFKC", "" if cell is None else str(cell))
    return typed.strip(" \t\r\n\u200b\ufeff\ufffd'").casefold()


def _records(path: Path) -> Iterable[Record]:
    check_file(path, MAX_BYTES)
    if path.suffix.lower() == ".xlsx":
        grid = workbook_grid(path, path.stem, TableFile(path=path.name))
        return [(1, grid.names), *zip(grid.numbers, zip(*grid.columns, strict=True), strict=True)]
    # Only `id` and `right` are read, and they are ASCII in whatever code page Excel chose.
    with open_text(path, errors="replace", fix="Save it as CSV in UTF-8, or as .xlsx.") as file:
        lines = file.readlines()
    separator = find_separator(iter([line for line in lines if line.strip()][:1]))
    rows = split_lines(path.name, iter(lines), separator)
    return [(number, cells) for number, (_, cells) in enumerate(rows, start=1)]
