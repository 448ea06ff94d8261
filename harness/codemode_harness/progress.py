"""A run's progress on standard error: a bar in a terminal, a line an episode when piped."""

import json
import signal
from collections import Counter
from collections.abc import Mapping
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

from codemode_harness.caveats import counted
from codemode_harness.log import Episode, Header
from codemode_harness.report.terminal import console, text


class ProgressDisplay:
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
        self._total = 0
        self._warned: set[str] = set()
        self._done: Counter[str] = Counter()
        self._right: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._say(f"Note: {text}", "yellow")

    def started(self, header: Header, folder: Path) -> None:
        self.folder = folder
        self._total = len(header.arms) * len(header.suite.tasks) * header.repeats * header.phrasings
        self._done.clear()
        self._right.clear()
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._say(f"Running {counted(self._total, 'episode')} of {header.suite.name}, logged in {folder}")
        self._task = self._bar.add_task("", total=self._total)
        if self._out.is_terminal:
            self._bar.start()

    def finished(self, episode: Episode) -> None:
        self._done[episode.arm] += 1
        self._right[episode.arm] += episode.outcome == "correct"
        if self._out.is_terminal:
            tally = "  ".join(f"{arm} {self._right[arm]}/{done} right" for arm, done in self._done.items())
            self._bar.update(self._task, advance=1, description=tally)
        else:
            place = f"[{self._done.total()}/{self._total}]"
            self._say(f"{place} {episode.task}, {episode.arm}: {episode.outcome} ({episode.seconds:.1f} s)")

    def approve(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        self._bar.stop()
        # asyncio's handler would hold a Ctrl-C back until the question was answered.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            question = text(f"Run {tool}({json.dumps(arguments, ensure_ascii=False)})?")
            return Confirm.ask(question, console=self._out, default=False)
        except EOFError:
            return False
        finally:
            signal.signal(signal.SIGINT, handler)
            self._bar.start()

    def _say(self, content: str, style: str = "") -> None:
        self._out.print(text(content, style), soft_wrap=True)
