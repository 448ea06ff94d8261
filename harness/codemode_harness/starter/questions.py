"""Starter tasks about a user's tables, each with its SQL and its plan for the built-in table tools."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache

from codemode_harness.starter.profile import Link, Profile, find_link, profile
from codemode_tasks.data.database import Database
from codemode_tasks.errors import SuiteError

Entry = dict[str, str]


def table_tasks(database: Database) -> list[Entry]:
    profiles = {name: profile(name, database.table(name)) for name in database.names}
    main = max(profiles.values(), key=lambda candidate: candidate.richness)
    entries = [*_counts(main), *_sums(main)]
    if link := find_link(main, profiles):
        entries += _joins(main, link)
    return [entry for entry in entries if _has_one_answer(database, entry["sql"])]


def _counts(main: Profile) -> Iterator[Entry]:
    table, source = main.name, _name(main.name)
    yield _entry(
        "row-count",
        "count",
        f"How many rows does {table} have?",
        f"SELECT count(*) FROM {source}",
        [f"count = count_rows(table={table!r})", "count"],
    )
    conditions = [("by-value", c.column, "=", "equal to", c.values[0]) for c in main.categories[:1]]
    if main.measure:
        conditions.append(("above", main.measure.column, ">", "above", main.measure.value))
    if main.day:
        conditions.append(("since", main.day.column, ">=", "on or after", main.day.value))
    for name, column, op, words, value in conditions:
        yield _entry(
            f"count-{name}",
            "filter",
            f"How many rows of {table} have {column} {words} {_shown(value)}?",
            f"SELECT count(*) FROM {source} WHERE {_name(column)} {op} {_literal(value)}",
            [_filter(table, column, op, value), "found['row_count']"],
        )
    for category in main.categories[-1:]:
        yield _entry(
            "distinct-values",
            "count",
            f"How many different values of {category.column} are in {table}, not counting missing ones?",
            f"SELECT count(DISTINCT {_name(category.column)}) FROM {source}",
            [f"count = count_rows(table={table!r}, distinct={category.column!r})", "count"],
        )


def _sums(main: Profile) -> Iterator[Entry]:
    if main.measure is None:
        return
    table, source, measure = main.name, _name(main.name), main.measure.column
    total = f"sum({_name(measure)})"
    yield _entry(
        "total",
        "sum",
        f"What is the sum of {measure} in {table}?",
        f"SELECT {total} FROM {source}",
        [f"total = sum_column(table={table!r}, column={measure!r})", "total"],
    )
    for category in main.categories[:1]:
        by, value = category.column, category.values[1]
        yield _entry(
            "total-by-value",
            "sum",
            f"What is the sum of {measure} over the rows of {table} whose {by} is {_shown(value)}?",
            f"SELECT {total} FROM {source} WHERE {_name(by)} = {_literal(value)}",
            [
                _filter(table, by, "=", value),
                f"total = sum_column(table=found['table'], column={measure!r})",
                "total",
            ],
        )
        # The SQL returns all who tie, and a task with several answers is then dropped.
        ranked = (
            f"SELECT {_name(by)}, rank() OVER (ORDER BY round({total}, 6) DESC) AS sum_rank FROM {source}"
        )
        key = "group" if by == "value" else by
        yield _entry(
            "top-group",
            "composed",
            f"Which {by} has the highest sum of {measure} in {table}?",
            f"SELECT {_name(by)} FROM ({ranked} GROUP BY 1) WHERE sum_rank = 1",
            [
                f"sums = group_rows(table={table!r}, by={by!r}, aggregate='sum', column={measure!r})",
                "ranked = sort_rows(table=sums['table'], by='value', descending=True)",
                "page = read_rows(table=ranked['table'], limit=1)",
                f"page['rows'][0][{key!r}]",
            ],
        )


def _joins(main: Profile, link: Link) -> Iterator[Entry]:
    other, category = link.other.name, link.other.categories[0]
    value = category.values[0]
    rows = f"rows of {main.name} whose {link.column} is that of a row of {other}"
    rows += f" with {category.column} equal to {_shown(value)}"
    source = (
        f"{_name(main.name)} AS a JOIN {_name(other)} AS b ON a.{_name(link.column)} = "
        f"b.{_name(link.other_column)} WHERE b.{_name(category.column)} = {_literal(value)}"
    )
    steps = [
        _filter(other, category.column, "=", value),
        f"pairs = join_tables(left={main.name!r}, right=found['table'], on={link.column!r}, "
        f"right_on={link.other_column!r})",
    ]
    yield _entry(
        "join-count",
        "join",
        f"What is the number of {rows}?",
        f"SELECT count(*) FROM {source}",
        [*steps, "pairs['row_count']"],
    )
    if main.measure:
        measure = main.measure.column
        yield _entry(
            "join-total",
            "join",
            f"What is the sum of {measure} over the {rows}?",
            f"SELECT sum(a.{_name(measure)}) FROM {source}",
            [*steps, f"total = sum_column(table=pairs['table'], column={measure!r})", "total"],
        )


def _has_one_answer(database: Database, sql: str) -> bool:
    try:
        rows = database.query(sql).rows
    except SuiteError:
        return False  # The query failed, as when a sum overflows or a count depends on a collation.
    return len(rows) == 1 and rows[0][0] is not None


def _entry(name: str, kind: str, question: str, sql: str, plan: list[str]) -> Entry:
    return {"id": name, "kind": kind, "question": question, "sql": sql, "plan": "\n".join(plan) + "\n"}


def _filter(table: str, column: str, op: str, value: str | float) -> str:
    return f"found = filter_rows(table={table!r}, column={column!r}, op={op!r}, value={value!r})"


def _shown(value: str | float) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


@cache
def _name(name: str) -> str:
    """A name for SQL, quoted only where it must be, since people will read and edit the query."""
    quoted = '"' + name.replace('"', '""') + '"'
    if name.isascii() and name.isidentifier():
        # SQLite itself is asked whether the bare name means the column, and not a keyword or a function.
        probe = f"WITH {quoted}({quoted}) AS (SELECT 7) SELECT {name} FROM {name}"
        with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.Error):
            if connection.execute(probe).fetchall() == [(7,)]:
                return name
    return quoted
