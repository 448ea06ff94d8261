"""A suite's tables, as the tools see them and as its SQL sees them."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.tables.reading import read_tables
from codemode_tasks.tables.sqlite import Result, SqliteFile, as_table, quoted, run_select
from codemode_tasks.tables.table import Cell, Column, Table, TableFile

if TYPE_CHECKING:
    from codemode_tasks.tables.review import Reviewer

_DECLARED = {"int": "INTEGER", "float": "REAL", "text": "TEXT"}
_DIGEST_BATCH = 10_000


class Database:
    """Tables, and SQL on a private copy of the very `Table`s that the tools get, so the two agree."""

    def __init__(self, tables: Mapping[str, Table], file: SqliteFile | None = None) -> None:
        self.names: list[str] = file.names if file else list(tables)
        self._by_folded = {name.casefold(): name for name in self.names}
        self._tables = dict(tables)
        self._file = file
        self._copy = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        self._copied: set[str] = set()
        self._lock = threading.RLock()
        self.is_generated = False
        """Whether it is a built-in suite's data. Its SQL isn't reviewed, which saves importing sqlglot."""

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls({}, SqliteFile(path))

    @classmethod
    def from_tables(cls, tables: Mapping[str, Table], *, generated: bool = False) -> Self:
        seen: dict[str, str] = {}
        for name in tables:
            if seen.setdefault(name.casefold(), name) != name:
                raise SuiteError(f"SQL can't tell table {name!r} from {seen[name.casefold()]!r}. Rename one.")
            if not name.strip() or "\0" in name or name.lower().startswith("sqlite_"):
                raise SuiteError(f"SQL doesn't allow a table named {name!r}. Rename it.")
        database = cls(tables)
        database.is_generated = generated
        return database

    @classmethod
    def from_files(cls, files: Mapping[str, TableFile], folder: Path) -> Self:
        return cls.from_tables(read_tables(files, folder))

    def columns(self, name: str) -> tuple[Column, ...]:
        """A table's columns. Their types come from the values, so this loads the table."""
        return self.table(name).columns

    def table(self, name: str) -> Table:
        known = name if name in self.names else self._by_folded.get(name.casefold())
        if known is None:
            raise SuiteError(f"There is no table {name!r}. {suggestion(name, self.names)}")
        if known not in self._tables and self._file:
            with self._lock:
                if known not in self._tables:
                    self._tables[known] = self._file.table(known)
        return self._tables[known]

    def query(self, sql: str, parameters: Mapping[str, Cell] = MappingProxyType({})) -> Table:
        return self.answer(sql, parameters, ties=False)

    def answer(
        self, sql: str, parameters: Mapping[str, Cell], *, ordered: bool = False, ties: bool = True
    ) -> Table:
        """A query's result, with `notes` for its author. A doubtful query is refused."""
        with self._lock:
            result = self._run(sql, parameters)
            notes: tuple[str, ...] = ()
            if not self.is_generated:
                tables = {
                    name: self.table(name) for name in sorted(self._copied) if name in result.tables_read
                }
                notes = self._reviewer.review(sql, parameters, tables, result, ordered=ordered, ties=ties)
            if self._file:
                self._file.confirm(sql, parameters, result)
        return replace(as_table(result), notes=notes)

    def as_held(self, text: str) -> Cell:
        """The value that the tools give for a text which the files have, but which was converted."""
        tables = [] if self._file else self._tables.values()
        columns = [(table, index, column) for table in tables for index, column in enumerate(table.columns)]
        held = {column.spellings.get(text) for _, _, column in columns} - {None}
        if len(held) != 1 or any(text in table.texts(index) for table, index, _ in columns):
            return text
        return held.pop()

    @cached_property
    def _reviewer(self) -> "Reviewer":
        from codemode_tasks.tables.review import Reviewer

        return Reviewer(self._copy)

    @cached_property
    def digest(self) -> str:
        if self._file:
            with self._lock:
                return self._file.digest()
        digest = hashlib.sha256()
        for name, table in sorted(self._tables.items()):
            digest.update(json.dumps([name, [(c.name, c.type) for c in table.columns]]).encode())
            for start in range(0, len(table.rows), _DIGEST_BATCH):
                digest.update(json.dumps(list(table.rows[start : start + _DIGEST_BATCH])).encode())
        return digest.hexdigest()

    def close(self) -> None:
        with self._lock:
            self._copy.close()
            if self._file:
                self._file.close()

    def _run(self, sql: str, parameters: Mapping[str, Cell]) -> Result:
        """Runs the SQL, copying each table when SQLite first misses it, so an unused one costs nothing."""
        while True:
            try:
                return run_select(self._copy, sql, parameters)
            except sqlite3.Error as error:
                problem, _, subject = str(error).partition(": ")
                if problem != "no such table":
                    raise SuiteError(self._explain(str(error), sql)) from None
            folded = subject.casefold()
            name = self._by_folded.get(folded) or self._by_folded.get(folded.removeprefix("main."))
            if name is None or name in self._copied:
                raise SuiteError(
                    f"The SQL names no known table: {subject}. {suggestion(subject, self.names)}"
                )
            self._copy_in(name)

    def _copy_in(self, name: str) -> None:
        table = self.table(name)
        declarations = ", ".join(f"{quoted(c.name)} {_DECLARED[c.type]}" for c in table.columns)
        slots = ", ".join("?" * len(table.columns))
        try:
            with self._copy:
                self._copy.execute("BEGIN")
                self._copy.execute(f"CREATE TABLE {quoted(name)} ({declarations})")
                self._copy.executemany(f"INSERT INTO {quoted(name)} VALUES ({slots})", table.rows)
                for number, column in enumerate(self._file.indexed_columns(name) if self._file else ()):
                    index = quoted(f"index {number} of {name}")
                    self._copy.execute(f"CREATE INDEX {index} ON {quoted(name)} ({quoted(column)})")
        except (sqlite3.Error, OverflowError, ValueError) as error:
            raise SuiteError(f"SQL can't hold the table {name!r}: {error}.") from None
        self._copied.add(name)

    def _explain(self, error: str, sql: str) -> str:
        problem, _, subject = error.partition(": ")
        if problem != "no such column":
            return f"The SQL fails: {error.rstrip('.')}. It must be in SQLite's dialect."
        named = [name for name in sorted(self._copied) if name.casefold() in sql.casefold()]
        columns = dict.fromkeys(column for name in named for column in self.table(name).names)
        bare = subject.rpartition(".")[2]
        owners = [name for name in named if bare.casefold() in map(str.casefold, self.table(name).names)]
        hint = f"{bare!r} is in {', '.join(owners)}." if owners else suggestion(bare, columns)
        if f'"{subject}"' in sql:
            hint += " For a text, use single quotes."
        return f"The SQL names no known column: {subject}. {hint}"
