"""Find the rows in a reply, and judge them against an expected table."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from codemode_tasks.scoring import lists, values
from codemode_tasks.scoring.lists import markdown_table, pair_up
from codemode_tasks.scoring.passage import BULLET, spellings
from codemode_tasks.scoring.values import Scorable

Fits = Callable[[str, Any, Scorable], bool]
_BLANKS = {"", "null", "none", "nan", "n/a", "-", "\u2013", "\u2014"}
_NUMERIC = re.compile(r"\W{0,3}\d[\d.,]*%?\W*")
_BETWEEN_ROWS = (r"\n", r";\s*", r",\s+")
_BETWEEN_CELLS = (r"\s*\|\s*", "\t", r",\s+", ",", r":\s+", r"\s[-\u2013\u2014=]\s", r"\s\((?=[^()]*\)\.?$)")


@dataclass(frozen=True)
class Rows:
    cells: list[list[Any]]
    names: Sequence[str] = ()


def states_table(text: str, expected: list[list[Any]], task: Scorable, fits: Fits = values.states) -> bool:
    def same(given: Sequence[Any], wanted: Sequence[Any]) -> bool:
        return all(_states_cell(cell, one, task, fits) for cell, one in zip(given, wanted, strict=True))

    def in_order(rows: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
        return rows if task.ordered else sorted(rows, key=lambda row: list(map(_sort_key, row)))

    # The names are those of the first of several alternatives, which may differ in width.
    columns = task.columns if len(task.columns) == len(expected[0]) else ()
    for rows in (*structured_rows(text, task.question), *_plain_rows(text, task.question)):
        cells, names = rows.cells, rows.names
        if len(cells) > len(expected) and _is_header(cells[0], columns):
            names, *cells = cells
        if len(cells) != len(expected) or {len(row) for row in cells} != {len(expected[0])}:
            continue
        for places in _column_orders(Rows(cells, names), expected, columns):
            given = [[row[place] for place in places] for row in cells]
            if pair_up(in_order(given), in_order(expected), same, ordered=task.ordered):
                return True
    return False


def _is_header(row: Sequence[Any], columns: Sequence[str]) -> bool:
    """Whether the row names the columns. The question gives a column with no name its number."""
    asked = [name or f"column {place}" for place, name in enumerate(columns, start=1)]
    return sorted(_names(row)) == sorted(_names(asked))


def only_column(text: str, question: str) -> list[Any] | None:
    """The cells of rows that have one each, which is how a query gives a list or a single value."""
    found = (rows.cells for rows in structured_rows(text, question))
    return next(([row[0] for row in cells] for cells in found if {len(row) for row in cells} == {1}), None)


def structured_rows(text: str, question: str) -> Iterator[Rows]:
    """The readings of a Markdown table, or of JSON, that the words around it leave standing."""
    if table := markdown_table(text):
        if lists.stands_alone(table.before, table.after, question):
            rows = [list(row) for row in table.rows]
            # A number that the question doesn't name is no heading, so the top line is a row too.
            is_row = any(_NUMERIC.fullmatch(cell) and cell not in question for cell in table.header)
            yield Rows([list(table.header), *rows]) if is_row else Rows(rows, table.header)
        return
    opening = re.search(r"(?m)[\[{]|^\(", text)
    if opening is None:
        return
    for stop in {max(map(text.rfind, closers)) + 1 for closers in ("]}", "]})")}:
        body = text[opening.start() : stop]
        if lists.stands_alone(text[: opening.start()], text[stop:], question):
            # Rows may also come one to a line, with no brackets around them all.
            value = lists.literal(body) or lists.literal("[" + re.sub(r"(?<=[\]})])\n", ",", body) + "]")
            yield from _rows_of(value)


def _rows_of(value: Any) -> Iterator[Rows]:
    if isinstance(value, dict):
        if isinstance(value.get("rows"), list) and isinstance(value.get("columns"), list):
            yield from (Rows(rows.cells, value["columns"]) for rows in _rows_of(value["rows"]))
        yield Rows([list(value.values())], list(value))
        yield Rows([[key, *(one if isinstance(one, list) else [one])] for key, one in value.items()])
    elif isinstance(value, list | tuple | set) and (rows := list(value)):
        if all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
            yield Rows([[row[name] for name in rows[0]] for row in rows], list(rows[0]))
            if len(rows) == 1:
                yield from _rows_of(rows[0])
        elif all(isinstance(row, list | tuple) for row in rows):
            yield Rows([list(row) for row in rows])
        else:
            yield Rows([rows])


def _plain_rows(text: str, question: str) -> Iterator[Rows]:
    """Rows such as "Oslo: 3", on a line each or in one."""
    for body in lists.bodies(text, question):
        for between_rows in _BETWEEN_ROWS:
            lines = [
                BULLET.sub("", line).strip(" |") for line in re.split(between_rows, body) if line.strip()
            ]
            for between_cells in _BETWEEN_CELLS:
                if lines and re.search(between_cells, lines[0]):
                    yield Rows([list(re.split(between_cells, line)) for line in lines])


def _column_orders(rows: Rows, expected: Sequence[Sequence[Any]], columns: Sequence[str]) -> list[list[int]]:
    """Where each expected column may stand. Two columns of numbers differ only by name or place."""
    given, wanted, width = _names(rows.names), _names(columns), len(expected[0])
    places = list(range(width))
    named = {wanted.index(name): place for place, name in enumerate(given) if name and name in wanted}
    if len(set(given)) < len(given) or len(set(wanted) - {""}) < len(list(filter(None, wanted))):
        named = {}
    free = [place for place in places if place not in named.values()]
    missing = [column for column in places if column not in named]
    by_place = dict(zip(missing, free, strict=False))
    by_kind = dict(zip(_texts_first(missing, expected), _texts_first(free, rows.cells), strict=False))
    orders = [[(found | named)[column] for column in places] for found in (by_place, by_kind)]
    return orders[:1] if orders[0] == orders[1] else orders


def _texts_first(places: list[int], rows: Sequence[Sequence[Any]]) -> list[int]:
    def holds_numbers(place: int) -> bool:
        return all(_is_blank(row[place]) or _NUMERIC.fullmatch(str(row[place])) for row in rows)

    return sorted(places, key=holds_numbers)


def _names(names: Sequence[Any]) -> list[str]:
    return [re.sub(r"[\W_]", "", str(name)).casefold() for name in names]


def _is_blank(cell: Any) -> bool:
    return str(cell).strip(" *`").casefold() in _BLANKS


def _sort_key(cell: Any) -> Any:
    return lists.sort_key("" if _is_blank(cell) else cell)


def _states_cell(cell: Any, expected: Any, task: Scorable, fits: Fits) -> bool:
    if expected is None or expected == "":
        return _is_blank(cell)
    if isinstance(cell, bool) and expected in (0, 1):
        return bool(cell == expected)
    if isinstance(cell, list | tuple | dict):
        return False
    return any(fits(text, expected, task) for text in spellings(str(cell)))
