"""The picture on a comparison's first screen: each arm's accuracy against its bill."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from codemode_harness.report.charts import canvas
from codemode_harness.report.charts.canvas import SOFT, Axis, Plot
from codemode_harness.report.document import Figure
from codemode_harness.report.palette import arm_colour
from codemode_harness.results import wording
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.summary import Amount, Comparison, Interval, Summary
from codemode_harness.results.wording import task_noun

_HEIGHT = 200
_LONGEST_NAME = 72
_LINEAR_UP_TO = 12
"""Bills that are further apart than this factor get a log axis."""
_LEAST_SPAN = 20
"""The points of accuracy that the axis covers at least, so that a small gap looks small."""


class _Accuracy(NamedTuple):
    """An accuracy in percent, or a gap in points. Of a gap with unjudged answers, only the ends are known."""

    value: float | None
    ends: Interval | None

    @property
    def known(self) -> list[float]:
        return [one for one in (self.value, *(self.ends or ())) if one is not None]

    @property
    def middle(self) -> float:
        return sum(self.known) / 2 if self.value is None else self.value


class _Arm(NamedTuple):
    name: str
    ink: str
    accuracy: _Accuracy | None
    bill: Amount | None

    @property
    def label(self) -> str:
        return canvas.label(capitalized(self.name), _LONGEST_NAME)


def accuracy_against_bill(summary: Summary) -> Figure | None:
    """The picture with its note. If only one of the two figures is known, it draws that one."""
    if not summary.tasks:
        return None
    is_gap = any(arm.accuracy is None for arm in summary.modes.values())
    arms = _arms(summary, _gaps(summary) if is_gap else _accuracies(summary))
    enough = min(2, len(arms))
    currency = summary.pricing.currency if summary.pricing else None
    money = f"bill for 1,000 {task_noun(summary)}s, in {numbers.currency(currency)}"
    if len(drawn := [arm for arm in arms if arm.accuracy and arm.bill]) >= enough:
        title, said = "Accuracy against the bill", []
        plot = _scatter(drawn, _bill_axis(drawn, money), _accuracy_axis(drawn, is_gap))
    elif len(drawn := [arm._replace(accuracy=None) for arm in arms if arm.bill]) >= enough:
        title, said = "The bill", ["Accuracy is unknown, so only the bill is drawn."]
        plot = _rows(drawn, _bill_axis(drawn, money))
    elif len(drawn := [arm._replace(bill=None) for arm in arms if arm.accuracy]) >= enough:
        title, said = "Accuracy", ["There are no bills to compare, so only accuracy is drawn."]
        plot = _rows(drawn, _accuracy_axis(drawn, is_gap))
    else:
        return None
    said += _notes(summary, drawn, is_gap)
    if missing := [arm.name for arm in arms if arm.name not in {one.name for one in drawn}]:
        said.append(f"Not drawn, for lack of a figure: {wording.listed(missing)}.")
    return Figure("", " ".join(said), [canvas.draw(title, [plot])], anchor="picture")


def _accuracies(summary: Summary) -> dict[str, _Accuracy]:
    # A script's accuracy is no sample, so it has no interval.
    return {
        label: _in_hundredths(arm.accuracy, None if arm.scripted else arm.accuracy_ci)
        for label, arm in summary.modes.items()
    }


def _gaps(summary: Summary) -> dict[str, _Accuracy]:
    """Each arm's gap to the first, as the table gives it."""
    first = next(iter(summary.modes))
    gaps = {
        one.b: _in_hundredths(one.deciding.difference, one.deciding.accuracy)
        for one in summary.comparisons
        if one.a == first and one.deciding and one.deciding.accuracy and not summary.no_verdict
    }
    return gaps and {first: _Accuracy(0, None), **gaps}


def _in_hundredths(value: float | None, ends: Interval | None) -> _Accuracy:
    return _Accuracy(None if value is None else 100 * value, ends and (100 * ends[0], 100 * ends[1]))


def _arms(summary: Summary, accuracies: dict[str, _Accuracy]) -> list[_Arm]:
    return [
        _Arm(arm.name, arm_colour(place), accuracies.get(label), arm.bill_per_thousand)
        for place, (label, arm) in enumerate(summary.modes.items())
    ]


def _notes(summary: Summary, arms: Sequence[_Arm], is_gap: bool) -> list[str]:
    accuracies, bills = [arm.accuracy for arm in arms if arm.accuracy], [arm.bill for arm in arms if arm.bill]
    said = []
    if is_gap and accuracies:
        first = next(iter(summary.modes.values())).name
        said.append(f"Accuracy itself is unknown, so this shows the gap to {first}.")
    if any(one.ends for one in accuracies) or any(one.ci for one in bills):
        said.append("Lines are 95% intervals.")
        if any(_hides_a_gap(summary, one) for one in summary.comparisons):
            said.append("They can overlap where the table, going task by task, shows a gap.")
    if any(one.value is None for one in accuracies):
        said.append("Where there is no dot, unjudged answers leave the gap open.")
    if any(bill.is_at_least for bill in bills):
        said.append("A dashed line shows that a bill may be higher.")
    if accuracies and any(arm.scripted for arm in summary.modes.values()):
        said.append("A script's accuracy is no model's.")
    return said


