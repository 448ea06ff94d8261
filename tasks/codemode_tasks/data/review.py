"""Reviews a user's query once it has run, by running variants of it and comparing their results."""

import sqlite3
from collections.abc import Mapping

from sqlglot.errors import SqlglotError

from codemode_tasks.data.doubts import Doubts
from codemode_tasks.data.sql import Result, run_select, same_rows
from codemode_tasks.data.statement import Source, Statement
from codemode_tasks.data.table import Cell, Table
from codemode_tasks.data.ties import Ties

TIE = (
    "rows tie where the SQL ranks or cuts them, so the expected answer is one of several that are right. "
    "Ask a question with one answer, or break the tie in both the question and the ORDER BY."
)
UNCHECKED = (
    "the SQL ran, but couldn't be checked for ties or misread texts. Read its answer in `harness check`."
)


class Reviewer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._kinds: dict[Source, str | None] = {}
        # A template runs one query many times in a row, so the latest analysis is kept.
        self._latest: dict[str, tuple[Statement, Doubts, Ties]] = {}

    def review(
        self,
        sql: str,
        parameters: Mapping[str, Cell],
        tables: Mapping[str, Table],
        result: Result,
        *,
        ordered: bool,
        ties: bool,
    ) -> tuple[str, ...]:
        """Raises SuiteError for a result that rests on a misreading, and returns warnings."""

        def changes_result(variant: str) -> bool:
            other = run_select(self._connection, variant, parameters)
            if same_rows(other, result, ordered=ordered):
                return False
            # sqlglot may write a query back with another meaning, which is no fault of the query.
            unchanged = run_select(self._connection, statement.rewritten(), parameters)
            return not same_rows(other, unchanged, ordered=ordered)

        try:
            if sql not in self._latest:
                statement = Statement(sql, tables)
                doubts = Doubts(statement, self._connection, self._kinds)
                self._latest = {sql: (statement, doubts, Ties(statement, self._connection))}
            statement, doubts, tie_finder = self._latest[sql]
            doubts.check(parameters, changes_result)
            return (TIE,) if ties and tie_finder.decide(changes_result, ordered=ordered) else ()
        except (SqlglotError, sqlite3.Error, RecursionError):
            return (UNCHECKED,)
