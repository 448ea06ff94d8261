"""The order of a run's episodes, and when the run stops early."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from codemode_harness.episode import Arm, run_episode
from codemode_harness.errors import RunError, UsageError
from codemode_harness.log import Episode, Header, LogWriter, Note
from codemode_harness.meter import Budget
from codemode_harness.settings import Settings
from codemode_sandbox import SandboxError
from codemode_tasks.errors import SuiteError
from codemode_tasks.suite import Suite, Task

OUTAGES_IN_A_ROW = 4


class Watcher(Protocol):
    def warn(self, text: str) -> None: ...

    def started(self, header: Header, folder: Path) -> None: ...

    def finished(self, episode: Episode) -> None: ...


@dataclass
class Schedule:
    settings: Settings
    suite: Suite
    arms: Sequence[Arm]
    budget: Budget
    log: LogWriter
    watcher: Watcher
    jobs: int
    _outages: int = 0
    _stop: str | None = None

    async def run(self) -> bool:
        """Return whether the run stopped early."""
        waiting = self._episodes()
        async with asyncio.TaskGroup() as group:
            for _ in range(self.jobs):
                group.create_task(self._work(waiting))
        if self._stop:
            self.log.write(Note(text=f"The run stopped early. {self._stop}"))
        return self._stop is not None

    def _episodes(self) -> Iterator[tuple[Arm, Task, int]]:
        """A task's arms come one after another, so that a run that stops early still holds whole pairs."""
        for phrasing in range(self.settings.phrasings):
            for repeat in range(self.settings.repeats):
                for task in self.suite.tasks:
                    yield from ((arm, task, repeat) for arm in self.arms if arm.phrasing == phrasing)

    async def _work(self, waiting: Iterator[tuple[Arm, Task, int]]) -> None:
        for arm, task, repeat in waiting:
            if self._outages >= OUTAGES_IN_A_ROW:
                self._stop = f"{OUTAGES_IN_A_ROW} episodes in a row met an outage."
            if self._stop:
                return
            try:
                episode = await run_episode(
                    arm, task, suite=self.suite, budget=self.budget, seed=self.settings.seed, repeat=repeat
                )
            except (RunError, UsageError, SandboxError, SuiteError) as error:
                self._stop = str(error)
                return
            self.log.write(episode)
            self.watcher.finished(episode)
            self._outages = self._outages + 1 if episode.outcome == "outage" else 0
            if episode.outcome == "stopped":
                self._stop = episode.detail
