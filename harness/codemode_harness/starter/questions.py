"""Picks the starter tasks about a user's tables: one for each template, evenly from each kind."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from codemode_harness.starter.tables.asks import Count
from codemode_harness.starter.tables.links import Link, find_links
from codemode_harness.starter.tables.profile import Profile, profile
from codemode_harness.starter.tables.question import Question
from codemode_harness.starter.tables.rows import Rows
from codemode_harness.starter.tables.shapes import SHAPES, Shape
from codemode_harness.starter.tables.vetting import Vetting
from codemode_harness.words import counted
from codemode_tasks.data.database import Database
from codemode_tasks.templates import in_turn
from codemode_tasks.toolsets.relational import MAX_JOIN_CELLS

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
