"""What a change of arm would do to the bill that the traces show."""

from collections.abc import Iterator, Mapping

from codemode_harness.log.format import ArmRecord, Episode, Header, Traffic
from codemode_harness.results import billing, interventions, stats, wording
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import arm_names, capitalized
from codemode_harness.results.pairs import Pair, without_controls, writes
from codemode_harness.results.pairwise import Labels, PairedComparison
from codemode_harness.results.summary import BillChange, CostMeasure, Fidelity, Interval, Summary, TrafficBill
from codemode_harness.results.traffic.causes import lists_its_tools, other_model
from codemode_harness.results.traffic.sample import LEAST_WEIGHT, LIGHT, Sample, doubt_of_a_saving
from codemode_harness.runtime.gate.calls import REFUSED
from codemode_harness.words import counted

ENOUGH = 60
"""The fewest conversations on which the interval's coverage has been measured."""
_WORTH_A_NOTE = 0.05
"""The least gap between two ratios, or between a share and the whole, that a reader is told of."""
_CACHING: dict[CostMeasure, str] = {
    "cost": "with this run's caching",
    "cost_without_caching": "without caching",
    "cost_with_assumed_caching": "with a warm cache assumed",
}


def traffic_bill(
    header: Header,
    compared: Mapping[Labels, PairedComparison],
    fidelity: Fidelity | None,
    chosen: Mapping[Labels, str | None],
) -> TrafficBill | None:
    """Each rival's effect on the recorded bill. None with no rival, or no task drawn from traffic."""
    if (traffic := header.suite.traffic) is None or fidelity is None:
        return None
    real = without_controls(header.arms)
    rivals = [one for one in compared.values() if one.a == fidelity.arm and one.arms[1] in real]
    if not rivals:
        return None
    found = TrafficBill(
        baseline=fidelity.arm,
        conversations=traffic.conversations,
        cost=traffic.cost,
        currency=None if traffic.own_rates else "USD",
    )
    if why := _why_no_baseline(rivals[0].arms[0], arm_names(header.arms)[fidelity.arm], fidelity):
        said = f"What a change would do to production's bill isn't known, since {why}."
        return found.model_copy(
            update={"changes": tuple(BillChange(arm=one.b) for one in rivals), "notes": (said,)}
        )
    samples = [Sample.of(one, traffic) for one in rivals]
    changes = tuple(_change(sample, header, chosen.get(sample.one.labels)) for sample in samples)
    shown = [sample for sample, change in zip(samples, changes, strict=True) if change.ratio]
    notes = dict.fromkeys(note for sample in shown for note in _notes(sample))
    return found.model_copy(update={"changes": changes, "notes": tuple(notes)})


def in_short(summary: Summary) -> str:
    """Production's bill before and after, for a first screen. Empty unless one rival has that in money."""
    if (bill := summary.bill) is None or not bill.cost:
        return ""
    chosen = [one for one in bill.changes if one.arm == summary.recommendation.choice]
    change, *others = chosen or bill.changes
    if others or not (change.cost and change.ratio and change.measure):
        return ""
    # Its own range is left out, being narrower than the table's, which decides.
    was, guess = ("US$" * bool(bill.currency) + numbers.money(cost) for cost in (bill.cost, change.cost))
    said = (
        f"The {counted(bill.conversations, 'recorded conversation')} cost {was}. "
        f"With {summary.modes[change.arm].name}, the best guess is {guess}"
    )
    one = next(one for one in summary.comparisons if (one.a, one.b) == (bill.baseline, change.arm))
    in_the_table = (one.deciding and one.deciding.bill_ratio) or change.ratio
    if abs(in_the_table - change.ratio) < _WORTH_A_NOTE:
        return f"{said}."
    is_cached_alike = one.deciding and change.measure == (
        "cost_with_assumed_caching" if one.what_if else "cost"
    )
    how = "from the recorded tasks alone" if is_cached_alike else _CACHING[change.measure]
    return f"{said}. Unlike the table, that is {how}."


def _why_no_baseline(arm: ArmRecord, name: str, fidelity: Fidelity) -> str | None:
    """Why the first arm's costs can't stand for production's."""
    if arm.model.scripted:
        return "a script's costs are no model's"
    if not fidelity.passed:
        return f"{name} is too far from production"
    if fidelity.requests.is_off:
        return f"the round-trips of {name} are too far from production's"
    if not lists_its_tools(arm):
        return f"{name} isn't a plain tool list, as the traces' agent is: put `tools` first in --modes"
    return None


