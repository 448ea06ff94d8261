"""Tell tools that went down by bad luck from tools that a model's call brings down."""

import json
from collections import defaultdict

from codemode_harness.log.format import OUTCOMES, Episode, PairKey

MOST_TRIES = 3
"""For one pair. If its tools still go down in new ways, it is left out."""
_BETWEEN_CALLS = "between calls"


class LostTools:
    """An episode in which the tools went down counts only once the same call has done that before."""

    def __init__(self) -> None:
        self._known: dict[PairKey, set[str]] = defaultdict(set)
        self._new: dict[PairKey, set[str]] = defaultdict(set)

    def judged(self, episode: Episode, *, had_company: bool = False) -> Episode:
        """The episode as it is logged: an outage, if the tools may have gone down by chance.

        With `had_company`, other episodes used the same tools, and may be why a call ran out of time.
        """
        suspects = _suspects(episode)
        was_held_up = had_company and any(call.decision == "timeout" for call in episode.calls)
        if episode.outcome not in OUTCOMES or (suspects <= self._known[episode.pair] and not was_held_up):
            return episode
        self._new[episode.pair] |= suspects
        said = next((call.error for call in episode.calls if call.lost_tools), None)
        detail = f"The tools went down. {said or 'Their process or connection ended between calls.'}"
        if was_held_up and not suspects:
            detail = "A call ran out of time while other episodes used the same tools."
        return episode.model_copy(update={"outcome": "outage", "reason": "tools_lost", "detail": detail})

    def pairs_to_run_again(self) -> list[PairKey]:
        pairs, self._new = self._new, defaultdict(set)
        for pair, suspects in pairs.items():
            self._known[pair] |= suspects
        return list(pairs)


def _suspects(episode: Episode) -> set[str]:
    lost = {json.dumps([one.tool, one.arguments], sort_keys=True) for one in episode.calls if one.lost_tools}
    # The harness itself restarts the tools to end a call that hangs.
    is_explained = bool(lost) or any(call.decision == "timeout" for call in episode.calls)
    return {_BETWEEN_CALLS} if episode.tool_restarts and not is_explained else lost
