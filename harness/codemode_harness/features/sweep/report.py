"""A sweep's report."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from rich.console import Console

from codemode_harness.features.sweep.summary import Curve, SweepPlan, SweepSummary, read_plan, read_sweep
from codemode_harness.log.storage import Run, read_run
from codemode_harness.report import costs, markdown, spreadsheet, tables
from codemode_harness.report.content import Report
from codemode_harness.report.finished import FinishedRun
from codemode_harness.report.page import PAGE_NAME, run_page
from codemode_harness.report.repeat import repeat_command
from codemode_harness.report.terminal import print_ending, print_labelled, print_rows, print_title, text
from codemode_harness.results import wording
from codemode_harness.results.caveats import is_dead_end, resume_helps
from codemode_harness.results.summary import ArmSummary
from codemode_harness.words import counted

UNITS = {"rows": "rows", "tools": "tools", "depth": "chained lookups", "fanout": "independent lookups"}


def size(vary: str, value: int) -> str:
    return counted(value, UNITS[vary].removesuffix("s"))


def rows(sweep: SweepSummary) -> tables.Rows:
    titles = ["Accuracy", "Round-trips", "Mean tokens", "Typical task's ratio (95%)"]
    table = [[sweep.vary.capitalize(), "Arm", *titles]]
    for place, point in enumerate(sweep.points):
        first = next(iter(point.modes))
        ratios = {curve.b: curve.tokens[place] for curve in sweep.curves if curve.a == first}
        for label, arm in point.modes.items():
            ratio = (
                "" if label not in ratios else wording.ratio(ratios[label]) if ratios[label].pairs else "-"
            )
            if label in ratios and 0 < ratios[label].pairs < arm.episodes:
                ratio += f", {ratios[label].pairs} pairs"
            size = f"{point.value:,}" if label == first else ""
            table.append([size, label, tables.accuracy(arm), *_costs(arm), ratio])
    return table


def about_ratios(sweep: SweepSummary) -> str:
    if not sweep.curves:
        return ""
    return (
        "A ratio is the typical task's: the geometric mean of each task's tokens over those of "
        f"{sweep.curves[0].a}. It can differ from the ratio of the mean tokens, in which the largest tasks "
        "weigh most."
    )


def _costs(arm: ArmSummary) -> list[str]:
    if overflows := arm.outcomes.get("context_overflow"):
        return ["-", f"{overflows} overflowed"]
    is_known = arm.episodes and arm.input_tokens is not None
    return [tables.mean(arm, arm.round_trips), tables.mean_tokens(arm) if is_known else wording.UNKNOWN]


def conclusions(sweep: SweepSummary) -> list[str]:
    said = [_break_even(curve, sweep) for curve in sweep.curves]
    said += (sentence for curve in sweep.curves for sentence in _failures(curve, sweep))
    for arm, value in sweep.stops_fitting.items():
        if value is not None:
            window = sweep.points[0].modes[arm].context_window
            size = f" of {window:,} tokens" if window else ""
            said.append(f"{arm} stops fitting the context{size} at {value:,} {UNITS[sweep.vary]}.")
    return said


def about_money(sweep: SweepSummary) -> list[str]:
    """What the ratios of tokens come to in money, at the first and the last point that has one."""
    said, assumes = [], set[str]()
    for curve in sweep.curves:
        known = [
            (point.value, one)
            for point, one in zip(sweep.points, curve.money, strict=True)
            if costs.has_both(one)
        ]
        if ends := [
            f"{one.cost.ratio:.2f} with caching and {one.cost_without_caching.ratio:.2f} without "
            f"at {value:,} {UNITS[sweep.vary]}"
            for value, one in (known[:1] + known[1:][-1:])
        ]:
            whose = f"{curve.b} over {curve.a}{costs.basis(curve.money_assumes)}"
            said.append(f"The typical task's cost, {whose}: {'; '.join(ends)}.")
            assumes.update(curve.money_assumes)
    return [*said, *costs.price_notes(sweep.points[0].modes, assumes)] if said else []


def _failures(curve: Curve, sweep: SweepSummary) -> Iterator[str]:
    """Say where wrong answers left a point without a ratio. Overflows have a sentence of their own."""
    for point, ratio in zip(sweep.points, curve.tokens, strict=True):
        arms = {label: point.modes[label] for label in (curve.a, curve.b)}
        if ratio.pairs or any(arm.outcomes.get("context_overflow") for arm in arms.values()):
            continue
        failures = [
            f"{label} failed {arm.episodes - arm.correct} of {arm.episodes}"
            for label, arm in arms.items()
            if arm.correct is not None and arm.correct < arm.episodes
        ]
        if failures:
            yield (
                f"At {point.value:,} {UNITS[sweep.vary]} there is no ratio, "
                f"since {wording.listed(failures)}: failing early is no saving."
            )


def _break_even(curve: Curve, sweep: SweepSummary) -> str:
    unit = UNITS[sweep.vary]
    known = {p.value: one for p, one in zip(sweep.points, curve.tokens, strict=True) if one.ratio is not None}
    if not known:
        return f"No break-even of {curve.b} and {curve.a}: no point has a pair whose tokens can be compared."
    if (found := curve.break_even) is None:
        reach = f"from {min(known):,} to {max(known):,}" if len(known) > 1 else f"at {min(known):,}"
        span = f"No break-even {reach} {unit}"
        if all(one.ratio == 1 for one in known.values()):
            return f"{span}: {curve.a} and {curve.b} use the same tokens."
        cheaper = curve.b if all((one.ratio or 0) < 1 for one in known.values()) else curve.a
        doubtful = [f"{value:,}" for value, one in known.items() if not one.ci or one.ci[0] <= 1 <= one.ci[1]]
        where = "throughout" if len(known) == len(sweep.points) else "wherever there is a ratio"
        doubt = f", though at {', '.join(doubtful)} that could be chance" if doubtful else ""
        return f"{span}: of {curve.a} and {curve.b}, {cheaper} uses fewer tokens {where}{doubt}."
    low, high = found.ci
    start = f"{min(known):,} or fewer" if low is None else about(low)
    end = f"{max(known):,} or more" if high is None else about(high)
    other = curve.a if found.cheaper_above == curve.b else curve.b
    again = f" The curves cross {found.crossings} times; this is the last." if found.crossings > 1 else ""
    return (
        f"{found.cheaper_above} uses fewer tokens than {other} above about {about(found.value)} {unit} "
        f"(95% interval {start} to {end}).{again}"
    )


def about(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def print_sweep(sweep: SweepSummary, out: Console) -> None:
    if not sweep.points:
        out.print(text("The sweep finished no point."))
        return
    first = sweep.points[0]
    models = dict.fromkeys(map(wording.describe_model, first.modes.values()))
    print_title(out, f"{wording.describe_run(first)}; by {sweep.vary}", models)
    print_rows(out, rows(sweep), left=2)
    out.print()
    print_labelled(out, [("Ratio", about_ratios(sweep))] * bool(sweep.curves))
    print_labelled(out, [("Cost", line) for line in about_money(sweep)])
    print_ending(out, notes(sweep), *conclusions(sweep))


def notes(sweep: SweepSummary) -> list[str]:
    """Each warning once, with the values that it applies to unless that is all of them."""
    values: dict[str, list[str]] = {}
    for point in sweep.points:
        for warning in point.warnings:
            values.setdefault(warning, []).append(f"{point.value:,}")
    said = [w if len(at) == len(sweep.points) else f"At {'; '.join(at)}: {w}" for w, at in values.items()]
    if sweep.vary == "rows" and sweep.points and sweep.points[0].toolset != "endpoints":
        said.append("These tools keep rows out of the context in every mode. Try --toolset endpoints too.")
    if not sweep.scripted:
        said.append("A ratio leaves out the pairs in which the arm with fewer tokens failed.")
    return said if sweep.complete else ["The sweep is incomplete.", *said]


CHART_NAME = "chart.svg"


class FinishedPoint(FinishedRun):
    """A comparison within a sweep's folder."""

    @cached_property
    def _plan(self) -> SweepPlan:
        return read_plan(self.run.folder.resolve().parent)

    @cached_property
    def _value(self) -> int | None:
        """None for a run that only lies in the folder."""
        folder = self.run.folder.resolve()
        return next((n for n in self._plan.values if folder == self._plan.folder_of(n, folder.parent)), None)

    def repeated_by(self) -> str:
        """A point has no command of its own, so it gets the sweep's."""
        if self._value is None:
            return super().repeated_by()
        vary = f"{self._plan.vary}={','.join(map(str, self._plan.values))}"
        return repeat_command(self.run.header.settings, "sweep", "--vary", vary)

    def page(self) -> str:
        point = None if self._value is None else size(self._plan.vary, self._value)
        return run_page(self.report, self.repeated_by(), point)


