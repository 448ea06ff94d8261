"""Files and folders that hold users' data, which only their owner may read."""

import os
from pathlib import Path

FILE_MODE, FOLDER_MODE = 0o600, 0o700


def private(path: str | Path, flags: int) -> int:
    """Open a file that only its owner may read, as an `opener` for `open`."""
    return os.open(path, flags, FILE_MODE)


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
