"""Find the fenced Python in a reply."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

_OPENING = re.compile(r"(`{3,9})[ \t]*(?:python3?|py)[ \t]*\r?\n", re.IGNORECASE)
# Not `tokenize`: the code may be broken, and where it ends is just what isn't known.
_QUOTED = "|".join(
    [
        *(rf"{quote * 3}(?:\\[\s\S]|[^\\])*?{quote * 3}" for quote in "'\""),
        *(rf"(?!{quote * 3}){quote}(?:\\[\s\S]|[^\\\n{quote}])*{quote}" for quote in "'\""),
        r"""\\['"]""",  # In a string that never closes, each escaped quote would start a search of its own.
        r"^[ \t]*#.*",
        r"#.*?(?=`*[ \t\r]*$)",
    ]
)


@dataclass(frozen=True)
class Block:
    code: str
    start: int
    end: int
    """These two are places in the reply, and take in the fences."""
    is_closed: bool
    has_open_string: bool
    quoted: tuple[range, ...]
    """The places of its strings and comments, in which a fence or a tag is only text."""


def python_blocks(text: str, start: int = 0) -> Iterator[Block]:
    """A block that is never closed counts too: the reply was cut short, and the model should learn of it."""
    while opening := _OPENING.search(text, start):
        yield (block := _block(text, opening))
        start = block.end


def _block(text: str, opening: re.Match[str]) -> Block:
    fence = opening[1]
    closing = rf"^[ \t]*{fence}`*|{fence}[ \t\r]*$"
    parts = re.compile(rf"(?P<quoted>{_QUOTED})|(?P<open>'''|\"\"\")|(?P<closing>{closing})", re.MULTILINE)
    quoted, has_open_string, closed = [], False, None
    for part in parts.finditer(text, opening.end()):
        if part["closing"]:
            closed = part
            break
        has_open_string |= bool(part["open"])
        quoted.append(range(*part.span()))
    code_end, end = closed.span() if closed else (len(text), len(text))
    code = textwrap.dedent(text[opening.end() : code_end])
    return Block(code, opening.start(), end, closed is not None, has_open_string, tuple(quoted))
