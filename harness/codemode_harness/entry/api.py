"""The library's one function."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from codemode_harness.errors import RunError, UsageError
from codemode_harness.results.summary import Summary


def compare(suite: str | Path = "shop", **settings: Any) -> Summary:
    """Do what `harness compare` does, and return the summary. It works inside a running event loop too.

    The keywords are the command's flags, with `_` for `-`: `model="ollama/qwen3.5:9b", tasks=60`.
    Raises `UsageError` for bad input and `RunError` if the run can't start. A run that stops early
    returns, with `complete` false.
    """
    from codemode_harness.entry.kinds import open_finished
    from codemode_harness.entry.progress import ProgressDisplay, how_to_resume
    from codemode_harness.entry.saving import save_interrupted, save_page
    from codemode_harness.run import runner
    from codemode_harness.run.settings import Settings
    from codemode_sandbox import SandboxError
    from codemode_tasks.errors import SuiteError

    for name in settings.keys() & {"lab", "variants"}:
        raise UsageError(f"Unknown setting {name!r}. The lab is a command: harness lab --help")
    parsed = Settings.parse({"suite": str(suite), **settings})
    # A notebook's thread already runs a loop, so the run gets a thread and a loop of its own.
    loop = asyncio.new_event_loop()
    with ProgressDisplay() as progress, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(runner.run(parsed, progress))
        try:
            folder = thread.submit(_finish, loop, task).result()
        except SuiteError as error:
            raise UsageError(str(error)) from None
        except (RunError, SandboxError) as error:
            advice = f"\n{how_to_resume(progress.folder)}" if progress.folder else ""
            raise RunError(f"{error}{advice}") from None
        except KeyboardInterrupt:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)
            if progress.folder:
                thread.shutdown()
                save_interrupted(progress.folder, progress.warn)
                progress.say_how_to_resume(progress.folder)
            raise
    finished = open_finished(folder)
    save_page(folder, progress.warn, finished)
    summary: Summary = finished.summary
    if not summary.complete:
        progress.say_how_to_resume(folder)
    return summary


def _finish(loop: asyncio.AbstractEventLoop, task: asyncio.Task[Path]) -> Path:
    with asyncio.Runner(loop_factory=lambda: loop):
        return loop.run_until_complete(task)
