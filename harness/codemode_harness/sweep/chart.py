"""A sweep's curves, with the break-even and the points that overflow marked."""

import math
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from codemode_harness.report.charts import canvas
from codemode_harness.report.palette import arm_colour, colour
from codemode_harness.results.summary import ArmSummary
from codemode_harness.sweep.summary import SweepSummary
from codemode_harness.sweep.terminal import UNITS, about
from codemode_harness.words import printable

_CROSS: dict[str, Any] = {
    "marker": "X",
    "markersize": 10,
    "linestyle": "none",
    "markeredgewidth": 0,
}
_BACKING = {"facecolor": colour("paper"), "linewidth": 0, "pad": 1.5}


def sweep_chart(sweep: SweepSummary, *, alone: bool = False) -> str:
    title = f"Tokens, round-trips and accuracy by the number of {UNITS[sweep.vary]}"
    return canvas.draw(title, partial(_paint, sweep), alone=alone)


def _paint(sweep: SweepSummary, figure: Figure) -> None:
    canvas.size(figure, 510, 800)
    figure.set_layout_engine("constrained", w_pad=0.16, h_pad=0.1)
    (tokens, ratio), (trips, accuracy) = figure.subplots(2, 2, height_ratios=[3, 2])
    values = [point.value for point in sweep.points]
    reach = max(1.15, (values[-1] / values[0]) ** 0.05)
    for axes in (tokens, ratio, trips, accuracy):
        axes.set(xscale="log", xlim=(values[0] / reach, values[-1] * reach), xlabel=UNITS[sweep.vary])
        axes.set_xticks(_spaced(values))
        canvas.ticks(axes.xaxis, canvas.amount)
        axes.grid(axis="y")
    _arms(sweep, tokens, trips, accuracy)
    _ratios(sweep, ratio)
    _break_evens(sweep, ratio)
    canvas.legend(figure, tokens, columns=4)
    first = sweep.points[0]
    models = {arm.model + (" (scripted, not a model)" * arm.scripted): None for arm in first.modes.values()}
    source = f"{canvas.label(first.suite)}, {', '.join(models)}{'' if sweep.complete else ', incomplete'}"
    figure.supxlabel(printable(source), x=0.015, ha="left", fontsize=10, color=colour("soft"))


def _spaced(values: list[int]) -> list[int]:
    """The values that lie far enough apart for their labels not to overlap."""
    kept, room = values[:1], (values[-1] / values[0]) ** (1 / 12)
    for value in values[1:]:
        if value / kept[-1] >= room:
            kept.append(value)
    return kept


def _overflows(arm: ArmSummary) -> bool:
    return bool(arm.outcomes.get("context_overflow"))


def _tokens(arm: ArmSummary) -> float:
    """An episode that overflowed stopped early, so the mean would understate the cost. NaN isn't drawn."""
    if _overflows(arm) or arm.unknown_usage or not arm.input_tokens:
        return math.nan
    return (arm.input_tokens + (arm.output_tokens or 0)) / arm.episodes


