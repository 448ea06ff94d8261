"""A run's folder: claiming and locking it, and reading how the run was started and how far it got."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock, Timeout
from pydantic import AfterValidator, ValidationError

from codemode_harness.episode.meter import Budget
from codemode_harness.errors import UsageError
from codemode_harness.log.format import (
    OUTCOMES,
    Amendment,
    Episode,
    Header,
    PairKey,
    Resumption,
)
from codemode_harness.log.migration import with_own_toolset_unnamed
from codemode_harness.log.storage import (
    COMPRESSED_NAME,
    LOG_NAME,
    has_header,
    log_path,
    read_lines,
    write_failure,
)
from codemode_harness.private_files import FILE_MODE, FOLDER_MODE, write_private
from codemode_harness.records import Record, Usage
from codemode_harness.run.credentials import shown_settings
from codemode_harness.run.settings import Settings
from codemode_harness.words import command
from codemode_tasks.errors import SuiteError
from codemode_tasks.redaction import Redactor

START_NAME = "start.json"
SWEEP_NAME = "sweep.json"
"""The file that marks a sweep's folder, which holds several runs, each in a folder of its own."""
_LOCK_NAME = ".lock"


class Start(Record):
    """How a run was started. It is written first, so that a run with no header yet can be resumed."""

    directory: Path
    """The working directory. It is kept out of the log, which is what people share."""
    settings: Annotated[dict[str, Any], AfterValidator(with_own_toolset_unnamed)]
    vary: str | None = None
    """A sweep's `--vary`."""


def read_start(folder: Path) -> Start | None:
    try:
        return Start.model_validate_json((folder / START_NAME).read_bytes())
    except (OSError, ValidationError):
        return None


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP_NAME).is_file()


def check_folder(out: Path | None) -> None:
    """Refuse a folder that holds a run. One that never got as far as its header may be used again."""
    if out is None:
        return
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. Give -o a folder.")
    is_foreign = (out / LOG_NAME).exists() and read_start(out) is None
    if is_foreign or has_header(out) or is_sweep(out):
        raise UsageError(
            f"{out} already holds a run. Give -o a new folder, or go on with it: {command('resume', out)}"
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The kernel lifts it when the process ends, however that happens."""
    lock = FileLock(folder.absolute() / _LOCK_NAME, mode=FILE_MODE, blocking=False)
    try:
        folder.mkdir(FOLDER_MODE, exist_ok=True)
        held = lock.acquire()
    except Timeout:
        raise UsageError(f"Another process is running {folder}. Let it finish, or stop it first.") from None
    except OSError as error:
        raise write_failure(folder, error) from None
    with held:
        yield


@contextmanager
def new_folder(
    out: Path | None, name: str, settings: Settings, redactor: Redactor, vary: str | None = None
) -> Iterator[Path]:
    """Make the folder and hold its lock. If the input turns out to be bad, the folder is removed again."""
    check_folder(out)
    missing = [path for path in (out or Path("runs", name)).parents if not path.exists()]
    is_ours = not (out and out.exists())
    start = Start(directory=Path.cwd(), settings=redactor.without_values(shown_settings(settings)), vary=vary)
    folder = _make(out, name)
    with locked(folder):
        check_folder(folder)
        write_whole(folder / START_NAME, start.model_dump_json())
        try:
            yield folder
        except (UsageError, SuiteError):
            if not (has_header(folder) or is_sweep(folder)):
                _remove(folder, [folder, *missing] if is_ours else [])
            raise


def write_whole(path: Path, text: str) -> None:
    try:
        write_private(path, text)
    except OSError as error:
        raise write_failure(path, error) from None


def _make(out: Path | None, name: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-" + re.sub(r"\W+", "-", name)[:40].strip("-")
    for number in count(1):
        folder = out or Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(FOLDER_MODE, parents=True, exist_ok=bool(out))
            break
        except OSError as error:
            if out or not folder.is_dir():
                raise UsageError(
                    f"Can't write to {folder}: {error.strerror}. Give -o another folder."
                ) from None
    return folder


def _remove(folder: Path, made: list[Path]) -> None:
    with suppress(OSError):
        for name in (START_NAME, LOG_NAME, _LOCK_NAME):
            (folder / name).unlink(missing_ok=True)
        for path in made:
            path.rmdir()


@dataclass
class History:
    """How far a run has got, and what it has spent."""

    header: Header
    latest: Header | Resumption
    """How the run was last taken up."""
    spent: Budget = field(default_factory=Budget)
    finished: dict[PairKey, dict[str, str | None]] = field(default_factory=dict)
    """Each pair's finished arms, with their servers."""
    failures: Counter[PairKey] = field(default_factory=Counter)
    """How often a server spoiled or refused each pair."""

    @property
    def done(self) -> int:
        return sum(map(len, self.finished.values()))

    @property
    def is_complete(self) -> bool:
        return self.done >= self.header.planned_episodes


def read_history(folder: Path) -> History | None:
    """The history in the folder's log. None for a run that ended before its header."""
    path = log_path(folder)
    if path.name == COMPRESSED_NAME:
        raise UsageError(f"{path} is compressed, so it can be read and not resumed. Unpack it with gunzip.")
    if not has_header(folder):
        return None
    header, lines = read_lines(path)
    history = History(header, header)
    prices = {arm.label: arm.price for arm in header.arms}
    _charge_preflight(history.spent, header)
    for line in lines:
        if isinstance(line, Resumption):
            history.latest = line
            _charge_preflight(history.spent, line)
        elif isinstance(line, Amendment):
            history.header = line.applied_to(history.header)
        elif isinstance(line, Episode):
            for request in line.requests:
                if not request.reused:
                    history.spent.charge(request.usage, prices.get(line.arm))
                    history.spent.charge(request.spare or Usage(), prices.get(line.arm))
            for usage in line.user_usage:
                history.spent.charge(usage, header.user.price if header.user else None)
            if line.outcome in OUTCOMES:
                history.finished.setdefault(line.pair, {})[line.arm] = line.server
                continue
            history.finished.get(line.pair, {}).pop(line.arm, None)
            if line.reason not in ("interrupted", "budget_spent"):
                history.failures[line.pair] += 1
    return history


def _charge_preflight(spent: Budget, line: Header | Resumption) -> None:
    for usage in line.preflight:
        spent.charge(usage, None)
    spent.cost += max(0, line.preflight_cost)  # A stored one can be negative, where cache counts overlapped.
