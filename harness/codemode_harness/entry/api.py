"""The library's one function."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from codemode_harness.entry.ending import save_page, watched
from codemode_harness.entry.kinds import open_finished
from codemode_harness.errors import UsageError
from codemode_harness.results.summary import Summary
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings
from codemode_tasks.errors import SuiteError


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
