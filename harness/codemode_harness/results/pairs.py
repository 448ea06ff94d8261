"""Match a run's episodes into pairs, the unit that every figure counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

from codemode_harness.log.format import OUTCOMES, Episode, TaskRecord
from codemode_harness.log.reading import Run
from codemode_harness.results import stats

Item = TypeVar("Item")


@dataclass(frozen=True)
class Pair:
    """One task's episodes, one for each arm. Only whole pairs count, so all arms face the same tasks."""

    task: TaskRecord
    repeat: int
    phrasing: int
    episodes: Mapping[str, Episode]

    def correct(self, arm: str) -> int:
        return int(self.episodes[arm].outcome == "correct")


def whole_pairs(run: Run) -> tuple[list[Pair], int]:
    """The pairs that count, and how many an outage spoiled."""
    header = run.header
    logged: dict[tuple[str, int, int], dict[str, Episode]] = defaultdict(dict)
    for episode in run.episodes:
        logged[episode.task, episode.repeat, episode.phrasing][episode.arm] = episode
    pairs, excluded = [], 0
    for phrasing, repeat, task in product(range(header.phrasings), range(header.repeats), header.suite.tasks):
        episodes = logged[task.id, repeat, phrasing]
        if any(episode.outcome == "outage" for episode in episodes.values()):
            excluded += 1
        elif sum(episode.outcome in OUTCOMES for episode in episodes.values()) == len(header.arms):
            pairs.append(Pair(task, repeat, phrasing, episodes))
    return pairs, excluded


def by_template(pairs: Iterable[Pair], measure: Callable[[Pair], Item]) -> list[list[Item]]:
    grouped = defaultdict(list)
    for pair in pairs:
        grouped[pair.task.template].append(measure(pair))
    return list(grouped.values())


def tallies(pairs: Iterable[Pair], measure: Callable[[Pair], int]) -> list[stats.Tally]:
    return [(len(values), sum(values)) for values in by_template(pairs, measure)]
