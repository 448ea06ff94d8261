"""The two tests of significance: for a run whose size was fixed in advance, and for one that may grow.

Both take an arm's `leads` over its rival, a tally for each template. `comparisons` is how many share the
chance of an error.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from codemode_harness.log.format import Header, SequentialDesign, TaskRecord
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair
from codemode_harness.results.stats import ALPHA, FEWEST_TEMPLATES, Tally
from codemode_tasks.suites.suite import Task

_SHARES = (0.3, 0.5, 0.7, 0.9)
"""The four betting fractions, whose evidence is averaged."""
_MOST_LOG_EVIDENCE = 700
_MOST_QUESTIONS = 10_000


class FixedTest:
    """The test for a run that is looked at once, at a size fixed in advance."""

    is_sequential = False

    def eligible(self, pairs: Sequence[Pair]) -> Sequence[Pair]:
        """The pairs that count as evidence."""
        return pairs

    def p_value(self, leads: Sequence[Tally]) -> float:
        return stats.difference_p(leads)

    def least_lead(self, leads: Sequence[Tally]) -> float:
        """The low end of the two-sided 95% interval."""
        return stats.difference_interval(leads)[0]

    def worst_loss(self, leads: Sequence[Tally], comparisons: int) -> float:
        """The smallest loss that is ruled out. It is negative if the arm is shown to gain."""
        return -stats.difference_interval(leads, comparisons)[0]

    def no_worse(self, leads: Sequence[Tally], margin: float, comparisons: int) -> bool:
        """Whether a loss as large as the margin is ruled out."""
        return len(leads) >= FEWEST_TEMPLATES and self.worst_loss(leads, comparisons) < margin

    def more_for_a_lead(self, leads: Sequence[Tally]) -> int | None:
        """About how many more templates like these would name a winner."""
        return stats.more_templates_needed(leads)


@dataclass(frozen=True)
class SequentialTest:
    """The test that allows repeated looks. Its methods mean what the fixed test's do.

    It bets against a claim's opposite, a template at a time, and its evidence is the wealth that it wins. If
    the opposite is true, the chance that the evidence ever reaches W is at most 1/W.
    """

    largest: int
    """The most pairs that a template has."""
    idle: frozenset[str] = frozenset()
    """The tasks that add no evidence."""
    is_sequential = True

    def eligible(self, pairs: Sequence[Pair]) -> Sequence[Pair]:
        return [pair for pair in pairs if pair.task.id not in self.idle]

    def evidence_against(self, loss: float, leads: Sequence[Tally]) -> float:
        """The evidence that the arm loses less than `loss`, which is below 1."""
        return evidence((lead + loss * size) / ((1 - loss) * self.largest) for size, lead in leads)

    def p_value(self, leads: Sequence[Tally]) -> float:
        if stats.total(leads) < 0:
            leads = [(size, -lead) for size, lead in leads]
        return 2 / max(2, self.evidence_against(0, leads))

    def least_lead(self, leads: Sequence[Tally]) -> float:
        return -self.worst_loss(leads, 2)  # The interval's two ends share the chance of an error.

    def worst_loss(self, leads: Sequence[Tally], comparisons: int) -> float:
        low, high = -1.0, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            is_ruled_out = self.evidence_against(middle, leads) >= comparisons / ALPHA
            low, high = (low, middle) if is_ruled_out else (middle, high)
        return high

    def no_worse(self, leads: Sequence[Tally], margin: float, comparisons: int) -> bool:
        return len(leads) >= FEWEST_TEMPLATES and (
            margin >= 1 or self.evidence_against(margin, leads) >= comparisons / ALPHA
        )

    def more_for_a_lead(self, leads: Sequence[Tally]) -> int | None:
        return more_until(leads, lambda more: self.p_value(more) <= ALPHA) if stats.total(leads) else None


SignificanceTest = FixedTest | SequentialTest
FIXED = FixedTest()


def significance_test(header: Header) -> SignificanceTest:
    if (stakes := header.stakes) is None:
        return FIXED
    return SequentialTest(stakes.most_tasks * header.repeats * header.phrasings, frozenset(stakes.idle))


def evidence(gains: Iterable[float]) -> float:
    """The sequential test's evidence after these gains, each of which is at least -1."""
    counts = Counter(gains)
    logs = (sum(count * math.log1p(share * gain) for gain, count in counts.items()) for share in _SHARES)
    return sum(math.exp(min(log, _MOST_LOG_EVIDENCE)) for log in logs) / len(_SHARES)


def more_until(leads: Sequence[Tally], is_enough: Callable[[Sequence[Tally]], bool]) -> int | None:
    """About how many more templates are enough, if they repeat those that were observed."""
    copies = 2
    while copies * len(leads) <= _MOST_QUESTIONS:
        if is_enough([*leads] * copies):
            return int(float(f"{(copies - 1) * len(leads):.2g}"))
        copies += 1 + copies // 10
    return None


def first_design(tasks: Iterable[TaskRecord]) -> SequentialDesign:
    """The sequential test's terms for a run that begins with these tasks."""
    return SequentialDesign(most_tasks=max(Counter(task.template for task in tasks).values()))


def design_with(header: Header, added: Iterable[TaskRecord | Task]) -> SequentialDesign:
    """The design once tasks are added. A template counts once, with no more tasks than the largest had."""
    stakes = header.stakes or first_design(header.suite.tasks)
    sizes = Counter(dict.fromkeys((task.template for task in header.suite.tasks), stakes.most_tasks))
    idle = list(stakes.idle)
    for task in added:
        sizes[task.template] += 1
        if sizes[task.template] > stakes.most_tasks:
            idle.append(task.id)
    return SequentialDesign(most_tasks=stakes.most_tasks, idle=tuple(idle))
