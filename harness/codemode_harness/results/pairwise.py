"""Two arms set against each other on their pairs. A comparison, the lab and `diff` all decide by it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from codemode_harness.results import stats
from codemode_harness.results.interventions import failed_after, may_flatter
from codemode_harness.results.pairs import Pair, tallies
from codemode_harness.results.yardsticks import FIXED, Yardstick
from codemode_tasks.scoring import gives_up


class Contest:
    """Two arms' right and wrong answers on the same pairs."""

    def __init__(self, a: str, b: str, pairs: Sequence[Pair], yardstick: Yardstick = FIXED) -> None:
        self.a, self.b, self.pairs, self.yardstick = a, b, pairs, yardstick
        self.unjudged = [pair for pair in pairs if pair.awaits_review(a, b)]
        """The arms disagree on these, and either might be right. Each test counts them against its claim."""
        self.gaps = tallies(pairs, self.gap)
        """For each template: its pairs, and how many more of them b is known to have got right than a."""
        self.lead = sum(lead for _, lead in self.gaps)

    def rival(self, arm: str) -> str:
        return self.a if arm == self.b else self.b

    @property
    def leader(self) -> str:
        return self.b if self.lead > 0 else self.a

    def gap(self, pair: Pair) -> int:
        return pair.correct(self.b) - pair.correct(self.a)

    def sure_lead(self, pair: Pair, arm: str) -> int:
        """If each missing result of its own was wrong, and each of its rival's was right."""
        rival = self.rival(arm)
        if pair.finished(arm) and pair.finished(rival) and pair.tie_unjudged(arm, rival):
            return 0
        return (pair.correct(arm) if pair.finished(arm) else 0) - pair.may_be_right(rival)

    def leads(self, arm: str) -> list[stats.Tally]:
        """For each template that is evidence, the lead that the arm is sure of."""
        if self.yardstick is FIXED and not self.unjudged:
            return self.gaps if arm == self.b else [(size, -gap) for size, gap in self.gaps]
        return self.yardstick.tallies(self.pairs, lambda pair: self.sure_lead(pair, arm))

    def interval(self) -> stats.Interval:
        """Of b's accuracy less a's."""
        least = self.yardstick.least_lead
        return least(self.leads(self.b)) + 0.0, -least(self.leads(self.a)) + 0.0

    def disagreements(self) -> tuple[int, int]:
        """How many pairs only a is known to have got right, and how many only b."""
        gaps = list(map(self.gap, self.pairs))
        return gaps.count(-1), gaps.count(1)

    def both_right(self) -> list[Pair]:
        """And, with no key, the pairs that agree on an answer."""
        return [pair for pair in self.pairs if self.is_solved(pair)]

    def is_solved(self, pair: Pair) -> bool:
        if pair.tie_unjudged(self.a, self.b):
            return not gives_up(pair.episodes[self.a].reply or "", pair.task.question)
        return bool(pair.correct(self.a) and pair.correct(self.b))

    def p_by_template(self) -> float:
        return self._p_of(self.leads(self.leader))

    def _p_of(self, leads: Sequence[stats.Tally]) -> float:
        return self.yardstick.p_value(leads) if sum(lead for _, lead in leads) > 0 else 1.0

    def p_by_pair(self) -> float:
        """McNemar's test, which takes each pair as evidence of its own."""
        leads = [self.sure_lead(pair, self.leader) for pair in self.pairs]
        return stats.mcnemar_p(leads.count(1), leads.count(-1)) if sum(leads) > 0 else 1.0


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
        Verdict(p, adjusted, None if adjusted > stats.ALPHA else one.leader)
        for one, p, adjusted in zip(contests, p_values, stats.holm(p_values), strict=True)
    ]


class Duel(Contest):
    """Its `pairs` are those that both arms finished, whatever became of the run's other arms."""

    def __init__(
        self,
        a: str,
        b: str,
        planned: Sequence[Pair],
        yardstick: Yardstick = FIXED,
        doubted: Collection[str] = (),
    ) -> None:
        """`doubted` are the kinds of intervention that no claim may rest on."""
        finished = []
        self.doubted = doubted
        self.open: list[Pair] = []
        """Pairs that one arm lost, or that weren't finished. Either arm might have won them."""
        for pair in planned:
            if pair.finished(a) and pair.finished(b):
                finished.append(pair)
            elif not (pair.lost(a) and pair.lost(b)):  # An outage in both says nothing of either.
                self.open.append(pair)
        super().__init__(a, b, finished, yardstick)

    def excused(self, arm: str) -> int:
        """How many of the arm's failures followed a doubted intervention."""
        return (
            sum(failed_after(pair.episodes[arm], self.doubted) for pair in self.pairs) if self.doubted else 0
        )

    def untouched(self, arm: str) -> list[Pair]:
        """The pairs in which no doubted intervention can have made the arm look cheaper."""
        return [pair for pair in self.pairs if not may_flatter(pair, arm, self.rival(arm), self.doubted)]

    def leads_at_worst(self, arm: str, *, with_open: bool = True) -> list[stats.Tally]:
        """The rival counts as right wherever its result is missing, or it failed after an intervention."""
        rival, missing = self.rival(arm), self.open if with_open else []
        if not (missing or self.excused(rival)):
            return self.leads(arm)

        def lead(pair: Pair) -> int:
            is_excused = pair.finished(rival) and failed_after(pair.episodes[rival], self.doubted)
            return self.sure_lead(pair, arm) - is_excused

        return self.yardstick.tallies([*self.pairs, *missing], lead)

    def worst_loss(self, arm: str, matches: int) -> float:
        """The most accuracy that the arm may lose against its rival. Needs a finished pair."""
        both_ways = (self.leads(arm), self.leads_at_worst(arm))
        return max(0.0, *(self.yardstick.worst_loss(leads, matches) for leads in both_ways))

    def is_no_worse(self, arm: str, margin: float | None, matches: int) -> bool:
        both_ways = (self.leads(arm), self.leads_at_worst(arm))
        if margin is None or not all(self.yardstick.no_worse(leads, margin, matches) for leads in both_ways):
            return False
        # Tasks that add no evidence can still speak against the claim.
        lead = sum(self.sure_lead(pair, arm) for pair in self.pairs) - self.excused(self.rival(arm))
        return lead >= -margin * len(self.pairs)

    def p_at_worst(self) -> float:
        """The p of the leader's lead, with all that is in doubt counted against it."""
        if not (self.open or self.doubted):
            return self.p_by_template()
        return max(self.p_by_template(), self._p_of(self.leads_at_worst(self.leader)))
