"""A sweep's summary, computed from its runs' logs alone. Its keys are a promise to scripts."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from codemode_harness.errors import UsageError
from codemode_harness.log.storage import Run, has_header, read_run
from codemode_harness.records import Record
from codemode_harness.results import stats
from codemode_harness.results.analysis import summarize
from codemode_harness.results.billing import CUT_SHORT, known_tokens
from codemode_harness.results.pairs import Pair, deciding_matches, whole_pairs, without_controls
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.summary import Assumption, Interval, Money, Ratio, Summary
from codemode_harness.run.folder import SWEEP_NAME

FORMAT = 1
_LEAST_SHARE = 0.8
"""The share of a point's pairs that must not have been cut short, for it to have a ratio."""

UNITS = {"rows": "rows", "tools": "tools", "depth": "chained lookups", "fanout": "independent lookups"}


class BreakEven(Record):
    a: str
    b: str
    value: float
    """Where the ratio is 1, on a straight line between two points on log axes."""
    ci: tuple[float | None, float | None]
    """The values at which the ratio's interval holds 1, on such lines. None: that end is beyond the range."""
    between: tuple[int, int]
    """The points on either side of `value`. Reports give these, since `ci` takes the lines to be exact."""
    cheaper_above: str
    crossings: int
    """How often the curves cross. `value` is the last crossing."""


class SweepPlan(Record):
    format: int = FORMAT
    vary: str
    values: tuple[int, ...]

    def folder_of(self, value: int, sweep: Path) -> Path:
        return sweep / f"{self.vary}-{value}"


class Point(Summary):
    value: int


class BillRatio(Record):
    """b's bill over a's at one point, as that point's own report gives it."""

    ratio: float | None = None
    ci: Interval | None = None
    """As wide as a choice on cost needs."""
    left_out: Literal["unknown", "cut_short", "failed"] | None = None
    """Why there is no ratio. `failed`: the lower bill may be only that of failing early."""


class Curve(Record):
    """One comparison across the points."""

    a: str
    b: str
    tokens: tuple[Ratio, ...]
    """At each point, b over a, without the pairs that were cut short or in which the cheaper arm failed.

    There is no ratio where over a fifth were cut short, or under half are left.
    """
    break_even: BreakEven | None
    money: tuple[Money, ...] = ()
    """At each point, the ratios of cost over the same pairs."""
    money_assumes: tuple[Assumption, ...] = ()
    bills: tuple[BillRatio, ...]
    break_even_in_money: BreakEven | None
    """Where the `bills` cross. `break_even` is where the `tokens` do."""


class SweepSummary(Record):
    format: int = FORMAT
    complete: bool
    run: str
    vary: str
    scripted: bool
    points: tuple[Point, ...]
    break_even: BreakEven | None
    """The break-even of the first comparison with no control. None: the tokens don't cross in this range."""
    break_even_in_money: BreakEven | None
    curves: tuple[Curve, ...]
    stops_fitting: dict[str, int | None]
    """For each arm, the first value at which an episode overflowed the context."""


def read_plan(folder: Path) -> SweepPlan:
    try:
        plan = SweepPlan.model_validate_json((folder / SWEEP_NAME).read_bytes())
    except (OSError, ValidationError):
        raise UsageError(f"Can't read {folder / SWEEP_NAME}. Name a folder that `sweep` wrote.") from None
    if plan.format != FORMAT:
        raise UsageError(f"{folder} has sweep format {plan.format}, not {FORMAT}. Upgrade codemode-harness.")
    return plan


def read_sweep(folder: Path, read: Callable[[Path], Run] = read_run) -> SweepSummary:
    plan = read_plan(folder)
    folders = {value: plan.folder_of(value, folder) for value in plan.values}
    runs = {value: read(point) for value, point in folders.items() if has_header(point)}
    points = tuple(Point(value=value, **dict(summarize(run))) for value, run in runs.items())
    curves = tuple(_curve(one.a, one.b, points, runs) for one in (points[0].comparisons if points else ()))
    real = {arm.label for run in runs.values() for arm in without_controls(run.header.arms)}
    main = next((curve for curve in curves if {curve.a, curve.b} <= real), None)
    return SweepSummary(
        complete=len(points) == len(plan.values) and all(point.complete for point in points),
        run=str(folder),
        vary=plan.vary,
        scripted=any(point.scripted for point in points),
        points=points,
        break_even=main.break_even if main else None,
        break_even_in_money=main.break_even_in_money if main else None,
        curves=curves,
        stops_fitting={
            arm: next((p.value for p in points if p.modes[arm].outcomes.get("context_overflow")), None)
            for arm in (points[0].modes if points else ())
        },
    )


