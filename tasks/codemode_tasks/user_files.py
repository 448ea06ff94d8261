"""Opens a file that a user names, and words what is wrong with it."""

import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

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


Model = TypeVar("Model", bound=BaseModel)

_PLAIN_WORDS = {
    "missing": "is required",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list, such as [a, b]",
    "string_type": "must be text; put it in quotes",
    "string_pattern_mismatch": "is blank",
}


def validate(model: type[Model], given: Any, place: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        first, *others = invalid.errors()
        steps = [f"item {step + 1}" if isinstance(step, int) else step for step in first["loc"]]
        path = ", ".join([place, *(step for step in steps if not step.startswith("["))])
        cause = _PLAIN_WORDS.get(first["type"], first["msg"].removeprefix("Value error, "))
        more = f" (and {len(others)} more)" if others else ""
        raise SuiteError(f"{path}: {cause}{more}") from None
