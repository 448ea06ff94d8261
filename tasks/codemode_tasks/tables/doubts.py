"""Refuses SQL that SQLite answers without complaint, but not as its author meant.

Most doubts are a second reading of the query. Only a reading that changes the result is refused.
"""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from sqlglot import exp

from codemode_tasks.errors import SuiteError
from codemode_tasks.tables.columns import usual_form
from codemode_tasks.tables.notation import ORDERS, all_iso, parse_date, parse_number
from codemode_tasks.tables.statement import Node, Source, Statement, call, function_name, shown
from codemode_tasks.tables.table import Cell, Column

_AMOUNT = re.compile(
    r"(?P<figure>.{0,4}?[0-9][0-9.,' eE]*?)(?P<unit> [^\d\s]{1,8}|[a-z°%]{1,4}|[KMGT]B|°[CF])?"
)
_DURATION = re.compile(
    r"(-?)([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?(?: ?([ap])m)?", re.IGNORECASE
)
_SAMPLE = 1_000

_KINDS = ("amount", "amounts in several units", "duration", *ORDERS)

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_PATTERNS = (exp.Like, exp.Glob)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)
_ON_NUMBERS = ("sum", "total", "avg", "round", "abs", "floor", "ceil", "ceiling", "sqrt", "pow", "power")
_GIVE_NUMBERS = (*_ON_NUMBERS, "count", "length", "julianday", "rank", "dense_rank", "row_number")
_ON_DATES = ("date", "datetime", "strftime", "julianday", "unixepoch")
_WHOLLY_A_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
_CUT_SHORT_BY_A_CAST = re.compile(r"\s*-?(?:[0-9]+(?:[,' ]|\.[0-9]+[.,])|[^\w\s.+-]+ ?)[0-9]")
_TRUTHS = {"true": "true", "1": "true", "false": "false", "0": "false"}


class _Reading(NamedTuple):
    """The query as it may have been meant, and what to say if that gives another result."""

    sql: str
    message: str
    unless_text: str = ""
    """A parameter's name. The reading doesn't apply where that parameter is a text."""


