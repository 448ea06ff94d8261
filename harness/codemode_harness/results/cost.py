"""Sets one arm's cost against another's, and says which has the lower bill."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord, Episode
from codemode_harness.models.prices import Price
from codemode_harness.results import billing, stats
from codemode_harness.results.billing import (
    COMMON_PRICE,
    Measure,
    known_tokens,
    tokens_by_cause,
    without_examples,
)
from codemode_harness.results.interventions import EXAMPLES
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.pairwise import Duel
from codemode_harness.results.review_queue import ReviewQueue
from codemode_harness.results.summary import NO_RATIO, Assumption, Money, Ratio
from codemode_harness.words import counted


def cost_ratio(
    a: str, b: str, pairs: Sequence[Pair], cost: Measure, cost_of_b: Measure | None = None
) -> Ratio:
    """b over a, on the pairs in which both costs are known."""
    if not (totals := totals_by_template(a, b, pairs, cost, cost_of_b)):
        return NO_RATIO
    of_totals, of_totals_ci = stats.ratio_of_totals(totals)
    whole = _known_costs(a, b, pairs, cost, cost_of_b or cost)
    ratios = [[of_b / of_a for of_a, of_b in costs] for costs in whole]
    ratio, ci = stats.typical_ratio(ratios) if ratios else (None, None)
    return Ratio(
        ratio=ratio, ci=ci, of_totals=of_totals, of_totals_ci=of_totals_ci, pairs=sum(map(len, whole))
    )


def totals_by_template(
    a: str, b: str, pairs: Iterable[Pair], cost: Measure, cost_of_b: Measure | None = None
) -> list[stats.Totals]:
    def of_a(episode: Episode) -> float:
        return cost(billed_part(episode))

    def of_b(episode: Episode) -> float:
        return (cost_of_b or cost)(billed_part(episode))

    known = _known_costs(a, b, pairs, of_a, of_b)
    return [(sum(one for one, _ in costs), sum(other for _, other in costs)) for costs in known]


def billed_part(episode: Episode) -> Episode:
    """A request that ends an episode by failing has no usage, which mustn't take the rest off the bill."""
    if episode.outcome not in ("context_overflow", "timeout", "bad_reply") or len(episode.requests) < 2:
        return episode
    if episode.requests[-1].usage.input_tokens is not None:
        return episode
    return episode.model_copy(update={"requests": episode.requests[:-1]})


def _known_costs(
    a: str, b: str, pairs: Iterable[Pair], of_a: Measure, of_b: Measure
) -> list[list[tuple[float, float]]]:
    by_pair = by_template(pairs, lambda pair: (of_a(pair.episodes[a]), of_b(pair.episodes[b])))
    return [known for costs in by_pair if (known := list(filter(all, costs)))]


@dataclass(frozen=True)
class Bills:
    a: str
    b: str
    cached: Measure
    uncached: Measure
    assumes: tuple[Assumption, ...]
    model: str
    """The first arm's. Where prices are assumed, both arms have it."""

    def ratios(self, pairs: Sequence[Pair]) -> Money:
        return Money(
            cost=cost_ratio(self.a, self.b, pairs, self.cached),
            cost_without_caching=cost_ratio(self.a, self.b, pairs, self.uncached),
        )

    def known(self, ratios: Money) -> Money:
        """Without the ratios that rest on an assumption."""
        if "prices" in self.assumes:
            return Money()
        return ratios.model_copy(update={"cost": NO_RATIO}) if self.assumes else ratios


