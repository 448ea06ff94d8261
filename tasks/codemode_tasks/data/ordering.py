"""Texts that stand for amounts, durations or days, and their order by what they mean."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import Any

from codemode_tasks.data.dates import ORDERS, all_iso, parse_date
from codemode_tasks.data.numbers import parse_number

_AMOUNT = re.compile(
    r"(?P<figure>.{0,4}?[0-9][0-9.,' eE]*?)(?P<unit> [^\d\s]{1,8}|[a-z°%]{1,4}|[KMGT]B|°[CF])?"
)
_DURATION = re.compile(
    r"(-?)([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?(?: ?([ap])m)?", re.IGNORECASE
)
_SAMPLE = 1_000

KINDS = ("amount", "amounts in several units", "duration", *ORDERS)


def kind_of(texts: Collection[str]) -> str | None:
    """One of `KINDS`, if most of a column's different texts are of it. ISO dates already sort rightly."""
    sample = list(islice(texts, _SAMPLE))
    if all_iso(sample):
        return None
    fitting = {kind: sum(_meaning(kind, text) is not None for text in sample) for kind in KINDS}
    kind = max(KINDS, key=fitting.__getitem__)
    if fitting[kind] * 2 < len(sample):
        return None
    units = {(found["unit"] or "").strip() for text in sample if (found := _AMOUNT.fullmatch(text))}
    return KINDS[1] if kind == "amount" and len(units) > 1 else kind


def compare(kind: str, first: str, second: str) -> int:
    """A SQLite collation. Texts that aren't of the kind come first."""
    if kind == KINDS[1]:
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
