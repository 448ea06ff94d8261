"""A question about tables, said in English, in SQL and as a plan of calls of the table tools."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from codemode_harness.features.starter.profile import (
    Condition,
    Link,
    Profile,
    in_prose,
    present,
    sql_name,
)
from codemode_tasks.tables import relational
from codemode_tasks.tables.table import Table


class PlanWriter:
    """A plan being written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._uses: Counter[str] = Counter()

    def call(self, name: str, tool: str, **arguments: str) -> str:
        """Add a call, whose arguments are Python source. Return its step's name, numbered if it was taken."""
        self._uses[name] += 1
        name += str(self._uses[name]) if self._uses[name] > 1 else ""
        self.lines.append(f"{name} = {tool}({', '.join(f'{k}={v}' for k, v in arguments.items())})")
        return name

    def table(self, name: str, tool: str, **arguments: str) -> str:
        return f"{self.call(name, tool, **arguments)}['table']"

    def row_count(self, table: str) -> str:
        if table.endswith("['table']"):
            return table.removesuffix("['table']") + "['row_count']"
        return self.call("count", "count_rows", table=table)


@dataclass(frozen=True)
class Match:
    """Keeps a row by the rows that it matches in another table. No row is ever repeated."""

    link: Link
    other: "Rows"
    side: Literal["parent", "some child", "no child"]

    @property
    def columns(self) -> tuple[str, str]:
        """The columns of the join: this table's, and the other's."""
        link = self.link
        return (link.column, link.key) if self.side == "parent" else (link.key, link.column)

    def words(self, verb: str) -> str:
        amount = {"parent": "a", "some child": "at least one", "no child": "no"}[self.side]
        return f"that {verb} {amount} {self.other.words(plural=False)}"

    @property
    def sql(self) -> str:
        own, theirs = map(sql_name, self.columns)
        if self.side != "no child":
            return f"{own} IN (SELECT {theirs} {self.other.sql()})"
        # One NULL in the list would make NOT IN false for every row.
        guard = [f"{theirs} IS NOT NULL"] * (self.link.column in self.link.child.with_gaps)
        return f"{own} NOT IN (SELECT {theirs} {self.other.sql(*guard)})"

    def plan(self, steps: PlanWriter, left: str) -> str:
        (own, theirs), right = self.columns, self.other.plan(steps)
        if self.side == "some child":
            right = steps.table("keys", "group_rows", table=right, by=repr(theirs), aggregate="'count'")
            theirs = _group_column(theirs)
        options = {"on": repr(own)} | ({"right_on": repr(theirs)} if theirs != own else {})
        if self.side == "no child":
            return steps.table("alone", "join_tables", left=left, right=right, **options, keep="'unmatched'")
        return steps.table("pairs", "join_tables", left=left, right=right, **options)


@dataclass(frozen=True)
class Rows:
    """The rows that a question is about."""

    source: Profile
    conditions: tuple[Condition, ...] = ()
    match: Match | None = None

    def words(self, *, plural: bool = True) -> str:
        clauses = []
        if self.conditions:
            clauses.append("where " + " and ".join(condition.words for condition in self.conditions))
        if self.match:
            clauses.append(self.match.words("match" if plural else "matches"))
        noun = "rows" if plural else "row"
        return f"{noun} of {in_prose(self.source.name)} {', and '.join(clauses)}".rstrip()

    def sql(self, *more: str) -> str:
        tests = [*(part.sql for part in (*self.conditions, self.match) if part), *more]
        return f"FROM {sql_name(self.source.name)}" + (f" WHERE {' AND '.join(tests)}" if tests else "")

    def plan(self, steps: PlanWriter) -> str:
        table = repr(self.source.name)
        for condition in self.conditions:
            for op, value in condition.tests:
                test = {"column": repr(condition.column), "op": repr(op), "value": repr(value)}
                table = steps.table("found", "filter_rows", table=table, **test)
        return self.match.plan(steps, table) if self.match else table

    @property
    def links(self) -> list[Link]:
        return [self.match.link, *self.match.other.links] if self.match else []

    @property
    def form(self) -> Hashable:
        """What is left without values, comparisons and negation. Rows of one form make one template."""
        match = self.match and (self.match.link, self.match.other.form)
        return self.source, frozenset(condition.column for condition in self.conditions), match

    def loosened(self) -> Iterator["Rows"]:
        """These rows as they would be if one part of their description were overlooked."""
        for skipped in self.conditions:
            yield replace(self, conditions=tuple(kept for kept in self.conditions if kept != skipped))
        if self.match:
            yield replace(self, match=None)
            for other in self.match.other.loosened():
                yield replace(self, match=replace(self.match, other=other))


