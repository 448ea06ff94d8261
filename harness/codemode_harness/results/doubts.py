"""What in a run could reverse the choice of an arm. Each doubt is a sentence without its full stop."""

from collections import Counter

from codemode_harness.results import wording
from codemode_harness.results.duels import Duel
from codemode_harness.words import counted


def missing_results(duel: Duel) -> str:
    """Name the duel's open pairs, and the arm that lost them."""
    losers = Counter(next((arm for arm in (duel.a, duel.b) if pair.lost(arm)), None) for pair in duel.open)
    return wording.listed(
        [
            f"the {counted(count, 'pair')} that " + (f"{arm} lost to outages" if arm else "didn't finish")
            for arm, count in losers.items()
        ]
    )


def counted_against(duel: Duel, arm: str) -> str:
    """Name all that is counted against the arm's accuracy. Empty if nothing is."""
    rival = duel.rival(arm)
    excused = f"the {counted(duel.excused(rival), 'failure')} of {rival} after an intervention"
    return wording.listed(
        [*[missing_results(duel)] * bool(duel.open), *[excused] * bool(duel.excused(rival))]
    )


def reversing_phrasing(duel: Duel, arm: str, accepted_loss: float) -> str | None:
    """A phrasing that alone shows too little is no objection. One in which the arm loses is."""
    rival = duel.rival(arm)
    for phrasing in sorted({pair.phrasing for pair in duel.pairs}):
        losses = [-duel.sure_lead(pair, arm) for pair in duel.pairs if pair.phrasing == phrasing]
        loss = sum(losses) / len(losses)
        if loss > accepted_loss:
            return (
                f"the result doesn't hold in each phrasing of the prompts, since {rival} leads {arm} "
                f"by {wording.points(loss)} in phrasing {phrasing + 1}"
            )
    return None
