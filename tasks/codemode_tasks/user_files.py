"""Opens a file that a user names, and words what is wrong with it."""

import stat
from codecs import lookup
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO, TypeVar

from pydantic import BaseModel, ValidationError

from codemode_tasks.errors import SuiteError, suggestion

Model = TypeVar("Model", bound=BaseModel)

_PLAIN_WORDS = {
    "missing": "is required",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list, such as [a, b]",
    "string_type": "must be text; put it in quotes",
    "string_pattern_mismatch": "is blank",
}


def check_file(path: Path, max_bytes: int | None = None) -> None:
    """Refuses a file that is missing, unreadable or too large."""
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


def open_text(
    path: Path,
    max_bytes: int | None = None,
    *,
    encoding: str = "UTF-8",
    errors: str = "strict",
    fix: str = "Save it as UTF-8.",
    may_quote: bool = True,
) -> TextIO:
    """A user's text file, past any byte order mark. One that isn't text in this encoding is refused.

    With other `errors`, the caller deals with each damaged line, and only the file's opening is judged.
    """
    check_file(path, max_bytes)
    file = path.open(encoding="utf-8-sig" if lookup(encoding).name == "utf-8" else encoding, errors=errors)
    try:
        line = 1
        for piece in iter(lambda: file.read(1 << 16), "") if errors == "strict" else [file.read(100)]:
            # UTF-16 without its mark is valid UTF-8, with a NUL after each letter.
            before, nul, _ = piece.partition("\0")
            line += before.count("\n")
            if nul:
                fault = f"line {line} has a NUL, so it isn't {encoding} text"
                break
        else:
            file.seek(0)
            return file
    except UnicodeError as error:
        fault = f"isn't {encoding} text"
        if may_quote and isinstance(error, UnicodeDecodeError):
            fault += f", near {error.object[max(0, error.start - 20) : error.end + 10]!r}"
    file.close()
    raise SuiteError(f"{path.name} {fault}. {fix}")


def read_text(path: Path, max_bytes: int) -> str:
    """The whole of a UTF-8 file. No error quotes it, since it may hold keys."""
    with open_text(path, max_bytes, may_quote=False) as file:
        return file.read()


def lines_from_start(file: TextIO) -> Iterator[str]:
    file.seek(0)
    # Files that were joined have a byte order mark at the start of each.
    return (line.removeprefix("\ufeff") for line in file)


def validate(model: type[Model], given: Any, place: str) -> Model:
    """The value as a model, or a `SuiteError` that words its first fault."""
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        first, *others = invalid.errors()
        steps = [f"item {step + 1}" if isinstance(step, int) else step for step in first["loc"]]
        path = ", ".join([place, *(step for step in steps if not step.startswith("["))])
        cause = _PLAIN_WORDS.get(first["type"], first["msg"].removeprefix("Value error, "))
        more = f" (and {len(others)} more)" if others else ""
        raise SuiteError(f"{path}: {cause}{more}") from None
