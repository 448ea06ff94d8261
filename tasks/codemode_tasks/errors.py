"""The failures that this package reports, and hints for a name that isn't known."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

LISTED_WHOLE = 24


class SuiteError(Exception):
    """A suite or one of its files is at fault. The message names the place, the cause and the fix."""


class ToolsUnavailable(SuiteError):
    """A remote source turns calls away, as for an expired token. Neither the model nor its code can help."""


class ToolError(Exception):
    """One call failed. The model reads the message, so it says what would work."""


class ResultLost(ToolError):
    """The tool ran, or may have, but its result didn't arrive. A write like that must not be repeated."""


class ResultUnpassed(ResultLost):
    """The tool worked, but the harness can't pass its result on: it is too large, or no JSON."""


class ToolsLost(ResultLost):
    """The tools' process or connection failed, which may or may not be this call's doing."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Add the place, such as a file or a key, to any `SuiteError` raised inside."""
    try:
        yield
    except SuiteError as error:
        raise SuiteError(f"{place}: {error}") from None


def choices(given: str, valid: Iterable[str]) -> str:
    """A sentence that offers what would work: all of a short list, or the nearest few of a long one."""
    names = list(valid)
    if not names:
        return "There are none."
    if len(names) <= LISTED_WHOLE:
        return f"Valid: {', '.join(names)}."
    return f"Nearest of {len(names)}: {', '.join(_nearest(given, names, count=5, cutoff=0))}."


def suggestion(given: str, valid: Iterable[str]) -> str:
    """A hint for a mistyped name: the one that was probably meant, or else the valid ones."""
    names = list(valid)
    likely = _nearest(given, names, count=1, cutoff=0.6)
    return f"Did you mean {likely[0]!r}?" if likely else choices(given, names)


def _nearest(given: str, names: list[str], *, count: int, cutoff: float) -> list[str]:
    by_folded = {name.casefold(): name for name in names}
    return [by_folded[near] for near in get_close_matches(given[:200].casefold(), by_folded, count, cutoff)]
