"""A run's charts. Each only draws figures that were computed elsewhere."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from codemode_harness.report import conduct, tables
from codemode_harness.report.charts import canvas
from codemode_harness.report.content import Report
from codemode_harness.report.palette import arm_colour, colour
from codemode_harness.results import wording
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.summary import Interval

_MOST_KINDS = 12


def run_charts(report: Report) -> dict[str, str]:
    """The charts for which the run has figures, as SVG, by name."""
    if not report.pairs:
        return {}
    summary = report.summary
    arms = summary.modes.values()
    is_judged = not any(one.unjudged for one in summary.comparisons)
    wanted: dict[str, tuple[str, Callable[[Report, Figure], None], object]] = {
        "differences": ("Paired differences in accuracy", _differences, summary.comparisons and is_judged),
        "ratios": ("Ratios of tokens and round-trips", _ratios, summary.comparisons),
        "kinds": ("Accuracy by kind of task", _kinds, all(arm.correct is not None for arm in arms)),
        "results": ("How the episodes went", _results, True),
        "causes": ("Tokens a task, by cause", _causes, any(arm.tokens_by_cause for arm in arms)),
        "growth": ("Input tokens by turn", _growth, any(arm.input_tokens for arm in arms)),
        "latency": ("Time an episode", _latency, any(arm.seconds for arm in arms)),
    }
    return {
        name: canvas.draw(title, partial(paint, report))
        for name, (title, paint, known) in wanted.items()
        if known
    }


def _dot_with_interval(
    axes: Axes,
    y: float,
    value: float,
    interval: Interval | None,
    ink: str,
    *,
    hollow: bool = False,
    label: str = "",
) -> None:
    if interval:
        axes.plot(interval, [y, y], color=ink, solid_capstyle="round")
    face = colour("paper") if hollow else ink
    axes.plot(value, y, "o", color=ink, markerfacecolor=face, markeredgewidth=1.6, label=label, clip_on=False)


def _differences(report: Report, figure: Figure) -> None:
    summary, arms = report.summary, {arm.label: arm for arm in report.run.header.arms}
    labels = [f"{canvas.label(one.b)}\nminus {canvas.label(one.a)}" for one in summary.comparisons]
    axes = canvas.rows(figure, labels, each=max(38, 90 / len(labels)))
    for y, one in enumerate(summary.comparisons):
        ink = arm_colour(list(summary.modes).index(one.b))
        gaps = PairedComparison((arms[one.a], arms[one.b]), report.pairs).gaps
        templates = Counter(round(100 * lead / size) for size, lead in gaps)
        largest = max(templates.values())
        areas = [max(8, (400 if len(labels) < 3 else 200) * count / largest) for count in templates.values()]
        axes.scatter(
            list(templates), [y + 0.22] * len(areas), areas, color=ink, alpha=0.3, linewidths=0, clip_on=False
        )
        if one.difference is not None and one.difference_ci:
            low, high = one.difference_ci
            _dot_with_interval(axes, y - 0.18, 100 * one.difference, (100 * low, 100 * high), ink)
    axes.axvline(0, color=colour("soft"), linewidth=1, zorder=1)
    if summary.margin:
        axes.axvspan(
            -100 * summary.margin, 100 * summary.margin, color=colour("soft"), alpha=0.12, linewidth=0
        )
    axes.set(xlim=(-110, 110), xticks=range(-100, 101, 50), xlabel="points of accuracy")
    canvas.ticks(axes.xaxis, lambda value: wording.signed(value / 100))


def _ratios(report: Report, figure: Figure) -> None:
    summary = report.summary
    first = summary.comparisons[0]
    has_one_first = all(one.a == first.a for one in summary.comparisons)
    lines = [
        (canvas.label(one.b) + f"\nover {canvas.label(one.a)}" * (not has_one_first), name, one, field)
        for name, field in (("tokens", "tokens"), ("round-trips", "round_trips"))
        for one in summary.comparisons
    ]
    axes = canvas.rows(
        figure,
        [f"{name} of\n{whose}" for whose, name, *_ in lines],
        each=34 if has_one_first else 46,
    )
    reach = [0.6, 1.6]
    for y, (_, _, one, field) in enumerate(lines):
        ink = arm_colour(list(summary.modes).index(one.b))
        for place, costs in enumerate((one, one.both_correct)):
            ratio = getattr(costs, field)
            if (total := ratio.of_totals) is not None:
                _dot_with_interval(
                    axes, y + canvas.offset(place, 2), total, ratio.of_totals_ci, ink, hollow=bool(place)
                )
                # Two or three templates give an interval so wide that it would flatten the rest.
                reach += [min(max(end, total / 10), total * 10) for end in ratio.of_totals_ci or [total]]
    for name, face in (("all tasks", "soft"), (wording.both_right(summary.comparisons[0]), "paper")):
        axes.plot(
            [], [], "o", color=colour("soft"), markerfacecolor=colour(face), markeredgewidth=1.6, label=name
        )
    axes.axvline(1, color=colour("soft"), linewidth=1, zorder=1)
    whose = f"over {canvas.label(first.a)}" if has_one_first else "ratio"
    axes.set(xscale="log", xlim=(min(reach) / 1.2, max(reach) * 1.2), xlabel=f"{whose}, in all")
    canvas.log_ticks(axes.xaxis, canvas.times, 5)
    canvas.legend(figure, axes)


def _kinds(report: Report, figure: Figure) -> None:
    arms = report.summary.modes
    every = next(iter(arms.values())).by_kind
    largest = sorted(every, key=lambda kind: -every[kind].episodes)[:_MOST_KINDS]
    kinds = [kind for kind in every if kind in largest]
    labels = [f"{canvas.label(kind)} ({every[kind].episodes})" for kind in kinds]
    axes = canvas.rows(figure, labels, each=12 + 9 * len(arms))
    for place, (label, arm) in enumerate(arms.items()):
        for y, kind in enumerate(kinds):
            one = arm.by_kind[kind]
            row = y + canvas.offset(place, len(arms))
            _dot_with_interval(axes, row, one.accuracy or 0, one.accuracy_ci, arm_colour(place), label=label)
    left_out = f"\n(the {_MOST_KINDS} largest of {len(every)} kinds)" if len(every) > _MOST_KINDS else ""
    axes.set(xlim=(-0.02, 1.02), xlabel=f"accuracy{left_out}")
    canvas.ticks(axes.xaxis, canvas.share)
    canvas.legend(figure, axes)


def _stacked(figure: Figure, labels: Sequence[str], parts: Mapping[str, tuple[str, Sequence[float]]]) -> Axes:
    shown = {name: part for name, part in parts.items() if any(part[1])}
    axes = canvas.rows(figure, labels, each=32 if len(labels) < 4 else 28)
    ends = [0.0] * len(labels)
    for name, (ink, sizes) in shown.items():
        axes.barh(
            range(len(labels)), sizes, 0.62, ends, color=colour(ink), edgecolor=colour("paper"), label=name
        )
        ends = [end + size for end, size in zip(ends, sizes, strict=True)]
    axes.set_xlim(0, max(ends) * 1.02 or 1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    canvas.legend(figure, axes)
    return axes


def _results(report: Report, figure: Figure) -> None:
    counts = conduct.results(report)
    inks = ("part-3", "part-4", "part-0", "part-2", "part-5", "part-1")
    parts = {
        result: (ink, [arm[result] for arm in counts.values()])
        for result, ink in zip(conduct.RESULTS, inks, strict=True)
        if result != "unjudged" or report.summary.review
    }
    _stacked(figure, list(counts), parts).set_xlabel("episodes")


def _causes(report: Report, figure: Figure) -> None:
    arms = report.summary.modes
    parts = {
        name.partition(",")[0]: (
            f"part-{place}",
            [getattr(arm.tokens_by_cause, cause, 0) / arm.episodes for arm in arms.values()],
        )
        for place, (cause, name) in enumerate(tables.CAUSES.items())
    }
    labels = [
        label + ("" if not arm.unknown_usage else "\n(at least)" if arm.tokens_by_cause else "\n(unknown)")
        for label, arm in arms.items()
    ]
    axes = _stacked(figure, labels, parts)
    axes.set_xlabel("tokens a task")
    canvas.ticks(axes.xaxis, canvas.amount)


def _growth(report: Report, figure: Figure) -> None:
    canvas.size(figure, 190)
    axes, highest, last = figure.add_subplot(), 1.0, 2
    for place, label in enumerate(report.summary.modes):
        if turns := conduct.context_by_turn(report.episodes(label)):
            sizes = [tokens for tokens, _ in turns.values()]
            axes.plot(list(turns), sizes, "o-", color=arm_colour(place), markersize=5, label=label)
            highest, last = max(highest, *sizes), max(last, *turns)
    axes.set(xlabel="turn", ylabel="input tokens, median", ylim=(0, highest * 1.12), xlim=(0.7, last + 0.3))
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    canvas.ticks(axes.yaxis, canvas.amount)
    canvas.legend(figure, axes)


def _latency(report: Report, figure: Figure) -> None:
    arms = {label: conduct.latency(report.episodes(label)) for label in report.summary.modes}
    parts = [part for part in conduct.TIMES if any(part in arm for arm in arms.values())]
    axes = canvas.rows(figure, parts, each=16 + 9 * len(arms))
    known = [seconds for arm in arms.values() for both in arm.values() for seconds in both if seconds > 0]
    least = min(known, default=1) / 2
    for place, (label, arm) in enumerate(arms.items()):
        for part, seconds in arm.items():
            y = parts.index(part) + canvas.offset(place, len(arms))
            # Zero has no place on a log axis, so its mark sits at the edge.
            middle, slow = (max(one, least) for one in seconds)
            _dot_with_interval(axes, y, middle, (middle, slow), arm_colour(place), label=label)
            axes.plot(slow, y, "|", color=arm_colour(place), markeredgewidth=2)
    axes.set(
        xscale="log", xlim=(least, max(known, default=1) * 2), xlabel="p50 (dot) to p95 (tick), log scale"
    )
    canvas.log_ticks(axes.xaxis, wording.duration, 4)
    canvas.legend(figure, axes)
