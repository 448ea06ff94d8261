"""What in a run could reverse the choice of an arm. Each doubt is a sentence without its full stop."""

from collections import Counter

from codemode_harness.log.format import Episode
from codemode_harness.results import stats, wording
from codemode_harness.results.duels import Duel
from codemode_harness.results.pairs import Pair, tallies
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


def reversing_limit(duel: Duel, arm: str, accepted_loss: float) -> str | None:
    """Whether the rival would win if it were right wherever a flag's limit stopped it alone."""
    rival = duel.rival(arm)
    if not (stopped := stopped_by_a_limit(duel, rival)):
        return None

    def lead(pair: Pair) -> int:
        return 1 - pair.correct(arm) if _limit_met_alone(pair, rival, arm) else -duel.sure_lead(pair, arm)

    least_lead, _ = stats.difference_interval(tallies(duel.pairs, lead))
    if least_lead < accepted_loss:
        return None
    return f"{stopped}, and {rival} could be the more accurate with a higher limit"


def stopped_by_a_limit(duel: Duel, arm: str) -> str | None:
    flags = Counter(filter(None, (_limit_met_alone(pair, arm, duel.rival(arm)) for pair in duel.pairs)))
    if not flags:
        return None
    return f"{wording.listed(list(flags), 'or')} stopped {arm} alone in {counted(flags.total(), 'pair')}"


def _limit_met_alone(pair: Pair, arm: str, other: str) -> str | None:
    flag = _limit_met(pair.episodes[arm])
    return flag if flag and not _limit_met(pair.episodes[other]) else None


def _limit_met(episode: Episode) -> str | None:
    """The flag whose limit ended a failed episode. A stall or an overflow is the model's own failure."""
    if episode.outcome in ("correct", "unjudged", "context_overflow"):
        return None
    if episode.outcome == "timeout":
        return "--timeout"
    if episode.requests and episode.requests[-1].truncated:
        return "--max-output-tokens"
    if any(call.decision == "over_budget" for call in episode.calls):
        return "--max-calls"
    return "--max-steps" if episode.outcome == "step_limit" and episode.reason != "stalled" else None
