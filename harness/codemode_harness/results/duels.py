"""Two arms over all that a run planned, with the results that it lacks counted against each in turn."""

from collections.abc import Sequence

from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair
from codemode_harness.results.verdicts import Contest
from codemode_harness.results.yardsticks import FIXED, Yardstick


class Duel(Contest):
    """Its `pairs` are those that both arms finished, whatever became of the run's other arms."""

    def __init__(self, a: str, b: str, planned: Sequence[Pair], yardstick: Yardstick = FIXED) -> None:
        finished = []
        self.open: list[Pair] = []
        """Pairs that one arm lost, or that weren't finished. Either arm might have won them."""
        for pair in planned:
            if pair.finished(a) and pair.finished(b):
                finished.append(pair)
            elif not (pair.lost(a) and pair.lost(b)):  # An outage in both says nothing of either.
                self.open.append(pair)
        super().__init__(a, b, finished, yardstick)

    def leads_at_worst(self, arm: str) -> list[stats.Tally]:
        if not self.open:
            return self.leads(arm)
        return self.yardstick.tallies([*self.pairs, *self.open], lambda pair: self.sure_lead(pair, arm))

    def worst_loss(self, arm: str, matches: int) -> float:
        """The most accuracy that the arm may lose against its rival. Needs a finished pair."""
        both_ways = (self.leads(arm), self.leads_at_worst(arm))
        return max(0.0, *(self.yardstick.worst_loss(leads, matches) for leads in both_ways))

    def is_no_worse(self, arm: str, margin: float | None, matches: int) -> bool:
        both_ways = (self.leads(arm), self.leads_at_worst(arm))
        if margin is None or not all(self.yardstick.no_worse(leads, margin, matches) for leads in both_ways):
            return False
        # Tasks that add no evidence can still speak against the claim.
        return sum(self.sure_lead(pair, arm) for pair in self.pairs) >= -margin * len(self.pairs)

    def p_at_worst(self) -> float:
        """The p of the leader's lead, with the missing results counted against it."""
        if not self.open:
            return self.p_by_template()
        return max(self.p_by_template(), self._p_of(self.leads_at_worst(self.leader)))
