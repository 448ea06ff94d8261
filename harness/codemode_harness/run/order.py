"""Which episode runs next, and on which server."""

import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from codemode_harness.episode.episode import Arm
from codemode_harness.log.format import Header, PairKey
from codemode_harness.run.history import History
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_tasks.suite import Task

LARGEST_BLOCK = 8


def needs_blocks(settings: Settings, prepared: Prepared) -> bool:
    """Never with a user's own tools, whose bad minutes would then fall on one arm."""
    caches_one = prepared.prompts_are_alike or any(name.startswith("ollama/") for name in settings.model)
    return caches_one and not any(suite.toolset.outside_state for suite in prepared.suites)


@dataclass(eq=False)
class Job:
    """An episode that is yet to run."""

    arm: int
    """Its place among a server's arms."""
    task: Task
    repeat: int
    pair: PairKey
    moves: int = 0
    lost_sandboxes: int = 0


@dataclass(eq=False)
class Lane:
    """A server, and the episodes that wait for it."""

    arms: Sequence[Arm]
    queue: deque[Job] = field(default_factory=deque)
    busy: int = 0
    blocks: int = 0
    is_open: bool = True

    @property
    def server(self) -> str | None:
        return next((arm.server for arm in self.arms if arm.server), None)


class Order:
    """A pair's episodes run one after the other, in a shuffled order, so that the arms meet the same luck.

    `in_blocks` is for a server that caches one prompt. A block of pairs runs arm by arm, so an arm's prefix
    is read once a block, and blocks alternate in direction, so that each starts on the prefix that the last
    one left. They start small and stay small, so that a run that stops has few half pairs.
    """

    def __init__(
        self,
        header: Header,
        tasks: Sequence[Task],
        servers: Sequence[Sequence[Arm]],
        history: History | None,
        *,
        in_blocks: bool,
    ) -> None:
        self.lanes = [Lane(arms) for arms in servers]
        self._seed, self._in_blocks = header.seed, in_blocks
        self._tasks = {task.id: task for task in tasks}
        self._finished: Mapping[PairKey, Mapping[str, str | None]] = history.finished if history else {}
        self._failures: Mapping[PairKey, int] = history.failures if history else {}
        self._waiting = self._pairs(header.planned_pairs)

    def limit_to(self, pairs: Sequence[PairKey]) -> None:
        self._waiting = self._pairs(pairs)

    def run_again(self, pairs: Sequence[PairKey]) -> None:
        """Run these once more, in every arm."""
        self._finished = {pair: arms for pair, arms in self._finished.items() if pair not in pairs}
        self._waiting = self._pairs(pairs)

    def take(self) -> tuple[Lane, Job] | None:
        for lane in sorted(self._open(), key=lambda lane: (lane.busy, not lane.queue, lane.blocks)):
            while not lane.queue and self._deal(lane):
                pass
            if lane.queue:
                return lane, lane.queue.popleft()
        return None

    def move(self, job: Job, lane: Lane) -> None:
        """Give a spoiled episode, and what waits of its pair, to the next server, if it has one untried."""
        if (successor := self._after(lane)) and job.moves < len(self.lanes) - 1:
            job.moves += 1
            successor.queue += [job, *(other for other in lane.queue if other.pair == job.pair)]
            lane.queue = deque(other for other in lane.queue if other.pair != job.pair)

    def close(self, lane: Lane) -> bool:
        """Return whether another server takes over."""
        lane.is_open = False
        if successor := self._after(lane):
            successor.queue += lane.queue
            lane.queue.clear()
        return successor is not None

    def _open(self) -> list[Lane]:
        return [lane for lane in self.lanes if lane.is_open]

    def _after(self, lane: Lane) -> Lane | None:
        place = self.lanes.index(lane)
        return next((one for one in (*self.lanes[place + 1 :], *self.lanes[:place]) if one.is_open), None)

    def _deal(self, lane: Lane) -> bool:
        size = min(2 ** min(lane.blocks, LARGEST_BLOCK), LARGEST_BLOCK) if self._in_blocks else 1
        jobs = [job for pair in islice(self._waiting, size) for job in pair]
        if self._in_blocks:
            direction = -1 if lane.blocks % 2 else 1
            jobs.sort(key=lambda job: (self._failures.get(job.pair, 0), direction * job.arm))
        for job in jobs:
            self._home(job.pair, lane).queue.append(job)
        lane.blocks += bool(jobs)
        return bool(jobs)

    def _home(self, pair: PairKey, dealt_to: Lane) -> Lane:
        """A pair that was begun before a resume ends on the same server, if that is still there."""
        used = self._finished.get(pair, {}).values()
        return next((lane for lane in self._open() if lane.server and lane.server in used), dealt_to)

    def _pairs(self, planned: Sequence[PairKey]) -> Iterator[list[Job]]:
        """Spoiled pairs come last, so that a task that the server always fails on holds up no other."""
        spoiled = []
        for pair in planned:
            task, repeat, phrasing = pair
            jobs = [
                Job(place, self._tasks[task], repeat, pair)
                for place, arm in enumerate(self.lanes[0].arms)
                if arm.phrasing == phrasing and arm.label not in self._finished.get(pair, {})
            ]
            random.Random(f"{self._seed}:{pair}").shuffle(jobs)
            if jobs and pair in self._failures:
                spoiled.append(jobs)
            elif jobs:
                yield jobs
        yield from sorted(spoiled, key=lambda jobs: self._failures[jobs[0].pair])
