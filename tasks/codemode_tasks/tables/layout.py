"""Finds the one table in the rows of a file. Totals and second tables are refused."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, groupby, islice
from typing import Any

from codemode_tasks.errors import SuiteError
from codemode_tasks.tables.notation import iso_text, parse_date, parse_number
from codemode_tasks.tables.table import NO_VALUE, Grid, Record, TableFile, collect, is_blank

_ROWS_COMPARED = 20

Row = Sequence[Any]

_SAMPLE_ROWS = 50
_YEAR = re.compile(r"(19|20)[0-9]{2}")

_TOTAL = re.compile("totals?|totale|totaal|sum|summe|gesamt|gesamtsumme|somme|suma|average|итого|合計|合计")
_WORD = rf"(?:grand |sub-? ?)?(?:{_TOTAL.pattern})"
_LABEL = re.compile(rf"\W*{_WORD}\W*", re.IGNORECASE)
_PART_LABEL = re.compile(rf"\W*{_WORD}\b.*|.*\b{_WORD}\W*", re.IGNORECASE)
_LABEL_COLUMNS = 3
_LABELS_CHECKED = 10


def lay_out(source: str, unit: str, records: Iterable[Record], settings: TableFile) -> Grid:
    """The grid of a file's rows, under the names in its header."""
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
        body = _refuse_second_table(f"{source} {unit}", header, body, after_blanks, settings.footer_rows or 0)
    grid = collect(source, unit, [name for name in names if name], _fitted(source, unit, names, header, body))
    _refuse_tables_side_by_side(grid, names)
    return grid


def check_no_totals(grid: Grid, dropped: int) -> None:
    """Refuses a row of totals or a note. `footer_rows` has already taken `dropped` rows off the end."""
    count = len(grid.numbers)
    if count < 2 or len(grid.names) < 2:
        return
    suspects = [row for row, label in _labelled(grid) if _is_labelled_total(grid, row, label)]
    if not suspects and (_is_note(grid, count - 1) or _is_bare_total(grid, count - 1)):
        suspects = [count - 1]
    if not suspects:
        return
    row = min(suspects)
    shown = ", ".join(str(cell).strip() for cell in _cells(grid, row) if not is_blank(cell))[:60]
    fix = "Remove such rows from the file"
    if count - row <= 3 and max(suspects) - row == len(suspects) - 1:
        fix = f"Set `footer_rows: {dropped + count - row}` for this table to leave it out"
    raise SuiteError(
        f"{grid.place(row)} looks like a total or a note, not data: {shown!r}.\n"
        f"{fix}, or set `footer_rows: 0` if every row is data."
    )


def filled_rows(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if not all(map(is_blank, record[1])))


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


def _cells(grid: Grid, row: int) -> list[Any]:
    return [column[row] for column in grid.columns]


def _labelled(grid: Grid) -> list[tuple[int, str]]:
    found: dict[int, str] = {}
    last = len(grid.numbers) - 1
    for column in grid.columns[:_LABEL_COLUMNS]:
        likely = {cell for cell in set(column) if type(cell) is str and _TOTAL.search(cell.lower())}
        labels = {cell for cell in likely if len(cell) < 60 and _PART_LABEL.fullmatch(cell)}
        rows = (row for row, cell in enumerate(column) if cell in labels) if labels else ()
        found |= {row: column[row] for row in islice(rows, _LABELS_CHECKED)}
    for cell in _cells(grid, last):
        if isinstance(cell, str) and _PART_LABEL.fullmatch(cell[:60]):
            found[last] = cell
    return list(found.items())


def _is_labelled_total(grid: Grid, row: int, label: str) -> bool:
    last = row == len(grid.numbers) - 1
    if _LABEL.fullmatch(label):
        leads = next(cell for cell in _cells(grid, row) if not is_blank(cell)) == label
        if (last and leads) or _has_odd_blank(grid, row):
            return True
    elif last and _has_odd_blank(grid, row):
        return True
    return any(_sums_rows_above(column, row) for column in grid.columns[1:])


def _is_note(grid: Grid, row: int) -> bool:
    filled = [cell for cell in _cells(grid, row) if not is_blank(cell)]
    set_apart = grid.numbers[row] - grid.numbers[row - 1] > 1
    return (
        len(filled) == 1
        and _has_odd_blank(grid, row)
        and (set_apart or len(grid.names) > 2 or ":" in str(filled[0]))
    )


def _is_bare_total(grid: Grid, row: int) -> bool:
    """Whether the row is a total with no label. Its sum must be unlikely to match by chance."""
    odd_blank = _has_odd_blank(grid, row)
    for column in grid.columns:
        total = _number(column[row])
        telling = total is not None and (odd_blank or (row >= 3 and abs(total) >= 20))
        if telling and _sums_rows_above(column, row, whole=True):
            return True
    return False


def _has_odd_blank(grid: Grid, row: int) -> bool:
    return any(
        is_blank(column[row]) and not any(map(is_blank, column[max(0, row - 20) : row]))
        for column in grid.columns
    )


def _sums_rows_above(column: list[Any], row: int, *, whole: bool = False) -> bool:
    """Whether the cell is the sum of a run of two or more cells just above it, or with `whole`, of all."""
    total = _number(column[row])
    if not total:
        return False
    running, terms, signed = 0.0, 0, total < 0
    for above in range(row - 1, -1, -1):
        number = _number(column[above]) or 0
        running, terms, signed = running + number, terms + bool(number), signed or number < 0
        if terms >= 2 and (above == 0 or not whole) and math.isclose(running, total, abs_tol=0.006):
            return True
        if row - above > 1_000 and running > total + 1 and not signed:
            break
    return False


def _number(cell: Any) -> float | None:
    if type(cell) in (int, float):
        return float(cell)
    written = parse_number(cell.strip()) if isinstance(cell, str) else None
    return next(iter(written.readings.values())) if written else None


def _refuse_second_table(
    place: str, header: Row, rows: Iterator[Record], after_blanks: set[int], footer_rows: int
) -> Iterator[Record]:
    """The rows, unless one starts a second table. `after_blanks` numbers those below a blank row."""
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


def _refuse_tables_side_by_side(grid: Grid, names: Sequence[str]) -> None:
    """Refuses groups of columns that end apart. `names` has an empty name for each empty column."""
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
    """Whether the row may be a title or a header, by where it and the next row have figures."""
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
