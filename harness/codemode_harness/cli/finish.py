"""What the commands that run episodes share: progress and Ctrl-C, then the page, the result and the exit."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import typer

from codemode_harness.entry.progress import ProgressDisplay, how_to_resume
from codemode_harness.errors import RunError
from codemode_harness.gate.writes import Approver
from codemode_harness.log.reading import Run, has_header, log_path, read_lines, read_run
from codemode_harness.report.content import Report
from codemode_harness.report.page import save_interrupted, save_page
from codemode_harness.report.terminal import console, print_labelled, print_report
from codemode_harness.sweep.summary import is_sweep, read_sweep
from codemode_harness.sweep.terminal import print_sweep
from codemode_harness.words import command
from codemode_sandbox import SandboxError

STRONGER_MODEL = "ollama/qwen3.5:9b"


def drive(work: Callable[[ProgressDisplay, Approver | None], Awaitable[Path]]) -> Path:
    """Do the work, which returns its folder. SIGTERM stops it as Ctrl-C does."""
    with ProgressDisplay() as progress:
        approve = progress.approve if sys.stdin.isatty() else None
        try:
            return asyncio.run(_until_terminated(work(progress, approve)))
        except (KeyboardInterrupt, asyncio.CancelledError):
            if folder := progress.folder:
                progress.say_how_to_resume(folder)
                if is_sweep(folder) or (has_header(folder) and not read_lines(log_path(folder))[0].lab):
                    save_interrupted(folder, progress.warn)
            raise KeyboardInterrupt from None
        except (RunError, SandboxError) as error:
            if progress.folder:
                raise RunError(f"{error}\n{how_to_resume(progress.folder)}") from None
            raise


async def _until_terminated(work: Awaitable[Path]) -> Path:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        return await work
    finally:
        signal.signal(signal.SIGTERM, before)


def finish(folder: Path, as_json: bool) -> NoReturn:
    """Save the page of a run or a sweep, print its result, and exit: 0 if it is complete."""
    progress = ProgressDisplay()
    try:
        if is_sweep(folder):
            is_complete = _finish_sweep(folder, as_json, progress)
        else:
            is_complete = _finish_run(read_run(folder), as_json, progress)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"Can't print the result: {error.strerror}.\n{how_to_resume(folder)}") from None
    if not is_complete:
        progress.say_how_to_resume(folder)
    raise typer.Exit(0 if is_complete else 1)


def _finish_run(run: Run, as_json: bool, progress: ProgressDisplay) -> bool:
    if run.header.lab:
        from codemode_harness.lab.output import print_lab

        return print_lab(run, "json" if as_json else "table")
    report = Report.of(run)
    summary, page = report.summary, save_page(run.folder, progress.warn, report)
    if as_json:
        print(summary.model_dump_json(indent=2))
        return summary.complete
    out = console()
    print_report(report, out)
    lines = [("Run", summary.run), *([("Report", str(page))] if page else [])]
    if all(arm.model.startswith("local/") for arm in summary.modes.values()):
        suite = run.header.settings.get("suite", "shop")
        words = ["-m", STRONGER_MODEL, "--tasks", "60"] if suite == "shop" else [suite, "-m", STRONGER_MODEL]
        lines.append(("Next", f"try a stronger model: {command('compare', *words)}"))
    out.print()
    print_labelled(out, lines)
    return summary.complete


def _finish_sweep(folder: Path, as_json: bool, progress: ProgressDisplay) -> bool:
    page, summary = save_page(folder, progress.warn), read_sweep(folder)
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        out = console()
        print_sweep(summary, out)
        out.print()
        print_labelled(out, [("Sweep", summary.run), *([("Report", str(page))] if page else [])])
    return summary.complete
