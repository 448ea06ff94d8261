"""What a question asks of its rows, said in English, in SQL and in calls of the table tools."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from codemode_harness.features.starter.conditions import present, said, sql_name
from codemode_harness.features.starter.profile import Link
from codemode_harness.features.starter.rows import Rows, Steps, group_column
from codemode_tasks.tables import relational
from codemode_tasks.tables.table import Table


class Ask(ABC):
    """Two asks are equal if they would make one template."""

    @abstractmethod
    def words(self, rows: str) -> str: ...

    @abstractmethod
    def sql(self, rows: Rows) -> str: ...

    @abstractmethod
    def plan(self, steps: Steps, table: str) -> str:
        """Adds the steps, and returns the answer's expression."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns whose missing cells could be treated in two ways, so the question must say how."""
        return ()

    @property
    def links(self) -> tuple[Link, ...]:
        return ()

    def scores_sql(self, rows: Rows) -> str | None:
        """If the answer is the winner of a ranking: a query of each contender's `score`."""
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

    def plan(self, steps: Steps, table: str) -> str:
        return steps.row_count(table)


@dataclass(frozen=True)
class _OfColumn(Ask):
    column: str

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)


class Distinct(_OfColumn):
    def words(self, rows: str) -> str:
        return f"How many different values of {said(self.column)} occur in the {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT count(DISTINCT {sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: Steps, table: str) -> str:
        return steps.call("count", "count_rows", table=table, distinct=repr(self.column))


class Total(_OfColumn):
    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    def words(self, rows: str) -> str:
        return f"What is the sum of {said(self.column)} over the {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT sum({sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: Steps, table: str) -> str:
        return steps.call("total", "sum_column", table=table, column=repr(self.column))


class Average(_OfColumn):
    def words(self, rows: str) -> str:
        return f"What is the mean of {said(self.column)} over the {rows}? Do not round it."

    def sql(self, rows: Rows) -> str:
        return f"SELECT avg({sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: Steps, table: str) -> str:
        total = Total(self.column).plan(steps, table)
        return steps.call("mean", "calculate", a=total, op="'/'", b=steps.row_count(table))


@dataclass(frozen=True)
class Extreme(Ask):
    column: str
    superlative: str = field(compare=False)

    def words(self, rows: str) -> str:
        return f"What is the {self.superlative} value of {said(self.column)} among the {rows}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT {'max' if self._is_top else 'min'}({sql_name(self.column)}) {rows.sql()}"

    def plan(self, steps: Steps, table: str) -> str:
        return _first(steps, table, self.column, self.column, descending=self._is_top)

    @property
    def _is_top(self) -> bool:
        return self.superlative in ("highest", "latest")


@dataclass(frozen=True)
class TopRow(_OfColumn):
    label: str = field(compare=False)

    def words(self, rows: str) -> str:
        return f"Of the {rows}, one has the highest {said(self.column)}. What is its {said(self.label)}?"

    def sql(self, rows: Rows) -> str:
        return f"SELECT {sql_name(self.label)} {rows.sql()} ORDER BY {sql_name(self.column)} DESC LIMIT 1"

    def scores_sql(self, rows: Rows) -> str:
        return f"SELECT {sql_name(self.column)} AS score {rows.sql()}"

    def plan(self, steps: Steps, table: str) -> str:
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
        by, column = said(self.by), said(self.column)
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

    def plan(self, steps: Steps, table: str) -> str:
        sums = _sums_by(steps, table, self.by, self.column)
        return _first(steps, sums, "value", group_column(self.by) if self.by_name else "value")

    def _sums(self, rows: Rows) -> str:
        return f"SELECT sum({sql_name(self.column)}) AS score {rows.sql()} GROUP BY {sql_name(self.by)}"


@dataclass(frozen=True)
class TopParent(_OfColumn):
    """As `TopGroup`, by a column of the parent table that is never missing."""

    link: Link
    by: str

    @property
    def links(self) -> tuple[Link, ...]:
        return (self.link,)

    def words(self, rows: str) -> str:
        by = f"{said(self.link.parent.name)}.{said(self.by)}"
        column = f"{said(self.link.child.name)}.{said(self.column)}"
        return f"Which value of {by} has the highest sum of {column} over its matching {rows}?"

    def sql(self, rows: Rows) -> str:
        ranking = f"ORDER BY sum(a.{sql_name(self.column)}) DESC LIMIT 1"
        return f"SELECT b.{sql_name(self.by)} {self._grouped(rows)} {ranking}"

    def scores_sql(self, rows: Rows) -> str:
        return f"SELECT sum(a.{sql_name(self.column)}) AS score {self._grouped(rows)}"

    def plan(self, steps: Steps, table: str) -> str:
        link = self.link
        on = {"on": repr(link.column), "right_on": repr(link.key)}
        pairs = steps.table("pairs", "join_tables", left=table, right=repr(link.parent.name), **on)
        by = self._joined_name
        return _first(steps, _sums_by(steps, pairs, by, self.column), "value", group_column(by))

    def _grouped(self, rows: Rows) -> str:
        link = self.link
        child = f"(SELECT * {rows.sql()})" if rows.conditions else sql_name(link.child.name)
        on = f"a.{sql_name(link.column)} = b.{sql_name(link.key)}"
        return (
            f"FROM {child} AS a JOIN {sql_name(link.parent.name)} AS b ON {on} GROUP BY b.{sql_name(self.by)}"
        )

    @property
    def _joined_name(self) -> str:
        """join_tables renames a column that both tables have, so it is tried on one row of markers."""
        link = self.link
        left = Table(link.child.table.columns, [(0,) * len(link.child.table.columns)])
        right = Table(link.parent.table.columns, [tuple(int(n == self.by) for n in link.parent.table.names)])
        pairs = relational.joined(left, right, link.column, link.key)
        return pairs.names[pairs.rows[0].index(1)]


def _sums_by(steps: Steps, table: str, by: str, column: str) -> str:
    return steps.table("sums", "group_rows", table=table, by=repr(by), aggregate="'sum'", column=repr(column))


def _first(steps: Steps, table: str, by: str, wanted: str, *, descending: bool = True) -> str:
    ranked = steps.table("ranked", "sort_rows", table=table, by=repr(by), descending=repr(descending))
    page = steps.call("page", "read_rows", table=ranked, columns=repr([wanted]), limit="1")
    return f"{page}['rows'][0][{wanted!r}]"


@dataclass(frozen=True)
class Question:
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
            sentences.append(f"Take each row of {said(self.rows.source.name)} only once.")
        if gaps := self.ask.gaps(self.rows):
            sentences.append(f"Leave out rows where {' or '.join(map(said, gaps))} is missing.")
        return " ".join(sentences)

    @property
    def sql(self) -> str:
        return self.ask.sql(self.ask.complete(self.rows))

    @property
    def plan(self) -> str:
        steps = Steps()
        answer = self.ask.plan(steps, self.ask.complete(self.rows).plan(steps))
        return "\n".join([*steps.lines, answer]) + "\n"


def _equation(link: Link) -> str:
    return f"{said(link.child.name)}.{said(link.column)} equals {said(link.parent.name)}.{said(link.key)}"
