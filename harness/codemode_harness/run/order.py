"""Which episode runs next and on which server, and whether an `--until-decided` run has seen enough."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from codemode_harness.episode.episode import Arm
from codemode_harness.log.format import Amendment, Episode, Header, Line, Note, PairKey
from codemode_harness.results.advice import why_stop
from codemode_harness.results.pairs import Pair, deciding_matches
from codemode_harness.run.folder import History
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_harness.words import counted
from codemode_tasks.suites.suite import Task

LARGEST_BLOCK = 8
_GROWTH = 0.05
"""The share by which a long run grows between two looks, since a look's time grows with the run."""


def needs_blocks(settings: Settings, prepared: Prepared) -> bool:
    """Whether to run in blocks. Never with a user's own tools, whose bad minutes would fall on one arm."""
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
class Server:
    """A server's arms, and the episodes that wait for it."""

    arms: Sequence[Arm]
    queue: deque[Job] = field(default_factory=deque)
    busy: int = 0
    blocks: int = 0
    is_open: bool = True

    @property
    def label(self) -> str | None:
        return next((arm.server for arm in self.arms if arm.server), None)


class Order:
    """Deals out the episodes. A pair's run one after the other, shuffled, so that arms meet the same luck.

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
        self.servers = [Server(arms) for arms in servers]
        self._seed, self._in_blocks = header.seed, in_blocks
        self._tasks = {task.id: task for task in tasks}
        self.finished: Mapping[PairKey, Mapping[str, str | None]] = history.finished if history else {}
        self._failures: Mapping[PairKey, int] = history.failures if history else {}
        self._waiting = self._pairs(header.planned_pairs)

    def limit_to(self, pairs: Sequence[PairKey]) -> None:
        self._waiting = self._pairs(pairs)

    def run_again(self, pairs: Sequence[PairKey]) -> None:
        """Run these once more, in every arm."""
        self.finished = {pair: arms for pair, arms in self.finished.items() if pair not in pairs}
        self._waiting = self._pairs(pairs)

    def take(self) -> tuple[Server, Job] | None:
        for server in sorted(self._open(), key=lambda server: (server.busy, not server.queue, server.blocks)):
            while not server.queue and self._deal(server):
                pass
            if server.queue:
                return server, server.queue.popleft()
        return None

    def move(self, job: Job, server: Server) -> None:
        """Give a spoiled episode, and what waits of its pair, to the next server, if it has one untried."""
        if (successor := self._after(server)) and job.moves < len(self.servers) - 1:
            job.moves += 1
            successor.queue += [job, *(other for other in server.queue if other.pair == job.pair)]
            server.queue = deque(other for other in server.queue if other.pair != job.pair)

    def close(self, server: Server) -> bool:
        """Take the server out of the run, and return whether another takes over."""
        server.is_open = False
        if successor := self._after(server):
            successor.queue += server.queue
            server.queue.clear()
        return successor is not None

    def _open(self) -> list[Server]:
        return [server for server in self.servers if server.is_open]

    def _after(self, server: Server) -> Server | None:
        place = self.servers.index(server)
        return next((one for one in (*self.servers[place + 1 :], *self.servers[:place]) if one.is_open), None)

    def _deal(self, server: Server) -> bool:
        size = min(2 ** min(server.blocks, LARGEST_BLOCK), LARGEST_BLOCK) if self._in_blocks else 1
        jobs = [job for pair in islice(self._waiting, size) for job in pair]
        if self._in_blocks:
            direction = -1 if server.blocks % 2 else 1
            jobs.sort(key=lambda job: (self._failures.get(job.pair, 0), direction * job.arm))
        for job in jobs:
            self._home(job.pair, server).queue.append(job)
        server.blocks += bool(jobs)
        return bool(jobs)

    def _home(self, pair: PairKey, dealt_to: Server) -> Server:
        """The server for a pair. One begun before a resume ends on the same, if that is still there."""
        used = self.finished.get(pair, {}).values()
        return next((server for server in self._open() if server.label and server.label in used), dealt_to)

    def _pairs(self, planned: Sequence[PairKey]) -> Iterator[list[Job]]:
        """Each pair's jobs. Spoiled ones come last, so that a task that always fails holds up no other."""
        spoiled = []
        for pair in planned:
            task, repeat, phrasing = pair
            jobs = [
                Job(place, self._tasks[task], repeat, pair)
                for place, arm in enumerate(self.servers[0].arms)
                if arm.phrasing == phrasing and arm.label not in self.finished.get(pair, {})
            ]
            random.Random(f"{self._seed}:{pair}").shuffle(jobs)
            if jobs and pair in self._failures:
                spoiled.append(jobs)
            elif jobs:
                yield jobs
        yield from sorted(spoiled, key=lambda jobs: self._failures[jobs[0].pair])


class InterimAnalysis:
    """The interim analysis: gives out a run's pairs in rounds, and looks between them whether to stop."""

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
        """The pairs of each round. End each before asking for the next, or quick ones are judged first."""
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
        """The log's lines that drop what wasn't begun, so that it isn't counted as unfinished."""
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
