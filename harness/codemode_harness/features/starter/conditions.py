"""Conditions on one column, with values taken from the data so that some rows pass."""

import calendar
import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from codemode_tasks.tables.table import Cell


def said(name: str) -> str:
    """A name for a question, marked off where it could run into the sentence."""
    return name if name.isidentifier() else f"`{name}`"


def shown(value: str | float) -> str:
    """Escaped as in the list of a column's values that the model is given."""
    return json.dumps(value, ensure_ascii=False)


def literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


@cache
def sql_name(name: str) -> str:
    """Quoted only where it must be, since people will read and edit the query."""
    quoted = '"' + name.replace('"', '""') + '"'
    if name.isascii() and name.isidentifier():
        # SQLite itself is asked whether the bare name means the column, and not a keyword or a function.
        probe = f"WITH {quoted}({quoted}) AS (SELECT 7) SELECT {name} FROM {name}"
        with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.Error):
            if connection.execute(probe).fetchall() == [(7,)]:
                return name
    return quoted


_COMMONEST = 4
_SAMPLE = 10_000


@dataclass(frozen=True)
class Condition:
    column: str
    predicate: str
    tests: tuple[tuple[str, Cell], ...]
    """The `op` and `value` of each call of filter_rows."""

    @property
    def words(self) -> str:
        return f"{said(self.column)} {self.predicate}"

    @property
    def sql(self) -> str:
        return " AND ".join(f"{sql_name(self.column)} {_comparison(*test)}" for test in self.tests)


def missing(column: str) -> Condition:
    return Condition(column, "is missing", (("=", None),))


def present(column: str) -> Condition:
    return Condition(column, "is not missing", (("!=", None),))


def on_values(column: str, counts: Counter[Any]) -> list[Condition]:
    return [Condition(column, f"is {shown(v)}", (("=", v),)) for v, _ in counts.most_common(_COMMONEST)]


def on_other_values(column: str, counts: Counter[Any], *, has_gaps: bool) -> Condition:
    [(value, _)] = counts.most_common(1)
    return Condition(
        column, f"is {'neither missing nor' if has_gaps else 'not'} {shown(value)}", (("!=", value),)
    )


def on_initials(column: str, counts: Counter[str]) -> list[Condition]:
    # SQL, the tools and people disagree on whether É starts with E.
    if not all(text[0].isascii() and text[0].isalnum() for text in counts):
        return []
    initials = Counter(text[0].upper() for text in counts if text[0].isalpha())
    return [
        Condition(column, f'starts with "{letter}" or "{letter.lower()}"', (("starts_with", letter),))
        for letter, count in initials.most_common(2)
        if 1 < count < len(counts)
    ]


def on_numbers(column: str, numbers: Sequence[float]) -> list[Condition]:
    low, middle, high = map(_rounded, _quartiles(numbers))
    found = [
        Condition(column, f"is above {middle}", ((">", middle),)),
        Condition(column, f"is at least {low}", ((">=", low),)),
        Condition(column, f"is below {high}", (("<", high),)),
        Condition(column, f"is at most {middle}", (("<=", middle),)),
    ]
    between = Condition(column, f"is from {low} to {high} inclusive", ((">=", low), ("<=", high)))
    return [*found, between] if low < high else found


def on_days(column: str, days: Sequence[str]) -> list[Condition]:
    """Only >= and < are used: they mean the same whether or not a time follows the day."""
    early, middle, late = (day[:10] for day in _quartiles(days))
    year, month = int(middle[:4]), int(middle[5:7])
    next_month = f"{year + month // 12:04}-{month % 12 + 1:02}-01"
    in_month = f"is in {calendar.month_name[month]} {year}"
    return [
        Condition(column, f"is on or after {early}", ((">=", early),)),
        Condition(column, f"is before {late}", (("<", late),)),
        Condition(column, in_month, ((">=", f"{middle[:7]}-01"), ("<", next_month))),
        Condition(column, f"is in {year}", ((">=", f"{year:04}-01-01"), ("<", f"{year + 1:04}-01-01"))),
    ]


def _quartiles(values: Sequence[Any]) -> list[Any]:
    sample = sorted(values[:: len(values) // _SAMPLE + 1])
    return [sample[len(sample) * quarter // 4] for quarter in (1, 2, 3)]


def _rounded(number: float) -> float:
    short = float(f"{number:.3g}")
    return int(short) if short.is_integer() else short


def _comparison(op: str, value: Cell) -> str:
    if value is None:
        return "IS NULL" if op == "=" else "IS NOT NULL"
    return f"LIKE {literal(f'{value}%')}" if op == "starts_with" else f"{op} {literal(value)}"
