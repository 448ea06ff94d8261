"""The one rounding of each figure of a report's first screen.

The range of a change is rounded outward, so it claims no more than is known. As printed, it excludes "no
change" exactly when it does unrounded, since a verdict hangs on that.
"""

import math
from typing import Literal

from codemode_harness.results.summary import Interval

Side = Literal["low", "high"]
_MOST_PERCENT = 9_999
"""A test with too few questions leaves a ratio all but unbounded."""


def percent(share: float) -> str:
    """A share, such as "85%". Only none and all read as 0% and 100%."""
    return f"{_whole_percent(share)}%"


def accuracy(share: float, interval: Interval | None) -> str:
    """An accuracy with its interval, such as "85% (74 to 92)"."""
    if interval is None:
        return percent(share)
    shown, (low, high) = _whole_percent(share), (round(100 * end) for end in interval)
    return f"{shown}% ({min(low, shown)} to {max(high, shown)})"


def change(ratio: float) -> str:
    """A ratio as a change, such as "-40%" for 0.6."""
    size = change_size(ratio)
    return size if size == "0%" else f"{'+' if ratio > 1 else '-'}{size}"


def change_size(ratio: float) -> str:
    """The same without its sign, such as "40%". What is left of a bill never rounds to nothing."""
    size = 100 * abs(ratio - 1)
    return f"{min(size, 99) if 0 < ratio < 1 else size:,.0f}%"


def change_range(interval: Interval) -> str:
    """A ratio's interval as changes in percent, such as "-52 to -25"."""
    low, high = (100 * (end - 1) for end in interval)
    return f"{_end(low, 'low')} to {_end(high, 'high')}"


def points(gap: float) -> str:
    """A gap in accuracy in points, such as "+8". Only zero reads as zero."""
    return f"{'+' if gap > 0 else '-'}{_size_of(gap)}" if gap else "0"


def points_size(gap: float) -> str:
    """The same without its sign, such as "8 points"."""
    return _in_points(_size_of(gap))


def points_range(interval: Interval, margin: float | None = None) -> str:
    """A gap's interval in points, such as "-7 to +8". No end is rounded past the margin."""
    return f"{_end_in_points(interval, 'low', margin)} to {_end_in_points(interval, 'high', margin)}"


def points_bound(interval: Interval, side: Side, margin: float | None = None) -> str:
    """One end of `points_range` without its sign, such as "7 points"."""
    end = _end_in_points(interval, side, margin)
    return _in_points(end.replace("+", "").replace("-", "").replace("under", "over"))


def money(value: float) -> str:
    """A sum without its currency: to the cent below 1,000, and to three significant figures below 1."""
    if value >= 999.995:
        return f"{value:,.0f}"
    return f"{value:.{max(2, _places(value, 3))}f}"


def currency(code: Literal["USD"] | None) -> str:
    return "US$" if code else "your currency"


def seconds(value: float) -> str:
    """A time without its unit: in whole seconds from 10, and to two significant figures below."""
    return f"{value:,.{_places(value, 2)}f}"


def _whole_percent(share: float) -> int:
    return round(100 * (min(0.99, max(0.01, share)) if 0 < share < 1 else share))


def _places(value: float, figures: int) -> int:
    """How many decimals give so many significant figures."""
    exponent = int(f"{value:.{figures - 1}e}".partition("e")[2])
    return max(0, figures - 1 - exponent) if value else 0


def _size_of(gap: float) -> str:
    size = 100 * abs(gap)
    return f"{size:.{0 if size >= 0.95 else _places(size, 1)}f}"


def _in_points(size: str) -> str:
    return "1 point" if size == "1" else f"{size} points"


def _end_in_points(interval: Interval, side: Side, margin: float | None) -> str:
    end = 100 * interval[side == "high"]
    if margin and abs(end) < (allowed := round(100 * margin, 9)) < abs(_outward(end, side, 0)):
        return f"{math.copysign(allowed, end):+g}"
    return _end(end, side)


def _end(value: float, side: Side) -> str:
    """One end of a range, with its sign."""
    if side == "high" and value > _MOST_PERCENT:
        return f"over +{_MOST_PERCENT:,}"
    rounded = _outward(value, side, 0) or _outward(value, side, 1)
    if rounded or not value:
        return f"{rounded:+,.12g}" if rounded else "0"
    if (value > 0) != (side == "low"):  # The range holds zero, if only just.
        return "0"
    return "over 0" if value > 0 else "under 0"


def _outward(value: float, side: Side, places: int) -> float:
    scaled = round(value * 10**places, 7)
    return float((math.floor(scaled) if side == "low" else math.ceil(scaled)) / 10**places)
