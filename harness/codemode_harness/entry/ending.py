"""What the command and the library do when a run ends, by itself or not."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from codemode_harness.entry.kinds import open_finished
from codemode_harness.entry.progress import ProgressDisplay, how_to_resume
from codemode_harness.errors import DeadEnd, RunError
from codemode_harness.log.reading import has_header, log_path, read_lines
from codemode_harness.private_files import write_private
from codemode_harness.report.finished import Finished
from codemode_harness.report.page import PAGE_NAME
from codemode_harness.run.folder import is_sweep
from codemode_harness.words import command
from codemode_sandbox import SandboxError


def save_page(folder: Path, warn: Callable[[str], None], finished: Finished | None = None) -> Path | None:
    """Return the page's path. A failure only warns, since the page can be made again from the log."""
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
