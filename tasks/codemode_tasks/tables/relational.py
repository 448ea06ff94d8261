"""What the table tools do, and the arithmetic tool. Missing cells behave as they do in SQL."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

from codemode_tasks.errors import ToolError, choices
from codemode_tasks.tables.table import Cell, Column, Table

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

MAX_JOIN_CELLS = 40_000_000
MAX_PAGE_CELLS = 1_000_000

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SEARCHES: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "starts_with": str.startswith,
}


def tidy(number: float) -> float:
    """Drop a float's noise, so that 0.1 + 0.2 reads 0.3."""
    return number if isinstance(number, int) else float(f"{number:.15g}")


def place(table: Table, column: str, which: str = "this") -> int:
    """A column's index. As in SQL, the letter case of its name doesn't matter."""
    for spelling in (str, str.casefold):
        for at, name in enumerate(table.names):
            if spelling(name) == spelling(column):
                return at
    raise ToolError(f"No column {column!r} in {which} table. {choices(column, table.names)}")


def values(table: Table, column: str) -> list[Any]:
    at = place(table, column)
    return [row[at] for row in table.rows if row[at] is not None]


def records(table: Table, rows: slice = slice(None)) -> list[dict[str, Any]]:
    names = table.names
    return [dict(zip(names, row, strict=True)) for row in table.rows[rows]]


def without(table: Table, hidden: Collection[str]) -> Table:
    kept = [at for at, name in enumerate(table.names) if name.casefold() not in hidden]
    if len(kept) == len(table.columns):
        return table
    rows = [tuple(row[at] for at in kept) for row in table.rows]
    return Table(tuple(table.columns[at] for at in kept), rows)


def filtered(table: Table, column: str, op: str, value: Cell) -> Table:
    at = place(table, column)
    if value is None:
        if op not in ("=", "!="):
            raise ToolError(f"null works only with = and !=. Give {op} a value.")
        return Table(table.columns, [row for row in table.rows if (row[at] is None) == (op == "=")])
    present = (row for row in table.rows if row[at] is not None)
    if op in _SEARCHES:
        search, text = _SEARCHES[op], _as_text(value).casefold()
        return Table(table.columns, [row for row in present if search(str(row[at]).casefold(), text)])
    compare = _COMPARISONS[op]
    wanted = _as_text(value) if table.columns[at].type == "text" else _as_number(value, column)
    return Table(table.columns, [row for row in present if compare(row[at], wanted)])


def total(table: Table, column: str) -> float:
    _require_numbers(table, column)
    return _sum(values(table, column))


def joined(left: Table, right: Table, left_on: str, right_on: str) -> Table:
    left_at, right_at = _keys(left, right, left_on, right_on)
    cut = left_on.casefold() == right_on.casefold()
    kept = [at for at in range(len(right.columns)) if at != right_at or not cut]
    columns = list(left.columns)
    for at in kept:
        name = right.columns[at].name
        while any(column.name.casefold() == name.casefold() for column in columns):
            name = f"right_{name}"
        columns.append(Column(name, right.columns[at].type))
    pairs: dict[Cell, list[tuple[Cell, ...]]] = defaultdict(list)
    for row in right.rows:
        if row[right_at] is not None:
            pairs[row[right_at]].append(row)
    size = sum(len(pairs.get(row[left_at], ())) for row in left.rows)
    if size * len(columns) > MAX_JOIN_CELLS:
        raise ToolError(f"This join would make {size} rows, too many. Filter first, or join on an id.")
    rows = [
        row + other[:right_at] + other[right_at + 1 :] if cut else row + other
        for row in left.rows
        for other in pairs.get(row[left_at], ())
    ]
    return Table(tuple(columns), rows)


def unmatched(left: Table, right: Table, left_on: str, right_on: str) -> Table:
    left_at, _ = _keys(left, right, left_on, right_on)
    keys = set(values(right, right_on))
    return Table(left.columns, [row for row in left.rows if row[left_at] not in keys])


def grouped(table: Table, by: str, aggregate: str, column: str | None) -> Table:
    by_at = place(table, by)
    if column is None and aggregate != "count":
        raise ToolError(f"{aggregate} needs a column. {choices('', table.names)}")
    if column is not None and aggregate in ("sum", "avg"):
        _require_numbers(table, column)
    at = None if column is None else place(table, column)
    groups: dict[Cell, list[Any]] = {}
    for row in table.rows:
        cells = groups.setdefault(row[by_at], [])
        if (cell := 1 if at is None else row[at]) is not None:
            cells.append(cell)
    key = Column("group" if by.casefold() == "value" else by, table.columns[by_at].type)
    if at is None or aggregate == "count":
        return Table((key, Column("value", "int")), [(name, len(cells)) for name, cells in groups.items()])
    value = Column("value", "float" if aggregate == "avg" else table.columns[at].type)
    reduce = _AGGREGATES[aggregate]
    return Table((key, value), [(name, reduce(cells) if cells else None) for name, cells in groups.items()])


def ordered(table: Table, by: str, *, descending: bool) -> Table:
    """The sorted table. Missing cells come last either way, so the first row is the largest or smallest."""
    at = place(table, by)
    present: list[Any] = [row for row in table.rows if row[at] is not None]
    present.sort(key=operator.itemgetter(at), reverse=descending)
    return Table(table.columns, present + [row for row in table.rows if row[at] is None])


def _sum(numbers: Sequence[float]) -> float:
    return sum(numbers) if all(isinstance(number, int) for number in numbers) else tidy(math.fsum(numbers))


_AGGREGATES: dict[str, Callable[[list[Any]], Cell]] = {
    "sum": _sum,
    "avg": lambda numbers: tidy(_sum(numbers) / len(numbers)),
    "min": min,
    "max": max,
}


def _keys(left: Table, right: Table, left_on: str, right_on: str) -> tuple[int, int]:
    left_at, right_at = place(left, left_on, "the left"), place(right, right_on, "the right")
    if (left.columns[left_at].type == "text") != (right.columns[right_at].type == "text"):
        raise ToolError(f"Only one of {left_on!r} and {right_on!r} is text. Join columns of one type.")
    return left_at, right_at


def _require_numbers(table: Table, column: str) -> None:
    if table.columns[place(table, column)].type == "text":
        numeric = [other.name for other in table.columns if other.type != "text"]
        raise ToolError(f"Column {column!r} is text; a number column is needed. {choices(column, numeric)}")


def _as_text(value: str | float) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _as_number(value: str | float, column: str) -> float:
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.strip().lstrip("-").isdigit() else float(value)
    except ValueError:
        raise ToolError(f"Column {column!r} holds numbers, and {value!r} is none. Give a number.") from None


class Calculator:
    def calculate(self, a: float, op: Literal["+", "-", "*", "/"], b: float) -> float:
        """Do arithmetic on two numbers. Not for lists."""
        try:
            result = _OPERATORS[op](a, b)
            if math.isfinite(result):
                return tidy(result)
        except ZeroDivisionError:
            raise ToolError("Can't divide by 0. Check where b came from.") from None
        except OverflowError:
            pass
        raise ToolError("The result is too large. Use smaller numbers.")