class Doubts:
    """The other readings of one query. `kinds` keeps, between queries, what each column's texts stand for."""

    def __init__(
        self, statement: Statement, connection: sqlite3.Connection, kinds: dict[Source, str | None]
    ) -> None:
        self._kinds = kinds
        self._statement = statement
        self._connection = connection
        self._refuse_outright()
        self._guarded = [(node, self._guard(node, is_cast)) for node, is_cast in self._numeric_operands()]
        self._readings = [*self._misordered(), *self._numbers_against_texts()]
        self._compared = [
            (comparison, side, other, sources)
            for comparison, side, other in statement.comparisons()
            if (sources := self._sources_through_dates(side)) or self._is_number(side)
        ]
        self._rewritten = cache(lambda: statement.rewritten(self._guarded))

    def check(self, parameters: Mapping[str, Cell], changes_result: Callable[[str], bool]) -> None:
        misread: list[tuple[str, str]] = []

        def as_number(value: Any, place: str, is_cast: int) -> Any:
            is_text = isinstance(value, str) and value.strip() and not _WHOLLY_A_NUMBER.fullmatch(value)
            if is_text and not misread and (not is_cast or _CUT_SHORT_BY_A_CAST.match(value)):
                misread.append((place, value))
            return value

        self._connection.create_function("as_number", 3, as_number)
        self._connection.create_function("number_in", 1, _number_in)
        for kind in _KINDS:
            self._connection.create_collation(f"by_{_KINDS.index(kind)}", partial(_collate, kind))
        if self._guarded:
            changes_result(self._rewritten())
        for place, text in misread:
            raise SuiteError(
                f"`{place}` takes the text {text[:40]!r} for a number, and SQLite would misread it. Make the "
                "column numbers in the file, or convert it in the SQL: replace() for units and marks, "
                "julianday() for days and times."
            )
        for reading in (*self._readings, *self._respelled(parameters)):
            if not isinstance(parameters.get(reading.unless_text), str) and changes_result(reading.sql):
                raise SuiteError(reading.message)

    def _refuse_outright(self) -> None:
        for literal in self._statement.each(exp.Literal):
            code = literal.name
            if not literal.is_string and re.fullmatch(r"0[0-9]+", code):
                raise SuiteError(
                    f"SQL reads {code} as {int(code)}. For a code, write '{code}' in quotes; "
                    "for a day, write '2024-01-31'."
                )
        for node in self._statement.calls(*_ON_DATES):
            for text in (one.name for one in node.expressions if one.is_string):
                if parse_date(text) and not all_iso([text[:10]]):
                    raise SuiteError(f"`{shown(node)}` reads only ISO dates. Write it as '2024-01-31'.")
            for source in (source for one in node.expressions for source in self._statement.sources(one)):
                if self._kind(source) in ORDERS and not all_iso([text[:10] for text in self._texts(source)]):
                    raise SuiteError(f"`{shown(node)}` reads only ISO dates. {self._stays_text(source)}")
        for node in self._statement.calls("substr", "substring"):
            bounds = [shown(argument) for argument in node.expressions[1:]]
            # These cut a day, a month or a year out of 13/01/2024, and nothing useful out of 2024-01-13.
            if bounds in (["1", "2"], ["4", "2"], ["4"], ["4", "7"], ["7"], ["7", "4"], ["-4"], ["-4", "4"]):
                for source in self._statement.sources(node.expressions[0]):
                    if any(all_iso([str(held)]) for held in self._column(source).spellings.values()):
                        raise SuiteError(f"`{shown(node)}` doesn't fit: {self._converted(source)}")

    def _numeric_operands(self) -> Iterator[tuple[Node, bool]]:
        """What SQLite will turn into a number, and whether the SQL asks for that by a CAST or by `+ 0`."""
        for node in self._statement.nodes:
            is_cast = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)
            if is_cast:
                operands = [node.this]
            elif isinstance(node, _ARITHMETIC):
                operands = [node.this, node.expression]
                is_cast = isinstance(node, exp.Add) and node.expression.name in ("0", "0.0")
            elif function_name(node) in _ON_NUMBERS:
                first = node.expressions[0]
                operands = first.expressions if isinstance(first, exp.Distinct) else node.expressions
            else:
                operands = [node] if isinstance(node, exp.Column) and _is_a_condition(node) else []
            yield from ((one, is_cast) for one in operands if one is not None and not self._is_number(one))

    @staticmethod
    def _guard(node: Node, is_cast: bool) -> Callable[[Node], Node]:
        place = shown(node if _is_a_condition(node) else node.parent)
        return lambda twin: call("as_number", twin, exp.convert(place), exp.convert(int(is_cast)))

    def _misordered(self) -> Iterator[_Reading]:
        """Readings that compare texts such as 950 kg, 9:00 or 13/01/2024 by what they mean."""
        ordered = [(one, one) for node in self._statement.calls("min", "max") for one in node.expressions]
        for term in self._statement.each(exp.Ordered):
            selected = getattr(term.parent.parent, "selects", [])
            position = int(term.this.name) if term.this.is_int else 0
            ordered.append(
                (term.this, selected[position - 1] if 0 < position <= len(selected) else term.this)
            )
        for comparison, side, _ in self._statement.comparisons():
            # Equal amounts may be different codes, as 007 and 7 are. Equal days and durations are the same.
            kinds = {self._kind(source) for source in self._statement.sources(side)}
            if isinstance(comparison, _ORDERINGS) or kinds & {"duration", *ORDERS}:
                ordered.append((side, side))
        by_source: dict[Source, list[Node]] = {}
        for node, meant in ordered:
            for source in filter(self._kind, self._statement.sources(meant)):
                by_source.setdefault(source, []).append(node)
        for source, nodes in by_source.items():
            name = exp.var(f"by_{_KINDS.index(str(self._kind(source)))}")
            change = partial(lambda name, twin: exp.Collate(this=twin, expression=name.copy()), name)
            yield _Reading(
                self._statement.rewritten((node, change) for node in nodes),
                f"The result depends on comparing texts letter by letter. {self._stays_text(source)} "
                "If the letters are what counts, write COLLATE BINARY after the column.",
            )

    def _numbers_against_texts(self) -> Iterator[_Reading]:
        """Readings by number. SQLite finds '2024' unequal to 2024, and compares 900 with texts by letter."""

        def by_number(twin: Node) -> Node:
            numeric = twin.copy()
            for side in filter(None, (numeric.this, numeric.args.get("expression"))):
                side.replace(call("number_in", side.copy()))
            return call("coalesce", numeric, twin)

        seen = set()
        for comparison, side, other in self._statement.comparisons():
            if isinstance(comparison, (*_PATTERNS, exp.Case, exp.Is)) or id(comparison) in seen:
                continue
            is_plain = isinstance(side, exp.Literal | exp.Placeholder | exp.Collate) or self._is_number(side)
            # A join of two stored columns converts its texts rightly, and this reading would be slow.
            is_join = isinstance(other, exp.Column) and self._statement.sources(side)
            parameter = other.name if isinstance(other, exp.Placeholder) else ""
            if (parameter or self._is_number(other)) and not (is_plain or is_join):
                seen.add(id(comparison))
                yield _Reading(
                    self._statement.rewritten([(comparison, by_number)]),
                    f"`{shown(comparison)}` compares a text with a number. Write the value in quotes, as the "
                    f"data has it, or compare CAST({shown(side)} AS REAL).",
                    parameter,
                )

    def _respelled(self, parameters: Mapping[str, Cell]) -> Iterator[_Reading]:
        """Readings of a value that is written as the file or people have it, and not as the column does."""
        for comparison, side, other, sources in self._compared:
            if (typed := _constant(other, parameters)) is None:
                continue
            is_text = other.is_string or isinstance(parameters.get(other.name), str)
            for source in sources if isinstance(comparison, _PATTERNS) else ():
                self._check_pattern(comparison, typed, source)
            meanings = (
                [] if isinstance(comparison, _PATTERNS) else self._meanings(typed, is_text, side, sources)
            )
            for meant in dict.fromkeys(meanings):
                if meant is None and not isinstance(comparison, exp.EQ | exp.Is | exp.In):
                    continue
                node, change = (other, partial(lambda meant, _: exp.convert(meant), meant))
                if meant is None:
                    node, change = comparison, partial(_or_missing, side)
                fix = " or ".join("IS NULL" if one is None else repr(one) for one in dict.fromkeys(meanings))
                cause = self._converted(sources[0]) if sources else "Its other side is a number."
                if not typed.isascii() and usual_form(typed) != typed:
                    cause, fix = "It has a no-break space or a combining accent.", "it again by hand"
                yield _Reading(
                    self._statement.rewritten([(node, change)]),
                    f"In `{shown(comparison)}`, {typed!r} doesn't match as meant. {cause} Write {fix}.",
                )

    def _meanings(self, typed: str, is_text: bool, side: Node, sources: list[Source]) -> list[Cell]:
        if not sources:
            number = parse_number(typed) if is_text else None
            return list(number.readings.values()) if number else []
        column, texts = self._column(sources[0]), self._texts(sources[0])
        if (is_text and typed in texts) or (not is_text and column.type != "text" and "." not in typed):
            return []
        if typed in column.spellings:
            meant = column.spellings[typed]
            return [] if not is_text and column.type != "text" and meant == _number_in(typed) else [meant]
        if column.type != "text":
            number = parse_number(typed) if is_text and _number_in(typed) is None else None
            return list(number.readings.values()) if number else []
        if len(texts) <= 2 and typed.lower() in _TRUTHS and not function_name(side):
            return [text for text in texts if text.lower() == _TRUTHS[typed.lower()]]
        if days := parse_date(typed):
            first = next(iter(texts), "")
            if all_iso([first]):
                spelled = {_spelled_like(first, day) for day in days.values()}
                return [] if is_text and typed in spelled else [*sorted(spelled)]
        return [usual_form(typed)] if usual_form(typed) != typed else []

    def _check_pattern(self, comparison: Node, pattern: str, source: Source) -> None:
        fold = str.lower if isinstance(comparison, exp.Like) else str
        if isinstance(comparison, exp.Like):
            pattern = re.sub(r"[*?\[]", r"[\g<0>]", pattern).replace("%", "*").replace("_", "?")

        def matches(pattern: str, values: Iterable[Cell]) -> bool:
            return any(fnmatchcase(fold(str(value)), fold(pattern)) for value in values if value is not None)

        spellings = self._column(source).spellings
        held = self._texts(source) or spellings.values()
        if usual_form(pattern) != pattern and not matches(pattern, held):
            raise SuiteError(f"`{shown(comparison)}` has a no-break space or a combining accent. Retype it.")
        converted = (text for text, value in spellings.items() if value is not None)
        if matches(pattern, converted) and not matches(pattern, held):
            raise SuiteError(f"`{shown(comparison)}` matches nothing. {self._converted(source)}")

    def _is_number(self, node: Node) -> bool:
        node = node.unnest() if isinstance(node, exp.Paren) else node
        if node.is_number or isinstance(node, (*_ARITHMETIC, exp.Predicate)):
            return True
        sources = self._statement.sources(node)
        is_stored = bool(sources) and all(self._column(source).type != "text" for source in sources)
        return is_stored or function_name(node) in _GIVE_NUMBERS

    def _sources_through_dates(self, node: Node) -> list[Source]:
        is_day = function_name(node) in ("date", "datetime") and len(node.expressions) == 1
        return self._statement.sources(node.expressions[0] if is_day else node)

    def _column(self, source: Source) -> Column:
        return self._statement.tables[source[0]].columns[source[1]]

    def _texts(self, source: Source) -> Mapping[str, None]:
        return self._statement.tables[source[0]].texts(source[1])

    def _kind(self, source: Source) -> str | None:
        if source not in self._kinds:
            self._kinds[source] = _kind_of(self._texts(source))
        return self._kinds[source]

    def _converted(self, source: Source) -> str:
        column, texts = self._column(source), self._texts(source)
        if len(texts) == 2:
            return f"The column {column.name!r} holds the texts {' and '.join(map(repr, sorted(texts)))}."
        held = f"texts such as {next(iter(texts))[:40]!r}" if texts else "plain numbers"
        return f"The SQL and the tools see {column.name!r} as {held}."

    def _stays_text(self, source: Source) -> str:
        fix = "Make it plain numbers of one unit in the file, or convert it in the SQL."
        if self._kind(source) in ORDERS:
            fix = "If they are days, save them as 2024-01-31, or list the table with its `date_order`."
        return f"{self._converted(source)} {fix}"


