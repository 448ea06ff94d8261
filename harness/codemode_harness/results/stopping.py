"""Whether a run under `--until-decided` has seen enough."""

from collections.abc import Sequence

from codemode_harness.log.format import Header
from codemode_harness.results import stats
from codemode_harness.results.advice import advise, recommend
from codemode_harness.results.controls import Match, deciding_matches
from codemode_harness.results.duels import Duel
from codemode_harness.results.pairs import Pair
from codemode_harness.results.yardsticks import yardstick_of


def why_stop(header: Header, begun: Sequence[Pair], left: Sequence[int]) -> str | None:
    """`left` has the number of pairs of each template that is yet to be bet on."""
    if not (matches := deciding_matches(header.arms)) or not begun:
        return None
    if recommend(header.arms, advise(header, begun)).kind in ("switch", "stay"):
        return "its recommendation was safe"
    if any(_is_in_reach(header, match, begun, left, len(matches)) for match in matches):
        return None
    return "the remaining questions couldn't have led to a choice, however they went"


def _is_in_reach(
    header: Header, match: Match, begun: Sequence[Pair], left: Sequence[int], matches: int
) -> bool:
    yardstick = yardstick_of(header)
    duel = Duel(match[0].label, match[1].label, begun, yardstick)
    if duel.open or any(pair.task.is_unkeyed for pair in begun):
        return bool(left)  # A resume or a review may still change what has been seen.
    for arm in (duel.a, duel.b):
        at_best = [*duel.leads(arm), *((size, size) for size in left)]
        if sum(lead for _, lead in at_best) > 0 and yardstick.p_value(at_best) <= stats.ALPHA:
            return True
        # Costs have no bound, so any template that is left may yet show a saving.
        if left and header.margin and yardstick.no_worse(at_best, header.margin, matches):
            return True
    return False
