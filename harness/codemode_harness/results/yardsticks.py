"""How a run's evidence is weighed: once, at a size fixed in advance, or in a way that allows more looks.

Each bets against a claim's opposite, a template at a time. If the opposite is true, the chance that the
wealth ever reaches W is at most 1/W.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from codemode_harness.log.format import Header, Stakes, TaskRecord
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, tallies
from codemode_harness.results.stats import ALPHA, Tally
from codemode_tasks.suites.suite import Task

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


MOST_QUESTIONS = 10_000


class Yardstick:
    """For a run of a fixed size. `leads` are an arm's, and `matches` share the chance of an error."""

    test_of_a_saving = f"at {1 - stats.SAVING_ALPHA:.0%}, which a choice on cost needs"
    is_sequential = False

    def evidence(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        return pairs

    def tallies(self, pairs: Iterable[Pair], measure: Callable[[Pair], int]) -> list[Tally]:
        return tallies(self.evidence(pairs), measure)

    def p_value(self, leads: Sequence[Tally]) -> float:
        return stats.difference_p(leads)

    def least_lead(self, leads: Sequence[Tally]) -> float:
        """The low end of the two-sided 95% interval."""
        return stats.difference_interval(leads)[0]

    def worst_loss(self, leads: Sequence[Tally], matches: int) -> float:
        return -stats.difference_interval(leads, matches)[0]

    def no_worse(self, leads: Sequence[Tally], margin: float, matches: int) -> bool:
        return len(leads) >= stats.FEWEST_TEMPLATES and self.worst_loss(leads, matches) < margin

    def shows_a_saving(self, totals: Sequence[stats.Totals]) -> bool:
        """`totals` has, for each template, what the rival spent and what the arm did."""
        if len(totals) < stats.FEWEST_TEMPLATES:
            return False
        _, interval = stats.ratio_of_totals(totals, stats.SAVING_ALPHA, is_sequential=self.is_sequential)
        return interval is not None and interval[1] < 1

    def more_for_a_lead(self, leads: Sequence[Tally]) -> int | None:
        return stats.more_templates_needed(leads)

    def more_for_the_margin(self, leads: Sequence[Tally], margin: float, matches: int) -> int | None:
        if sum(lead + margin * size for size, lead in leads) <= 0:
            return None
        return _more_until(leads, lambda more: self.no_worse(more, margin, matches))


@dataclass(frozen=True)
class Bets(Yardstick):
    largest: int
    """The most pairs that a template has."""
    idle: frozenset[str]
    test_of_a_saving = "by the test that allows repeated looks"
    is_sequential = True

    def evidence(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        return [pair for pair in pairs if pair.task.id not in self.idle]

    def p_value(self, leads: Sequence[Tally]) -> float:
        if sum(lead for _, lead in leads) < 0:
            leads = [(size, -lead) for size, lead in leads]
        return 2 / max(2, against_a_loss(leads, 0, self.largest))

    def least_lead(self, leads: Sequence[Tally]) -> float:
        return -most_loss(leads, self.largest, TWO_SIDED)

    def worst_loss(self, leads: Sequence[Tally], matches: int) -> float:
        return most_loss(leads, self.largest, ONE_SIDED * matches)

    def no_worse(self, leads: Sequence[Tally], margin: float, matches: int) -> bool:
        return len(leads) >= stats.FEWEST_TEMPLATES and (
            margin >= 1 or against_a_loss(leads, margin, self.largest) >= ONE_SIDED * matches
        )

    def more_for_a_lead(self, leads: Sequence[Tally]) -> int | None:
        if not sum(lead for _, lead in leads):
            return None
        return _more_until(leads, lambda more: self.p_value(more) <= stats.ALPHA)


FIXED = Yardstick()


def yardstick_of(header: Header) -> Yardstick:
    if header.stakes is None:
        return FIXED
    return Bets(header.stakes.most_tasks * header.repeats * header.phrasings, frozenset(header.stakes.idle))


def first_stakes(tasks: Iterable[TaskRecord]) -> Stakes:
    return Stakes(most_tasks=max(Counter(task.template for task in tasks).values()))


def stakes_with(header: Header, added: Iterable[TaskRecord | Task]) -> Stakes:
    """Each template is bet on once, with no more tasks than the largest had at the start."""
    stakes = header.stakes or first_stakes(header.suite.tasks)
    sizes = Counter(dict.fromkeys((task.template for task in header.suite.tasks), stakes.most_tasks))
    idle = list(stakes.idle)
    for task in added:
        sizes[task.template] += 1
        if sizes[task.template] > stakes.most_tasks:
            idle.append(task.id)
    return Stakes(most_tasks=stakes.most_tasks, idle=tuple(idle))


def _more_until(leads: Sequence[Tally], is_enough: Callable[[Sequence[Tally]], bool]) -> int | None:
    """Repeat the observed templates until they are enough."""
    copies = 2
    while copies * len(leads) <= MOST_QUESTIONS:
        if is_enough([*leads] * copies):
            return int(float(f"{(copies - 1) * len(leads):.2g}"))
        copies += 1 + copies // 10
    return None
