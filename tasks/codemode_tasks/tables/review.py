"""Reviews a user's query once it has run, by running variants of it and comparing their results."""

import sqlite3
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from codemode_tasks.tables.doubts import Doubts
from codemode_tasks.tables.sqlite import Result, run_select, same_rows
from codemode_tasks.tables.statement import Change, Node, Source, Statement, call, function_name
from codemode_tasks.tables.table import Cell, Table

_TIE = (
    "rows tie where the SQL ranks or cuts them, so the expected answer is one of several that are right. "
    "Ask a question with one answer, or break the tie in both the question and the ORDER BY."
)
_UNCHECKED = (
    "the SQL ran, but couldn't be checked for ties or misread texts. Read its answer in `harness check`."
)


class Reviewer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._kinds: dict[Source, str | None] = {}
        # A template runs one query many times in a row, so the latest analysis is kept.
        self._latest: dict[str, tuple[Statement, Doubts, _Ties]] = {}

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
        """The warnings about a result. Raises `SuiteError` for one that rests on a misreading."""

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
                self._latest = {sql: (statement, doubts, _Ties(statement, self._connection))}
            statement, doubts, tie_finder = self._latest[sql]
            doubts.check(parameters, changes_result)
            return (_TIE,) if ties and tie_finder.decide(changes_result, ordered=ordered) else ()
        except (SqlglotError, sqlite3.Error, RecursionError):
            return (_UNCHECKED,)


class _Ties:
    """Finds whether ties decide a result, by running the query with them broken each way."""

    def __init__(self, statement: Statement, connection: sqlite3.Connection) -> None:
        self._statement = statement
        self._connection = connection
        self._queries: dict[bool, list[str]] = {}

    def decide(self, changes_result: Callable[[str], bool], *, ordered: bool) -> bool:
        """Whether ties decide the result. With `ordered`, the order of its rows is a part of it."""
        if ordered not in self._queries:
            self._queries[ordered] = [sql for down in (False, True) if (sql := self._broken(down, ordered))]
        arrivals = count()
        self._connection.create_function("arrival", 0, lambda: next(arrivals))
        self._connection.create_function("without_noise", 1, _without_noise)
        return any(map(changes_result, self._queries[ordered]))

    def _broken(self, down: bool, ordered: bool) -> str | None:
        statement = self._statement
        # Sorting a recursive query that only its LIMIT ends would never finish.
        is_recursive = any(clause.recursive for clause in statement.each(exp.With))
        cut = [
            query
            for query in statement.each(exp.Select, exp.SetOperation)
            if query.args.get("limit") or (ordered and query.parent is None and query.args.get("order"))
            if query.args.get("order") or not is_recursive
        ]
        windows = [
            window
            for window in statement.each(exp.Window)
            if function_name(window.this) in ("row_number", "first_value", "last_value", "nth_value", "ntile")
            if window.args.get("order")
        ]
        if not cut and not windows:
            return None
        changes: list[Change] = [(node, partial(_with_tie_breakers, down)) for node in (*cut, *windows)]
        changes += [
            (node, partial(call, "without_noise"))
            for node in statement.calls("sum", "total", "avg")
            if not isinstance(node.parent, exp.Window | exp.Filter)
        ]
        return statement.rewritten(changes)


def _with_tie_breakers(down: bool, node: Node) -> Node:
    terms = [] if isinstance(node, exp.Window) else [exp.convert(at + 1) for at in range(len(node.selects))]
    if not isinstance(node, exp.SetOperation):
        # The columns behind a `*`, and the rows of a window, have no position to sort by.
        terms.append(call("arrival"))
    own = node.args["order"].expressions if node.args.get("order") else []
    breakers = [exp.Ordered(this=term, desc=down, nulls_first=not down) for term in terms]
    node.set("order", exp.Order(expressions=[*own, *breakers]))
    return node


def _without_noise(value: Any) -> Any:
    """A sum without its last digits, in which equal ones such as 0.1 + 0.2 and 0.3 can differ."""
    return float(f"{value:.13g}") if isinstance(value, float) else value