def bills(a: ArmRecord, b: ArmRecord, pairs: Sequence[Pair]) -> Bills | None:
    """None for two models unless both have a price or a bill, since their tokens differ in worth."""
    usages = {
        arm.label: [request.usage for pair in pairs for request in pair.episodes[arm.label].requests]
        for arm in (a, b)
    }
    is_billed = {arm.label: billing.is_billed(arm.price, usages[arm.label]) for arm in (a, b)}
    is_priced = all(arm.price or is_billed[arm.label] for arm in (a, b))
    if not is_priced and a.model.name != b.model.name:
        return None
    cached: dict[str, Measure] = {}
    uncached: dict[str, Measure] = {}
    is_missing: dict[Assumption, bool] = {
        "prices": not is_priced,
        "cached_price": False,
        "cached_tokens": False,
    }
    for arm in (a, b):
        label, price = arm.label, arm.price or COMMON_PRICE
        if is_priced and is_billed[label]:
            cached[label] = billing.as_billed(arm.price) if arm.price else billing.vendors_bill
            # A bill doesn't tell what the tokens would have cost without caching.
            uncached[label] = billing.uncached(arm.price) if arm.price else lambda _: 0
            continue
        is_counted = billing.server_counts_its_cache(arm, (a, b), pairs)
        cached[label] = billing.cached(price, is_counted=is_counted, model=arm.model.name)
        uncached[label] = billing.uncached(price)
        is_missing["cached_tokens"] |= not is_counted
        is_covered = all(map(price.covers, usages[label])) if is_counted else price.cached is not None
        is_missing["cached_price"] |= not is_covered
    assumes = tuple(name for name, missing in is_missing.items() if missing)
    return Bills(a.label, b.label, billing.by_arm(cached), billing.by_arm(uncached), assumes, a.model.name)


def definitions_share(a: ArmRecord, b: ArmRecord, pairs: Sequence[Pair]) -> float | None:
    """The share of the gap in tokens that would go if the dearer arm had the other's shorter definitions.

    Sending the definitions fewer times isn't counted, since that is what fewer round-trips save.
    """
    if a.model.name != b.model.name:
        return None
    known = [pair for pair in pairs if all(known_tokens(pair.episodes[arm.label]) for arm in (a, b))]
    sizes = []
    for arm in (a, b):
        episodes = [pair.episodes[arm.label] for pair in known]
        if (causes := tokens_by_cause(episodes, arm.definition_tokens)) is None:
            return None
        requests = sum(len(episode.requests) for episode in episodes)
        sizes.append((sum(map(known_tokens, episodes)), requests, causes.definitions / requests))
    (fewer, _, short), (more, requests, long) = sorted(sizes)
    return min(1.0, max(0.0, requests * (long - short) / (more - fewer))) if more > fewer else None


_OUTPUT_PRICES = (1, 8)
"""Output costs between these multiples of input for nine hosted models in ten."""
_DEAREST_LOOP = 50
"""About how many mean episodes one costs that loops until the default limit on steps."""


@dataclass(frozen=True)
class Expense:
    finding: str
    cheaper: str | None = None
    ratio: float = 1
    """b's bill over a's."""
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


