"""One arm's cost over another's, in any measure."""

from collections.abc import Iterable, Sequence

from codemode_harness.log.format import Episode
from codemode_harness.results import stats
from codemode_harness.results.billing import Measure
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.summary import NO_RATIO, Ratio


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
