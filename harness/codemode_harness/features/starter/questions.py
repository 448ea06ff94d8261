"""Picks the starter tasks about a user's tables: one for each template, evenly from each kind."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from codemode_harness.features.starter.asks import Count, Question
from codemode_harness.features.starter.profile import Link, Profile, find_links, profile
from codemode_harness.features.starter.rows import Rows
from codemode_harness.features.starter.shapes import SHAPES, Shape
from codemode_harness.words import counted
from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.templates import in_turn
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.relational import MAX_JOIN_CELLS
from codemode_tasks.tables.table import Cell

_FEWEST_CONTENDERS = 4
_EASY_GUESSES = (-1, 0, 1, 2)
_READS_AS_GIVING_UP = ("none", "unknown", "na", "nothing", "missing")


class Vetting:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._row = cache(self._first_row)
        self._templates: set[Hashable] = set()
        self._answers: set[str] = set()

    def is_new(self, question: Question) -> bool:
        return question.template not in self._templates

    def admit(self, question: Question) -> bool:
        """No two questions share an answer, so none is another in disguise, and no guess wins twice."""
        try:
            answer = self._answer(question)
            if answer is None or _mark(answer) in self._answers or not _is_telling(answer, question.words):
                return False
            if not (self._has_rows(question) and self._has_a_winner(question)):
                return False
            # Whoever overlooks a condition or a join must get it wrong.
            if any(_close(self._answer(Question(question.ask, r)), answer) for r in question.rows.loosened()):
                return False
        except SuiteError:
            return False  # The query is refused, as when a count depends on a collation.
        self._templates.add(question.template)
        self._answers.add(_mark(answer))
        return True

    def _answer(self, question: Question) -> Cell:
        return self._row(question.sql)[0]

    def _first_row(self, sql: str) -> tuple[Cell, ...]:
        return next(iter(self._database.query(sql).rows), (None,))

    def _has_rows(self, question: Question) -> bool:
        """A sum or a maximum of one row is only a look-up."""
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


def _mark(answer: str | float) -> str:
    return answer.casefold() if isinstance(answer, str) else f"{answer:.9g}"


Entry = dict[str, str]

ENOUGH = 40
MOST = 48
_ROWS_SEARCHED = 1_000_000
"""A shape is given up once the questions refused since its last success have read this many rows."""
_FEWEST_TRIES, _MOST_TRIES = 6, 100


class TableTasks(NamedTuple):
    entries: list[Entry]
    notes: list[str]


def table_tasks(database: Database) -> TableTasks:
    profiles = [profile(name, database.table(name)) for name in database.names]
    profiles.sort(key=lambda found: -len(found.table.rows))
    links = find_links(profiles)
    for link in links:
        link.child.mark_as_reference(link.column)
    joinable = [link for link in links if _fits_the_tools([link])]
    vetting = Vetting(database)

    def admitted(shape: Shape) -> Iterator[tuple[Shape, Question]]:
        tries = rows_read = 0
        for question in filter(vetting.is_new, shape.questions(profiles, joinable)):
            tries, rows_read = tries + 1, rows_read + _rows_read(question)
            if _fits_the_tools(question.links) and vetting.admit(question):
                tries = rows_read = 0
                yield shape, question
            elif tries >= _MOST_TRIES or (tries >= _FEWEST_TRIES and rows_read > _ROWS_SEARCHED):
                return

    picked = list(islice(in_turn(in_turn(map(admitted, shapes)) for shapes in SHAPES.values()), MOST))
    entries = [
        _entry(shape.name + f"-{number}" * (number > 1), kind, question)
        for kind, shapes in SHAPES.items()
        for shape in shapes
        for number, question in enumerate((q for of, q in picked if of is shape), start=1)
    ]
    # A suite needs a task to load.
    entries = entries or [_entry("row-count", "count", Question(Count(), Rows(p))) for p in profiles[:1]]
    if len(entries) >= ENOUGH:
        return TableTasks(entries, [])
    kinds = Counter(entry["kind"] for entry in entries)
    spread = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    templates = counted(len(entries), "template")
    shortfall = f"The data gave {templates} ({spread}), short of the {ENOUGH} that init aims for."
    return TableTasks(entries, [" ".join([shortfall, *_reasons(profiles, links, joinable)])])


def _entry(name: str, kind: str, question: Question) -> Entry:
    return {"id": name, "kind": kind, "question": question.words, "sql": question.sql, "plan": question.plan}


def _rows_read(question: Question) -> int:
    return max(
        len(one.table.rows) for one in (question.rows.source, *(link.child for link in question.links))
    )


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
