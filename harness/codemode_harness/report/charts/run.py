"""A run's charts. Each only draws figures that were computed elsewhere."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from codemode_harness.report import conduct, tables
from codemode_harness.report.charts import canvas
from codemode_harness.report.charts.canvas import SOFT, Axis, Plot, Shape, label
from codemode_harness.report.content import Report
from codemode_harness.report.palette import arm_colour, colour
from codemode_harness.results import wording
from codemode_harness.results.display import numbers
from codemode_harness.results.pairwise import PairedComparison

_MOST_KINDS = 12


def run_charts(report: Report) -> dict[str, str]:
    """The charts for which the run has figures, as SVG, by name."""
    if not report.pairs:
        return {}
    summary = report.summary
    arms = summary.modes.values()
    is_judged = not any(one.unjudged for one in summary.comparisons)
    wanted: dict[str, tuple[str, Callable[[Report], Plot], object]] = {
        "differences": ("Paired differences in accuracy", _differences, summary.comparisons and is_judged),
        "ratios": ("Changes in tokens and round-trips", _ratios, summary.comparisons),
        "kinds": ("Accuracy by kind of task", _kinds, all(arm.correct is not None for arm in arms)),
        "results": ("How the episodes went", _results, True),
        "causes": ("Tokens a task, by cause", _causes, any(arm.tokens_by_cause for arm in arms)),
        "growth": ("Input tokens by round-trip", _growth, any(arm.input_tokens for arm in arms)),
        "latency": ("Time an episode", _latency, any(arm.seconds for arm in arms)),
    }
    return {
        name: canvas.draw(title, [plot(report)]) for name, (title, plot, known) in wanted.items() if known
    }


def _differences(report: Report) -> Plot:
    summary, arms = report.summary, {arm.label: arm for arm in report.run.header.arms}
    labels = [f"{label(one.b)}\nminus {label(one.a)}" for one in summary.comparisons]
    ticks = {half / 2: wording.signed(half / 2) for half in range(-2, 3)}
    plot = Plot.of_rows(labels, Axis(-1.1, 1.1, ticks, "points of accuracy"), max(38, 90 / len(labels)))
    plot.rule(0)
    if summary.margin:
        plot.shade(-summary.margin, summary.margin)
    for y, one in enumerate(summary.comparisons):
        ink = arm_colour(list(summary.modes).index(one.b))
        gaps = PairedComparison((arms[one.a], arms[one.b]), report.pairs).gaps
        templates = Counter(round(lead / size, 2) for size, lead in gaps)
        for gap, count in templates.items():
            area = max(8, (400 if len(labels) < 3 else 200) * count / max(templates.values()))
            plot.mark((gap, y + 0.22), ink, size=math.sqrt(area), opacity=0.3)
        if one.difference is not None and one.difference_ci:
            plot.interval(y - 0.18, one.difference, one.difference_ci, ink)
    return plot


def _ratios(report: Report) -> Plot:
    comparisons = report.summary.comparisons
    first = comparisons[0]
    has_one_first = all(one.a == first.a for one in comparisons)
    rows = [(field, one) for field in ("tokens", "round_trips") for one in comparisons]
    labels = [
        f"{field.replace('_', '-')} of\n{label(one.b)}" + f"\nagainst {label(one.a)}" * (not has_one_first)
        for field, one in rows
    ]
    marks = [
        (y, place, ratio, arm_colour(list(report.summary.modes).index(one.b)))
        for y, (field, one) in enumerate(rows)
        for place, ratio in enumerate((getattr(one, field), getattr(one.both_correct, field)))
        if ratio.of_totals is not None
    ]
    reach = [0.6, 1.6]
    for _, _, ratio, _ in marks:
        # Two or three templates give an interval so wide that it would flatten the rest.
        total = ratio.of_totals
        reach += [min(max(end, total / 10), total * 10) for end in ratio.of_totals_ci or [total] if total]
    title = f"against {label(first.a)}, in all" if has_one_first else "change, in all"
    axis = canvas.logarithmic(min(reach) / 1.2, max(reach) * 1.2, numbers.change, title, 4)
    plot = Plot.of_rows(labels, axis, 34 if has_one_first else 46)
    plot.rule(1)
    for y, place, ratio, ink in marks:
        shape: Shape = "ring" if place else "dot"
        plot.interval(y + canvas.offset(place, 2), ratio.of_totals, ratio.of_totals_ci, ink, shape)
    plot.keys = {"all tasks": (SOFT, "dot"), wording.both_right(first): (SOFT, "ring")}
    return plot


def _kinds(report: Report) -> Plot:
    arms = report.summary.modes
    every = next(iter(arms.values())).by_kind
    largest = sorted(every, key=lambda kind: -every[kind].episodes)[:_MOST_KINDS]
    kinds = [kind for kind in every if kind in largest]
    left_out = f"\n(the {_MOST_KINDS} largest of {len(every)} kinds)" if len(every) > _MOST_KINDS else ""
    labels = [f"{label(kind)} ({every[kind].episodes})" for kind in kinds]
    plot = Plot.of_rows(labels, canvas.shares(f"accuracy{left_out}"), 12 + 9 * len(arms))
    for place, (name, arm) in enumerate(arms.items()):
        plot.keys[name] = (arm_colour(place), "dot")
        for y, kind in enumerate(kinds):
            one = arm.by_kind[kind]
            row = y + canvas.offset(place, len(arms))
            plot.interval(row, one.accuracy or 0, one.accuracy_ci, arm_colour(place))
    return plot


def _stacked(labels: Sequence[str], parts: Mapping[str, tuple[str, Sequence[float]]], title: str) -> Plot:
    """A bar for each label, made of the parts, each of which has a colour and a size in every bar."""
    longest = max(map(sum, zip(*(sizes for _, sizes in parts.values()), strict=True)))
    axis = canvas.linear(0, longest * 1.02 or 1, title, most=5)
    plot, ends = Plot.of_rows(labels, axis, 32 if len(labels) < 4 else 28), [0.0] * len(labels)
    for name, (ink, sizes) in parts.items():
        for y, size in enumerate(sizes):
            if size:
                plot.keys[name] = (colour(ink), "square")
                plot.band([(x, y - 0.31, y + 0.31) for x in (ends[y], ends[y] + size)], colour(ink))
                ends[y] += size
    return plot


def _results(report: Report) -> Plot:
    counts = conduct.results(report)
    inks = ("part-3", "part-4", "part-0", "part-2", "part-5", "part-1", "part-6")
    parts = {
        result: (ink, [arm[result] for arm in counts.values()])
        for result, ink in zip(conduct.RESULTS, inks, strict=True)
        if result != "unjudged" or report.summary.review
    }
    return _stacked(list(counts), parts, "episodes")


def _causes(report: Report) -> Plot:
    arms = report.summary.modes
    parts = {
        name.partition(",")[0]: (
            f"part-{place}",
            [getattr(arm.tokens_by_cause, cause, 0) / arm.episodes for arm in arms.values()],
        )
        for place, (cause, name) in enumerate(tables.CAUSES.items())
    }
    labels = [
        name + ("" if not arm.unknown_usage else "\n(at least)" if arm.tokens_by_cause else "\n(unknown)")
        for name, arm in arms.items()
    ]
    return _stacked(labels, parts, "tokens a task")


def _growth(report: Report) -> Plot:
    curves = {
        name: [(n, tokens) for n, (tokens, _) in conduct.context_by_round_trip(report.episodes(name)).items()]
        for name in report.summary.modes
    }
    points = [(2, 1.0), *(point for curve in curves.values() for point in curve)]
    last, highest = max(number for number, _ in points), max(tokens for _, tokens in points)
    trips = canvas.linear(0.7, last + 0.3, "round-trip", most=12)
    plot = Plot(trips, canvas.linear(0, highest * 1.12, "input tokens, median"), 150)
    for place, (name, curve) in enumerate(curves.items()):
        plot.line(curve, arm_colour(place))
        for point in curve:
            plot.keys[name] = (arm_colour(place), "dot")
            plot.mark(point, arm_colour(place), size=6)
    return plot


def _latency(report: Report) -> Plot:
    arms = {name: conduct.latency(report.episodes(name)) for name in report.summary.modes}
    parts = [part for part in conduct.TIMES if any(part in arm for arm in arms.values())]
    known = [seconds for arm in arms.values() for both in arm.values() for seconds in both if seconds > 0]
    least, most = min(known, default=1) / 2, max(known, default=1) * 2
    axis = canvas.logarithmic(least, most, wording.duration, "p50 (dot) to p95 (tick), log scale", 4)
    plot = Plot.of_rows(parts, axis, 16 + 9 * len(arms))
    for place, (name, arm) in enumerate(arms.items()):
        for part, seconds in arm.items():
            y = parts.index(part) + canvas.offset(place, len(arms))
            # Zero has no place on a log axis, so its mark sits at the edge.
            middle, slow = (max(one, least) for one in seconds)
            plot.keys[name] = (arm_colour(place), "dot")
            plot.interval(y, middle, (middle, slow), arm_colour(place))
            plot.mark((slow, y), arm_colour(place), "tick")
    return plot
