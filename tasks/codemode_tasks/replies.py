"""The parts of a model's reply: its fenced Python, its thinking and what it says."""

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

_THINKING_TAGS = ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad", "seed:think")
_CLOSING = {
    **{f"<{name}>": f"</{name}>" for name in _THINKING_TAGS},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
# A tag between backticks is being talked about.
_TAG = re.compile(
    "|".join(rf"(?<!`){re.escape(tag)}|{re.escape(tag)}(?!`)" for tag in (*_CLOSING, *_CLOSING.values())),
    re.IGNORECASE | re.ASCII,
)
_OPENER = re.compile(r"<|◁|\[/?think", re.IGNORECASE)  # Far quicker to rule out than the tags.


@dataclass(frozen=True)
class Block:
    code: str
    start: int
    end: int
    """With `start`, the block's place in the reply, fences included."""
    is_closed: bool
    has_open_string: bool
    quoted: tuple[range, ...]
    """The places of its strings and comments, in which a fence or a tag is only text."""


@dataclass(frozen=True)
class SplitReply:
    said: str
    thinking: str = ""
    is_unfinished: bool = False
    """Whether the reply ends inside its thinking."""


def python_blocks(text: str, start: int = 0) -> Iterator[Block]:
    """The fenced Python blocks. One that was cut short counts too, since the model should learn of it."""
    while opening := _OPENING.search(text, start):
        yield (block := _block(text, opening))
        start = block.end


def split_thinking(reply: str) -> SplitReply:
    """What a reply says, apart from its thinking.

    A tag that is never closed runs to the end. One that is never opened runs from the start, since some chat
    templates write the opening tag themselves.
    """
    if not _OPENER.search(reply):
        return SplitReply(reply)
    said, thinking, start, is_unfinished = "", "", 0, False
    searched, present = 0, {tag.lower() for tag in _TAG.findall(reply)}
    while tag := _next_tag(reply, start, searched):
        closing = _CLOSING.get(tag[0].lower())
        if closing is None:
            said, thinking, start = "", reply[: tag.end()], tag.end()
        elif closing in present and (closed := re.compile(re.escape(closing), re.I).search(reply, tag.end())):
            said += reply[start : tag.start()]
            thinking += reply[tag.start() : closed.end()]
            start = closed.end()
        elif not reply[start : tag.start()].rpartition("\n")[2].strip():
            said += reply[start : tag.start()]
            thinking += reply[tag.start() :]
            start, is_unfinished = len(reply), True
        searched = max(start, tag.end())
    said += reply[start:]
    return SplitReply(said.lstrip() if thinking else said, thinking, is_unfinished)


def without_thinking(reply: str) -> str:
    return split_thinking(reply).said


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


def _next_tag(reply: str, start: int, searched: int) -> re.Match[str] | None:
    """The first tag after `searched` that isn't in a string or comment of the code that follows `start`."""
    blocks = python_blocks(reply, start)
    block = None
    for tag in _TAG.finditer(reply, searched):
        if reply.find("```", start, tag.start()) < 0:
            return tag
        while (block is None or block.end <= tag.start()) and (later := next(blocks, None)):
            block = later
        if not (block and any(tag.start() in span for span in block.quoted)):
            return tag
    return None
