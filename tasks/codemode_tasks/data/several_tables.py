"""Refuses a second table below or beside the first, since its cells would be counted as the first one's."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from typing import Any

from codemode_tasks.data.dates import parse_date
from codemode_tasks.data.grid import NO_VALUE, Grid, Record, is_blank
from codemode_tasks.data.numbers import parse_number
from codemode_tasks.errors import SuiteError

_ROWS_COMPARED = 20
_GAPS_CHECKED = 200

Row = Sequence[Any]


def refuse_second_table(
    place: str, header: Row, rows: Iterator[Record], gaps: Mapping[int, int], dropped: int, notes: list[str]
) -> Iterator[Record]:
    """Passes the rows on. `gaps` counts the blank rows before a row, and `dropped` is `footer_rows`."""
    above: deque[Row] = deque(maxlen=_ROWS_COMPARED)
    ahead: deque[Record] = deque()
    usual_gap, checked = None, 0
    while record := ahead.popleft() if ahead else next(rows, None):
        number, cells = record
        gap = gaps.get(number, 0)
        if above and gap and gap != usual_gap and checked < _GAPS_CHECKED and cells != header:
            checked += 1
            ahead.extend(islice(rows, 2 - len(ahead)))
            below = [row for _, row in ahead]
            # In a table of nothing but words, no cell tells a header from a row.
            only_words = checked == 1 and len(above) > 1 and bool(below) and _only_words(above, cells)
            if (below and _starts_a_table(header, above, cells, below)) or (only_words and gap > 1):
                left = 1 + sum(1 for _ in chain(ahead, rows))
                raise SuiteError(
                    f"{place} {number} looks like the start of a second table: {_shown(cells)!r}.\n"
                    f"Give each table its own file or sheet, or set `footer_rows: {dropped + left}` for this "
                    "table to read only the first, or `footer_rows: 0` if every row is data."
                )
            if only_words:
                notes.append(
                    f"{place} {number} follows a blank row and is read as data: {_shown(cells)!r}. If it "
                    "starts a second table, move that table; if not, set `footer_rows: 0` for this one."
                )
        # A file with a blank line after every row has no gap that stands out.
        usual_gap = gap
        if cells != header:
            above.append(cells)
        yield record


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


def _starts_a_table(header: Row, above: Sequence[Row], cells: Row, below: Sequence[Row]) -> bool:
    for index, name in enumerate(header):
        before = {_style(row, index) for row in above} - {"no value"}
        here, after = _style(cells, index), {_style(row, index) for row in below}
        if not before or is_blank(name):
            continue
        is_word = here not in ("figure", "blank", "no value")
        named_alike = str(name).strip().casefold() == str(_cell(cells, index)).strip().casefold()
        styled_alike = (
            len(above) > 1 and len(before) == 1 and here == _style(header, index) and here not in before
        )
        if is_word and (named_alike or before - {"blank"} == {"figure"} or styled_alike):
            return True
        if is_word and "figure" not in before and after == {"figure"}:
            return True
        # A title fills one cell, and a narrower table leaves a column empty from here on.
        is_title = sum(not is_blank(cell) for cell in cells) == 1 and _style(cells, 0) != "figure"
        if (
            here == "blank"
            and "blank" not in before
            and (is_title or after == {"blank"})
            and _no_figures(cells)
        ):
            return True
    return False


def _only_words(above: Sequence[Row], cells: Row) -> bool:
    """Whether no row has a figure, and this row repeats no value from above."""
    repeats = any(not is_blank(c) and c == _cell(row, at) for row in above for at, c in enumerate(cells))
    return not repeats and all(map(_no_figures, (*above, cells)))


def _no_figures(cells: Row) -> bool:
    return all(_style(cells, index) != "figure" for index in range(len(cells)))


def _style(cells: Row, index: int) -> str:
    cell = _cell(cells, index)
    if is_blank(cell):
        return "blank"
    text = str(cell).strip()
    if not isinstance(cell, str) or parse_number(text) or parse_date(text):
        return "figure"
    if NO_VALUE.fullmatch(text):
        return "no value"
    return "lower case" if text.islower() else "capitals" if text.isupper() else "mixed case"


def _cell(cells: Row, index: int) -> Any:
    return cells[index] if index < len(cells) else None


def _shown(cells: Row) -> str:
    return ", ".join(str(cell).strip() for cell in cells if not is_blank(cell))[:60]
