"""The `harness` command: its entry, its exit status, and a failure to print as one line."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

from codemode_harness.errors import RunError, UsageError
from codemode_harness.install import naming_extras


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit 0: complete; 1: incomplete, or a check failed; 2: bad input; 130: interrupted."""
    words = sys.argv[1:] if arguments is None else arguments
    # No option before the command takes a value, so the first other word is the command.
    used = next((word for word in words if not word.startswith("-")), None)
    try:
        with naming_extras(), _checked_output():
            from codemode_harness.cli.commands import build_app  # A slim install may lack Typer.

            build_app(used)(arguments, prog_name="harness")
    except KeyboardInterrupt:
        # Typer handles Ctrl-C in a command, but not while the command is being imported.
        sys.exit(130)
    except Exception as error:
        from codemode_harness.words import printable
        from codemode_sandbox import SandboxError
        from codemode_tasks.errors import SuiteError

        if not isinstance(error, UsageError | SuiteError | RunError | SandboxError):
            raise
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError | SuiteError) else 1)


@contextmanager
def _checked_output() -> Iterator[None]:
    """Turn a failure to print, such as a full disk or a closed pipe, into a `RunError`."""
    if sys.stdout is None:
        raise RunError("Can't print the result: standard output is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 whatever the locale is. A terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    with redirect_stdout(cast(TextIO, _CheckedStream(sys.stdout))) as stream:
        try:
            yield
        finally:
            stream.flush()


class _CheckedStream:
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
            # Not an OSError, since Typer and Rich would end on a closed pipe without a word.
            raise RunError(f"Can't print the result: {error.strerror}.") from None
