"""Runs read-only statements within limits, and opens a user's SQLite file, which is only ever read."""

import hashlib
import math
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codemode_tasks.errors import SuiteError
from codemode_tasks.tables.columns import typed_table
from codemode_tasks.tables.table import Cell, Column, ColumnType, Grid, Table, TableFile, blob_text, collect
from codemode_tasks.user_files import check_file

MAX_SECONDS = 30.0
MAX_RESULT_CELLS = 1_000_000
MAX_RESULT_CHARACTERS = 50_000_000
MAX_VALUE_BYTES = 10_000_000

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_TOKEN = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)|"(?P<name>(?:[^"]|"")*)\"""", re.DOTALL
)
_NOT_A_QUERY = "The SQL must be one SELECT statement, which only reads."

_NAMES = """
    SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'
    ORDER BY name
"""
_INDEXED = """
    SELECT name FROM pragma_table_info(:table) WHERE pk = 1
    UNION SELECT part.name FROM pragma_index_list(:table) AS list, pragma_index_info(list.name) AS part
    WHERE part.seqno = 0 AND part.name IS NOT NULL
"""


@dataclass(frozen=True)
class Result:
    names: list[str]
    rows: list[tuple[Any, ...]]
    tables_read: set[str]


def run_select(connection: sqlite3.Connection, sql: str, parameters: Mapping[str, Cell]) -> Result:
    """A query's result. Raises `SuiteError` past a limit or for no query, `sqlite3.Error` for a bad one."""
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


def quoted(name: str) -> str:
    """A name in backticks, since SQLite takes an unknown "name" for a string, but never an unknown `name`."""
    return "`" + name.replace("`", "``") + "`"


class SqliteFile:
    def __init__(self, path: Path) -> None:
        check_file(path)
        self._path = path.resolve()
        self._log = self._path.with_name(f"{self._path.name}-wal")
        self._opened_as = self._fingerprint()
        self._doubts: dict[str, dict[str, str]] = {}
        with self._path.open("rb") as file:
            uses_log = file.read(20)[18:] == b"\2\2"
        # With no log to replay, `immutable` keeps SQLite from creating -wal and -shm files beside it.
        mode = "immutable=1" if uses_log and not self._log.exists() else "mode=ro"
        with self._reading():
            self._connection = sqlite3.connect(
                f"{self._path.as_uri()}?{mode}", uri=True, check_same_thread=False, cached_statements=0
            )
            self.names = [name for (name,) in self._connection.execute(_NAMES)]
            # The inner tables of a full-text index. An older SQLite answers with nothing.
            inner = {row[1] for row in self._connection.execute("PRAGMA table_list") if row[2] == "shadow"}
        self.names = [name for name in self.names if name not in inner]
        if not self.names:
            self.close()
            raise SuiteError(f"{path.name} has no tables. Name a SQLite file that has some.")

    def table(self, name: str) -> Table:
        grid = self.grid(name)
        self._doubts[name.casefold()] = dict(self._doubtful_columns(name, grid))
        grid.advice = f"list the table as `tables: {{{name}: {{path: {self._path.name}, %s}}}}`"
        return typed_table(grid, TableFile(path=self._path.name))

    def grid(self, name: str) -> Grid:
        with self._reading(f", table {name}"):
            declared = self._connection.execute("SELECT name, type FROM pragma_table_xinfo(?)", [name])
            types = {column: kind.upper() for column, kind in declared}
            cursor = self._connection.execute(f"SELECT * FROM {quoted(name)}")
            names = [column[0] for column in cursor.description]
            grid = collect(f"{self._path.name}, table {name},", "row", names, enumerate(cursor, start=1))
        for column in names:
            kind = types.get(column, "")
            if "INT" in kind:
                grid.declared[column] = "int"
            elif any(word in kind for word in ("CHAR", "CLOB", "TEXT")):
                grid.declared[column] = "text"
            elif any(word in kind for word in ("REAL", "FLOA", "DOUB", "NUM", "DEC")):
                grid.declared[column] = "float"
        grid.verbatim = True
        return grid

    def indexed_columns(self, name: str) -> list[str]:
        with self._reading():
            return [column for (column,) in self._connection.execute(_INDEXED, {"table": name})]

    def confirm(self, sql: str, parameters: Mapping[str, Cell], result: Result) -> None:
        """Refuses a result that rests on something of the file that its `Table`s don't carry."""
        doubts = [
            doubt
            for table in sorted(result.tables_read)
            for column, doubt in self._doubts.get(table.casefold(), {}).items()
            if column.casefold() in sql.casefold() or "natural" in sql.lower()
        ]
        if any(word in sql.lower() for word in ("rowid", "sqlite_master", "sqlite_schema")):
            doubts.append("the tools see no rowid and no schema table. Use the tables' own columns")
        if not doubts:
            return
        with self._reading():
            in_file = run_select(self._connection, sql, parameters)
        if not same_rows(in_file, result):
            raise SuiteError(
                f"The SQL gives one result in {self._path.name} and another on what the tools see: "
                f"{doubts[0]}."
            )

    def digest(self) -> str:
        digest = hashlib.sha256()
        with self._reading():
            for path in (self._path, self._log):
                if path.exists() and path.stat().st_size:
                    with path.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def close(self) -> None:
        self._connection.close()

    def _doubtful_columns(self, table: str, grid: Grid) -> Iterator[tuple[str, str]]:
        for name, cells in zip(grid.names, grid.columns, strict=True):
            if bytes in map(type, cells):
                yield name, f"{table}.{name} holds BLOBs, which they see as text. Ask about other columns"
            # A compound SELECT drops duplicates by the collation of its first column.
            probe = f"SELECT {quoted(name)} FROM {quoted(table)} WHERE 0 UNION VALUES ('a'), ('A'), ('a ')"
            try:
                exact = len(self._connection.execute(probe).fetchall()) == 3
            except sqlite3.OperationalError:
                continue  # An application's own collation: there is nothing here to compare with.
            if not exact:
                fix = "Say which you mean with COLLATE NOCASE or COLLATE BINARY"
                yield name, f"{table}.{name} has a collation such as NOCASE, and the tools have none. {fix}"

    def _fingerprint(self) -> list[tuple[int, int]]:
        statuses = [path.stat() for path in (self._path, self._log) if path.exists()]
        return [(status.st_size, status.st_mtime_ns) for status in statuses if status.st_size]

    @contextmanager
    def _reading(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            fix = (
                "Put table files under `tables:`." if "not a database" in str(error) else "Mend a copy of it."
            )
            if "locked" in str(error):
                fix = "Close the program that is writing to it, or use a copy."
            raise SuiteError(f"{self._path.name}{place} can't be read: {str(error)[:200]}. {fix}") from None
        # Tables load at different times, and must all be of one state of the data.
        if self._fingerprint() != self._opened_as:
            raise SuiteError(f"{self._path.name} changed while in use. Use a copy that nothing writes to.")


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
