"""The shapes of question that are drafted, and the ways to fill each with a database's columns."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal, TypeVar

from codemode_harness.features.starter.asks import (
    Ask,
    Average,
    Count,
    Distinct,
    Extreme,
    Question,
    TopGroup,
    TopParent,
    TopRow,
    Total,
)
from codemode_harness.features.starter.profile import Link, Profile
from codemode_harness.features.starter.rows import Match, Rows
from codemode_tasks.suites.templates import in_turn

_ROUNDS = 6
"""How often each choice of columns is tried, with other values each time."""
_MOST_CHOICES = 40

Item = TypeVar("Item")
Asks = Callable[[Profile, Sequence[Link]], list[Ask]]
Route = Literal["parent", "grandparent", "some child", "no child"]


@dataclass(frozen=True)
class Shape:
    name: str
    asks: Asks
    conditions: int
    route: Route | None = None
    """The way to another table, which gets one condition of its own."""

    def questions(self, profiles: Sequence[Profile], links: Sequence[Link]) -> Iterator[Question]:
        """From each table in turn. The order is shuffled, so that the first columns don't get them all."""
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


def _some(items: Sequence[Item], chance: random.Random) -> list[Item]:
    return chance.sample(items, min(len(items), _MOST_CHOICES))


def _filtered(source: Profile, count: int, chance: random.Random) -> list[Rows]:
    return [
        Rows(source, tuple(chance.choice(options) for options in columns))
        for columns in combinations(source.conditions.values(), count)
    ]


def _beyond(source: Profile, joined_on: str, chance: random.Random) -> list[Rows]:
    """A condition on the column of the join could be met without joining."""
    return [rows for rows in _filtered(source, 1, chance) if rows.conditions[0].column != joined_on]


def _tests_what_it_asks(ask: Ask, rows: Rows) -> bool:
    """Such as the lowest price above 10, whose question nearly gives its answer."""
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
