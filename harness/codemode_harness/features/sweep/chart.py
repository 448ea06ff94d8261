"""A sweep's curves, with the break-even and the points that overflow marked."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from codemode_harness.features.sweep.report import UNITS, about
from codemode_harness.features.sweep.summary import SweepSummary
from codemode_harness.report.charts import canvas
from codemode_harness.report.palette import arm_colour, colour
from codemode_harness.results.summary import ArmSummary
from codemode_harness.words import printable

_Panel = Callable[[SweepSummary, Axes], None]

_CROSS: dict[str, Any] = {"marker": "X", "markersize": 10, "linestyle": "none", "markeredgewidth": 0}
_BACKING = {"facecolor": colour("paper"), "linewidth": 0, "pad": 1.5}


def sweep_chart(sweep: SweepSummary) -> str:
    """The four panels in one picture, as a file of its own."""
    title = f"Tokens, round-trips and accuracy by the number of {UNITS[sweep.vary]}"
    return canvas.draw(title, partial(_paint_all, sweep), alone=True)


def sweep_panels(sweep: SweepSummary) -> list[str]:
    """Each panel as a chart with its own legend, for a page to arrange as its width allows."""
    return [
        canvas.draw(f"{name} by the number of {UNITS[sweep.vary]}", partial(_paint_one, sweep, panel))
        for name, panel in _PANELS.items()
    ]


def _paint_one(sweep: SweepSummary, panel: _Panel, figure: Figure) -> None:
    canvas.size(figure, 230)
    panel(sweep, axes := _by_size(sweep, figure.add_subplot()))
    canvas.legend(figure, axes)


def _paint_all(sweep: SweepSummary, figure: Figure) -> None:
    canvas.size(figure, 493, 800)
    figure.set_layout_engine("constrained", w_pad=0.16, h_pad=0.1)
    for panel, axes in zip(_PANELS.values(), figure.subplots(2, 2, height_ratios=[3, 2]).flat, strict=True):
        panel(sweep, _by_size(sweep, axes))
    canvas.legend(figure, figure.axes[0])
    first = sweep.points[0]
    models = {arm.model + (" (scripted, not a model)" * arm.scripted): None for arm in first.modes.values()}
    source = f"{canvas.label(first.suite)}, {', '.join(models)}{'' if sweep.complete else ', incomplete'}"
    figure.supxlabel(printable(source), x=0.015, ha="left", fontsize=10, color=colour("soft"))


def _by_size(sweep: SweepSummary, axes: Axes) -> Axes:
    values = [point.value for point in sweep.points]
    reach = max(1.15, (values[-1] / values[0]) ** 0.05)
    axes.set(xscale="log", xlim=(values[0] / reach, values[-1] * reach), xlabel=UNITS[sweep.vary])
    axes.set_xticks(_spaced(values))
    canvas.ticks(axes.xaxis, canvas.amount)
    axes.grid(axis="y")
    return axes


def _spaced(values: list[int]) -> list[int]:
    """The values that lie far enough apart for their labels not to overlap."""
    kept, room = values[:1], (values[-1] / values[0]) ** (1 / 9)
    for value in values[1:]:
        if value / kept[-1] >= room:
            kept.append(value)
    return kept


def _overflows(arm: ArmSummary) -> bool:
    return bool(arm.outcomes.get("context_overflow"))


def _tokens(arm: ArmSummary) -> float:
    """The mean tokens, or NaN, which isn't drawn, where an overflow or unknown usage would understate it."""
    if _overflows(arm) or arm.unknown_usage or not arm.input_tokens:
        return math.nan
    return (arm.input_tokens + (arm.output_tokens or 0)) / arm.episodes


def _round_trips(arm: ArmSummary) -> float:
    return math.nan if _overflows(arm) or not arm.episodes else arm.round_trips / arm.episodes


def _curves(sweep: SweepSummary, axes: Axes, measure: Callable[[ArmSummary], float]) -> list[float]:
    """Draw a curve for each arm, and return the heights that are known."""
    values, labels = [point.value for point in sweep.points], list(sweep.points[0].modes)
    known = []
    for place, label in enumerate(labels):
        # Each is a little smaller than the last, so that curves which coincide can all be seen.
        dot = 8.5 - 4 * place / max(1, len(labels) - 1)
        heights = [measure(point.modes[label]) for point in sweep.points]
        axes.plot(values, heights, "o-", color=arm_colour(place), markersize=dot, label=label)
        known += [height for height in heights if not math.isnan(height)]
    return known


