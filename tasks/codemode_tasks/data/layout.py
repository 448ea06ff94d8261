"""Finds the table in the rows of a CSV file or a sheet: its header, and where its data ends."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, islice
from typing import Any

from codemode_tasks.data.dates import iso_text, parse_date
from codemode_tasks.data.files import TableFile
from codemode_tasks.data.grid import Grid, Record, collect, is_blank
from codemode_tasks.data.numbers import parse_number
from codemode_tasks.data.several_tables import refuse_second_table, refuse_tables_side_by_side
from codemode_tasks.errors import SuiteError

_SAMPLE_ROWS = 50
_YEAR = re.compile(r"(19|20)[0-9]{2}")


def filled_rows(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if not all(map(is_blank, record[1])))


def lay_out(source: str, unit: str, records: Iterable[Record], settings: TableFile) -> Grid:
    first_row = settings.header_row or 1
    after_blanks: set[int] = set()
    rows = _noting_gaps((record for record in records if record[0] >= first_row), after_blanks)
    top = list(islice(rows, _SAMPLE_ROWS))
    if not top:
        raise SuiteError(f"{source} is empty from {unit} {first_row} on. It needs a row of column names.")
    number, header = top[0]
    names = [_name(cell) for cell in header]
    while not names[-1]:
        names.pop()
    if settings.header_row is None:
        _check_header(source, unit, top)
    if not names[0] and _counts_rows(top[1:]):
        names[0] = "row_index"  # pandas and R leave the name of their index out.
    _check_distinct(f"{source} {unit} {number}", names)

    body = _without_last(chain(top[1:], rows), settings.footer_rows or 0)
    if settings.footer_rows != 0:
        body = refuse_second_table(f"{source} {unit}", header, body, after_blanks, settings.footer_rows or 0)
    grid = collect(source, unit, [name for name in names if name], _fitted(source, unit, names, header, body))
    refuse_tables_side_by_side(grid, names)
    return grid


def _noting_gaps(records: Iterable[Record], after_blanks: set[int]) -> Iterator[Record]:
    """The filled rows. The number of each one that follows a blank row is added to `after_blanks`."""
    was_blank = False
    for number, cells in records:
        follows_blank, was_blank = was_blank, all(map(is_blank, cells))
        if not was_blank:
            if follows_blank:
                after_blanks.add(number)
            yield number, cells


def _name(cell: Any) -> str:
    if isinstance(cell, date):
        return iso_text(cell).removesuffix(" 00:00:00")
    return "" if cell is None else " ".join(str(cell).split())


def _check_header(source: str, unit: str, top: Sequence[Record]) -> None:
    number, header = top[0]
    names = [name for cell in header if (name := _name(cell))]
    filled = [sum(not is_blank(cell) for cell in cells) for _, cells in top]
    usual = sorted(filled)[len(filled) // 2]
    if len(names) < usual - _counts_rows(top[1:]) and (len(names) == 1 or len(names) * 2 <= usual + 1):
        likely = next(row for (row, _), count in zip(top, filled, strict=True) if count >= usual)
        raise SuiteError(
            f"{source} {unit} {number}: {names[0][:60]!r} looks like a title, since the rows below have more "
            f"cells.\nSet `header_row: {likely}` for this table if that {unit} names the columns; "
            "otherwise mend the header, or set `separator`."
        )
    for name in names:
        if (parse_number(name) and not _YEAR.fullmatch(name)) or parse_date(name):
            raise SuiteError(
                f"{source} {unit} {number}: {name!r} looks like data, not a column's name.\n"
                f"Add a row of names, or set `header_row: {number}` for this table if these are the names."
            )


def _counts_rows(rows: Sequence[Record]) -> bool:
    return all(str(cells[0]).isdigit() for _, cells in rows)


def _check_distinct(place: str, names: Sequence[str]) -> None:
    seen = set()
    for name in filter(None, names):
        if name.casefold() in seen:
            raise SuiteError(f"{place}: two columns are named {name!r}. Rename one, or set `header_row`.")
        seen.add(name.casefold())


def _without_last(rows: Iterator[Record], count: int) -> Iterator[Record]:
    held: deque[Record] = deque()
    for row in rows:
        held.append(row)
        if len(held) > count:
            yield held.popleft()


def _fitted(
    source: str, unit: str, names: list[str], header: Sequence[Any], rows: Iterable[Record]
) -> Iterator[Record]:
    """Each row's cells under the named columns. A row that is out of step with the header is refused."""
    width = len(names)
    unnamed = [index for index, name in enumerate(names) if not name]
    narrowest, widest = (math.inf, 0), (0, 0)
    last_can_be_blank = False
    for number, cells in rows:
        if cells == header and width > 1:
            continue  # Files that were joined end to end repeat their header.
        if unit == "row":
            cells = [*cells, *[None] * (width - len(cells))]  # A sheet doesn't store its empty cells.
        if len(cells) < width:
            raise SuiteError(
                f"{source} {unit} {number} has {len(cells)} of the header's {width} cells: "
                f"{str(cells[0])[:40]!r}.\nAdd the missing separators, or set `footer_rows` for this table "
                "if it is a note below the data, or `header_row` if the header is further down."
            )
        if unnamed or len(cells) > width:
            for index in chain(unnamed, range(width, len(cells))):
                if not is_blank(cells[index]):
                    raise _out_of_step(f"{source} {unit} {number}", f"{cells[index]!s:.40}", index)
        if len(cells) < narrowest[0]:
            narrowest = len(cells), number
        if len(cells) > widest[0]:
            widest = len(cells), number
        last_can_be_blank = last_can_be_blank or is_blank(cells[width - 1])
        yield number, [c for c, name in zip(cells, names, strict=False) if name] if unnamed else cells[:width]
    if unit != "row" and narrowest[0] < widest[0] and last_can_be_blank:
        raise SuiteError(
            f"{source} {unit} {widest[1]} has more cells than {unit} {narrowest[1]}, so its values may be "
            "under the wrong names. Quote any cell that holds the separator, or remove the extra one."
        )


def _out_of_step(place: str, value: str, index: int) -> SuiteError:
    return SuiteError(
        f"{place}: cell {index + 1}, {value!r}, is under no column name.\nQuote any cell that holds the "
        "separator, or name the column; or set `separator` or `header_row` for this table."
    )
