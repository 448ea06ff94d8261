"""Drafts the starter tasks about a user's tables: one for each template, evenly from each kind."""

import math
import random
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, islice, product
from typing import Literal, NamedTuple, TypeVar

from codemode_harness.features.starter.asks import (
    Ask,
    Average,
    Count,
    Distinct,
    Extreme,
    Match,
    Question,
    Rows,
    TopGroup,
    TopParent,
    TopRow,
    Total,
)
from codemode_harness.features.starter.profile import Link, Profile, find_links, profile
from codemode_harness.words import counted
from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.templates import in_turn
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.relational import MAX_JOIN_CELLS
from codemode_tasks.tables.table import Cell

_ROUNDS = 6
"""How often each choice of columns is tried, with other values each time."""
_MOST_CHOICES = 40

_Item = TypeVar("_Item")
_Asks = Callable[[Profile, Sequence[Link]], list[Ask]]
_Route = Literal["parent", "grandparent", "some child", "no child"]

_FEWEST_CONTENDERS = 4
_EASY_GUESSES = (-1, 0, 1, 2)
_READS_AS_GIVING_UP = ("none", "unknown", "na", "nothing", "missing")

TaskEntry = dict[str, str]

_ENOUGH = 40
_MOST = 48
_ROWS_SEARCHED = 1_000_000
"""How many rows a shape's refused questions may read since its last success, before it is given up."""
_FEWEST_TRIES, _MOST_TRIES = 6, 100


@dataclass(frozen=True)
class Shape:
    """A kind of question: what it asks, under how many conditions, and through which join."""

    name: str
    asks: _Asks
    conditions: int
    route: _Route | None = None
    """The way to another table, which gets one condition of its own."""

    def questions(self, profiles: Sequence[Profile], links: Sequence[Link]) -> Iterator[Question]:
        """Questions from each table in turn, shuffled so that the first columns don't get them all."""
        return in_turn(self._about(source, links) for source in profiles)

    def _about(self, source: Profile, links: Sequence[Link]) -> Iterator[Question]:
        chance = random.Random(f"{self.name}:{source.name}")
        asks = self.asks(source, links)
        for _ in range(_ROUNDS if asks else 0):
            matches = list(self._matches(source, links, chance))
            filtered = _filtered(source, self.conditions, chance)
            choices = list(product(_some(asks, chance), _some(filtered, chance), _some(matches, chance)))
            chance.shuffle(choices)
            for ask, rows, match in choices:
                if not _tests_what_it_asks(ask, rows):
                    yield Question(ask, Rows(source, rows.conditions, match))

    def _matches(
        self, source: Profile, links: Sequence[Link], chance: random.Random
    ) -> Iterator[Match | None]:
        if self.route is None:
            yield None
        for link in links:
            if self.route == "parent" and link.child is source:
                yield from (Match(link, rows, "parent") for rows in _beyond(link.parent, link.key, chance))
            elif self.route == "grandparent" and link.child is source:
                for onward in (one for one in links if one.child is link.parent and one.parent is not source):
                    for rows in _beyond(onward.parent, onward.key, chance):
                        yield Match(link, Rows(link.parent, match=Match(onward, rows, "parent")), "parent")
            elif self.route in ("some child", "no child") and link.parent is source:
                for rows in (Rows(link.child), *_beyond(link.child, link.column, chance)):
                    yield Match(link, rows, self.route)


def _some(items: Sequence[_Item], chance: random.Random) -> list[_Item]:
    return chance.sample(items, min(len(items), _MOST_CHOICES))


def _filtered(source: Profile, count: int, chance: random.Random) -> list[Rows]:
    return [
        Rows(source, tuple(chance.choice(options) for options in columns))
        for columns in combinations(source.conditions.values(), count)
    ]


def _beyond(source: Profile, joined_on: str, chance: random.Random) -> list[Rows]:
    """The rows under a condition on any column but the join's, which could be met without joining."""
    return [rows for rows in _filtered(source, 1, chance) if rows.conditions[0].column != joined_on]


def _tests_what_it_asks(ask: Ask, rows: Rows) -> bool:
    """Whether the question nearly gives its answer, as that of the lowest price above 10 does."""
    asked = (ask.column,) if isinstance(ask, Extreme) else ask.needs
    return any(condition.column in asked for condition in rows.conditions)