def _kind_of(texts: Collection[str]) -> str | None:
    """One of `_KINDS`, if most of a column's different texts are of it. ISO dates already sort rightly."""
    sample = list(islice(texts, _SAMPLE))
    if all_iso(sample):
        return None
    fitting = {kind: sum(_meaning(kind, text) is not None for text in sample) for kind in _KINDS}
    kind = max(_KINDS, key=fitting.__getitem__)
    if fitting[kind] * 2 < len(sample):
        return None
    units = {(found["unit"] or "").strip() for text in sample if (found := _AMOUNT.fullmatch(text))}
    return _KINDS[1] if kind == "amount" and len(units) > 1 else kind


def _collate(kind: str, first: str, second: str) -> int:
    """A SQLite collation. Texts that aren't of the kind come first."""
    if kind == _KINDS[1]:
        # These have no order here. Reversing it shows whether a result depends on one.
        return (first < second) - (first > second)
    a, b = ((0, text) if (key := _meaning(kind, text)) is None else (1, key) for text in (first, second))
    return (a > b) - (a < b)


@lru_cache(maxsize=100_000)
def _meaning(kind: str, text: str) -> Any:
    if kind in ORDERS:
        return parse_date(text).get(kind)
    if kind == "duration":
        if not (found := _DURATION.fullmatch(text)):
            return None
        sign, hours, minutes, seconds, half = found.groups("")
        hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
        return (hour * 3600 + int(minutes) * 60 + float(seconds or 0)) * (-1 if sign else 1)
    found = _AMOUNT.fullmatch(text) if len(text) < 100 else None
    number = parse_number(found["figure"]) if found else None
    return next(iter(number.readings.values())) if number else None


