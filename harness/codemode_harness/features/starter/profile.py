"""Works out what each column of a table holds, and so which conditions and joins can be asked about."""

import calendar
import json
import math
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from codemode_tasks.tables import relational
from codemode_tasks.tables.table import Cell, Column, Table

_COMMONEST = 4
_SAMPLE = 10_000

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


@dataclass(frozen=True)
class Condition:
    """A test of one column, in English, in SQL and as calls of filter_rows."""

    column: str
    predicate: str
    tests: tuple[tuple[str, Cell], ...]
    """The `op` and `value` of each call of filter_rows."""

    @property
    def words(self) -> str:
        return f"{in_prose(self.column)} {self.predicate}"

    @property
    def sql(self) -> str:
        return " AND ".join(f"{sql_name(self.column)} {_comparison(*test)}" for test in self.tests)


@dataclass(eq=False)
class Profile:
    """A table, with its columns sorted by what can be asked about them."""

    name: str
    table: Table
    conditions: dict[str, list[Condition]] = field(default_factory=dict)
    measures: list[str] = field(default_factory=list)
    amounts: list[str] = field(default_factory=list)
    """The measures whose total means something, as that of a rate doesn't."""
    days: list[str] = field(default_factory=list)
    """The columns of dates with no time."""
    groups: list[str] = field(default_factory=list)
    """The columns whose values repeat: categories and references."""
    labels: list[str] = field(default_factory=list)
    """The columns in which each row has a value of its own."""
    with_gaps: set[str] = field(default_factory=set)

    def mark_as_reference(self, column: str) -> None:
        """Stop treating a column as a measure, as `customer` may seem to be until its link is found."""
        if column in self.measures:
            self.measures.remove(column)
            self.amounts = [name for name in self.amounts if name != column]
            self.conditions.pop(column)


@dataclass(frozen=True)
class Link:
    """A foreign key: a row of `child` matches at most one row of `parent`, whose `key` is never missing."""

    child: Profile
    column: str
    parent: Profile
    key: str


def profile(name: str, table: Table) -> Profile:
    found = Profile(name, table)
    for column in table.columns:
        if len(found.conditions) < _WIDEST:
            _add_column(found, column, relational.values(table, column.name))
    return found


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


def _add_column(found: Profile, column: Column, values: list[Any]) -> None:
    name, counts = column.name, Counter(values)
    if has_gaps := len(values) < len(found.table.rows):
        found.with_gaps.add(name)
    if len(counts) < 2:
        return
    options: list[Condition] = []
    if column.type == "text" and all(map(_DAY.fullmatch, counts)):
        options = _on_days(name, values)
        found.days += [name] * all(len(day) == 10 for day in counts)
    elif column.type != "text" and _is_measure(column, values, counts):
        options = _on_numbers(name, values)
        found.measures.append(name)
        found.amounts += [name] * (not _NO_TOTAL.search(_words(name)))
    elif column.type == "int" or (column.type == "text" and _are_plain(counts)):
        found.labels += [name] * (len(counts) == len(found.table.rows))
        repeats = len(counts) * 3 <= len(values) * 2
        found.groups += [name] * repeats
        if not _is_key(name) and (repeats or column.type == "text"):
            options = _on_values(name, counts)
            if repeats and 2 < len(counts) <= _MOST_CATEGORIES:
                options.append(_on_other_values(name, counts, has_gaps=has_gaps))
            elif column.type == "text" and len(counts) > 2:
                options = _on_initials(name, counts) + options[:2]
    if options:
        found.conditions[name] = options + [_missing(name)] * has_gaps


def _is_measure(column: Column, values: list[float], counts: Counter[float]) -> bool:
    if _is_key(column.name) or _CODE.search(_words(column.name)):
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


