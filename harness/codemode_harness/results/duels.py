"""Two arms over all that a run planned, with the results that it lacks counted against each in turn."""

from collections.abc import Sequence

from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, tallies
from codemode_harness.results.verdicts import Contest, no_worse


class Duel(Contest):
    """Its `pairs` are those that both arms finished, whatever became of the run's other arms."""

    def __init__(self, a: str, b: str, planned: Sequence[Pair]) -> None:
        finished = []
        self.open: list[Pair] = []
        """Pairs that one arm lost, or that weren't finished. Either arm might have won them."""
        for pair in planned:
            if pair.finished(a) and pair.finished(b):
                finished.append(pair)
            elif not (pair.lost(a) and pair.lost(b)):  # An outage in both says nothing of either.
                self.open.append(pair)
        super().__init__(a, b, finished)

    def rival(self, arm: str) -> str:
        return self.a if arm == self.b else self.b

    def leads(self, arm: str) -> list[stats.Tally]:
        """For each template, the arm's lead in the pairs that both finished."""
        return self.gaps if arm == self.b else [(size, -gap) for size, gap in self.gaps]

    def leads_at_worst(self, arm: str) -> list[stats.Tally]:
        """Its leads if each missing result of its own was wrong, and each of its rival's was right."""
        if not self.open:
            return self.leads(arm)
        rival = self.rival(arm)

        def lead(pair: Pair) -> int:
            own = pair.correct(arm) if pair.finished(arm) else 0
            return own - (pair.correct(rival) if pair.finished(rival) else 1)

        return tallies([*self.pairs, *self.open], lead)

    def worst_loss(self, arm: str, matches: int) -> float:
        """The most accuracy that the arm may lose against its rival. Needs a finished pair."""
        both_ways = (self.leads(arm), self.leads_at_worst(arm))
        return max(0.0, *(-stats.difference_interval(leads, matches)[0] for leads in both_ways))

    def is_no_worse(self, arm: str, margin: float | None, matches: int) -> bool:
        both_ways = (self.leads(arm), self.leads_at_worst(arm))
        return all(no_worse(leads, margin, matches) for leads in both_ways)

    def p_at_worst(self) -> float:
        """The p of the leader's lead, with the missing results counted against it."""
        if not self.open:
            return self.p_by_template()
        leads = self.leads_at_worst(self.b if self.lead > 0 else self.a)
        still_leads = sum(lead for _, lead in leads) > 0
        return max(self.p_by_template(), stats.difference_p(leads)) if still_leads else 1.0
