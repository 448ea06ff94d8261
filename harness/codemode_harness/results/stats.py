"""The statistics. The template is the unit of evidence; docs/statistics.md gives the formulas."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import NormalDist, fmean, stdev

ALPHA = 0.05
SAVING_ALPHA = 0.01
"""The level for a saving. It is a second way to be chosen, so at ALPHA equal arms are parted too often."""
FEWEST_TEMPLATES = 6
"""The fewest that can show anything. With five, even a clean sweep has p = 2/2^5, which is above ALPHA."""
PADDING = 2
"""Made-up templates at each extreme of a difference. With one, a rare collapse is too often missed."""
_Z = 1.96
_Z_FOR_POWER = 2.8
"""The expected z at which a test at ALPHA succeeds four times in five."""
_OVERSPEND = 1.5
"""A made-up template's excess cost, in mean templates. With less, loops on one in ten pass for a saving."""
_SEQUENTIAL_PRIOR = 2
"""The inverse variance of the savings, in standard deviations, that the test for repeated looks expects."""

Interval = tuple[float, float]
Tally = tuple[int, int]
"""One template's episodes, and its sum over them: of right answers, or of differences."""
Totals = tuple[float, float]
"""What two arms spent on one template."""


def total(templates: Iterable[Tally]) -> int:
    return sum(y for _, y in templates)


def wilson(rate: float, n: float) -> Interval:
    """Wilson's 95% interval for a rate that was seen in `n` independent tries."""
    centre = rate + _Z**2 / (2 * n)
    spread = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
    scale = 1 + _Z**2 / n
    return 0.0 if rate == 0 else (centre - spread) / scale, 1.0 if rate == 1 else (centre + spread) / scale


def accuracy_interval(templates: Sequence[Tally]) -> Interval:
    """Wilson's interval, widened for how alike a template's episodes are."""
    count, size = sum(m for m, _ in templates), _typical_size(templates)
    rate, variance = _padded(templates, low=0, pads=1)
    effect = variance * (count + 2 * size) / (rate * (1 - rate))
    return wilson(total(templates) / count, count / min(max(effect, 1), size))


def difference_interval(templates: Sequence[Tally], comparisons: int = 1) -> Interval:
    """The 95% interval of a difference. Bonferroni's correction makes several comparisons hold together."""
    centre, variance = _padded(templates, low=-1, pads=PADDING)
    # With the normal quantile, few templates would clear a wide margin too often.
    t = student_t(len(templates) + 2 * PADDING - 1, ALPHA / comparisons)
    observed, spread = total(templates) / sum(m for m, _ in templates), t * math.sqrt(variance)
    # Padding pulls the centre toward zero, which mustn't make a loss look smaller than a margin.
    low, high = max(-1.0, min(centre, observed) - spread), min(1.0, max(centre, observed) + spread)
    may_win = _are_single(templates) or math.erfc(abs(centre) / math.sqrt(2 * variance)) <= ALPHA
    if low < 0 < high and may_win and difference_p(templates) <= ALPHA / comparisons:
        return (0.0, high) if observed > 0 else (low, 0.0)  # The test has ruled out the other side.
    return low, high


def pass_k(tasks: Sequence[Tally]) -> tuple[float, ...]:
    """For each k, the unbiased estimate of the chance that k tries of a task are all right."""
    return tuple(
        fmean(math.comb(right, k) / math.comb(tries, k) for tries, right in tasks if tries >= k)
        for k in range(1, max((tries for tries, _ in tasks), default=0) + 1)
    )


def difference_p(templates: Sequence[Tally]) -> float:
    """The two-sided p of a difference: the larger of the exact test's and the padded normal's."""
    exact = sign_flip_p([y for _, y in templates])
    if _are_single(templates):
        return exact
    centre, variance = _padded(templates, low=-1, pads=PADDING)
    return max(exact, math.erfc(abs(centre) / math.sqrt(2 * variance)))


def sign_flip_p(differences: Sequence[int]) -> float:
    """The exact chance of a sum this far from zero if each difference's sign were a coin toss."""
    import numpy as np

    sizes = [abs(difference) for difference in differences if difference]
    smaller_side = (sum(sizes) - abs(sum(differences))) // 2
    # chances[s]: that the sizes which come up negative add up to s.
    chances = np.zeros(smaller_side + 1)
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size]
        chances *= 0.5
    return min(1.0, 2 * float(chances.sum()))


def mcnemar_p(only_a: int, only_b: int) -> float:
    return sign_flip_p([-1] * only_a + [1] * only_b)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values after Holm's correction, in the order given."""
    adjusted, floor = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[place]))
    return adjusted


def more_templates_needed(templates: Sequence[Tally]) -> int | None:
    """About how many more give an 80% chance of a verdict, if the observed gap is true. None: no gap."""
    if total(templates) == 0:
        return None
    copies = max(1, FEWEST_TEMPLATES / sum(1 for _, y in templates if y))
    while True:
        centre, variance = _padded(templates, low=-1, pads=PADDING, copies=copies)
        if centre**2 >= _Z_FOR_POWER**2 * variance:
            more = max(1, math.ceil(len(templates) * (copies - 1)))
            return int(float(f"{more:.2g}"))
        copies *= 1.02


