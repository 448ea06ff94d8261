"""Commands that the harness suggests, quoted so that they can be pasted."""

import shlex


def command(*words: object) -> str:
    return shlex.join(["harness", *map(str, words)])