def _constant(node: Node, parameters: Mapping[str, Cell]) -> str | None:
    """A literal or a parameter, as text. A day without quotes, such as 2024-11-15, counts as one."""
    if isinstance(node, exp.Placeholder):
        return None if parameters.get(node.name) is None else str(parameters[node.name])
    if isinstance(node, exp.Literal):
        return node.name
    if isinstance(node, exp.Boolean):
        return str(node.this).lower()
    unspaced = shown(node).replace(" ", "") if isinstance(node, exp.Sub | exp.Div) else ""
    return unspaced if parse_date(unspaced) else None


def _is_a_condition(node: Node) -> bool:
    parent = node.parent
    if isinstance(parent, exp.If):
        return node is parent.this and not (isinstance(parent.parent, exp.Case) and parent.parent.this)
    is_first_of_iif = function_name(parent) == "iif" and node is parent.expressions[0]
    return is_first_of_iif or isinstance(parent, exp.Where | exp.Having | exp.And | exp.Or | exp.Not)


def _or_missing(side: Node, comparison: Node) -> Node:
    return exp.paren(exp.Or(this=comparison, expression=exp.Is(this=side.copy(), expression=exp.Null())))


def _spelled_like(held: str, day: str) -> str:
    """An ISO time with the mark that the column has before its times. Among days, a midnight is its day."""
    return day.removesuffix(" 00:00:00") if len(held) == 10 else day.replace(" ", held[10], 1)


def _number_in(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return float(value) if _WHOLLY_A_NUMBER.fullmatch(value) else None