def _group_column(by: str) -> str:
    """What group_rows calls the column that it groups by."""
    return "group" if by.casefold() == "value" else by


class Ask(ABC):
    """What a question computes from its rows. Two asks are equal if they would make one template."""

    @abstractmethod
    def words(self, rows: str) -> str: ...

    @abstractmethod
    def sql(self, rows: Rows) -> str: ...

    @abstractmethod
    def plan(self, steps: PlanWriter, table: str) -> str:
        """Add the plan's steps, and return the answer's expression."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns whose missing cells could be treated in two ways, so the question must say how."""
        return ()

    @property
    def links(self) -> tuple[Link, ...]:
        return ()

    def scores_sql(self, rows: Rows) -> str | None:
        """A query of each contender's `score`, if the answer is the winner of a ranking."""
        return None

    def complete(self, rows: Rows) -> Rows:
        """The rows that have all that this needs."""
        return replace(rows, conditions=(*rows.conditions, *map(present, self.gaps(rows))))

    def gaps(self, rows: Rows) -> list[str]:
        tested = {condition.column for condition in rows.conditions}
        return [column for column in self.needs if column in rows.source.with_gaps - tested]


@dataclass(frozen=True)
class Count(Ask):
    def words(self, rows: str) -> str:
        return f"What is the number of {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT count(*) {rows.sql()}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        return steps.row_count(table)


@dataclass(frozen=True)
class _OfColumn(Ask):
    column: str

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)


class Distinct(_OfColumn):
    def words(self, rows: str) -> str:
        return f"How many different values of {in_prose(self.column)} occur in the {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT count(DISTINCT {sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        return steps.call("count", "count_rows", table=table, distinct=repr(self.column))


class Total(_OfColumn):
    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    def words(self, rows: str) -> str:
        return f"What is the sum of {in_prose(self.column)} over the {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT sum({sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        return steps.call("total", "sum_column", table=table, column=repr(self.column))


class Average(_OfColumn):
    def words(self, rows: str) -> str:
        return f"What is the mean of {in_prose(self.column)} over the {rows}? Do not round it."

    def sql(self, rows: Rows) -> str:
        return f"SELECT avg({sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        total = Total(self.column).plan(steps, table)
        return steps.call("mean", "calculate", a=total, op="'/'", b=steps.row_count(table))


@dataclass(frozen=True)
class Extreme(Ask):
    column: str
    superlative: str = field(compare=False)

    def words(self, rows: str) -> str:
        return f"What is the {self.superlative} value of {in_prose(self.column)} among the {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT {'max' if self._is_top else 'min'}({sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        return _first(steps, table, self.column, self.column, descending=self._is_top)

    @property
    def _is_top(self) -> bool:
        return self.superlative in ("highest", "latest")


@dataclass(frozen=True)
class TopRow(_OfColumn):
    label: str = field(compare=False)

    def words(self, rows: str) -> str:
        column, label = in_prose(self.column), in_prose(self.label)
        return f"Of the {rows}, one has the highest {column}. What is its {label}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT {sql_name(self.label)} {rows.sql()} ORDER BY {sql_name(self.column)} DESC LIMIT 1"

    def scores_sql(self, rows: Rows) -> str:
        return f"SELECT {sql_name(self.column)} AS score {rows.sql()}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        return _first(steps, table, self.column, self.label)


@dataclass(frozen=True)
class TopGroup(Ask):
    """Asks for the group with the highest sum, or for that sum. Both rest on the same work."""

    column: str
    by: str
    by_name: bool = field(compare=False)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.by, self.column

    def words(self, rows: str) -> str:
        by, column = in_prose(self.by), in_prose(self.column)
        if self.by_name:
            return f"Among the {rows}, which value of {by} has the highest sum of {column}?"
        return f"Take the {rows}, and sum {column} for each value of {by}. What is the highest of these sums?"

    def sql(self, rows: Rows) -> str:
        if not self.by_name:
            return f"SELECT max(score) FROM ({self._sums(rows)})"
        ranking = f"GROUP BY 1 ORDER BY sum({sql_name(self.column)}) DESC LIMIT 1"
        return f"SELECT {sql_name(self.by)} {rows.sql()} {ranking}"

    def scores_sql(self, rows: Rows) -> str | None:
        return self._sums(rows) if self.by_name else None

    def plan(self, steps: PlanWriter, table: str) -> str:
        sums = _sums_by(steps, table, self.by, self.column)
        return _first(steps, sums, "value", _group_column(self.by) if self.by_name else "value")

    def _sums(self, rows: Rows) -> str:
        return f"SELECT sum({sql_name(self.column)}) AS score {rows.sql()} GROUP BY {sql_name(self.by)}"


