"""Turns a failure to print, such as a full disk or a closed pipe, into one line on standard error."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

from codemode_harness.errors import RunError


class CantPrint(RunError):
    """Not an OSError, since Typer and Rich would end on a closed pipe without a word."""


@contextmanager
def checked_output() -> Iterator[None]:
    if sys.stdout is None:
        raise CantPrint("Can't print the result: standard output is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 whatever the locale is. A terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    with redirect_stdout(cast(TextIO, _Checked(sys.stdout))) as stream:
        try:
            yield
        finally:
            stream.flush()


class _Checked:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._checking():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._checking():
            self._stream.flush()

    @contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes the stream once more as it exits, which must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            raise CantPrint(f"Can't print the result: {error.strerror}.") from None
