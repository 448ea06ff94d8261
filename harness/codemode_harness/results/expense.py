"""Which of two arms costs less. Failing early is not being cheap, so this asks for two things at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord, Episode
from codemode_harness.results.comparisons import cost_ratio, known_tokens
from codemode_harness.results.pairs import Pair
from codemode_harness.results.stats import FEWEST_TEMPLATES
from codemode_harness.results.summary import Summary

_PARTS_OF_A_UNIT = 10**12
"""`cost_ratio` counts in whole numbers."""


@dataclass(frozen=True)
class Expense:
    cheaper: str | None
    finding: str


def compare_expense(a: ArmRecord, b: ArmRecord, pairs: Sequence[Pair], summary: Summary) -> Expense:
    prices = {arm.label: arm.price for arm in (a, b) if arm.price}
    in_money = len(prices) == 2
    if not in_money and a.model.name != b.model.name:
        return Expense(
            None, "Cost isn't weighed, since two models' tokens can't be compared without --price."
        )
    with_caching = all(summary.modes[arm.label].cost is not None for arm in (a, b))

    def cost(episode: Episode) -> int:
        tokens = known_tokens(episode)
        if not (tokens and in_money):
            return tokens
        price = prices[episode.arm]
        charge = price.with_caching if with_caching else price.without_caching
        return round(sum(charge(request.usage) for request in episode.requests) * _PARTS_OF_A_UNIT)

    def per_right_answer(label: str) -> float:
        return sum(cost(pair.episodes[label]) for pair in pairs) / summary.modes[label].correct

    solved = [
        pair
        for pair in pairs
        if all(pair.correct(arm.label) and cost(pair.episodes[arm.label]) for arm in (a, b))
    ]
    ratio = cost_ratio(a.label, b.label, solved, cost)
    if ratio.ratio is None or ratio.ci is None or len({p.task.template for p in solved}) < FEWEST_TEMPLATES:
        needs = f"{FEWEST_TEMPLATES} distinct questions that both got right at a known cost"
        return Expense(None, f"Cost isn't weighed, since that takes {needs}.")
    low, high = ratio.ci
    unit = "money" if in_money else "tokens"
    found = (
        f"Where both were right, {b.label} took {ratio.ratio:.2f} times the {unit} "
        f"of {a.label} (95% interval {low:.2f} to {high:.2f})"
    )
    if low <= 1 <= high:
        return Expense(None, f"{found}, so neither is shown to cost less.")
    less, more = (b.label, a.label) if high < 1 else (a.label, b.label)
    if summary.modes[less].unknown_usage:
        return Expense(None, f"{found}, but the usage of some requests of {less} is unknown.")
    if per_right_answer(less) >= per_right_answer(more):
        return Expense(None, f"{found}, but with its failures counted {less} isn't shown to cost less.")
    for phrasing in range(summary.phrasings):
        alone = cost_ratio(more, less, [pair for pair in solved if pair.phrasing == phrasing], cost)
        if alone.ratio is not None and alone.ratio >= 1:
            return Expense(None, f"{found}, but that flips with the phrasing.")
    return Expense(less, f"{found}.")