def _arms(sweep: SweepSummary, tokens: Axes, trips: Axes, accuracy: Axes) -> None:
    values, labels = [point.value for point in sweep.points], list(sweep.points[0].modes)
    known = []
    for place, label in enumerate(labels):
        arms, ink = [point.modes[label] for point in sweep.points], arm_colour(place)
        # Each is a little smaller than the last, so that curves which coincide can all be seen.
        dot = 8.5 - 4 * place / max(1, len(labels) - 1)
        means = list(map(_tokens, arms))
        known += [mean for mean in means if not math.isnan(mean)]
        turns = [math.nan if _overflows(a) or not a.episodes else a.round_trips / a.episodes for a in arms]
        right = [math.nan if arm.accuracy is None else arm.accuracy for arm in arms]
        for axes, heights in ((tokens, means), (trips, turns), (accuracy, right)):
            axes.plot(values, heights, "o-", color=ink, markersize=dot, label=label)
        if not sweep.scripted:
            lows, highs = zip(*(arm.accuracy_ci or (math.nan, math.nan) for arm in arms), strict=True)
            accuracy.fill_between(values, lows, highs, color=ink, alpha=0.13, linewidth=0)
        if full := [value for value, arm in zip(values, arms, strict=True) if _overflows(arm)]:
            for axes in (tokens, trips):
                axes.plot(
                    full,
                    [0.96 - 0.05 * place] * len(full),
                    color=ink,
                    transform=axes.get_xaxis_transform(),
                    **_CROSS,
                )
    if any(sweep.stops_fitting.values()):
        tokens.plot([], [], color=colour("soft"), label="overflowed the context, so no figure", **_CROSS)
    tokens.set(
        title="Tokens a task", yscale="log", ylim=(min(known, default=1) / 1.4, max(known, default=10) * 2)
    )
    canvas.log_ticks(tokens.yaxis, canvas.amount)
    trips.set(title="Round-trips a task", ylim=(0, max(1, trips.dataLim.ymax) * 1.3))
    accuracy.set(
        title="Solved by the script" if sweep.scripted else "Accuracy, with 95% intervals",
        ylim=(-0.06, 1.08),
        yticks=[0, 0.5, 1],
    )
    canvas.ticks(accuracy.yaxis, canvas.share)


def _ratios(sweep: SweepSummary, axes: Axes) -> None:
    values, labels = [point.value for point in sweep.points], list(sweep.points[0].modes)
    reach = [0.7, 1.4]
    for curve in sweep.curves:
        ink = arm_colour(labels.index(curve.b))
        axes.plot(values, [one.ratio or math.nan for one in curve.tokens], "o-", color=ink, markersize=5)
        lows, highs = zip(*(one.ci or (math.nan, math.nan) for one in curve.tokens), strict=True)
        axes.fill_between(values, lows, highs, color=ink, alpha=0.15, linewidth=0)
        for one in curve.tokens:
            if one.ratio:
                reach += [min(max(end, one.ratio / 5), one.ratio * 5) for end in one.ci or [one.ratio]]
    axes.axhline(1, color=colour("soft"), linewidth=1, zorder=1)
    firsts = {curve.a for curve in sweep.curves}
    whose = f"{sweep.curves[0].b} " if len(sweep.curves) == 1 else ""
    over = f"{whose}over {firsts.pop()}" if len(firsts) == 1 else "each over its first arm"
    axes.set(title=f"Tokens, {over}, with 95% band", yscale="log", ylim=(min(reach) / 1.2, max(reach) * 1.7))
    canvas.log_ticks(axes.yaxis, canvas.times)


def _break_evens(sweep: SweepSummary, axes: Axes) -> None:
    start, end = axes.get_xlim()
    found = [curve.break_even for curve in sweep.curves if curve.break_even]
    if not found:
        axes.text(
            0.98,
            0.97,
            "no break-even in this range",
            transform=axes.transAxes,
            ha="right",
            va="top",
            bbox=_BACKING,
            color=colour("soft"),
        )
    for place, one in enumerate(found):
        ink = arm_colour(list(sweep.points[0].modes).index(one.b))
        axes.axvspan(one.ci[0] or start, one.ci[1] or end, color=colour("soft"), alpha=0.13, linewidth=0)
        axes.axvline(one.value, color=ink, linewidth=1.2, linestyle="--")
        axes.plot(one.value, 1, "D", color=colour("ink"), markersize=6)
        is_left = one.value**2 < start * end
        whose = f"{one.b}: " if len(sweep.curves) > 1 else ""
        axes.annotate(
            f"{whose}break-even, about {about(one.value)}",
            (one.value, 0.97 - 0.08 * place),
            (6 if is_left else -6, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="left" if is_left else "right",
            va="top",
            bbox=_BACKING,
        )