def _is_key(name: str) -> bool:
    return bool(_KEY.search(_words(name)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|[#%]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _missing(column: str) -> Condition:
    return Condition(column, "is missing", (("=", None),))


def present(column: str) -> Condition:
    return Condition(column, "is not missing", (("!=", None),))


def _on_values(column: str, counts: Counter[Any]) -> list[Condition]:
    return [
        Condition(column, f"is {_english_value(v)}", (("=", v),)) for v, _ in counts.most_common(_COMMONEST)
    ]


def _on_other_values(column: str, counts: Counter[Any], *, has_gaps: bool) -> Condition:
    [(value, _)] = counts.most_common(1)
    negation = "neither missing nor" if has_gaps else "not"
    return Condition(column, f"is {negation} {_english_value(value)}", (("!=", value),))


def _on_initials(column: str, counts: Counter[str]) -> list[Condition]:
    # SQL, the tools and people disagree on whether É starts with E.
    if not all(text[0].isascii() and text[0].isalnum() for text in counts):
        return []
    initials = Counter(text[0].upper() for text in counts if text[0].isalpha())
    return [
        Condition(column, f'starts with "{letter}" or "{letter.lower()}"', (("starts_with", letter),))
        for letter, count in initials.most_common(2)
        if 1 < count < len(counts)
    ]


def _on_numbers(column: str, numbers: Sequence[float]) -> list[Condition]:
    low, middle, high = map(_rounded, _quartiles(numbers))
    found = [
        Condition(column, f"is above {middle}", ((">", middle),)),
        Condition(column, f"is at least {low}", ((">=", low),)),
        Condition(column, f"is below {high}", (("<", high),)),
        Condition(column, f"is at most {middle}", (("<=", middle),)),
    ]
    between = Condition(column, f"is from {low} to {high} inclusive", ((">=", low), ("<=", high)))
    return [*found, between] if low < high else found


def _on_days(column: str, days: Sequence[str]) -> list[Condition]:
    """Conditions on dates. They use only >= and <, which mean the same whether or not a time follows."""
    early, middle, late = (day[:10] for day in _quartiles(days))
    year, month = int(middle[:4]), int(middle[5:7])
    next_month = f"{year + month // 12:04}-{month % 12 + 1:02}-01"
    in_month = f"is in {calendar.month_name[month]} {year}"
    return [
        Condition(column, f"is on or after {early}", ((">=", early),)),
        Condition(column, f"is before {late}", (("<", late),)),
        Condition(column, in_month, ((">=", f"{middle[:7]}-01"), ("<", next_month))),
        Condition(column, f"is in {year}", ((">=", f"{year:04}-01-01"), ("<", f"{year + 1:04}-01-01"))),
    ]


def _quartiles(values: Sequence[Any]) -> list[Any]:
    sample = sorted(values[:: len(values) // _SAMPLE + 1])
    return [sample[len(sample) * quarter // 4] for quarter in (1, 2, 3)]


def _rounded(number: float) -> float:
    short = float(f"{number:.3g}")
    return int(short) if short.is_integer() else short


def _comparison(op: str, value: Cell) -> str:
    if value is None:
        return "IS NULL" if op == "=" else "IS NOT NULL"
    return f"LIKE {_sql_literal(f'{value}%')}" if op == "starts_with" else f"{op} {_sql_literal(value)}"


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
    """Whether a column may refer to a key. Small numbers overlap by chance, so they need a key's name."""
    return column.type == key.type == "text" or (column.type != "text" != key.type and _is_key(key.name))


def _refers_to(references: set[Any], keys: set[Any]) -> bool:
    dangling = references - keys
    # One that misses its key only by case or by a space could be taken either way.
    almost = {text.strip().casefold() for text in dangling if isinstance(text, str)}
    if almost and any(key.casefold() in almost for key in keys):
        return False
    return len(dangling) * 2 < len(references)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def in_prose(name: str) -> str:
    """A table's or column's name for a question, marked off where it could run into the sentence."""
    return name if name.isidentifier() else f"`{name}`"


def _english_value(value: str | float) -> str:
    """A value for a question, escaped as in the list of a column's values that the model is given."""
    return json.dumps(value, ensure_ascii=False)


def _sql_literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


@cache
def sql_name(name: str) -> str:
    """A name for SQL, quoted only where it must be, since people will read and edit the query."""
    quoted = '"' + name.replace('"', '""') + '"'
    if name.isascii() and name.isidentifier():
        # SQLite itself is asked whether the bare name means the column, and not a keyword or a function.
        probe = f"WITH {quoted}({quoted}) AS (SELECT 7) SELECT {name} FROM {name}"
        with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.Error):
            if connection.execute(probe).fetchall() == [(7,)]:
                return name
    return quoted
