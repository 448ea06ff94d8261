"""The rows that a question is about, said in English, in SQL and in calls of the table tools."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from codemode_harness.features.starter.conditions import Condition, said, sql_name
from codemode_harness.features.starter.profile import Link, Profile


class Steps:
    """A plan being written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._uses: Counter[str] = Counter()

    def call(self, name: str, tool: str, **arguments: str) -> str:
        """The arguments are Python source. Returns the step's name, numbered if it was taken."""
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
        """This table's, and the other's."""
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

    def plan(self, steps: Steps, left: str) -> str:
        (own, theirs), right = self.columns, self.other.plan(steps)
        if self.side == "some child":
            right = steps.table("keys", "group_rows", table=right, by=repr(theirs), aggregate="'count'")
            theirs = group_column(theirs)
        options = {"on": repr(own)} | ({"right_on": repr(theirs)} if theirs != own else {})
        if self.side == "no child":
            return steps.table("alone", "join_tables", left=left, right=right, **options, keep="'unmatched'")
        return steps.table("pairs", "join_tables", left=left, right=right, **options)


@dataclass(frozen=True)
class Rows:
    source: Profile
    conditions: tuple[Condition, ...] = ()
    match: Match | None = None

    def words(self, *, plural: bool = True) -> str:
        clauses = []
        if self.conditions:
            clauses.append("where " + " and ".join(condition.words for condition in self.conditions))
        if self.match:
            clauses.append(self.match.words("match" if plural else "matches"))
        return f"{'rows' if plural else 'row'} of {said(self.source.name)} {', and '.join(clauses)}".rstrip()

    def sql(self, *more: str) -> str:
        tests = [*(part.sql for part in (*self.conditions, self.match) if part), *more]
        return f"FROM {sql_name(self.source.name)}" + (f" WHERE {' AND '.join(tests)}" if tests else "")

    def plan(self, steps: Steps) -> str:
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


def group_column(by: str) -> str:
    """What group_rows calls the column that it groups by."""
    return "group" if by.casefold() == "value" else by
