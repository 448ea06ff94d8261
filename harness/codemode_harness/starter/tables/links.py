"""Finds the columns by which one table's rows refer to another's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from codemode_harness.starter.tables.profile import Profile, is_key
from codemode_tasks.data.table import Column
from codemode_tasks.toolsets import relational


@dataclass(frozen=True)
class Link:
    """A row of `child` matches at most one row of `parent`, whose `key` is never missing."""

    child: Profile
    column: str
    parent: Profile
    key: str


def find_links(profiles: Sequence[Profile]) -> list[Link]:
    @cache
    def values(owner: Profile, column: str) -> set[Any]:
        return set(relational.values(owner.table, column))

    targets = _keys_by_referring_name(profiles)
    links: list[Link] = []
    for child in profiles:
        for column in child.table.columns:
            fitting = [
                Link(child, column.name, parent, key.name)
                for parent, key in targets.get(_letters(column.name), ())
                if parent is not child and _can_match(column, key)
                if _refers_to(values(child, column.name), values(parent, key.name))
            ]
            best = max(fitting, key=lambda link: len(link.parent.table.rows), default=None)
            if best and Link(best.parent, best.key, child, best.column) not in links:
                links.append(best)
    return links


def _keys_by_referring_name(profiles: Sequence[Profile]) -> dict[str, list[tuple[Profile, Column]]]:
    targets = defaultdict(list)
    for parent in profiles:
        table = _letters(parent.name)
        stems = {table, table.removesuffix("s"), table.removesuffix("es"), re.sub("ies$", "y", table)}
        for key in parent.table.columns:
            if key.name in parent.labels:
                own = _letters(key.name)
                for name in {own, *stems, *(stem + own for stem in stems)} - {"id", "name", ""}:
                    targets[name].append((parent, key))
    return targets


def _can_match(column: Column, key: Column) -> bool:
    """Small numbers overlap by chance, so a number must be named like a key."""
    return column.type == key.type == "text" or (column.type != "text" != key.type and is_key(key.name))


def _refers_to(references: set[Any], keys: set[Any]) -> bool:
    dangling = references - keys
    # One that misses its key only by case or by a space could be taken either way.
    almost = {text.strip().casefold() for text in dangling if isinstance(text, str)}
    if almost and any(key.casefold() in almost for key in keys):
        return False
    return len(dangling) * 2 < len(references)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
