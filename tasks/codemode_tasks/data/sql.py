"""Runs one read-only statement on a SQLite connection, within limits."""

import math
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codemode_tasks.data.grid import blob_text
from codemode_tasks.data.table import Cell, Column, ColumnType, Table
from codemode_tasks.errors import SuiteError

MAX_SECONDS = 30.0
MAX_RESULT_CELLS = 1_000_000
MAX_RESULT_CHARACTERS = 50_000_000
MAX_VALUE_BYTES = 10_000_000

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_TOKEN = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)|"(?P<name>(?:[^"]|"")*)\"""", re.DOTALL
)
_NOT_A_QUERY = "The SQL must be one SELECT statement, which only reads."


@dataclass(frozen=True)
class Result:
    names: list[str]
    rows: list[tuple[Any, ...]]
    tables_read: set[str]


def quoted(name: str) -> str:
    """SQLite takes an unknown "name" for a string, but never an unknown `name`."""
    return "`" + name.replace("`", "``") + "`"


def run_select(connection: sqlite3.Connection, sql: str, parameters: Mapping[str, Cell]) -> Result:
    """Raises SuiteError past a limit or for anything but a query, and sqlite3.Error for a faulty one."""
    tables_read: set[str] = set()
    denied: list[int] = []

    def authorize(action: int, table: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and table:
            tables_read.add(table)
        # SQLite reports an update of its schema when it first sets up json_each; nothing is written.
        if action in _READING or (action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"):
            return sqlite3.SQLITE_OK
        denied.append(action)
        return sqlite3.SQLITE_DENY

    deadline = time.monotonic() + MAX_SECONDS
    longest = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    connection.set_authorizer(authorize)
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    cursor = connection.cursor()
    try:
        cursor.execute(_TOKEN.sub(_requote, sql), dict(parameters))
        if cursor.description is None:
            raise SuiteError(_NOT_A_QUERY)
        return Result([column[0] for column in cursor.description], _fetch(cursor), tables_read)
    except sqlite3.Error as error:
        if denied or "one statement" in str(error):
            raise SuiteError(_NOT_A_QUERY) from None
        if str(error) != "interrupted":
            raise
        if time.monotonic() <= deadline:
            # The progress handler swallows the exception of a Ctrl-C.
            raise KeyboardInterrupt from None
        raise SuiteError(
            f"The SQL ran for over {MAX_SECONDS:g} s. Check that each join has a condition."
        ) from None
    except (OverflowError, ValueError) as error:
        raise SuiteError(f"The SQL or one of its parameters can't be used: {error}.") from None
    finally:
        cursor.close()
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(None)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)


def as_table(result: Result) -> Table:
    columns, cells = [], []
    for index, name in enumerate(result.names):
        kind, values = _one_type(name, [row[index] for row in result.rows])
        columns.append(Column(name, kind))
        cells.append(values)
    return Table(tuple(columns), list(zip(*cells, strict=True)))


def same_rows(first: Result, second: Result, *, ordered: bool = False) -> bool:
    def plain(cell: Any) -> Any:
        if isinstance(cell, float):
            return float(f"{cell:.12g}")  # A sum's last digits depend on the order of its rows.
        return blob_text(cell) if isinstance(cell, bytes) else cell

    a, b = ([tuple(map(plain, row)) for row in result.rows] for result in (first, second))
    return a == b if ordered else Counter(a) == Counter(b)


def _requote(token: re.Match[str]) -> str:
    return token[0] if token["name"] is None else quoted(token["name"].replace('""', '"'))


def _fetch(cursor: sqlite3.Cursor) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    characters = 0
    for row in cursor:
        rows.append(row)
        characters += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
        if len(rows) * len(row) > MAX_RESULT_CELLS or characters > MAX_RESULT_CHARACTERS:
            raise SuiteError(
                f"The SQL returns over {MAX_RESULT_CELLS:,} values or {MAX_RESULT_CHARACTERS:,} characters. "
                "Aggregate the rows, or add a LIMIT."
            )
    return rows


def _one_type(name: str, values: Sequence[Any]) -> tuple[ColumnType, Sequence[Cell]]:
    kinds = {type(value) for value in values if value is not None}
    if bytes in kinds:
        raise SuiteError(f"The SQL returns a BLOB in {name!r}. Select a number or a text.")
    if any(isinstance(value, float) and not math.isfinite(value) for value in values):
        raise SuiteError(f"The SQL returns an infinite number in {name!r}. Check its arithmetic.")
    if kinds == {int}:
        return "int", values
    if kinds and str not in kinds:
        return "float", [None if value is None else float(value) for value in values]
    return "text", [None if value is None else str(value) for value in values]
