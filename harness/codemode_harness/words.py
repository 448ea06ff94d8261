"""Small pieces of the messages that people read."""

import re
import shlex

_UNSEEN = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Fillers and variation selectors, which Python counts as printable."""


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def printable(text: str) -> str:
    """The text with an escape for each control character, so that it can't steer a terminal."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)


def visible(text: str) -> str:
    """The text with an escape for each character that shows as nothing, or as an unusual blank."""
    return re.sub(r"[^ -~]", lambda c: c[0] if _is_seen(c[0]) else ascii(c[0])[1:-1], text)


def _is_seen(character: str) -> bool:
    return character.isprintable() and not _UNSEEN.match(character)


def command(*words: object) -> str:
    """A suggested command, quoted so that it can be pasted into a shell."""
    return shlex.join(["harness", *map(str, words)])
