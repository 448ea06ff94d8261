"""Picks the columns of a user's tables that questions can be asked about."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from codemode_tasks.data.table import Table
from codemode_tasks.toolsets import relational

_KEY = re.compile(r"(?i:(?<![a-z])(id|key|code|sku|no|nr|number))$|[a-z](Id|ID|Key|Code)$")
_LABEL = re.compile(r"(?i)zip|post|phone|year|month|index")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MOST_CATEGORIES = 50
_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Category:
    column: str
    values: list[str]
    """The commonest first."""


@dataclass(frozen=True)
class Middle:
    column: str
    value: Any
    """The median, as a threshold that some rows pass."""


@dataclass(frozen=True)
class Profile:
    name: str
    table: Table
    categories: list[Category]
    measure: Middle | None
    day: Middle | None

    @property
    def richness(self) -> tuple[int, int]:
        return bool(self.measure) + bool(self.categories) + bool(self.day), len(self.table.rows)


@dataclass(frozen=True)
class Link:
    column: str
    other: Profile
    other_column: str


def profile(name: str, table: Table) -> Profile:
    categories, measures, days = [], [], []
    for column in sorted(table.columns, key=lambda column: column.type != "float"):
        values = relational.values(table, column.name)
        if not values or _KEY.search(column.name):
            continue
        if column.type != "text":
            if not _LABEL.search(column.name):
                measures.append(Middle(column.name, median_low(values)))
        elif all(map(_DAY.match, values)):
            days.append(Middle(column.name, median_low(values)[:10]))
        elif 2 <= len(counts := Counter(values)) <= min(_MOST_CATEGORIES, len(values) - 1) and all(
            0 < len(text) <= _LONGEST_VALUE and text.isprintable() and text == text.strip() for text in counts
        ):
            categories.append(Category(column.name, [text for text, _ in counts.most_common()]))
    categories.sort(key=lambda category: (len(category.values) == 2, len(category.values)))
    return Profile(name, table, categories, next(iter(measures), None), next(iter(days), None))


def find_link(main: Profile, profiles: Mapping[str, Profile]) -> Link | None:
    """Find a join to ask about: a column of `main` that is the key of a table with a category column."""
    for other in profiles.values():
        if other is main or not other.categories:
            continue
        for column in filter(_KEY.search, main.table.names):
            for target in other.table.names:
                if _names_match(column, other.name, target) and _refers_to(main, column, other, target):
                    return Link(column, other, target)
    return None


def _names_match(column: str, table: str, target: str) -> bool:
    column, table, target = (re.sub(r"[\W_]", "", name).casefold() for name in (column, table, target))
    return column == table.removesuffix("s") + target or column == target != "id"


def _refers_to(main: Profile, column: str, other: Profile, target: str) -> bool:
    keys, references = relational.values(other.table, target), set(relational.values(main.table, column))
    return len(set(keys)) == len(keys) and len(references.intersection(keys)) * 2 > len(references)
