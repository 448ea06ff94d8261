"""The pairs that a server refused, and whether resuming the run would gain any pair."""

from collections import Counter

from codemode_harness.log.format import OUTCOMES, Episode, PairKey
from codemode_harness.log.reading import Run
from codemode_harness.results.pairs import whole_pairs

MOST_REFUSALS = 6
"""An arm whose first so many episodes are all refused is taken to be refused always."""


def refused_pairs(run: Run) -> dict[PairKey, Episode]:
    return {episode.pair: episode for episode in run.episodes if episode.reason == "refused"}


def is_dead_end(run: Run) -> bool:
    refusals = Counter(episode.arm for episode in run.episodes if episode.reason == "refused")
    served = {episode.arm for episode in run.episodes if episode.outcome in OUTCOMES}
    return any(count >= MOST_REFUSALS and arm not in served for arm, count in refusals.items())


def resume_helps(run: Run) -> bool:
    settled = len(whole_pairs(run)[0]) + len(refused_pairs(run))
    return settled < len(run.header.planned_pairs) and not is_dead_end(run)
