"""The charts of growth by turn. Under each, a strip shows how many conversations its points rest on."""

import math
from collections.abc import Callable, Mapping, Sequence

from codemode_harness.report.charts import canvas
from codemode_harness.report.charts.canvas import SOFT, Axis, Plot
from codemode_harness.report.growth.figures import Growth
from codemode_harness.report.palette import arm_colour

_FEW = 5
"""A point that rests on fewer conversations than this is drawn hollow."""


def context(growth: Growth, arms: Sequence[str]) -> str:
    """`arms` is all of the run's, whose order gives each its colour."""
    turns = range(1, max(growth.compared) + 1)
    highest = max(one.tokens for arm in growth.arms.values() for one in arm.context.values())
    plot = _plot(turns, highest, "input tokens, mean")
    for label, arm in growth.arms.items():
        ink = arm_colour(arms.index(label))
        plot.keys[label] = (ink, "dot")
        # A turn with no figure leaves a gap.
        old = [(turn, arm.context[turn].old_results if turn in arm.context else math.nan) for turn in turns]
        plot.band([(turn, tokens, 0) for turn, tokens in old], ink, 0.16)
        plot.line(old, ink, 1, dashed=True)
        for turn, (tokens, _) in arm.context.items():
            # A line from the last point would fall wherever a large conversation had ended.
            if turn in arm.added:
                plot.line([(turn - 1, tokens - arm.added[turn]), (turn, tokens)], ink)
            is_few = growth.compared[turn] < _FEW
            plot.mark((turn, tokens), ink, "ring" if is_few else "dot", _dot_size(turns))
    if min(growth.compared.values()) < _FEW:
        plot.keys[f"under {_FEW} conversations"] = (SOFT, "ring")
    strip = _strip(plot, {SOFT: growth.compared}, "conversations behind each point")
    return canvas.draw("The context at each turn", [plot], [strip])


def bill(growth: Growth, arms: Sequence[str]) -> str:
    known = {label: arm for label, arm in growth.arms.items() if arm.spent}
    turns = range(1, max(len(arm.spent) for arm in known.values()) + 1)
    highest = max(one.amount for arm in known.values() for one in arm.spent.values())
    if growth.basis == "tokens":
        plot = _plot(turns, highest, "tokens a task")
    else:
        sign = "$" * all(arm.price and arm.price.listing for arm in known.values())
        plot = _plot(
            turns, highest, f"cost a task, {growth.basis}", lambda value: sign + canvas.decimal(value)
        )
    reached = {}
    for label, arm in known.items():
        ink = arm_colour(arms.index(label))
        is_whole = all(one.is_whole for one in arm.spent.values())
        plot.keys[label if is_whole else f"{label} (at least)"] = (ink, "dot")
        plot.line([(turn, one.amount) for turn, one in arm.spent.items()], ink)
        reached[ink] = {turn: one.reached for turn, one in arm.spent.items() if one.reached}
        for turn in reached[ink]:
            plot.mark((turn, arm.spent[turn].amount), ink, size=_dot_size(turns))
    return canvas.draw("The bill so far", [plot], [_strip(plot, reached, "episodes still going")])


def _plot(turns: range, highest: float, title: str, money: Callable[[float], str] | None = None) -> Plot:
    end = highest * 1.1 or 1
    y = canvas.linear(0, end, title, fractions=money)
    return Plot(canvas.linear(0.5, turns[-1] + 0.5, most=12), y, 150)


def _strip(above: Plot, counts: Mapping[str, Mapping[int, int]], title: str) -> Plot:
    """Bars for each colour's count at each turn, in line with the plot above."""
    most = max(count for some in counts.values() for count in some.values())
    x = canvas.linear(above.x.start, above.x.end, "the user's turn", most=12)
    plot = Plot(x, Axis(0, most, {0: "0", most: f"{most:,}"}), 30, title, under=above)
    half = 0.36 / len(counts)
    for place, (ink, some) in enumerate(counts.items()):
        for turn, count in some.items():
            middle = turn + canvas.offset(place, len(counts))
            plot.band([(middle - half, 0, count), (middle + half, 0, count)], ink, 0.55)
    return plot


def _dot_size(turns: range) -> float:
    return 6 if len(turns) <= 20 else 4
