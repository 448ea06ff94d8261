"""Two arms over all that a run planned, with whatever is in doubt counted against each in turn."""

from collections.abc import Collection, Sequence

from codemode_harness.results import stats
from codemode_harness.results.interventions import failed_after, may_flatter
from codemode_harness.results.pairs import Pair
from codemode_harness.results.verdicts import Contest
from codemode_harness.results.yardsticks import FIXED, Yardstick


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
