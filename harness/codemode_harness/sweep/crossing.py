"""Where one arm starts to use fewer tokens than another."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from codemode_harness.records import Record
from codemode_harness.results.summary import Ratio

Series = Sequence[tuple[int, float]]


class BreakEven(Record):
    a: str
    b: str
    value: float
    """Where the typical task's token ratio is 1, on a straight line between two points on log axes."""
    ci: tuple[float | None, float | None]
    """The values at which the ratio's 95% interval holds 1. None: that end is beyond the range."""
    cheaper_above: str
    crossings: int
    """Above 1, the curves cross more than once, and `value` is the last crossing."""


def find_break_even(a: str, b: str, ratios: Mapping[int, Ratio]) -> BreakEven | None:
    known = {value: one for value, one in ratios.items() if one.ratio is not None}
    centre = [(value, one.ratio) for value, one in known.items() if one.ratio is not None]
    crossings = _crossings(centre)
    if not crossings:
        return None
    bands = [(value, one.ci or (1e-9, 1e9)) for value, one in known.items()]
    unsure = [float(value) for value, (low, high) in bands if low <= 1 <= high]
    for end in (0, 1):
        unsure += _crossings([(value, band[end]) for value, band in bands])
    low, high = min([*unsure, *crossings]), max([*unsure, *crossings])
    return BreakEven(
        a=a,
        b=b,
        value=crossings[-1],
        ci=(None if low <= centre[0][0] else low, None if high >= centre[-1][0] else high),
        cheaper_above=b if centre[-1][1] < 1 else a,
        crossings=len(crossings),
    )


def _crossings(series: Series) -> list[float]:
    found = []
    for (left, before), (right, after) in pairwise(series):
        if (before < 1) != (after < 1):
            share = math.log(before) / (math.log(before) - math.log(after))
            found.append(left * (right / left) ** share)
    return found
