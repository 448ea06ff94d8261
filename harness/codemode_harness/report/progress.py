"""A run's progress on standard error: a bar in a terminal, a line an episode when piped."""

import asyncio
import signal
import sys
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.prompt import Confirm

from codemode_harness.log.format import OUTCOMES, Episode, Header
from codemode_harness.report.document.terminal import console, text
from codemode_harness.runtime.gate.calls import for_an_approver
from codemode_harness.words import command, counted, printable

LONGEST_SILENCE = 15.0
"""The seconds after which a step that is still going on is named, unless the bar shows progress."""


def how_to_resume(folder: Path) -> str:
    return f"To finish the run: {command('resume', folder)}"


class ProgressDisplay:
    """Watches a run: it shows the episodes as they end, gives warnings, and asks for approvals."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self._out = console(stderr=True)
        self._bar = Progress(
            *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()),
            TextColumn("{task.description}", markup=False),
            console=self._out,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=3600,
        )
        self._total = self._earlier = 0
        self._has_unkeyed = False
        self._warned: set[str] = set()
        self._done: Counter[str] = Counter()
        self._right: Counter[str] = Counter()
        self._endings: dict[object, str] = {}
        self._step, self._step_began, self._last_line = "", 0.0, time.monotonic()
        self._reminder: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._reminder:
            self._reminder.cancel()
        if self._bar.live.is_started:
            self._bar.stop()

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._say(f"Note: {text}", "yellow")

    def say_how_to_resume(self, folder: Path) -> None:
        self._say(how_to_resume(folder), "yellow")

    def claimed(self, folder: Path) -> None:
        # A sweep's point is resumed with its sweep.
        if self.folder != folder.parent:
            self.folder = folder

    def doing(self, step: str, *, draws_a_bar: bool = False) -> None:
        self._step = "" if draws_a_bar and self._out.is_terminal else step
        self._step_began = time.monotonic()
        if self._reminder is None:
            self._remind()

    def _remind(self) -> None:
        if time.monotonic() - self._last_line >= LONGEST_SILENCE:
            if self._step and not self._bar.live.is_started:
                self._say(f"{self._step} ({time.monotonic() - self._step_began:.0f} s so far)")
            self._last_line = time.monotonic()
        due = self._last_line + LONGEST_SILENCE - time.monotonic()
        self._reminder = asyncio.get_running_loop().call_later(due, self._remind)

    def started(self, header: Header, folder: Path, done: int) -> None:
        self._earlier = done
        self._total = header.planned_episodes
        self._has_unkeyed = any(task.is_unkeyed for task in header.suite.tasks)
        self._done.clear()
        self._right.clear()
        self._endings.clear()
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        left = counted(self._total - done, "more episode" if done else "episode")
        self._say(f"Running {left} of {header.suite.name}, logged in {folder}")
        self._task = self._bar.add_task("", total=self._total, completed=done)
        if self._out.is_terminal:
            self._bar.start()

    def finished(self, episode: Episode) -> None:
        # A pair that is run again takes the place of its first try.
        for ending, step in ((self._endings.get(episode.key), -1), (episode.outcome, 1)):
            self._done[episode.arm] += step * (ending in OUTCOMES)
            self._right[episode.arm] += step * (ending == "correct")
        self._endings[episode.key] = episode.outcome
        place = min(self._earlier + self._done.total(), self._total)
        if self._out.is_terminal:
            tally = "  ".join(
                f"{arm} {done} done" if self._has_unkeyed else f"{arm} {self._right[arm]}/{done} right"
                for arm, done in self._done.items()
            )
            self._bar.update(self._task, completed=place, description=tally)
        else:
            ended = f"{episode.ending} ({episode.seconds:.1f} s)"
            self._say(f"[{place}/{self._total}] {episode.task}, {episode.arm}: {ended}")

    def approve(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        self._bar.stop()
        # asyncio's handler would hold a Ctrl-C back until the question was answered.
        handlers = {
            one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            question = text(f"{for_an_approver(arguments)}\nRun {tool} with these arguments?")
            return Confirm.ask(question, console=self._out, default=False)
        except EOFError:
            return False
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            self._bar.start()

    def _say(self, content: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        # Progress that goes to a full disk or a closed pipe is no reason to stop.
        with suppress(OSError):
            if self._out.is_terminal:
                self._out.print(text(content, style), soft_wrap=True)
            else:
                sys.stderr.write(printable(content) + "\n")
