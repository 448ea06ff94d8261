"""Files and folders that hold users' data, which only their owner may read."""

import os
import tempfile
from pathlib import Path

FILE_MODE, FOLDER_MODE = 0o600, 0o700
_LONGEST_TEMPORARY_PATH = 70  # A socket's whole path may have about 100 bytes.


def private(path: str | Path, flags: int) -> int:
    """Open a file that only its owner may read, as an `opener` for `open`."""
    return os.open(path, flags, FILE_MODE)


def socket_folder(prefix: str) -> tempfile.TemporaryDirectory[str]:
    """A private temporary folder, whose path is short enough for a Unix socket in it."""
    parent = "/tmp" if len(tempfile.gettempdir().encode()) > _LONGEST_TEMPORARY_PATH else None
    return tempfile.TemporaryDirectory(prefix=prefix, dir=parent)


def write_private(path: Path, text: str) -> None:
    """Write a private file whole or not at all, since half a page would still open and look whole."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "x", encoding="utf-8", opener=private) as file:
            file.write(text)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
