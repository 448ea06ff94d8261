"""Decide which of two arms is more accurate. A comparison, the lab and `diff` all decide it here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, tallies


class Contest:
    """Two arms' right and wrong answers on the same pairs."""

    def __init__(self, a: str, b: str, pairs: Sequence[Pair]) -> None:
        self.a, self.b, self.pairs = a, b, pairs
        self.gaps = tallies(pairs, self.gap)
        """For each template: its pairs, and how many more of them b got right than a."""
        self.lead = sum(lead for _, lead in self.gaps)

    def gap(self, pair: Pair) -> int:
        return pair.correct(self.b) - pair.correct(self.a)

    def disagreements(self) -> tuple[int, int]:
        """How many pairs only a got right, and how many only b."""
        gaps = list(map(self.gap, self.pairs))
        return gaps.count(-1), gaps.count(1)

    def both_right(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.correct(self.a) and pair.correct(self.b)]

    def p_by_template(self) -> float:
        return stats.difference_p(self.gaps)

    def p_by_pair(self) -> float:
        """McNemar's test, which takes each pair as evidence of its own."""
        return stats.mcnemar_p(*self.disagreements())


AnyContest = TypeVar("AnyContest", bound=Contest)


@dataclass(frozen=True)
class Verdict:
    p_value: float
    adjusted_p_value: float
    """After Holm's correction over the contests that were decided together."""
    winner: str | None

    @property
    def label(self) -> str:
        return self.winner or "inconclusive"


def decide(
    contests: Sequence[AnyContest], test: Callable[[AnyContest], float] = Contest.p_by_template
) -> list[Verdict]:
    p_values = list(map(test, contests))
    return [
        Verdict(p, adjusted, None if adjusted > stats.ALPHA else one.b if one.lead > 0 else one.a)
        for one, p, adjusted in zip(contests, p_values, stats.holm(p_values), strict=True)
    ]


def no_worse(leads: Sequence[stats.Tally], margin: float | None, matches: int) -> bool:
    """Whether the arm with these leads is shown to lose less than the margin."""
    if margin is None or len(leads) < stats.FEWEST_TEMPLATES:
        return False
    return stats.difference_interval(leads, comparisons=matches)[0] > -margin