class FinishedSweep:
    def __init__(self, folder: Path, read: Callable[[Path], Run] = read_run) -> None:
        self._read = read
        self.folder, self.summary, plan = folder, read_sweep(folder, read), read_plan(folder)
        self.point_folders = [plan.folder_of(point.value, folder) for point in self.summary.points]
        self._has_every_point = len(self.point_folders) == len(plan.values)

    @property
    def resume_helps(self) -> bool:
        points = zip(self.summary.points, self.point_folders, strict=True)
        runs = [read_run(folder) for point, folder in points if not point.complete]
        return not any(map(is_dead_end, runs)) and (not self._has_every_point or any(map(resume_helps, runs)))

    def print(self, out: Console) -> None:
        print_sweep(self.summary, out)

    def print_brief(self, out: Console, more: str) -> None:
        self.print(out)

    def markdown(self) -> str:
        sweep = self.summary
        if not sweep.points:
            return "The sweep finished no point.\n"
        first = sweep.points[0]
        blocks = [
            f"# {markdown.text(f'{first.suite}, by the number of {UNITS[sweep.vary]}')}",
            markdown.bullets([wording.describe_run(first), *wording.describe_models(first)]),
            *(f"**{markdown.text(sentence)}**" for sentence in conclusions(sweep)),
            markdown.text(" ".join(about_money(sweep))),
            markdown.table(rows(sweep), left=2),
            markdown.text(about_ratios(sweep)),
            markdown.bullets(notes(sweep)),
        ]
        return markdown.document(blocks)

    def csv(self) -> str:
        rows = (
            (point.value, *row)
            for point, folder in zip(self.summary.points, self.point_folders, strict=True)
            for row in spreadsheet.rows(Report(self._read(folder), point))
        )
        return spreadsheet.to_csv([("value", *spreadsheet.COLUMNS), *rows])

    def page(self) -> str:
        from codemode_harness.features.sweep.chart import sweep_panels
        from codemode_harness.report.html import render

        return render(
            "sweep.html",
            package=__package__,
            sweep=self.summary,
            panels=sweep_panels(self.summary) if self.point_folders else [],
            links=[f"{folder.name}/{PAGE_NAME}" for folder in self.point_folders],
            command=FinishedPoint(self._read(self.point_folders[0])).repeated_by()
            if self.point_folders
            else None,
            sweep_wording=sys.modules[__name__],
            wording=wording,
        )

    def files(self) -> Iterator[tuple[Path, str]]:
        from codemode_harness.features.sweep.chart import sweep_chart  # matplotlib is slow to load.

        if self.point_folders:
            yield self.folder / CHART_NAME, sweep_chart(self.summary) + "\n"
        yield self.folder / PAGE_NAME, self.page()
        for folder in self.point_folders:
            yield from FinishedPoint(self._read(folder)).files()

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        return [("Sweep", self.summary.run), ("Report", str(saved or ""))]