def _change(sample: Sample, header: Header, chosen: str | None) -> BillChange:
    one, traffic, name = sample.one, sample.traffic, arm_names(header.arms)[sample.one.b]

    def unknown(why: str) -> BillChange:
        return BillChange(arm=one.b, finding=f"What {name} would do to the bill isn't known, since {why}.")

    if one.arms[1].model.scripted:
        return unknown("a script's costs are no model's")
    if one.bill.deciding is billing.unknown:
        return unknown("two models' tokens can't be compared without --price")
    if not sample.is_enough:
        needs = f"{stats.FEWEST_TEMPLATES} recorded conversations at a known cost"
        return unknown(f"that takes {needs}, and the run has {len(sample.groups)}")
    ratio, (low, high) = sample.ratio(sample.pairs), sample.interval()
    cost, after = None if _why_no_money(sample) else traffic.cost, []
    if cost and _other_model(sample):
        # A gateway or a deployment may have its own name for production's model, which only the user knows.
        after.append(
            f"If {one.arms[0].model.name} is production's model, that is {_sums(cost, ratio, traffic)}."
        )
        cost = None
    if high < 1 or low > 1:
        earned, unearned = _earned(sample, one.b if high < 1 else one.a, header)
        if earned is None:
            return unknown(f"too few conversations are left without {unearned}")
        if (earned - 1) / (ratio - 1) < 0.5:
            return unknown(f"most of the gap in cost comes from {unearned}")
        if abs(earned - ratio) >= _WORTH_A_NOTE:
            after.append(f"Without {unearned}, it is {_gap(earned)}.")
    if charge := one.uncounted(one.b):
        most = one.most_charged(one.b)
        ceiling = f": at most US${numbers.money(most)} a conversation" if most else ""
        after.append(f"That is before {charge}, which no figure includes{ceiling}.")
    if high < 1 and chosen != one.b:
        after.append("Cost alone is no reason to switch, and this run doesn't choose it.")
    change = BillChange(
        arm=one.b,
        tasks=len({pair.task.id for pair in sample.pairs}),
        measure=next(iter(sample.measures)),
        ratio=ratio,
        ratio_ci=(low, high),
        cost=cost and cost * ratio,
        cost_ci=(cost * low, cost * high) if cost else None,
    )
    return change.model_copy(
        update={"finding": " ".join([_finding(sample, name, ratio, (low, high), cost), *after])}
    )


def _earned(sample: Sample, arm: str, header: Header) -> tuple[float | None, str]:
    """The ratio on the pairs in which nothing flatters the cheaper arm, and words for what it leaves out.

    The ratio is None if too few are left.
    """
    one = sample.one
    doubted = interventions.kinds_met(one.arms, sample.pairs).difference(
        interventions.named_constraints(header)
    )
    fair: list[Pair] = []
    gave_up: set[str] = set()
    tilted: list[Pair] = []
    for pair in sample.pairs:
        if interventions.may_flatter(pair, arm, one.rival(arm), doubted):
            tilted.append(pair)
        elif _gave_up(pair, arm, one.rival(arm)):
            gave_up.add(pair.task.id)
        else:
            fair.append(pair)
    lost = f"the {counted(len(gave_up), 'conversation')} in which {arm_names(header.arms)[arm]}"
    said = [f"{lost} failed or did less"] * bool(gave_up)
    if kinds := sorted((doubted - {interventions.EXAMPLES}) & interventions.kinds_met(one.arms, tilted)):
        remedies = dict.fromkeys(interventions.remedy(kind, header) for kind in kinds)
        count = counted(len({pair.task.id for pair in tilted}), "conversation")
        said.append(f"the {count} in which the harness stepped in ({'; '.join(remedies)})")
    if interventions.EXAMPLES in doubted:
        fair = [billing.without_examples(pair, one.arms) for pair in fair]
        said.append("the worked examples' tokens")
    is_enough = len(one.bill.totals(fair, sample.measure)) >= stats.FEWEST_TEMPLATES
    return sample.ratio(fair) if is_enough else None, wording.listed(said)


def _gave_up(pair: Pair, arm: str, rival: str) -> bool:
    """Whether the arm failed where its rival didn't or, while unjudged, left out its calls or writes."""

    def deeds(episode: Episode) -> tuple[bool, bool, bool]:
        made = [call for call in episode.calls if call.decision not in REFUSED]
        return episode.outcome in ("correct", "unjudged"), bool(made), bool(writes(made))

    own, other = deeds(pair.episodes[arm]), deeds(pair.episodes[rival])
    return not pair.correct(arm) and any(theirs and not ours for ours, theirs in zip(own, other, strict=True))


def _why_no_money(sample: Sample) -> str | None:
    """Why the ratio can't be applied to the recorded bill, on whatever model."""
    if not sample.traffic.cost:
        return "the traces lack their usage or a price"
    if not sample.one.bill.in_money:
        return "the run has no price, and a saving in tokens is seldom as large in money: add --price"
    return None


