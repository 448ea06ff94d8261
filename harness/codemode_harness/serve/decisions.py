"""The log of a server: each block of code, and each decision of the gate, as JSON Lines."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from platformdirs import user_log_path

from codemode_harness.errors import RunError, UsageError

FORMAT = 1


class DecisionLog:
    """Each line is one write, so several servers can append to one file."""

    def __init__(self, path: Path | None) -> None:
        # A client starts its servers in a folder of its own choosing.
        self.path = (path or user_log_path("codemode-harness") / "serve.jsonl").absolute()

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise UsageError(f"Can't write {self.path}: {error.strerror}. Give another --log.") from None
        return self

    def __exit__(self, *exc_info: object) -> None:
        os.close(self._file)

    def write(self, kind: str, **fields: Any) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"type": kind, "time": now, **fields}).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._file, line) :]
        except OSError as error:
            raise RunError(f"The server can't write its log, so it runs nothing: {error.strerror}.") from None