@dataclass(frozen=True)
class TopParent(_OfColumn):
    """Asks for the group with the highest sum, by a column of the parent table that is never missing."""

    link: Link
    by: str

    @property
    def links(self) -> tuple[Link, ...]:
        return (self.link,)

    def words(self, rows: str) -> str:
        by, column = _qualified(self.link.parent, self.by), _qualified(self.link.child, self.column)
        return f"Which value of {by} has the highest sum of {column} over its matching {rows}?"

    def sql(self, rows: Rows) -> str:
        ranking = f"ORDER BY sum(a.{sql_name(self.column)}) DESC LIMIT 1"
        return f"SELECT b.{sql_name(self.by)} {self._grouped(rows)} {ranking}"

    def scores_sql(self, rows: Rows) -> str:
        return f"SELECT sum(a.{sql_name(self.column)}) AS score {self._grouped(rows)}"

    def plan(self, steps: PlanWriter, table: str) -> str:
        link = self.link
        on = {"on": repr(link.column), "right_on": repr(link.key)}
        pairs = steps.table("pairs", "join_tables", left=table, right=repr(link.parent.name), **on)
        by = self._joined_name
        return _first(steps, _sums_by(steps, pairs, by, self.column), "value", _group_column(by))

    def _grouped(self, rows: Rows) -> str:
        link = self.link
        child = f"(SELECT * {rows.sql()})" if rows.conditions else sql_name(link.child.name)
        parent, on = sql_name(link.parent.name), f"a.{sql_name(link.column)} = b.{sql_name(link.key)}"
        return f"FROM {child} AS a JOIN {parent} AS b ON {on} GROUP BY b.{sql_name(self.by)}"

    @property
    def _joined_name(self) -> str:
        """The column's name after join_tables, which may rename it, and so is tried on a row of markers."""
        link = self.link
        left = Table(link.child.table.columns, [(0,) * len(link.child.table.columns)])
        right = Table(link.parent.table.columns, [tuple(int(n == self.by) for n in link.parent.table.names)])
        pairs = relational.joined(left, right, link.column, link.key)
        return pairs.names[pairs.rows[0].index(1)]


def _sums_by(steps: PlanWriter, table: str, by: str, column: str) -> str:
    return steps.table("sums", "group_rows", table=table, by=repr(by), aggregate="'sum'", column=repr(column))


def _first(steps: PlanWriter, table: str, by: str, wanted: str, *, descending: bool = True) -> str:
    ranked = steps.table("ranked", "sort_rows", table=table, by=repr(by), descending=repr(descending))
    page = steps.call("page", "read_rows", table=ranked, columns=repr([wanted]), limit="1")
    return f"{page}['rows'][0][{wanted!r}]"


@dataclass(frozen=True)
class Question:
    """An ask about some rows."""

    ask: Ask
    rows: Rows

    @property
    def template(self) -> Hashable:
        return self.ask, self.rows.form

    @property
    def links(self) -> list[Link]:
        return [*self.ask.links, *self.rows.links]

    @property
    def words(self) -> str:
        sentences = [self.ask.words(self.rows.words())]
        if self.links:
            sentences.append(f"Rows match when {' and when '.join(map(_equation, self.links))}.")
        if self.rows.match and self.rows.match.side == "some child":
            sentences.append(f"Take each row of {in_prose(self.rows.source.name)} only once.")
        if gaps := self.ask.gaps(self.rows):
            sentences.append(f"Leave out rows where {' or '.join(map(in_prose, gaps))} is missing.")
        return " ".join(sentences)

    @property
    def sql(self) -> str:
        return self.ask.sql(self.ask.complete(self.rows))

    @property
    def plan(self) -> str:
        steps = PlanWriter()
        answer = self.ask.plan(steps, self.ask.complete(self.rows).plan(steps))
        return "\n".join([*steps.lines, answer]) + "\n"


def _equation(link: Link) -> str:
    return f"{_qualified(link.child, link.column)} equals {_qualified(link.parent, link.key)}"


def _qualified(table: Profile, column: str) -> str:
    return f"{in_prose(table.name)}.{in_prose(column)}"
