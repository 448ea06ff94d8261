"""The records of a session's blocks and calls, and the file of JSON Lines in which `serve` keeps them."""

import json
import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

from codemode_harness.errors import RunError, UsageError
from codemode_harness.private_files import FOLDER_MODE, private
from codemode_harness.records import Record
from codemode_harness.runtime.gate.calls import Call, Write
from codemode_harness.runtime.gate.gate import Observer
from codemode_sandbox import Status

FORMAT = 1


class BlockRecord(Record):
    reply: int
    status: Status
    seconds: float
    """Its running time, without the waits for its tool calls."""
    refused_import: bool = False
    """Whether it failed because it imported a module that the sandbox doesn't offer."""
    catches: Literal["errors", "imports"] | None = None
    """What it may have caught of the sandbox's errors: at least some, or also that of an import."""


def record(kind: str, **fields: Any) -> dict[str, Any]:
    return {"type": kind, "time": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields}


def users_log(name: str) -> Path:
    from platformdirs import user_log_path

    return user_log_path("codemode-harness") / f"{name}.jsonl"


def new_session_name() -> str:
    return uuid4().hex[:12]


def log_observer(session: str, keep: Callable[[dict[str, Any]], object]) -> Observer:
    def observer(number: int, seen: Write | Call) -> object:
        # Not in pydantic's JSON mode, which refuses half of a surrogate pair.
        fields = seen.model_dump(exclude={"reply", "planted"})
        kind = "write" if isinstance(seen, Write) else "call"
        return keep(record(kind, session=session, number=number, **fields))

    return observer


class SessionLog:
    """A private file of JSON Lines, to which several servers can append."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            self._is_a_file = not self.path.exists() or self.path.is_file()
            access = os.O_RDWR if self._is_a_file else os.O_WRONLY
            self._file = private(self.path, access | os.O_APPEND | os.O_CREAT)
        except OSError as error:
            raise UsageError(
                f"Can't write the log {self.path}: {error.strerror}. "
                "Make it writable or, for `serve`, give another --log."
            ) from None
        return self

    def __exit__(self, *exc_info: object) -> None:
        os.close(self._file)

    def append(self, fields: dict[str, Any]) -> None:
        """Append a record. One about a write is on the disk when this returns."""
        line = json.dumps(fields).encode() + b"\n"
        try:
            self._lock(is_on=True)
            try:
                line = b"\n" * self._ends_in_a_torn_line() + line
                while line:
                    line = line[os.write(self._file, line) :]
            finally:
                self._lock(is_on=False)
            if self._is_a_file and (fields["type"] == "write" or fields.get("writes")):
                os.fsync(self._file)
        except OSError as error:
            raise RunError(
                f"The harness can't write its log, so it runs no more: {error.strerror}."
            ) from None

    def _ends_in_a_torn_line(self) -> bool:
        """Whether a full disk or a kill left half a line, in this server or another."""
        if not (self._is_a_file and os.fstat(self._file).st_size):
            return False
        os.lseek(self._file, -1, os.SEEK_END)
        return os.read(self._file, 1) != b"\n"

    def _lock(self, *, is_on: bool) -> None:
        """Lock or unlock the file, so that a line which another server is writing doesn't look torn."""
        if self._is_a_file and sys.platform != "win32":
            import fcntl

            fcntl.flock(self._file, fcntl.LOCK_EX if is_on else fcntl.LOCK_UN)
