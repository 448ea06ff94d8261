"""Works out what each column of a table holds, and so what can be asked about it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from codemode_harness.features.starter import conditions
from codemode_harness.features.starter.conditions import Condition
from codemode_tasks.tables import relational
from codemode_tasks.tables.table import Column, Table

_KEY = re.compile(r"(?<!pa)ids?$|^id |\b(key|code|sku|no|nr|num|number|ref|pk|fk|to|by)$|#$|^unnamed")
_CODE = re.compile(
    r"zip|postal|postcode|phone|\b(fax|plz|year|yr|quarter|month|week|weekday|day|hour|date|timestamp|index|idx"
    r"|rank|status|type|category|class|level|version|isbn|ean|upc|ssn|fips|lat|latitude|lon|lng|longitude)\b"
    r"|\b(store|branch|dept|department|region|district|zone|group|floor|room|seat|account|gender|sex)$"
)
_NO_TOTAL = re.compile(
    r"%|\b(rate|ratio|percent|percentage|pct|rating|score|age|unit|per|avg|average|mean|median|density"
    r"|temp|temperature|altitude|elevation)\b"
)
_DAY = re.compile(r"[12]\d{3}-(0[1-9]|1[0-2])-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_DAY_LIKE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")
_STANDS_FOR_MISSING = {"n/a", "#n/a", "null", "nan", "-", "?"}
_MOST_CATEGORIES = 50
_LONGEST_VALUE = 60
_WIDEST = 40


@dataclass(eq=False)
class Profile:
    name: str
    table: Table
    conditions: dict[str, list[Condition]] = field(default_factory=dict)
    measures: list[str] = field(default_factory=list)
    amounts: list[str] = field(default_factory=list)
    """The measures whose total means something, as that of a rate doesn't."""
    days: list[str] = field(default_factory=list)
    """Dates with no time."""
    groups: list[str] = field(default_factory=list)
    """Categories and references: their values repeat."""
    labels: list[str] = field(default_factory=list)
    """Each row has a value of its own."""
    with_gaps: set[str] = field(default_factory=set)

    def mark_as_reference(self, column: str) -> None:
        """A column such as `customer` can pass for a measure until its link is found."""
        if column in self.measures:
            self.measures.remove(column)
            self.amounts = [name for name in self.amounts if name != column]
            self.conditions.pop(column)


def profile(name: str, table: Table) -> Profile:
    found = Profile(name, table)
    for column in table.columns:
        if len(found.conditions) < _WIDEST:
            _add(found, column, relational.values(table, column.name))
    return found


def is_key(name: str) -> bool:
    return bool(_KEY.search(_words(name)))


def _add(found: Profile, column: Column, values: list[Any]) -> None:
    name, counts = column.name, Counter(values)
    if has_gaps := len(values) < len(found.table.rows):
        found.with_gaps.add(name)
    if len(counts) < 2:
        return
    options: list[Condition] = []
    if column.type == "text" and all(map(_DAY.fullmatch, counts)):
        options = conditions.on_days(name, values)
        found.days += [name] * all(len(day) == 10 for day in counts)
    elif column.type != "text" and _is_measure(column, values, counts):
        options = conditions.on_numbers(name, values)
        found.measures.append(name)
        found.amounts += [name] * (not _NO_TOTAL.search(_words(name)))
    elif column.type == "int" or (column.type == "text" and _are_plain(counts)):
        found.labels += [name] * (len(counts) == len(found.table.rows))
        repeats = len(counts) * 3 <= len(values) * 2
        found.groups += [name] * repeats
        if not is_key(name) and (repeats or column.type == "text"):
            options = conditions.on_values(name, counts)
            if repeats and 2 < len(counts) <= _MOST_CATEGORIES:
                options.append(conditions.on_other_values(name, counts, has_gaps=has_gaps))
            elif column.type == "text" and len(counts) > 2:
                options = conditions.on_initials(name, counts) + options[:2]
    if options:
        found.conditions[name] = options + [conditions.missing(name)] * has_gaps


def _is_measure(column: Column, values: list[float], counts: Counter[float]) -> bool:
    if is_key(column.name) or _CODE.search(_words(column.name)):
        return False
    size = sum(map(abs, values))
    # Past this, the order in which the numbers are added shows in the cents.
    if not size < (2**53 if column.type == "int" else 1e13 / math.sqrt(len(values))):
        return False
    if any(number % 1 for number in counts):
        return True
    least, most = min(counts), max(counts)
    is_flag = (least, most) == (0, 1)
    is_year = least >= 1900 and most <= 2100
    is_serial = len(counts) == len(values) == most - least + 1 and len(values) > 4
    is_long_code = (least >= 10**7 and most < 2 * least) or (least >= 10**9 and most < 10 * least)
    return not (is_flag or is_year or is_serial or is_long_code)


def _are_plain(counts: Counter[str]) -> bool:
    """Whether all would agree on which of these texts are the same, and which cells are missing."""
    folded = {" ".join(text.casefold().split()) for text in counts}
    return (
        len(folded) == len(counts)
        and folded.isdisjoint(_STANDS_FOR_MISSING)
        and all(
            0 < len(text) <= _LONGEST_VALUE and text.isprintable() and text == text.strip() for text in counts
        )
        and not any(map(_DAY_LIKE.match, counts))
    )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|[#%]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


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