def typical_ratio(
    templates: Iterable[Sequence[float]], alpha: float = ALPHA
) -> tuple[float, Interval | None]:
    """The geometric mean over the templates and, with two or more of them, its t interval."""
    means = [fmean(map(math.log, ratios)) for ratios in templates]
    centre = fmean(means)
    if len(means) < 2:
        return math.exp(centre), None
    spread = student_t(len(means) - 1, alpha) * stdev(means) / math.sqrt(len(means))
    return math.exp(centre), (math.exp(centre - spread), math.exp(centre + spread))


def ratio_of_totals(
    templates: Sequence[Totals], alpha: float = ALPHA, comparisons: int = 1, *, is_sequential: bool = False
) -> tuple[float, Interval | None]:
    """The second arm's total over the first's and, with two or more templates, its jackknife interval.

    The interval is wide enough for so many comparisons to hold together.
    """
    count = len(templates)
    first, second = (math.fsum(costs) for costs in zip(*templates, strict=True))
    ratio = second / first
    if count < 2:
        return ratio, None
    without = [math.log((second - of_second) / (first - of_first)) for of_first, of_second in templates]
    centre = fmean(without)
    squares = [(one - centre) ** 2 for one in without]
    # Costs have a long tail, which a sample understates. So two templates are made up: one that lies as far
    # out as the farthest, and one on which an arm overspends. Each comparison adds its own two, since of many
    # arms one is likely to have missed its tail, and a stricter level alone doesn't allow for that.
    made_up = max(squares) + math.log1p(_OVERSPEND / count) ** 2
    variance, each = (count - 1) / count * sum(squares) + comparisons * made_up, alpha / comparisons
    critical = _at_any_look(count, each) if is_sequential else student_t(count - 1, each)
    spread = math.exp(min(critical * math.sqrt(variance), 100))
    return ratio, (ratio / spread, ratio * spread)


def mean_cost(templates: Sequence[tuple[int, float]]) -> tuple[float, Interval | None]:
    """An episode's mean cost, from each template's episodes and total, with its 95% interval."""
    if sum(cost > 0 for _, cost in templates) < FEWEST_TEMPLATES:
        return sum(cost for _, cost in templates) / sum(size for size, _ in templates), None
    return ratio_of_totals(templates)


def saving_interval(
    templates: Sequence[Totals], comparisons: int = 1, *, is_sequential: bool = False
) -> Interval | None:
    """The interval by which a saving is judged. The comparisons share SAVING_ALPHA."""
    if len(templates) < FEWEST_TEMPLATES:
        return None
    return ratio_of_totals(templates, SAVING_ALPHA, comparisons, is_sequential=is_sequential)[1]


def shows_a_saving(templates: Sequence[Totals], comparisons: int = 1, *, is_sequential: bool = False) -> bool:
    """Whether the second arm is shown to spend less than the first."""
    interval = saving_interval(templates, comparisons, is_sequential=is_sequential)
    return interval is not None and interval[1] < 1


@cache
def student_t(degrees: int, alpha: float) -> float:
    """The critical value of Student's t for a two-sided test at `alpha`.

    With t = √degrees · tan(angle), the chance of lying within ±t is a finite series in the angle (Abramowitz
    and Stegun, 26.7.3 and 26.7.4). It is concave, so Newton's method climbs to the root from the normal's.
    """
    angle, step = math.atan(NormalDist().inv_cdf(1 - alpha / 2) / math.sqrt(degrees)), math.inf
    while step > 1e-10 * angle:
        sine, tangent = math.sin(angle), math.tan(angle)
        within, slope = (2 * angle / math.pi, 2 / math.pi) if degrees % 2 else (sine, math.cos(angle))
        for power in range(3 - degrees % 2, degrees, 2):
            # A rounded cos² would err the same way in every term.
            slope = (slope - slope * sine * sine) * power / (power - 1)
            within += slope * tangent / power
        step = (1 - alpha - within) / slope
        angle += step
    return math.sqrt(degrees) * math.tan(angle)


def _at_any_look(count: int, alpha: float) -> float:
    """What takes the place of Student's t where one may look after every template (Wang and Ramdas, 2023)."""
    weight = count + _SEQUENTIAL_PRIOR
    root = (alpha**2 * _SEQUENTIAL_PRIOR / weight) ** (1 / count)
    room = root * weight - _SEQUENTIAL_PRIOR
    return math.sqrt((count - 1) * weight * (1 - root) / room) if room > 0 else math.inf


def _typical_size(templates: Sequence[Tally]) -> float:
    return sum(m * m for m, _ in templates) / sum(m for m, _ in templates)


def _are_single(templates: Sequence[Tally]) -> bool:
    return all(m == 1 for m, _ in templates)


def _padded(templates: Sequence[Tally], *, low: int, pads: int, copies: float = 1) -> tuple[float, float]:
    """The mean and its variance, with made-up templates at each extreme so that unanimity isn't certainty."""
    size = _typical_size(templates)
    count = copies * sum(m for m, _ in templates) + 2 * pads * size
    mean = (copies * total(templates) + pads * size * (low + 1)) / count
    made_up = pads * size**2 * ((low - mean) ** 2 + (1 - mean) ** 2)
    return mean, (copies * sum((y - mean * m) ** 2 for m, y in templates) + made_up) / count**2
