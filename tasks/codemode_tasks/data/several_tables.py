"""Refuses a second table below or beside the first, since its cells would be counted as the first one's."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from codemode_tasks.data.dates import parse_date
from codemode_tasks.data.grid import NO_VALUE, Grid, Record, is_blank
from codemode_tasks.data.numbers import parse_number
from codemode_tasks.errors import SuiteError

_ROWS_COMPARED = 20

Row = Sequence[Any]


def refuse_second_table(
    place: str, header: Row, rows: Iterator[Record], after_blanks: set[int], footer_rows: int
) -> Iterator[Record]:
    """Passes the rows on. `after_blanks` has the numbers of those that follow a blank row."""
    above: deque[Row] = deque(maxlen=_ROWS_COMPARED)
    # A file with a blank line after every row has no gap that stands out.
    is_spaced = True
    record = next(rows, None)
    while record:
        (number, cells), following = record, next(rows, None)
        is_spaced = is_spaced and number in after_blanks
        stands_out = number in after_blanks and not is_spaced and cells != header
        if stands_out and following and _may_start_a_table(header, above, cells, following[1]):
            shown = ", ".join(_texts(cells).values())[:60]
            raise SuiteError(
                f"{place} {number} may be the start of a second table: {shown!r}.\nGive each table its own "
                f"file or sheet, or set `footer_rows: {footer_rows + 2 + sum(1 for _ in rows)}` for this "
                "table to read only the first, or `footer_rows: 0` if every row is data."
            )
        if cells != header:
            above.append(cells)
        yield record
        record = following


def refuse_tables_side_by_side(grid: Grid, names: Sequence[str]) -> None:
    """`names` has an empty name for each empty column. Groups of columns that end apart are two tables."""
    columns = iter(grid.columns)
    groups = [[next(columns) for _ in run] for named, run in groupby(names, bool) if named]
    if len(groups) < 2 or min(map(len, groups)) < 2:
        return
    filled = [[not all(map(is_blank, cells)) for cells in zip(*group, strict=True)] for group in groups]
    for rows in filled:
        if any(rows) and not all(rows) and rows == sorted(rows, reverse=True):
            raise SuiteError(
                f"{grid.place(rows.index(False))}: the columns on one side of an empty column end here, so "
                "there seem to be two tables side by side.\nGive each table its own file or sheet, or "
                "remove the empty column if they are one."
            )


def _may_start_a_table(header: Row, above: Sequence[Row], cells: Row, following: Row) -> bool:
    """A title or a header is told from data by where it and the next row have figures."""
    texts, figures = _texts(cells), _figures(cells)
    if any(texts.get(at, "").casefold() == name.casefold() for at, name in _texts(header).items()):
        return True
    usual = set().union(*map(_figures, above))
    if figures or any(texts.items() & _texts(row).items() for row in above):
        return False
    # Among nothing but words, any row of new values could be a header.
    return not usual or len(texts) == 1 or bool(usual & texts.keys()) or _figures(following) != usual


def _texts(cells: Row) -> dict[int, str]:
    texts = {at: str(cell).strip() for at, cell in enumerate(cells) if not is_blank(cell)}
    return {at: text for at, text in texts.items() if not NO_VALUE.fullmatch(text)}


def _figures(cells: Row) -> set[int]:
    return {at for at, text in _texts(cells).items() if parse_number(text) or parse_date(text)}
