"""What is checked of any file that a user names, before it is read."""

import stat
from contextlib import suppress
from pathlib import Path

from codemode_tasks.errors import SuiteError, suggestion


def check_file(path: Path, max_bytes: int | None = None) -> None:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SuiteError(f"{path} isn't a regular file. Name a file.")
        path.open("rb").close()
    except FileNotFoundError:
        alike = sorted(other.name for other in path.parent.glob("*") if other.suffix == path.suffix)
        hint = suggestion(path.name, alike) if alike else "Check the path."
        raise SuiteError(f"{path} doesn't exist. {hint}") from None
    except (OSError, ValueError) as error:
        raise SuiteError(f"{path} can't be read: {getattr(error, 'strerror', error)}.") from None
    if max_bytes is not None and status.st_size > max_bytes:
        raise SuiteError(
            f"{path.name} is {status.st_size / 1e6:,.1f} MB, and the limit is {max_bytes / 1e6:,.0f} MB. "
            "Use a part of it."
        )


def read_text(path: Path, max_bytes: int) -> str:
    check_file(path, max_bytes)
    with suppress(UnicodeDecodeError):
        # UTF-16 without its mark is valid UTF-8, with a NUL after each letter.
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    raise SuiteError(f"{path.name} isn't UTF-8 text. Save it as UTF-8.")