def _curve(a: str, b: str, points: Sequence[Point], runs: Mapping[int, Run]) -> Curve:
    ratios, bills, money, assumes = {}, {}, [], set[Assumption]()
    for point in points:
        value, run = point.value, runs[point.value]
        pairs, _ = whole_pairs(run)
        arms = {arm.label: arm for arm in run.header.arms}
        one = PairedComparison((arms[a], arms[b]), pairs)
        whole = [pair for pair in pairs if all(pair.episodes[arm].outcome not in CUT_SHORT for arm in (a, b))]
        if any(arm.model.scripted for arm in run.header.arms):
            # A script's cost is the least possible only where its plan worked.
            whole = list(filter(one.is_solved, whole))
        # The pairs that are left when many overflow are the small tasks, and would bend the curve.
        is_typical = len(whole) >= _LEAST_SHARE * len(pairs)
        earned = [pair for pair in whole if not _saved_by_failing(pair, a, b)]
        counted = earned if is_typical and 2 * len(earned) >= len(pairs) else []
        ratios[value] = one.bill.ratio(counted, known_tokens)
        money.append(one.bill.money(counted))
        assumes.update(one.bill.assumes if counted else ())
        bills[value] = (
            _bill_ratio(point, run, one, money[-1].cost) if is_typical else BillRatio(left_out="cut_short")
        )
    return Curve(
        a=a,
        b=b,
        tokens=tuple(ratios.values()),
        break_even=find_break_even(a, b, ratios),
        money=tuple(money),
        money_assumes=tuple(sorted(assumes)),
        bills=tuple(bills.values()),
        break_even_in_money=find_break_even(a, b, bills),
    )


def _bill_ratio(point: Point, run: Run, one: PairedComparison, earned: Ratio) -> BillRatio:
    """The point's own ratio of bills, unless `earned`, which has no early failures, reverses it."""
    found = next((own.deciding for own in point.comparisons if (own.a, own.b) == one.labels), None)
    if not (found and found.bill_ratio):
        return BillRatio(left_out="unknown")
    is_borne_out = earned.of_totals is not None and (earned.of_totals < 1) == (found.bill_ratio < 1)
    if earned.pairs < len(one.pairs) and not is_borne_out:
        return BillRatio(left_out="failed")
    if found.decides_on_the_bill:
        return BillRatio(ratio=found.bill_ratio, ci=found.ratio_ci)
    totals, comparisons = one.bill.totals(one.pairs, one.bill.cached), len(deciding_matches(run.header.arms))
    return BillRatio(ratio=found.bill_ratio, ci=stats.saving_interval(totals, comparisons or 1))


def _saved_by_failing(pair: Pair, a: str, b: str) -> bool:
    tokens = {arm: known_tokens(pair.episodes[arm]) for arm in (a, b)}
    return any(tokens[arm] < tokens[other] and not pair.correct(arm) for arm, other in ((a, b), (b, a)))


def find_break_even(a: str, b: str, ratios: Mapping[int, Ratio | BillRatio]) -> BreakEven | None:
    """Where the two arms cost the same, from their ratios at each value. None: nowhere in the range."""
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
    (left, _), (right, _) = [step for step in pairwise(centre) if _crossings(step)][-1]
    return BreakEven(
        a=a,
        b=b,
        value=crossings[-1],
        ci=(None if low <= centre[0][0] else low, None if high >= centre[-1][0] else high),
        between=(left, right),
        cheaper_above=b if centre[-1][1] < 1 else a,
        crossings=len(crossings),
    )


def _crossings(series: Sequence[tuple[int, float]]) -> list[float]:
    found = []
    for (left, before), (right, after) in pairwise(series):
        if (before < 1) != (after < 1):
            share = math.log(before) / (math.log(before) - math.log(after))
            found.append(left * (right / left) ** share)
    return found


def about(value: float) -> int:
    """The value as a whole number of at most two significant figures."""
    return round(float(f"{value:.2g}"))
