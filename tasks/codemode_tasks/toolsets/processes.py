"""Start and end the child processes that run a user's code."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

_KEPT_BYTES = 65_536


def guarded(command: Sequence[str], reach: Literal["group", "all"] = "group") -> list[str]:
    """The command under `guard.py`. Start it with a `Lifeline` and in a new session, away from Ctrl-C."""
    guard = Path(__file__).with_name("guard.py")
    return [sys.executable, "-I", "-S", str(guard), str(os.getpid()), reach, *command]


class Lifeline:
    """A child's stderr, whose closing ends the child. Only the last output is kept, so it never fills."""

    def __init__(self) -> None:
        self._reading, writing = os.pipe()
        self.stderr = os.fdopen(writing, "w")
        """Give it to the child and then close it."""
        self._end = b""
        self._open = True
        os.set_blocking(self._reading, False)
        asyncio.get_running_loop().add_reader(self._reading, self._read)

    @property
    def ended(self) -> bool:
        self._read()
        return not self._open

    def text(self) -> str:
        self._read()
        return self._end.decode(errors="replace")

    def cut(self) -> None:
        """Close the pipe, which makes the guard kill the child and whatever the child started."""
        self._read()
        self._close()
        self.stderr.close()

    def _read(self) -> None:
        try:
            chunk = os.read(self._reading, _KEPT_BYTES) if self._open else b""
        except BlockingIOError:
            return
        self._end = (self._end + chunk)[-_KEPT_BYTES:]
        if not chunk:
            self._close()

    def _close(self) -> None:
        if self._open:
            self._open = False
            asyncio.get_running_loop().remove_reader(self._reading)
            os.close(self._reading)


def last_lines(text: str, count: int = 4) -> str:
    lines = [line.strip()[:300] for line in text.splitlines() if line.strip(" \t^~")]
    return "".join(c if c.isprintable() else " " for c in " | ".join(lines[-count:]))
