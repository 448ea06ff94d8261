"""Refuses rows that sum up or annotate a table, since they would be counted as data."""

import math
import re
from itertools import islice
from typing import Any

from codemode_tasks.data.grid import Grid, is_blank
from codemode_tasks.data.numbers import parse_number
from codemode_tasks.errors import SuiteError

_TOTAL = re.compile("totals?|totale|totaal|sum|summe|gesamt|gesamtsumme|somme|suma|average|итого|合計|合计")
_WORD = rf"(?:grand |sub-? ?)?(?:{_TOTAL.pattern})"
_LABEL = re.compile(rf"\W*{_WORD}\W*", re.IGNORECASE)
_PART_LABEL = re.compile(rf"\W*{_WORD}\b.*|.*\b{_WORD}\W*", re.IGNORECASE)
_LABEL_COLUMNS = 3
_LABELS_CHECKED = 10


def check_no_totals(grid: Grid, dropped: int) -> None:
    """`dropped` is the number of rows that `footer_rows` has already taken off the end."""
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
    """With no label, the sum must be unlikely to match by chance."""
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