def compare_expense(a: ArmRecord, b: ArmRecord, duel: Duel, queue: ReviewQueue) -> Expense:
    if (billed := bills(a, b, duel.pairs)) is None:
        return Expense("Cost isn't weighed, since two models' tokens can't be compared without --price.")
    scales, in_money = _scales(billed), "prices" not in billed.assumes
    cost = scales.deciding
    totals = totals_by_template(a.label, b.label, duel.pairs, cost)
    if len(totals_by_template(a.label, b.label, duel.both_right(), cost)) < stats.FEWEST_TEMPLATES:
        or_agreed = ", or agreed on," if any(pair.task.is_unkeyed for pair in duel.pairs) else ""
        needs = f"{stats.FEWEST_TEMPLATES} distinct questions that both got right{or_agreed} at a known cost"
        return Expense(f"Cost isn't weighed, since that takes {needs}.")
    ratio, interval = stats.ratio_of_totals(totals)
    assert interval
    low, high = interval
    known = sum(all(cost(billed_part(pair.episodes[arm.label])) for arm in (a, b)) for pair in duel.pairs)
    scope = "In all" if known == len(duel.pairs) else f"On the {counted(known, 'pair')} whose usage is known"
    unit = "money" if in_money else "tokens"
    found = (
        f"{scope}, failures included, {b.label} took {ratio:.2f} times the {unit} "
        f"of {a.label} (95% interval {low:.2f} to {high:.2f})"
    )
    if low <= 1 <= high:
        return Expense(f"{found}, so neither is shown to cost less.")
    less, more = (b.label, a.label) if high < 1 else (a.label, b.label)
    if doubt := _doubt(duel, less, duel.pairs, scales) or _doubt_of_the_review(duel, queue):
        return Expense(f"{found}, {doubt}")
    if duel.doubted:
        kept = duel.untouched(less)
        bare = [_without_examples(pair, (a, b)) for pair in kept] if EXAMPLES in duel.doubted else kept
        if any(_doubt(duel, less, pairs, scales) for pairs in (kept, bare)):
            return Expense(f"{found}, but that may be the harness's doing.")
    if scales.without_caching and _saves(more, less, duel.pairs, scales.without_caching):
        found += f". That is with this run's caching, and without it {more} would be the cheaper"
    # No interval can know of a kind of episode that the run never met.
    if (loop := len(duel.pairs) * (max(ratio, 1 / ratio) - 1)) < _DEAREST_LOOP:
        found += (
            f". One more task on which {less} spent an extra {loop:.0f} times its mean would undo the saving"
        )
    return Expense(f"{found}.", less, ratio, in_money)


def _doubt(duel: Duel, less: str, pairs: Sequence[Pair], scales: _Scales) -> str | None:
    """Why these pairs don't show that the arm's bill is the lower, as the end of a sentence."""
    more, cost, yardstick = duel.rival(less), scales.deciding, duel.yardstick
    solved = list(filter(duel.is_solved, pairs))
    if not yardstick.shows_a_saving(totals_by_template(more, less, yardstick.evidence(pairs), cost)):
        return f"which doesn't yet show a saving {yardstick.test_of_a_saving}."
    if any(_lacks_usage(pair.episodes[less]) for pair in pairs):
        return f"but the usage of some requests of {less} is unknown."
    if not _saves(less, more, solved, cost):
        return f"but where both were right {less} took no less, so it may only give up sooner."
    phrasings = {pair.phrasing for pair in pairs}
    if not all(
        _saves(less, more, [pair for pair in pairs if pair.phrasing == one], cost) for one in phrasings
    ):
        return "but that flips with the phrasing."
    if not all(_saves(less, more, some, measure) for measure in scales.possible for some in (pairs, solved)):
        return f"but {scales.unknown}"
    return None


def _doubt_of_the_review(duel: Duel, queue: ReviewQueue) -> str | None:
    if queue.pending_ties(duel.a, duel.b):
        return "but that decides nothing until the review has checked some that agreed."
    if queue.distrusts_agreement and any(pair.unjudged(duel.a) for pair in duel.both_right()):
        return "but that decides nothing, since most spot checks found both arms wrong."
    return None


def _saves(less: str, more: str, pairs: Iterable[Pair], cost: Measure) -> bool:
    return sum(own - other for own, other in totals_by_template(less, more, pairs, cost)) < 0


def _without_examples(pair: Pair, arms: Iterable[ArmRecord]) -> Pair:
    episodes = {arm.label: without_examples(pair.episodes[arm.label], arm) for arm in arms}
    return Pair(pair.task, pair.repeat, pair.phrasing, episodes)


def _lacks_usage(episode: Episode) -> bool:
    usages = (request.usage for request in billed_part(episode).requests)
    return any(usage.input_tokens is None or usage.output_tokens is None for usage in usages)


def _scales(billed: Bills) -> _Scales:
    if "prices" in billed.assumes:
        prices = [Price(input=1, output=output) for output in _OUTPUT_PRICES]
        is_counted = "cached_tokens" not in billed.assumes
        possible = (
            *map(billing.uncached, prices),
            *(billing.cached(price, is_counted=is_counted, model=billed.model) for price in prices),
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
