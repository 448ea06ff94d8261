"""The library's `compare`, and how any kind of run is opened and ended."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from codemode_harness.errors import DeadEnd, RunError, UsageError
from codemode_harness.features.sweep.report import FinishedPoint, FinishedSweep
from codemode_harness.install import naming_extras
from codemode_harness.log.storage import Run, has_header, log_path, read_lines, read_run
from codemode_harness.private_files import write_private
from codemode_harness.report.finished import Finished, FinishedRun
from codemode_harness.report.page import PAGE_NAME
from codemode_harness.report.progress import ProgressDisplay, how_to_resume
from codemode_harness.results.summary import Summary
from codemode_harness.run import runner
from codemode_harness.run.folder import is_sweep
from codemode_harness.run.preparation import COMPARISON, RunKind
from codemode_harness.run.settings import Settings
from codemode_harness.words import command
from codemode_sandbox import SandboxError
from codemode_tasks.errors import SuiteError


def run_kind_of(settings: Settings) -> RunKind:
    if settings.lab:
        from codemode_harness.features.lab.preparation import LAB

        return LAB
    return COMPARISON


def open_finished(place: Path, revise: Callable[[Run], Run] = lambda run: run) -> Finished:
    """Open a run or a sweep of any kind. `revise` is applied to each log as it is read."""

    def read(folder: Path) -> Run:
        return revise(read_run(folder))

    return FinishedSweep(place, read) if is_sweep(place) else as_finished(read(place))


def as_finished(run: Run) -> FinishedRun:
    if run.header.lab:
        from codemode_harness.features.lab.report import FinishedLab

        return FinishedLab(run)
    return FinishedPoint(run) if is_sweep(run.folder.resolve().parent) else FinishedRun(run)


def read_one_run(place: Path) -> Run:
    """Read a run, for a command that can't take a sweep."""
    if is_sweep(place):
        points = FinishedSweep(place).point_folders
        example = f", such as {points[0]}" if points else ""
        raise UsageError(f"{place} is a sweep, and this takes one run. Name one of its points{example}.")
    return read_run(place)


def save_page(folder: Path, warn: Callable[[str], None], finished: Finished | None = None) -> Path | None:
    """Save a run's page, and return its path. A failure only warns, since the log can give the page again."""
    try:
        for path, text in (finished or open_finished(folder)).files():
            try:
                write_private(path, text)
            except OSError:
                # An earlier page would look like this one.
                path.unlink(missing_ok=True)
                raise
    except Exception as error:
        warn(f"{PAGE_NAME} wasn't written ({type(error).__name__}: {error}). The run's log is unharmed.")
        return None
    return folder / PAGE_NAME


@contextmanager
def watched() -> Iterator[ProgressDisplay]:
    """Show a run's progress. If the run is cut short, say how to go on; after Ctrl-C, save its page too."""
    with ProgressDisplay() as progress:
        try:
            yield progress
        except (RunError, SandboxError) as error:
            folder = None if isinstance(error, DeadEnd) else progress.folder
            advice = f"\n{how_to_resume(folder)}" if folder else ""
            raise RunError(f"{error}{advice}") from None
        except (KeyboardInterrupt, asyncio.CancelledError):
            if folder := progress.folder:
                progress.say_how_to_resume(folder)
                # A lab run gets its page only when it ends by itself.
                if is_sweep(folder) or (has_header(folder) and not read_lines(log_path(folder))[0].lab):
                    page = save_page(folder, progress.warn)
                    see = f"Open {page}, or see" if page else "See"
                    progress.warn(f"The finished episodes are kept. {see}: {command('report', folder)}")
            raise KeyboardInterrupt from None


@naming_extras()
def compare(suite: str | Path = "shop", **settings: Any) -> Summary:
    """Do what `harness compare` does, and return the summary. It works inside a running event loop too.

    The keywords are the command's flags, with `_` for `-`: `model="ollama/qwen3.5:9b", tasks=60`.
    Raises `UsageError` for bad input and `RunError` if the run can't start. A run that stops early
    returns, with `complete` false.
    """
    for name in settings.keys() & {"lab", "variants"}:
        raise UsageError(f"Unknown setting {name!r}. The lab is a command: harness lab --help")
    parsed = Settings.parse({"suite": str(suite), **settings})
    # A notebook's thread already runs a loop, so the run gets a thread and a loop of its own.
    loop = asyncio.new_event_loop()
    with watched() as progress, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(runner.run(parsed, progress))
        try:
            folder = thread.submit(_finish, loop, task).result()
        except SuiteError as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)
            raise
    finished = open_finished(folder)
    save_page(folder, progress.warn, finished)
    summary: Summary = finished.summary
    if finished.resume_helps:
        progress.say_how_to_resume(folder)
    return summary


def _finish(loop: asyncio.AbstractEventLoop, task: asyncio.Task[Path]) -> Path:
    with asyncio.Runner(loop_factory=lambda: loop):
        return loop.run_until_complete(task)