def _count(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [Count()]


def _distinct(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [Distinct(column) for column in source.groups]


def _extreme(source: Profile, links: Sequence[Link]) -> list[Ask]:
    pairs = *product(source.measures, ("highest", "lowest")), *product(source.days, ("latest", "earliest"))
    return [Extreme(*pair) for pair in pairs]


def _top_row(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [TopRow(*pair) for pair in product(source.measures, source.labels[:2])]


def _total(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [Total(column) for column in source.amounts]


def _average(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [Average(column) for column in source.measures]


def _top_group(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [TopGroup(*choice) for choice in product(source.amounts, source.groups, (True, False))]


def _top_parent(source: Profile, links: Sequence[Link]) -> list[Ask]:
    return [
        TopParent(column, link, by)
        for link in links
        if link.child is source
        for column, by in product(source.amounts, (*link.parent.groups, *link.parent.labels))
        if by != link.key and by not in link.parent.with_gaps
    ]


SHAPES = {
    "filter": (
        Shape("count-where", _count, 1),
        Shape("count-where-both", _count, 2),
        Shape("distinct-where", _distinct, 1),
        Shape("extreme-where", _extreme, 1),
        Shape("top-row-where", _top_row, 1),
        Shape("count-where-all", _count, 3),
        Shape("distinct-where-both", _distinct, 2),
        Shape("extreme-where-both", _extreme, 2),
    ),
    "sum": (
        Shape("total", _total, 0),
        Shape("total-where", _total, 1),
        Shape("total-where-both", _total, 2),
        Shape("mean-where", _average, 1),
        Shape("top-group", _top_group, 0),
        Shape("top-group-where", _top_group, 1),
        Shape("mean-where-both", _average, 2),
    ),
    "join": (
        Shape("join-count", _count, 0, "parent"),
        Shape("join-total", _total, 0, "parent"),
        Shape("join-count-where", _count, 1, "parent"),
        Shape("join-total-where", _total, 1, "parent"),
        Shape("join-mean", _average, 0, "parent"),
        Shape("join-extreme", _extreme, 0, "parent"),
        Shape("join-distinct", _distinct, 0, "parent"),
        Shape("join-top-group", _top_parent, 0),
        Shape("matched-count", _count, 0, "some child"),
        Shape("unmatched-count", _count, 0, "no child"),
        Shape("matched-total", _total, 0, "some child"),
        Shape("two-joins-count", _count, 0, "grandparent"),
        Shape("two-joins-total", _total, 0, "grandparent"),
    ),
}


class TableTasks(NamedTuple):
    entries: list[TaskEntry]
    notes: list[str]


def table_tasks(database: Database) -> TableTasks:
    """Draft the tasks about a database, with a note if they are too few."""
    profiles = [profile(name, database.table(name)) for name in database.names]
    profiles.sort(key=lambda found: -len(found.table.rows))
    links = find_links(profiles)
    for link in links:
        link.child.mark_as_reference(link.column)
    joinable = [link for link in links if _fits_the_tools([link])]
    question_filter = _QuestionFilter(database)

    def admitted(shape: Shape) -> Iterator[tuple[Shape, Question]]:
        tries = rows_read = 0
        for question in filter(question_filter.is_new, shape.questions(profiles, joinable)):
            tries, rows_read = tries + 1, rows_read + _rows_read(question)
            if _fits_the_tools(question.links) and question_filter.admit(question):
                tries = rows_read = 0
                yield shape, question
            elif tries >= _MOST_TRIES or (tries >= _FEWEST_TRIES and rows_read > _ROWS_SEARCHED):
                return

    picked = list(islice(in_turn(in_turn(map(admitted, shapes)) for shapes in SHAPES.values()), _MOST))
    entries = [
        _entry(shape.name + f"-{number}" * (number > 1), kind, question)
        for kind, shapes in SHAPES.items()
        for shape in shapes
        for number, question in enumerate((q for of, q in picked if of is shape), start=1)
    ]
    # A suite needs a task to load.
    entries = entries or [_entry("row-count", "count", Question(Count(), Rows(p))) for p in profiles[:1]]
    if len(entries) >= _ENOUGH:
        return TableTasks(entries, [])
    kinds = Counter(entry["kind"] for entry in entries)
    spread = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    templates = counted(len(entries), "template")
    shortfall = f"The data gave {templates} ({spread}), short of the {_ENOUGH} that init aims for."
    return TableTasks(entries, [" ".join([shortfall, *_reasons(profiles, links, joinable)])])


def _entry(name: str, kind: str, question: Question) -> TaskEntry:
    return {"id": name, "kind": kind, "question": question.words, "sql": question.sql, "plan": question.plan}


def _rows_read(question: Question) -> int:
    read = (question.rows.source, *(link.child for link in question.links))
    return max(len(one.table.rows) for one in read)


def _fits_the_tools(links: Sequence[Link]) -> bool:
    """Whether the tables can be joined unfiltered, so that the order of a model's steps can't matter."""
    tables = {end for link in links for end in (link.child, link.parent)}
    # A row's own memory is that of eight cells.
    width = 8 + sum(len(end.table.columns) for end in tables)
    return all(len(link.child.table.rows) * width <= MAX_JOIN_CELLS for link in links)


def _reasons(profiles: Sequence[Profile], links: Sequence[Link], joinable: Sequence[Link]) -> Iterator[str]:
    if len(profiles) == 1:
        yield "There is no second table to join."
    elif not links:
        yield "No join was found: that takes a column such as customer_id that holds another table's keys."
    elif not joinable:
        yield "The tables are too large for the built-in tools to join."
    if not any(found.amounts for found in profiles):
        yield "No column holds amounts to add up; ids, codes, years and rates don't count."
    usable = sum(len(found.conditions) for found in profiles)
    rows = max((len(found.table.rows) for found in profiles), default=0)
    yield (
        f"With {counted(usable, 'column')} to filter on and at most {counted(rows, 'row')} in a table, "
        "the other questions tried had answers that were empty, tied, repeated or easy to guess."
    )


class _QuestionFilter:
    """Admits only the questions that test something, and that differ from those before."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._row = cache(self._first_row)
        self._templates: set[Hashable] = set()
        self._answers: set[str] = set()

    def is_new(self, question: Question) -> bool:
        return question.template not in self._templates

    def admit(self, question: Question) -> bool:
        """Whether to keep a question. No two share an answer, so none is a copy and no guess wins twice."""
        try:
            answer = self._answer(question)
            if (
                answer is None
                or _answer_key(answer) in self._answers
                or not _is_telling(answer, question.words)
            ):
                return False
            if not (self._has_rows(question) and self._has_a_winner(question)):
                return False
            # Whoever overlooks a condition or a join must get it wrong.
            if any(_close(self._answer(Question(question.ask, r)), answer) for r in question.rows.loosened()):
                return False
        except SuiteError:
            return False  # The query is refused, as when a count depends on a collation.
        self._templates.add(question.template)
        self._answers.add(_answer_key(answer))
        return True

    def _answer(self, question: Question) -> Cell:
        return self._row(question.sql)[0]

    def _first_row(self, sql: str) -> tuple[Cell, ...]:
        return next(iter(self._database.query(sql).rows), (None,))

    def _has_rows(self, question: Question) -> bool:
        """Whether it covers several rows, since a sum or a maximum of one is only a look-up."""
        if isinstance(question.ask, Count):
            return True
        rows = question.ask.complete(question.rows)
        return self._row(f"SELECT count(*) FROM (SELECT 1 {rows.sql()} LIMIT 2)") == (2,)

    def _has_a_winner(self, question: Question) -> bool:
        sql = question.ask.scores_sql(question.ask.complete(question.rows))
        if sql is None:
            return True
        scores = self._database.query(f"{sql} ORDER BY 1 DESC LIMIT {_FEWEST_CONTENDERS}").rows
        if len(scores) < _FEWEST_CONTENDERS:
            return False
        (best,), (second,) = scores[:2]
        # A group with no rows could be said to have the sum 0, and would then win.
        return isinstance(best, int | float) and best > 0 and not _close(best, second)


def _is_telling(answer: str | float, question: str) -> bool:
    if isinstance(answer, str):
        is_readable = any(map(str.isalnum, answer)) and answer.casefold() not in _READS_AS_GIVING_UP
        return is_readable and not re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", question, re.IGNORECASE)
    if isinstance(answer, float) and not 1e-6 < abs(answer) < 1e11:
        return False  # Rounding errors could pass the tolerance.
    given = map(float, re.findall(r"-?\d+(?:\.\d+)?", question))
    return not any(_close(answer, guess) for guess in (*_EASY_GUESSES, *given))


def _close(first: Cell, second: Cell) -> bool:
    """Whether one could pass for the other, within twice a task's tolerance."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=0.01) and abs(first - second) <= 0.01
    return first == second


def _answer_key(answer: str | float) -> str:
    return answer.casefold() if isinstance(answer, str) else f"{answer:.9g}"
