"""`--until-decided`: run a few templates at a time, in a shuffled order, and look at the result each time."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from codemode_harness.log.format import Amendment, Episode, Header, Line, Note, PairKey
from codemode_harness.results.controls import deciding_matches
from codemode_harness.results.pairs import Pair
from codemode_harness.results.stopping import why_stop
from codemode_harness.words import counted

_GROWTH = 0.05
"""A look costs time in proportion to the run, so a long run looks after each such share of itself."""


class Looks:
    def __init__(self, header: Header, episodes: Iterable[Episode], least_pairs: int) -> None:
        assert header.stakes
        self._header, self._stakes, self._least_pairs = header, header.stakes, least_pairs
        self._tasks = {task.id: task for task in header.suite.tasks}
        self._episodes: dict[PairKey, dict[str, Episode]] = defaultdict(dict)
        for episode in episodes:
            self.record(episode)
        self._why: str | None = None
        self._begun: list[PairKey] = []
        self._waiting: deque[list[PairKey]] = deque()
        self._idle = set(header.stakes.idle)
        for pairs in self._in_order():
            if any(pair in self._episodes for pair in pairs):
                self._begun += pairs
            else:
                self._waiting.append(pairs)

    def _in_order(self) -> list[list[PairKey]]:
        """Each template's pairs. Those that are no evidence come last."""
        groups = defaultdict(list)
        for pair in self._header.planned_pairs:
            template = self._tasks[pair[0]].template
            place = random.Random(f"{self._header.seed}:looks:{template}").random()
            groups[pair[0] in self._idle, place, template].append(pair)
        return [groups[key] for key in sorted(groups)]

    def record(self, episode: Episode) -> None:
        # No figure needs the transcript, which is most of an episode.
        slim = episode.model_copy(update={"transcript": (), "given": episode.reply})
        self._episodes[episode.pair][episode.arm] = slim

    def rounds(self) -> Iterator[list[PairKey]]:
        """Run each to its end before asking for the next, or quick episodes would be judged first."""
        yield list(self._begun)
        while self._waiting and not self._has_seen_enough():
            pairs: list[PairKey] = []
            while self._waiting and len(pairs) < max(self._least_pairs, _GROWTH * len(self._begun)):
                pairs += self._waiting.popleft()
            self._begun += pairs
            yield pairs

    def _has_seen_enough(self) -> bool:
        begun = [Pair(self._tasks[key[0]], key[1], key[2], self._episodes[key]) for key in self._begun]
        left = [len(pairs) for pairs in self._waiting if pairs[0][0] not in self._idle]
        self._why = why_stop(self._header, begun, left)
        return self._why is not None

    def closing_lines(self) -> list[Line]:
        """They take what wasn't begun out of the run, so that it isn't counted as unfinished."""
        if self._why is None:
            return []
        dropped = dict.fromkeys(task for pairs in self._waiting for task, _, _ in pairs)
        idle = tuple(task for task in self._stakes.idle if task not in dropped)
        return [
            Amendment(
                dropped=tuple(dropped),
                stakes=self._stakes.model_copy(update={"idle": idle}),
                suite_sha256=self._header.suite.sha256,
                setup_sha256=self._header.setup_sha256,
            ),
            Note(
                text=f"--until-decided left out {counted(len(dropped), 'task')}, as {self._why}.", stop=True
            ),
        ]


def obstacles(header: Header) -> Iterator[str]:
    """What will keep the run from stopping early."""
    if not deciding_matches(header.arms):
        yield "--until-decided has no two arms of a real model to choose between, so every task is run."
    elif any(task.is_unkeyed for task in header.suite.tasks):
        yield (
            "--until-decided counts unjudged disagreements against each arm, so it may run every task. "
            "To spend less, run some with --tasks, review them, and then extend the run."
        )
    elif header.margin is None:
        yield "With no --margin, --until-decided can stop only on an arm that is more accurate."
