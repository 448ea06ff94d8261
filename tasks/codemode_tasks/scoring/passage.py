"""Finds the part of a reply that gives its answer, and makes plain text of its LaTeX and Markdown.

An unknown LaTeX command stays as it is. A general converter drops it, which makes `\neg 5` a 5.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

_MARKER = re.compile(
    r"(?m)(?:\bANSWER|(?i:\bfinal[ _]answer|^[\W_]{0,8}answer))[*_ ]{0,4}(?:[:\uff1a]|(?<= )[-\u2013=](?= ))"
    r"[*_]{0,4}"
    r"|(?i:^[#* ]{1,8}(?:final )?answer[* ]{0,4}$|<answer>)"
)
_FENCE_LINE = re.compile(r"(?m)^[ \t]*```\w*[ \t]*$\n?|```\w*$|^[ \t]*(?:\$\$|\\\[|\\\])[ \t]*$\n?")
_RESPONSE_TAG = re.compile(r"(?i)</answer>|</?response>")
_TITLE = re.compile(r"(?i)^[#* ]{1,8}(?:final )?(?:results?|conclusion|summary)[:* ]{0,4}\n\s*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z*\d])|\n+")
_ANNOUNCED = re.compile(r"(?i)\b(?:the|my) (?:final |correct )?answer (?:is|would be)\b:?|(?=\\boxed\{)")
_CONCLUDING = re.compile(
    r"(?i)\W*(?:so|therefore|thus|hence|in total|in all|altogether|that makes|that gives)\b"
)
_SECOND_THOUGHT = re.compile(r"(?i)(?:at first|initially|I (?:first|initially) )[^\n]{1,200}?, but ")
BULLET = re.compile(r"^\s*(?:[-*•+]|\d{1,4}[.)])\s+")
CONTEXT = 1000
"""How many characters on each side of an answer are read for words that take it back."""

_SYMBOLS = {
    "times": " * ", "cdot": " * ", "approx": " ≈ ", "sim": " ~ ", "pm": " ± ", "neq": " ≠ ", "ne": " ≠ ",
    "ge": " ≥ ", "geq": " ≥ ", "le": " ≤ ", "leq": " ≤ ", "gt": " > ", "lt": " < ",
    "euro": "€", "pounds": "£", "quad": " ", "qquad": " ", "left": "", "right": "", "displaystyle": "",
}  # fmt: skip
_FRAME = re.compile(r"\\(?:boxed|fbox|text(?:bf|it|tt|rm)?|math(?:bf|rm|it|tt)|mbox|emph)\s?\{([^{}]*)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}")
_DEEPEST_FRAME = 4
_LOOKALIKES = str.maketrans(
    {"\u2212": "-", "\u2010": "-", "\u2011": "-", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
    | {"\u2044": "/", "\xd7": "*", "\u200b": "", "\ufeff": "", "\u2705": ""}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


@dataclass(frozen=True)
class Passage:
    before: str
    text: str
    """The reply from the answer's start to its end."""
    marked: bool
    """Whether the reply itself says that this is its answer."""


def holds_code(reply: str) -> bool:
    block = reply.split("```", 2)[1] if "```" in reply else ""
    return not block.startswith(("json", "markdown")) and re.search(r"\w\(", block) is not None


def marked_passage(reply: str) -> Passage | None:
    """What follows the last `ANSWER:`."""
    markers = list(_MARKER.finditer(reply))
    if not markers:
        return None
    start, end = markers[-1].span()
    return Passage(reply[max(0, start - CONTEXT) : start], unfenced(reply[end:]), marked=True)


def up_to_its_answer(reply: str) -> str:
    """The reply without the lines that follow its last `ANSWER:` and the value."""
    markers = list(_MARKER.finditer(reply))
    value = re.compile(r"\s*.*").match(reply, markers[-1].end()) if markers else None
    return reply[: value.end()] if value else reply


def conclusion(reply: str) -> Passage | None:
    """Where a reply with no `ANSWER:` stops working things out and gives its result, if it says so."""
    tail = reply[-2 * CONTEXT :]
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(tail))]
    if announced := list(_ANNOUNCED.finditer(tail)):
        opening = max(start for start in starts if start <= announced[-1].start())
        return Passage(tail[:opening], tail[opening:], marked=False)
    for start in reversed(starts[1:]):
        if _CONCLUDING.match(tail, start):
            return Passage(tail[:start], tail[start:], marked=False)
    if second_thought := _SECOND_THOUGHT.match(tail, starts[-1]):
        return Passage("", tail[second_thought.end() :], marked=False)
    if tail.count("**") == 2 and (start := max(one for one in starts if one <= tail.index("**"))):
        return Passage(tail[:start], tail[start:], marked=False)
    return None


def unfenced(text: str) -> str:
    return _TITLE.sub("", _RESPONSE_TAG.sub("", _FENCE_LINE.sub("", text)).strip())


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip(" *_#\t")]


def spellings(text: str) -> Iterator[str]:
    """The text made plain, and also as it is, since what looks like typesetting may be part of a value."""
    plain = untypeset(text) if len(text) < 10**6 else text
    yield plain
    if plain != text and not re.search(r"~~|\\|[^\x00-\x7f]|\*\*", text):
        yield text


def untypeset(text: str) -> str:
    if "\\" in text or "{" in text:
        text = _without_latex(text)
    if not text.isascii():
        # Normalising alone would run 10² together as 102, and 2½ as 21/2.
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: "^" + power[0].translate(_RAISED), text)
        text = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)).translate(_LOOKALIKES)
    text = re.sub(r"~~[^~\n]{1,200}~~|</?(?:b|i|p|em|strong|code)>|<\|\w+\|>|</s>", "", text)
    text = re.sub(r"^dict_(?:keys|values)\((\[.*\])\)", r"\1", text)  # As Python prints them.
    text = re.sub(r"\[([^\[\]\n]{1,200})\]\((?:https?://|mailto:)[^\s()]{1,500}\)", r"\1", text)
    text = re.sub(r"&(?:amp|nbsp|quot|#39);", lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"\$\$?(?=[^$\n]*\d)([-\d.,%/^* ]{1,60})\$\$?(?!\d)", r"\1", text) if "$" in text else text
    return re.sub(r"\*\*|`", "", text)


def _without_latex(text: str) -> str:
    text = re.sub(r"\^\{(-?\d+)\}", r"^\1", text.replace("{,}", ",").replace("{.}", "."))
    text = _FRACTION.sub(r" \1/\2", text).replace("- ", "-") if _FRACTION.search(text) else text
    for _ in range(_DEEPEST_FRAME):
        text = _FRAME.sub(r"\1", text)
    text = re.sub(r"\\([a-z]+)", lambda command: _SYMBOLS.get(command[1], command[0]), text)
    text = re.sub(r"\\[()\[\]!]", "", re.sub(r"\\[,;: ]", " ", text))
    return re.sub(r"\\([$%&#_*{}])", r"\1", text)
