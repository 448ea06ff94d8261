"""Append to a run's log."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from codemode_harness.errors import RunError
from codemode_harness.log.format import Line, WriteLine
from codemode_harness.log.reading import LOG_NAME, is_json
from codemode_harness.private_files import private
from codemode_tasks.redaction import Redactor


class LogWriter:
    """A write that fails raises `RunError`, and leaves whole lines only."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self._path = folder / LOG_NAME
        self._redactor = redactor
        try:
            with open(self._path, "a+b", opener=private) as file:
                _end_on_a_whole_line(file)
        except OSError as error:
            raise write_failure(self._path, error) from None

    def write(self, line: Line) -> None:
        encoded = self._encode(line) + b"\n"
        try:
            with open(self._path, "ab", opener=private) as file:
                file.write(encoded)
                if isinstance(line, WriteLine):
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            with suppress(OSError), self._path.open("r+b") as file:
                _end_on_a_whole_line(file)
            raise write_failure(self._path, error) from None

    def _encode(self, line: Line) -> bytes:
        with suppress(ValueError):
            encoded = line.__pydantic_serializer__.to_json(line, fallback=str)
            if not self._redactor.occurs_in(encoded):
                return encoded
        plain = json.loads(json.dumps(line.model_dump(), default=str), parse_constant=str)
        text = json.dumps(self._redactor.without_values(plain), ensure_ascii=False)
        # Half of a surrogate pair, which JSON lets a model or a tool send, has no UTF-8 form.
        return text.encode(errors="replace")


def write_failure(path: Path, error: OSError) -> RunError:
    return RunError(f"Can't write {path}: {error.strerror}. Make room, or move the run's folder.")


def _end_on_a_whole_line(file: BinaryIO) -> None:
    start, tail = file.seek(0, os.SEEK_END), b""
    while start and b"\n" not in tail:
        size = min(start, 2**16 + len(tail))
        start = file.seek(start - size)
        tail = file.read(size) + tail
    unended = tail.rpartition(b"\n")[2]
    end = file.seek(0, os.SEEK_END)
    if is_json(unended):
        file.write(b"\n")
    elif unended:
        file.truncate(end - len(unended))
