"""Small pieces of the messages that people read."""

import re
import shlex

_UNSEEN = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Fillers and variation selectors, which Python counts as printable."""


def counted(count: int, noun: str) -> str:
    return (
        f"{count:,} {noun}"
        if count == 1
        else f"{count:,} {noun.removesuffix('y')}{'ies' if noun[-1] == 'y' else 's'}"
    )


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def printable(text: str) -> str:
    """Text from a user, model or tool must not steer the terminal."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)


def visible(text: str) -> str:
    """With an escape for each character that shows as nothing, or as a blank that is no plain space."""
    return re.sub(r"[^ -~]", lambda c: c[0] if _is_seen(c[0]) else ascii(c[0])[1:-1], text)


def _is_seen(character: str) -> bool:
    return character.isprintable() and not _UNSEEN.match(character)


def command(*words: object) -> str:
    """A suggested command, quoted so that it can be pasted into a shell."""
    return shlex.join(["harness", *map(str, words)])
