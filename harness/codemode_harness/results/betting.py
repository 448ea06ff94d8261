"""Tests that stay valid however often one looks. docs/statistics.md gives the formulas.

Each bets against a claim's opposite, a template at a time. If the opposite is true, the chance that the
wealth ever reaches W is at most 1/W.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from codemode_harness.results.stats import ALPHA, Tally

ONE_SIDED = 1 / ALPHA
TWO_SIDED = 2 / ALPHA
_SHARES = (0.3, 0.5, 0.7, 0.9)
"""Of the wealth, staked on each template. The four bettors' wealths are averaged."""
_MOST_LOG_WEALTH = 700


def wealth(gains: Iterable[float]) -> float:
    """Each gain is at least -1."""
    counts = Counter(gains)
    logs = (sum(count * math.log1p(share * gain) for gain, count in counts.items()) for share in _SHARES)
    return sum(math.exp(min(log, _MOST_LOG_WEALTH)) for log in logs) / len(_SHARES)


def against_a_loss(leads: Sequence[Tally], loss: float, largest: int) -> float:
    """The wealth from betting that an arm with these leads loses less than `loss`, which is below 1."""
    return wealth((lead + loss * size) / ((1 - loss) * largest) for size, lead in leads)


def most_loss(leads: Sequence[Tally], largest: int, needed: float) -> float:
    """The smallest loss that is ruled out. It is negative if the arm is shown to gain."""
    low, high = -1.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (low, middle) if against_a_loss(leads, middle, largest) >= needed else (middle, high)
    return high
