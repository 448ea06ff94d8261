"""A sweep's curves, with the break-even and the points that overflow marked."""

import math
from collections.abc import Callable, Sequence

from codemode_harness.features.sweep.summary import UNITS, BillRatio, BreakEven, Curve, SweepSummary, about
from codemode_harness.report.charts import canvas
from codemode_harness.report.charts.canvas import INK, SOFT, Axis, Plot
from codemode_harness.report.palette import arm_colour
from codemode_harness.results.display import numbers
from codemode_harness.results.summary import ArmSummary, Interval, Ratio

_NAMES = ("The bill", "The change in the bill", "Tokens", "The change in tokens", "Round-trips", "Accuracy")

Changes = tuple[Curve, Sequence[Ratio | BillRatio], BreakEven | None]
"""A comparison, with its ratios and its break-even in one measure."""


def sweep_chart(sweep: SweepSummary) -> str:
    """The panels in one picture, as a file of its own."""
    first, panels = sweep.points[0], _Panels(sweep, 400)
    models = {arm.model + (" (scripted, not a model)" * arm.scripted): None for arm in first.modes.values()}
    return canvas.draw(
        f"The bill, tokens, round-trips and accuracy by the number of {UNITS[sweep.vary]}",
        [panels.bills(170), panels.bill_changes(170)],
        [panels.tokens(170), panels.token_changes(170)],
        [panels.round_trips(110), panels.accuracy(110)],
        source=f"{canvas.label(first.suite)}, {', '.join(models)}{'' if sweep.complete else ', incomplete'}",
    )


def sweep_panels(sweep: SweepSummary) -> list[str]:
    """Each panel as a chart with its own legend, for a page to arrange as its width allows."""
    panels = _Panels(sweep, canvas.WIDTH)
    costs = (panels.bills, panels.bill_changes, panels.tokens, panels.token_changes)
    plots = (*costs, panels.round_trips, panels.accuracy)
    return [
        canvas.draw(f"{name} by the number of {UNITS[sweep.vary]}", [plot(165)])
        for name, plot in zip(_NAMES, plots, strict=True)
    ]