def _other_model(sample: Sample) -> str | None:
    return other_model(sample.traffic, sample.one.arms[0])


def _gap(ratio: float) -> str:
    size = numbers.change_size(ratio)
    return "no change" if size == "0%" else f"{size} {'less' if ratio < 1 else 'more'}"


def _money(value: float, traffic: Traffic) -> str:
    return "US$" * (not traffic.own_rates) + numbers.money(value)


def _sums(cost: float, ratio: float, traffic: Traffic) -> str:
    return f"from {_money(cost, traffic)} to {_money(cost * ratio, traffic)}"


def _finding(sample: Sample, name: str, ratio: float, interval: Interval, cost: float | None) -> str:
    (low, high), one, traffic = interval, sample.one, sample.traffic
    what = "the bill" if one.bill.in_money else "the tokens"
    scope = f"{what} of the {counted(traffic.conversations, 'recorded conversation')}"
    sums = f", {_sums(cost, ratio, traffic)}" if cost else ""
    change = f"{'cut' if ratio < 1 else 'raise'} {scope} by about {numbers.change_size(ratio)}{sums}"
    if low <= 1 <= high:
        said = f"{capitalized(name)} isn't shown to change {scope}. The best guess is {_gap(ratio)}{sums}."
    elif doubt_of_a_saving(one, one.b if high < 1 else one.a, one.bill, traffic):
        # This range is narrower than the one that decides, which the first screen shows.
        said = f"{capitalized(name)} may {change}, though a choice needs more certainty than this gives."
    else:
        said = f"{capitalized(name)} would {change}."
    reach = f"{_gap(low)} to {_gap(high)}"
    if cost:
        reach = f"{_money(cost * low, traffic)} to {_money(cost * high, traffic)} ({reach})"
    # A coverage is claimed only where it has been measured to hold.
    if len(sample.groups) < ENOUGH or sample.weight < LEAST_WEIGHT or _other_model(sample):
        return f"{said} It could be anything from {reach}, or beyond."
    return f"{said} The range, which holds at least 9 times in 10, is {reach}."


def _notes(sample: Sample) -> Iterator[str]:
    """What a reader must know of a change that is given."""
    one, traffic = sample.one, sample.traffic
    if model := _other_model(sample):
        ours = one.arms[0].model.name
        yield f"Production ran on {model} and this run on {ours}, so the change may not carry over."
    if why := _why_no_money(sample):
        known = f"The recorded bill is {_money(traffic.cost, traffic)}. " if traffic.cost else ""
        yield f"{known}The change isn't put in money, since {why}."
    if len(sample.measures) > 1:
        yield _of_caching(sample)
    if len(sample.groups) < ENOUGH:
        yield f"A sound range takes {ENOUGH} conversations, and this one rests on {len(sample.groups)}."
    if (weight := sample.weight) < LIGHT:
        widened = "too few of the dear ones to show a change" if weight < LEAST_WEIGHT else "a wider range"
        yield (
            f"The run's conversations are on average {weight:.0%} of the size of the traffic's, which leaves "
            f"{widened}. Draw more, and delete none."
        )
    share, unit = (
        (traffic.share_of_calls, "calls")
        if traffic.share_of_tokens is None
        else (traffic.share_of_tokens, "tokens")
    )
    if share is not None and share <= 1 - _WORTH_A_NOTE:
        yield f"Those conversations hold {share:.0%} of the traces' {unit}. The rest weren't measured."
    added = len({pair.task.id for pair in one.planned if not pair.task.recorded})
    lost = len(
        {pair.task.id for pair in one.planned if pair.task.recorded} - {p.task.id for p in sample.pairs}
    )
    left_out = [f"{counted(added, 'task')} with nothing `recorded`"] * bool(added)
    left_out += [f"{counted(lost, 'conversation')} with no result or no usage"] * bool(lost)
    if left_out:
        yield f"The bill leaves out {wording.listed(left_out)}."


def _of_caching(sample: Sample) -> str:
    why = "The traces don't show what caching saved in production"
    if sample.one.bill.assumes:
        why = "The run lacks a price or a count of cached tokens"
    elif (paid := sample.paid) and (rate := sample.rate(sample.one.bill.cached)):
        price = sample.one.arms[0].price
        here = "US$" * bool(price and price.listing) + numbers.money(rate)
        why = (
            f"A million tokens cost {_money(paid, sample.traffic)} in production and {here} here, so their "
            "caching or prices differ"
        )
    figure = _CACHING[next(iter(sample.measures))]
    return f"{why}: the figure is {figure}, and its range allows for a warm cache or none."