def _crosses(sweep: SweepSummary, axes: Axes) -> None:
    for place, label in enumerate(sweep.points[0].modes):
        if full := [point.value for point in sweep.points if _overflows(point.modes[label])]:
            heights = [0.96 - 0.05 * place] * len(full)
            axes.plot(full, heights, color=arm_colour(place), transform=axes.get_xaxis_transform(), **_CROSS)
    if any(sweep.stops_fitting.values()):
        axes.plot([], [], color=colour("soft"), label="overflowed", **_CROSS)


def _tokens_panel(sweep: SweepSummary, axes: Axes) -> None:
    known = _curves(sweep, axes, _tokens)
    _crosses(sweep, axes)
    reach = min(known, default=1) / 1.4, max(known, default=10) * 2
    axes.set(title="Mean tokens a task", yscale="log", ylim=reach)
    canvas.log_ticks(axes.yaxis, canvas.amount)


def _round_trips_panel(sweep: SweepSummary, axes: Axes) -> None:
    known = _curves(sweep, axes, _round_trips)
    _crosses(sweep, axes)
    axes.set(title="Round-trips a task", ylim=(0, max([1, *known]) * 1.3))


def _accuracy_panel(sweep: SweepSummary, axes: Axes) -> None:
    _curves(sweep, axes, lambda arm: math.nan if arm.accuracy is None else arm.accuracy)
    values = [point.value for point in sweep.points]
    for place, label in enumerate(() if sweep.scripted else sweep.points[0].modes):
        intervals = (point.modes[label].accuracy_ci or (math.nan, math.nan) for point in sweep.points)
        lows, highs = zip(*intervals, strict=True)
        axes.fill_between(values, lows, highs, color=arm_colour(place), alpha=0.13, linewidth=0)
    axes.set(
        title="Solved by the script" if sweep.scripted else "Accuracy, with 95% intervals",
        ylim=(-0.06, 1.08),
        yticks=[0, 0.5, 1],
    )
    canvas.ticks(axes.yaxis, canvas.share)


def _ratios_panel(sweep: SweepSummary, axes: Axes) -> None:
    values, labels = [point.value for point in sweep.points], list(sweep.points[0].modes)
    reach = [0.7, 1.4]
    for curve in sweep.curves:
        ink = arm_colour(labels.index(curve.b))
        ratios = [one.ratio or math.nan for one in curve.tokens]
        axes.plot(values, ratios, "o-", color=ink, markersize=5, label=curve.b)
        lows, highs = zip(*(one.ci or (math.nan, math.nan) for one in curve.tokens), strict=True)
        axes.fill_between(values, lows, highs, color=ink, alpha=0.15, linewidth=0)
        for one in curve.tokens:
            if one.ratio:
                reach += [min(max(end, one.ratio / 5), one.ratio * 5) for end in one.ci or [one.ratio]]
    axes.axhline(1, color=colour("soft"), linewidth=1, zorder=1)
    low, high = min(reach) / 1.2, max(reach) * 1.1
    # Each line about a break-even gets room above the curves.
    high *= (high / low) ** (0.13 * max(1, sum(bool(curve.break_even) for curve in sweep.curves)))
    axes.set(title="Token ratio of the typical task", yscale="log", ylim=(low, high))
    firsts = {curve.a for curve in sweep.curves}
    axes.set_ylabel(f"over {canvas.label(firsts.pop())}" if len(firsts) == 1 else "over its first arm")
    canvas.log_ticks(axes.yaxis, canvas.times)
    _break_evens(sweep, axes)


def _break_evens(sweep: SweepSummary, axes: Axes) -> None:
    start, end = axes.get_xlim()
    found = [curve.break_even for curve in sweep.curves if curve.break_even]
    if not found:
        _annotate(axes, 0, "no break-even in this range", colour("soft"))
    for place, one in enumerate(found):
        ink = arm_colour(list(sweep.points[0].modes).index(one.b))
        axes.axvspan(one.ci[0] or start, one.ci[1] or end, color=colour("soft"), alpha=0.13, linewidth=0)
        axes.axvline(one.value, color=ink, linewidth=1.2, linestyle="--")
        axes.plot(one.value, 1, "D", color=colour("ink"), markersize=6)
        # In a corner, since beside its line a long label would run off the chart.
        whose = f"{canvas.label(one.b)}: " if len(sweep.curves) > 1 else ""
        _annotate(axes, place, f"{whose}break-even, about {about(one.value)}", colour("ink"))


def _annotate(axes: Axes, line: int, words: str, ink: str) -> None:
    axes.annotate(
        words,
        (1, 1),
        (-2, -3 - 15 * line),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="right",
        va="top",
        bbox=_BACKING,
        color=ink,
    )


_PANELS: dict[str, _Panel] = {
    "Tokens": _tokens_panel,
    "The ratio of tokens": _ratios_panel,
    "Round-trips": _round_trips_panel,
    "Accuracy": _accuracy_panel,
}
