"""What the commands that run episodes share: progress and Ctrl-C, then the page, the result and the exit."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn, TypeVar

import typer

from codemode_harness.api import open_finished, save_page, watched
from codemode_harness.report.document import Facts
from codemode_harness.report.document.terminal import print_document
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.runtime.gate.approval import Approver
from codemode_harness.words import command

Result = TypeVar("Result")


def drive(work: Callable[[ProgressDisplay, Approver | None], Awaitable[Path]]) -> Path:
    """Do the work under a progress bar, and return its folder. SIGTERM stops it as Ctrl-C does."""
    with watched() as progress:
        return asyncio.run(until_terminated(work(progress, progress.approve if sys.stdin.isatty() else None)))


async def until_terminated(work: Awaitable[Result]) -> Result:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        return await work
    finally:
        signal.signal(signal.SIGTERM, before)


def finish(folder: Path, as_json: bool, full: bool = False) -> NoReturn:
    """Save the page of a run that has just ended, print its result, and exit: 0 if it is complete."""
    progress, finished = ProgressDisplay(), open_finished(folder)
    saved = save_page(folder, progress.warn, finished)
    if as_json:
        print(finished.summary.model_dump_json(indent=2))
    else:
        document = finished.document("full" if full else "brief", command("report", folder, "--full"))
        closing = Facts([(label, line) for label, line in finished.closing_lines(saved) if line])
        print_document(document._replace(blocks=[*document.blocks, closing]))
    if finished.resume_helps:
        progress.say_how_to_resume(folder)
    raise typer.Exit(0 if finished.summary.complete else 1)
