"""What a run lost to its server or its tools, and whether a resume would bring it back."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, groupby
from math import comb
from typing import NamedTuple

from codemode_harness.log.format import OUTCOMES, Episode, PairKey
from codemode_harness.log.storage import Run
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, whole_pairs

MOST_REFUSALS = 6
"""How many refusals, with no episode served, show that the server will always refuse an arm."""


def refused_pairs(run: Run) -> dict[PairKey, Episode]:
    return {episode.pair: episode for episode in run.episodes if episode.reason == "refused"}


def is_dead_end(run: Run) -> bool:
    """Whether the server refuses some arm always."""
    refusals = Counter(episode.arm for episode in run.episodes if episode.reason == "refused")
    served = {episode.arm for episode in run.episodes if episode.outcome in OUTCOMES}
    return any(count >= MOST_REFUSALS and arm not in served for arm, count in refusals.items())


def resume_helps(run: Run) -> bool:
    settled = len(whole_pairs(run)[0]) + len(refused_pairs(run))
    return settled < len(run.header.planned_pairs) and not is_dead_end(run)


class ToolErrors(NamedTuple):
    """Errors of the user's own tools, and what in them is too uneven for chance."""

    counts: dict[str, int]
    """How many episodes of each arm met one."""
    bunch: list[int]
    """If they came in a bunch: the pairs that met one, numbered from 1 in the order in which they ended."""
    lopsided: list[tuple[str, str]]
    """Each arm that met more than another, with that other."""


def tool_errors(run: Run, pairs: Sequence[Pair]) -> ToolErrors:
    if not run.header.suite.outside_tools:
        return ToolErrors({}, [], [])
    place = {episode.pair: number for number, episode in enumerate(run.episodes)}
    pairs = sorted(pairs, key=lambda pair: place[pair.key])
    hit = {
        arm.label: [_met_an_error(pair.episodes[arm.label]) for pair in pairs]
        for arm in run.header.arms
        if arm.traits.has_tools
    }
    in_time = [any(arms) for arms in zip(*hit.values(), strict=True)]
    is_bunched = _chance_of_so_few_stretches(in_time) <= stats.ALPHA
    lopsided = []
    for a, b in combinations(hit, 2):
        gaps = [one - other for one, other in zip(hit[a], hit[b], strict=True)]
        if comb(len(hit), 2) * stats.mcnemar_p(gaps.count(1), gaps.count(-1)) <= stats.ALPHA:
            lopsided.append((a, b) if sum(gaps) > 0 else (b, a))
    bunch = [number for number, is_hit in enumerate(in_time, start=1) if is_hit and is_bunched]
    return ToolErrors({arm: sum(hits) for arm, hits in hit.items()}, bunch, lopsided)


def _met_an_error(episode: Episode) -> bool:
    return any(call.decision in ("tool_error", "timeout") for call in episode.calls)


def _chance_of_so_few_stretches(hits: Sequence[bool]) -> float:
    """The runs test: how often this many hits, placed at random, would lie in as few unbroken stretches."""
    total, count = len(hits), sum(hits)
    stretches = sum(is_hit for is_hit, _ in groupby(hits))
    ways = sum(comb(count - 1, n - 1) * comb(total - count + 1, n) for n in range(1, stretches + 1))
    return ways / comb(total, count) if count else 1.0
