"""One arm's cost over another's, in any measure."""

from collections.abc import Sequence

from codemode_harness.results import stats
from codemode_harness.results.billing import Measure
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.summary import NO_RATIO, Ratio


def cost_ratio(
    a: str, b: str, pairs: Sequence[Pair], cost: Measure, cost_of_b: Measure | None = None
) -> Ratio:
    """b over a, on the pairs in which both costs are known."""
    other = cost_of_b or cost
    by_pair = by_template(pairs, lambda pair: (cost(pair.episodes[a]), other(pair.episodes[b])))
    templates = [known for costs in by_pair if (known := list(filter(all, costs)))]
    if not templates:
        return NO_RATIO
    ratio, interval = stats.typical_ratio([[of_b / of_a for of_a, of_b in costs] for costs in templates])
    every = [both for costs in templates for both in costs]
    total_a, total_b = map(sum, zip(*every, strict=True))
    return Ratio(ratio=ratio, ci=interval, of_totals=total_b / total_a, pairs=len(every))
