"""Which of two arms costs less. Failing early is no saving, and neither is one that caching could undo."""

from collections.abc import Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord, Request
from codemode_harness.models.prices import Price
from codemode_harness.results import billing
from codemode_harness.results.billing import Measure, known_tokens
from codemode_harness.results.controls import Match
from codemode_harness.results.duels import Duel
from codemode_harness.results.money import Bills, bills
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.ratios import cost_ratio
from codemode_harness.results.review_queue import ReviewQueue
from codemode_harness.results.stats import FEWEST_TEMPLATES
from codemode_harness.words import counted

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


def compare_expense(a: ArmRecord, b: ArmRecord, duel: Duel, queue: ReviewQueue, matches: int) -> Expense:
    if (billed := bills(a, b, duel.pairs)) is None:
        return Expense("Cost isn't weighed, since two models' tokens can't be compared without --price.")
    scales, in_money = _scales(billed), "prices" not in billed.assumes
    cost = scales.deciding
    solved = _solved(duel, cost)
    ratio = cost_ratio(a.label, b.label, solved, cost)
    were_right = "agreed or were right" if any(pair.unjudged(a.label) for pair in solved) else "were right"
    if ratio.ratio is None or ratio.ci is None or len({p.task.template for p in solved}) < FEWEST_TEMPLATES:
        or_agreed = ", or agreed on," if any(pair.task.is_unkeyed for pair in duel.pairs) else ""
        needs = f"{FEWEST_TEMPLATES} distinct questions that both got right{or_agreed} at a known cost"
        return Expense(f"Cost isn't weighed, since that takes {needs}.")
    low, high = ratio.ci
    unit = "money" if in_money else "tokens"
    tasks = len({pair.task.id for pair in solved})
    size = f"{len(solved):,} tries of " * (len(solved) > tasks) + counted(tasks, "task")
    found = (
        f"On the {size} where both {were_right}, {b.label} took {ratio.ratio:.2f} times the {unit} "
        f"of {a.label} (95% interval {low:.2f} to {high:.2f})"
    )
    if low <= 1 <= high:
        return Expense(f"{found}, so neither is shown to cost less.")
    less, more = (b.label, a.label) if high < 1 else (a.label, b.label)

    def saves_where_right(measure: Measure, phrasing: int | None = None) -> bool:
        some = [pair for pair in solved if phrasing in (None, pair.phrasing)]
        return (cost_ratio(more, less, some, measure).ratio or 0) < 1

    def saves_with_failures(measure: Measure) -> bool:
        spent = {arm: sum(measure(pair.episodes[arm]) for pair in duel.pairs) for arm in (less, more)}
        return spent[less] / right[less] < spent[more] / right[more]

    agreed = sum(pair.unjudged(less) for pair in duel.both_right())
    right = {arm: agreed + sum(pair.correct(arm) for pair in duel.pairs) for arm in (less, more)}
    right[more] += sum(pair.unjudged(more) for pair in duel.unjudged)
    if not duel.yardstick.shows_a_saving(_savings(duel, less, solved, cost), matches):
        return Expense(f"{found}, which doesn't yet show a saving {duel.yardstick.test_of_a_saving}.")
    if queue.pending_ties(less, more):
        return Expense(f"{found}, but that decides nothing until the review has checked some that agreed.")
    if agreed and queue.distrusts_agreement:
        return Expense(f"{found}, but that decides nothing, since most spot checks found both arms wrong.")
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


def may_yet_save(match: Match, duel: Duel, arm: str, templates: int, matches: int) -> bool:
    """Whether so many more templates could show that the arm costs less."""
    if (billed := bills(*match, duel.pairs)) is None:
        return False
    cost = _scales(billed).deciding
    at_best = [*_savings(duel, arm, _solved(duel, cost), cost), *[[2.0]] * templates]
    return duel.yardstick.shows_a_saving(at_best, matches)


def _solved(duel: Duel, cost: Measure) -> list[Pair]:
    return [pair for pair in duel.both_right() if all(cost(pair.episodes[arm]) for arm in (duel.a, duel.b))]


def _savings(duel: Duel, arm: str, solved: Sequence[Pair], cost: Measure) -> list[list[float]]:
    rival, evidence = duel.rival(arm), duel.yardstick.evidence(solved)
    return by_template(evidence, lambda pair: cost(pair.episodes[rival]) / cost(pair.episodes[arm]))


def _lacks_usage(requests: Sequence[Request]) -> bool:
    return any(one.usage.input_tokens is None or one.usage.output_tokens is None for one in requests)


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
