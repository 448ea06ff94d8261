"""What two arms' accuracy and bills show, each with the range that decides."""

from codemode_harness.results import stats, wording
from codemode_harness.results.choice import Choice, CostDoubt
from codemode_harness.results.display import numbers
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.summary import Deciding
from codemode_harness.words import counted

_DEAREST_LOOP = 50
"""About how many mean episodes one costs that loops until the default limit on steps."""
_DOUBTS: dict[CostDoubt, str] = {
    "chance": "so neither is shown to cost less",
    "usage": "but the usage of some requests of {arm} is unknown",
    "giving_up": "but where both were right {arm} took no less, so it may only give up sooner",
    "phrasing": "but that flips with the phrasing",
    "prices": "but caching or the higher price of output could reverse that. To settle it, add --price",
    "cached_tokens": "but caching could reverse that, and the server doesn't count it",
    "cached_price": "but caching could reverse that. Add the price of cached input to --price",
    "traffic": "but that isn't yet shown of the traffic that the tasks were drawn from",
    "review": "but that decides nothing until the review has checked some that agreed",
    "spot_checks": "but that decides nothing, since most spot checks found both arms wrong",
    "intervention": "but that may be the harness's doing",
}
_UNITS = {"tokens": "tokens", "cost_without_caching": "the bill without caching"}


def spends(one: PairedComparison, *, less: bool) -> str:
    if one.bill.in_money:
        return "costs less" if less else "costs more"
    return "uses fewer tokens" if less else "uses more tokens"


def on_accuracy(choice: Choice, deciding: Deciding) -> str:
    assert deciding.accuracy
    one, gap, (low, high) = choice.compared, deciding.difference, deciding.accuracy
    ends = numbers.points_range(deciding.accuracy, choice.terms.margin)
    within = f"the range that decides is {ends} points for {one.b}"
    if gap is None:
        return f"With {counted(one.unjudged, 'disagreement')} unjudged, {within}."
    corrected = " after Holm's correction" * (one.adjusted_p_value != one.p_value)
    evidence = f"({within}; p = {wording.p_value(one.adjusted_p_value)}{corrected})"
    if not gap:
        return f"{one.a} and {one.b} got equally many right, which doesn't make them equal {evidence}."
    leader, other, size = one.leader, one.rival(one.leader), numbers.points_size(gap)
    if low > 0 or high < 0:
        return (
            f"{leader} is more accurate than {other}, by {'about ' * one.is_model_labelled}{size} {evidence}."
        )
    doubt = "which doesn't survive the run's doubts" if one.verdict == leader else "which could be chance"
    return f"{leader} leads {other} by {size}, {doubt} {evidence}."


def on_cost(choice: Choice, deciding: Deciding) -> str:
    assert choice.saving
    one, bill, arm, doubt = choice.compared, choice.compared.bill, choice.saving.lower, choice.saving.doubt
    if doubt == "two_models":
        return "Cost isn't weighed, since two models' tokens can't be compared without --price."
    if doubt == "too_few":
        or_agreed = ", or agreed on," * any(pair.task.is_unkeyed for pair in one.pairs)
        needs = f"{stats.FEWEST_TEMPLATES} distinct questions that both got right{or_agreed} at a known cost"
        return f"Cost isn't weighed, since that takes {needs}."
    ratio, ends, known = deciding.ratio or 1, deciding.ratio_ci, bill.count_known(one.pairs)
    scope = "In all" if known == len(one.pairs) else f"On the {counted(known, 'pair')} whose usage is known"
    within = f" (the range that decides is {numbers.change_range(ends)})" if ends else ""
    change = f"the change in {_UNITS.get(bill.deciding_name, 'the bill')} from {one.a} to {one.b}"
    found = f"{scope}, failures included, {change} is {numbers.change(ratio)}{within}"
    if arm and doubt == "charges":
        return f"{found}, but {_doubt_of_charges(one, arm)}."
    if doubt or not arm:
        return f"{found}, {_DOUBTS[doubt or 'chance'].format(arm=arm)}."
    said = [f"{found}."]
    if not bill.assumes and bill.saves(dearer := one.rival(arm), one.pairs, bill.uncached):
        said.append(f"That is with this run's caching, and without it {dearer} would be the cheaper.")
    # No interval can know of a kind of episode that the run never met.
    if (loop := len(one.pairs) * (max(ratio, 1 / ratio) - 1)) < _DEAREST_LOOP:
        extra = f"an extra {loop:.0f} times its mean"
        said.append(f"One more task on which {arm} spent {extra} would undo the saving.")
    if at_most := one.ratio_at_most(arm):
        said.append(f"The saving holds {_with_charges(one, arm)}, which makes it {numbers.change(at_most)}.")
    return " ".join(said)


def _with_charges(one: PairedComparison, arm: str) -> str:
    most = wording.amount(one.most_charged(arm) or 0, in_dollars=True)
    return f"with up to {most} a task added for {one.uncounted(arm)}"


def _doubt_of_charges(one: PairedComparison, arm: str) -> str:
    if one.bill_at_most(arm):
        return f"no saving is shown {_with_charges(one, arm)}"
    if one.most_charged(arm) is None:
        return f"no figure includes {one.uncounted(arm)}, whose price isn't known"
    return f"with no price, tokens can't be set against {one.uncounted(arm)}. To settle it, add --price"