def _hides_a_gap(summary: Summary, one: Comparison) -> bool:
    """Whether two arms' own intervals overlap, although the paired range excludes no change."""
    if one.deciding is None:
        return False
    a, b = summary.modes[one.a], summary.modes[one.b]
    bill_a, bill_b = (arm.bill_per_thousand.ci if arm.bill_per_thousand else None for arm in (a, b))
    return any(
        not _overlap(paired, (same, same)) and _overlap(own, other)
        for paired, same, own, other in (
            (one.deciding.accuracy, 0, a.accuracy_ci, b.accuracy_ci),
            (one.deciding.ratio_ci if one.deciding.decides_on_the_bill else None, 1, bill_a, bill_b),
        )
        if paired and own and other
    )


def _overlap(a: Interval, b: Interval) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


def _bill_axis(arms: Sequence[_Arm], title: str) -> Axis:
    bills = [arm.bill for arm in arms if arm.bill]
    values = [bill.value for bill in bills]
    ends = [*values, *(end for bill in bills for end in bill.ci or () if 0 < end < math.inf)]
    if 0 < min(values) * _LINEAR_UP_TO < max(values):
        start = max(min(ends), min(values) / 10) / 1.6
        return canvas.logarithmic(start, max(ends) * 1.6, canvas.amount, f"{title} (log scale)", 5)
    # From zero, so that half the bill is half as far along.
    end = max(ends) * 1.12 or 1
    return canvas.linear(-0.03 * end, end, title, 6 if end > 0.05 else 4, canvas.amount)


def _accuracy_axis(arms: Sequence[_Arm], is_gap: bool) -> Axis:
    known = [one for arm in arms if arm.accuracy for one in arm.accuracy.known]
    low, high = min(known), max(known)
    span = max(high - low, _LEAST_SPAN)
    middle = (low + high) / 2 if is_gap else min(max((low + high) / 2, span / 2), 100 - span / 2)
    axis = canvas.linear(middle - 0.62 * span, middle + 0.62 * span, most=7)
    if is_gap:
        ticks = {tick: f"{tick:+g}" if tick else "0" for tick in axis.ticks if abs(tick) <= 100}
        return Axis(axis.start, axis.end, ticks, "accuracy gap, in points")
    return Axis(axis.start, axis.end, {n: f"{n:g}%" for n in axis.ticks if 0 <= n <= 100}, "accuracy")


def _scatter(arms: Sequence[_Arm], x: Axis, y: Axis) -> Plot:
    """The plot, which grows taller until every label has room."""
    points = [(arm, arm.bill, arm.accuracy) for arm in arms if arm.bill and arm.accuracy]
    for height in count(_HEIGHT, 40):
        plot = Plot(x, y, height, hint="↖ better: cheaper and more accurate")
        if y.ticks.get(0) == "0":
            plot.line([(x.start, 0), (x.end, 0)], SOFT, 0.6)
        for arm, bill, accuracy in points:
            _intervals(plot, bill, accuracy, arm.ink)
        named = [
            canvas.Named((bill.value, accuracy.middle), arm.label, arm.ink, accuracy.value is not None)
            for arm, bill, accuracy in points
        ]
        if plot.name_points(named):
            break
    return plot


def _intervals(plot: Plot, bill: Amount, accuracy: _Accuracy, ink: str) -> None:
    low, high = (min(end, plot.x.end) for end in bill.ci or (bill.value, bill.value))
    if accuracy.ends:
        plot.whisker([(bill.value, end) for end in accuracy.ends], ink)
    if accuracy.value is None and accuracy.ends:
        plot.band([(end, *accuracy.ends) for end in (low, high)], ink, 0.16)
        for end in (low, high):
            plot.line([(end, gap) for gap in accuracy.ends], ink, 0.4)
    elif bill.ci:
        plot.whisker([(end, accuracy.middle) for end in (low, high)], ink)
    if bill.is_at_least:
        plot.line([(end, accuracy.middle) for end in (high, plot.x.end)], ink, 1.2, dashed=True)


def _rows(arms: Sequence[_Arm], axis: Axis) -> Plot:
    """A row for each arm, with the one figure that it has."""
    plot = Plot.of_rows([arm.label for arm in arms], axis, 30)
    for y, (_, ink, accuracy, bill) in enumerate(arms):
        value, ends = (bill.value, bill.ci) if bill else accuracy or (None, None)
        if ends:
            plot.whisker([(min(end, axis.end), y) for end in ends], ink)
        if value is not None:
            plot.mark((value, y), ink)
        if bill and bill.is_at_least:
            plot.line([(bill.value, y), (axis.end, y)], ink, 1.2, dashed=True)
    return plot
