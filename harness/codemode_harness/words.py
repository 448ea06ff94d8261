"""Small pieces of the messages that people read."""

import re
import shlex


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


def command(*words: object) -> str:
    """A suggested command, quoted so that it can be pasted into a shell."""
    return shlex.join(["harness", *map(str, words)])
