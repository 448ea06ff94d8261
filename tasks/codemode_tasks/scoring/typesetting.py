"""Turn LaTeX, Markdown and look-alike characters into plain text.

An unknown LaTeX command stays as it is. A general converter drops it, which makes `\\neg 5` a 5.
"""

import html
import re
import unicodedata
from collections.abc import Iterator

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


def spellings(text: str) -> Iterator[str]:
    """What looks like typesetting may be part of a value, so the text is also tried as it is."""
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