class _Panels:
    """Plots of one width, each with the sweep's sizes along its x axis."""

    def __init__(self, sweep: SweepSummary, width: float) -> None:
        self._sweep, self._width = sweep, width
        self._sizes = sizes = [point.value for point in sweep.points]
        self._inks = {label: arm_colour(place) for place, label in enumerate(sweep.points[0].modes)}
        reach = max(1.15, (sizes[-1] / sizes[0]) ** 0.05)
        ticks = {float(size): canvas.amount(size) for size in _spaced(sizes)}
        self._x = Axis(sizes[0] / reach, sizes[-1] * reach, ticks, UNITS[sweep.vary], is_log=True)

    def bills(self, height: float) -> Plot:
        known, pricing = self._known(_bill), next((p.pricing for p in self._sweep.points if p.pricing), None)
        unit = numbers.currency(pricing.currency) if pricing else "unknown"
        unit += " at common prices" * bool(pricing and "prices" in pricing.assumes)
        y = canvas.logarithmic(min(known, default=1) / 1.4, max(known, default=10) * 2, canvas.amount, unit)
        return self._with_overflows(self._arms(_bill, y, height, "Bill for 1,000 tasks"))

    def bill_changes(self, height: float) -> Plot:
        changes = [(one, one.bills, one.break_even_in_money) for one in self._sweep.curves]
        return self._changes(changes, height, "Change in the bill")

    def token_changes(self, height: float) -> Plot:
        changes = [(one, one.tokens, one.break_even) for one in self._sweep.curves]
        return self._changes(changes, height, "Change in a typical task's tokens")

    def tokens(self, height: float) -> Plot:
        known = self._known(_tokens)
        y = canvas.logarithmic(min(known, default=1) / 1.4, max(known, default=10) * 2, canvas.amount)
        return self._with_overflows(self._arms(_tokens, y, height, "Mean tokens a task"))

    def round_trips(self, height: float) -> Plot:
        y = canvas.linear(0, max([1, *self._known(_round_trips)]) * 1.3)
        return self._with_overflows(self._arms(_round_trips, y, height, "Round-trips a task"))

    def accuracy(self, height: float) -> Plot:
        title = "Solved by the script" if self._sweep.scripted else "Accuracy, with 95% intervals"
        plot = self._arms(_accuracy, canvas.shares(margin=0.07), height, title)
        for label, ink in () if self._sweep.scripted else self._inks.items():
            self._band(plot, [point.modes[label].accuracy_ci for point in self._sweep.points], ink)
        return plot

    def _changes(self, changes: Sequence[Changes], height: float, title: str) -> Plot:
        curves, reach = self._sweep.curves, [0.7, 1.4]
        for one in (one for _, ratios, _ in changes for one in ratios):
            if one.ratio:
                reach += [min(max(end, one.ratio / 5), one.ratio * 5) for end in one.ci or [one.ratio]]
        found = [even for *_, even in changes if even]
        low, high = min(reach) / 1.2, max(reach) * 1.1
        # Each line about a break-even gets room above the curves.
        high *= (high / low) ** (0.13 * max(1, len(found)))
        firsts = {curve.a for curve in curves}
        whose = f"from {canvas.label(firsts.pop())}" if len(firsts) == 1 else "from its first arm"
        y = canvas.logarithmic(low, high, numbers.change, whose)
        plot = Plot(self._x, y, height, title, self._width)
        plot.line([(self._x.start, 1), (self._x.end, 1)], SOFT, 1)
        for curve, ratios, _ in changes:
            self._curve(plot, curve.b, [one.ratio or math.nan for one in ratios], 6)
            self._band(plot, [one.ci for one in ratios], self._inks[curve.b])
        if not found:
            plot.note(0, "no break-even in this range", SOFT)
        for line, even in enumerate(found):
            plot.shade(*even.between)
            plot.rule(even.value, self._inks[even.b], dashed=True)
            plot.mark((even.value, 1), INK, "square", 7)
            # In a corner, since beside its line a long label would run off the chart.
            whose = f"{canvas.label(even.b)}: " if len(curves) > 1 else ""
            plot.note(
                line, f"{whose}{'last ' * (even.crossings > 1)}break-even, about {about(even.value):,}", INK
            )
        return plot

    def _known(self, measure: Callable[[ArmSummary], float]) -> list[float]:
        values = (measure(arm) for point in self._sweep.points for arm in point.modes.values())
        return [value for value in values if not math.isnan(value)]

    def _arms(self, measure: Callable[[ArmSummary], float], y: Axis, height: float, title: str) -> Plot:
        """A plot with a curve of the measure for each arm."""
        plot = Plot(self._x, y, height, title, self._width)
        for place, label in enumerate(self._inks):
            # Each is a little smaller than the last, so that curves which coincide can all be seen.
            dot = 9.5 - 4 * place / max(1, len(self._inks) - 1)
            self._curve(plot, label, [measure(point.modes[label]) for point in self._sweep.points], dot)
        return plot

    def _curve(self, plot: Plot, label: str, heights: Sequence[float], dot: float) -> None:
        points = list(zip(self._sizes, heights, strict=True))
        plot.keys[label] = (self._inks[label], "dot")
        plot.line(points, self._inks[label])
        for point in points:
            plot.mark(point, self._inks[label], size=dot)

    def _band(self, plot: Plot, intervals: Sequence[Interval | None], ink: str) -> None:
        edges = zip(self._sizes, intervals, strict=True)
        plot.band([(size, *(ends or (math.nan, math.nan))) for size, ends in edges], ink, 0.14)

    def _with_overflows(self, plot: Plot) -> Plot:
        for place, (label, ink) in enumerate(self._inks.items()):
            for point in self._sweep.points:
                if _overflows(point.modes[label]):
                    plot.mark((point.value, plot.y.at(0.96 - 0.05 * place)), ink, "cross")
                    plot.keys["overflowed"] = (SOFT, "cross")
        return plot


def _spaced(values: list[int]) -> list[int]:
    """The values that lie far enough apart for their labels not to overlap."""
    kept, room = values[:1], (values[-1] / values[0]) ** (1 / 9)
    for value in values[1:]:
        if value / kept[-1] >= room:
            kept.append(value)
    return kept


def _overflows(arm: ArmSummary) -> bool:
    return bool(arm.outcomes.get("context_overflow"))


def _bill(arm: ArmSummary) -> float:
    bill = arm.bill_per_thousand
    return math.nan if _overflows(arm) or arm.unknown_usage or not (bill and bill.value) else bill.value


def _tokens(arm: ArmSummary) -> float:
    """The mean tokens, or NaN, which isn't drawn, where an overflow or unknown usage would understate it."""
    if _overflows(arm) or arm.unknown_usage or not arm.input_tokens:
        return math.nan
    return (arm.input_tokens + (arm.output_tokens or 0)) / arm.episodes


def _round_trips(arm: ArmSummary) -> float:
    return math.nan if _overflows(arm) or not arm.episodes else arm.round_trips / arm.episodes


def _accuracy(arm: ArmSummary) -> float:
    return math.nan if arm.accuracy is None else arm.accuracy
