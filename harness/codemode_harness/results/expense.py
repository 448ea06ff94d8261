"""Which of two arms costs less. Failing early is no saving, and neither is one that caching could undo."""

from collections.abc import Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord, Request
from codemode_harness.models.prices import Price
from codemode_harness.results import billing
from codemode_harness.results.billing import Measure, known_tokens
from codemode_harness.results.duels import Duel
from codemode_harness.results.money import Bills, bills
from codemode_harness.results.ratios import cost_ratio
from codemode_harness.results.stats import FEWEST_TEMPLATES

_OUTPUT_PRICES = (1, 8)
"""Output costs between these multiples of input for nine hosted models in ten."""


@dataclass(frozen=True)
class Expense:
    finding: str
    cheaper: str | None = None
    ratio: float = 1
    """b over a, for the typical task that both got right."""
    in_money: bool = False

    @property
    def saves(self) -> str:
        return "costs less" if self.in_money else "uses fewer tokens"

    @property
    def spends(self) -> str:
        return "costs more" if self.in_money else "uses more tokens"


@dataclass(frozen=True)
class _Scales:
    deciding: Measure
    possible: tuple[Measure, ...] = ()
    """What the bill might be instead, for lack of a price or a count. A saving must hold under each."""
    unknown: str = ""
    """Says what could reverse a saving, and how to find out."""
    without_caching: Measure | None = None
    """Given where the deciding measure is the real bill with caching."""


def compare_expense(a: ArmRecord, b: ArmRecord, duel: Duel) -> Expense:
    if (billed := bills(a, b, duel.pairs)) is None:
        return Expense("Cost isn't weighed, since two models' tokens can't be compared without --price.")
    scales, in_money = _scales(billed), "prices" not in billed.assumes
    cost = scales.deciding
    solved = [pair for pair in duel.both_right() if all(cost(pair.episodes[arm.label]) for arm in (a, b))]
    ratio = cost_ratio(a.label, b.label, solved, cost)
    if ratio.ratio is None or ratio.ci is None or len({p.task.template for p in solved}) < FEWEST_TEMPLATES:
        needs = f"{FEWEST_TEMPLATES} distinct questions that both got right at a known cost"
        return Expense(f"Cost isn't weighed, since that takes {needs}.")
    low, high = ratio.ci
    unit = "money" if in_money else "tokens"
    found = (
        f"Where both were right, {b.label} took {ratio.ratio:.2f} times the {unit} "
        f"of {a.label} (95% interval {low:.2f} to {high:.2f})"
    )
    if low <= 1 <= high:
        return Expense(f"{found}, so neither is shown to cost less.")
    less, more = (b.label, a.label) if high < 1 else (a.label, b.label)

    def saves_where_right(measure: Measure, phrasing: int | None = None) -> bool:
        some = [pair for pair in solved if phrasing in (None, pair.phrasing)]
        return (cost_ratio(more, less, some, measure).ratio or 0) < 1

    def saves_with_failures(measure: Measure) -> bool:
        return _per_right_answer(duel, less, measure) < _per_right_answer(duel, more, measure)

    if any(_lacks_usage(pair.episodes[less].requests) for pair in duel.pairs):
        return Expense(f"{found}, but the usage of some requests of {less} is unknown.")
    if not saves_with_failures(cost):
        return Expense(f"{found}, but with its failures counted {less} isn't shown to cost less.")
    phrasings = {pair.phrasing for pair in solved}
    if len(phrasings) > 1 and not all(saves_where_right(cost, phrasing) for phrasing in phrasings):
        return Expense(f"{found}, but that flips with the phrasing.")
    if not all(saves_where_right(one) and saves_with_failures(one) for one in scales.possible):
        return Expense(f"{found}, but {scales.unknown}")
    if scales.without_caching and not saves_where_right(scales.without_caching):
        found += f". That is with this run's caching, and without it {more} would be the cheaper"
    return Expense(f"{found}.", less, ratio.ratio, in_money)


def _lacks_usage(requests: Sequence[Request]) -> bool:
    return any(one.usage.input_tokens is None or one.usage.output_tokens is None for one in requests)


def _per_right_answer(duel: Duel, arm: str, measure: Measure) -> float:
    spent = sum(measure(pair.episodes[arm]) for pair in duel.pairs)
    return spent / sum(pair.correct(arm) for pair in duel.pairs)


def _scales(billed: Bills) -> _Scales:
    if "prices" in billed.assumes:
        prices = [Price(input=1, output=output) for output in _OUTPUT_PRICES]
        is_counted = "cached_tokens" not in billed.assumes
        possible = (
            *map(billing.uncached, prices),
            *(billing.cached(price, is_counted=is_counted) for price in prices),
        )
        unknown = "caching or the higher price of output could reverse that. To settle it, add --price."
        return _Scales(known_tokens, possible, unknown)
    if "cached_tokens" in billed.assumes:
        unknown = "caching could reverse that, and the server doesn't count it."
    elif "cached_price" in billed.assumes:
        unknown = "caching could reverse that. Add the price of cached input to --price."
    else:
        return _Scales(billed.cached, without_caching=billed.uncached)
    return _Scales(billed.uncached, (billed.cached,), unknown)
