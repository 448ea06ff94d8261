"""Notice a server that takes the preflight's question and refuses every task of an arm."""

from collections import defaultdict
from collections.abc import Iterable

from codemode_harness.errors import DeadEnd
from codemode_harness.log.format import OUTCOMES, Episode, PairKey
from codemode_harness.results.refusals import MOST_REFUSALS


class Refusals:
    def __init__(self, served: Iterable[str] = ()) -> None:
        """`served` names the arms that have a finished episode already."""
        self._served = set(served)
        self._running: defaultdict[str, list[PairKey]] = defaultdict(list)
        self._refused: defaultdict[str, set[PairKey]] = defaultdict(set)

    def started(self, arm: str, pair: PairKey) -> None:
        if arm not in self._served:
            self._running[arm].append(pair)

    def ended(self, episode: Episode) -> None:
        """Raises `DeadEnd`. The first episodes to start decide, since refusals are the first to end."""
        arm = episode.arm
        if episode.outcome in OUTCOMES:
            self._served.add(arm)
        if arm in self._served:
            return
        if episode.reason != "refused":
            self._running[arm].remove(episode.pair)
            return
        self._refused[arm].add(episode.pair)
        if len(self._refused[arm].intersection(self._running[arm][:MOST_REFUSALS])) == MOST_REFUSALS:
            raise DeadEnd(
                f"The server refused all of the first {MOST_REFUSALS} episodes of {arm}. {episode.detail}\n"
                "Change what these tasks share, or use another model or mode, in a new run."
            )
