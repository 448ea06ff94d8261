"""Writes a document as one offline page. templates/document.html has each block's markup."""

import base64
import hashlib
import html
import re
from collections.abc import Container, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer
from rich.cells import cell_len

from codemode_harness.report import palette
from codemode_harness.report.document import (
    Block,
    Columns,
    Document,
    Figure,
    Folded,
    Subsection,
    Table,
    prose,
    spans,
)
from codemode_harness.words import printable

_LEXER = PythonLexer(stripnl=False, ensurenl=False)
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)
_RANGE = re.compile(r"(.+?) (\([^()]*\))", re.S)
# All in widths of a digit.
_GAP = 1.3
_WIDER_THAN_A_DIGIT = dict.fromkeys(" (),./-", -0.35) | dict.fromkeys("%+~", 0.5)
_DOT = 2
_SMALL = 0.75
"""A character of a closing bracket."""
_SHORTEST_LABEL = 13
_PHONE = 40


def to_html(document: Document) -> str:
    return _template().render(document=document).lstrip()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("codemode_harness.report"),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "palette": palette,
        "fit": _fit,
        "widest": _widest,
        "asides": _asides,
        "spans": spans,
        "prose": prose,
    }
    environment.filters |= {"body": _body, "parted": _parted, "python": _python, "sha256": _sha256}
    environment.tests["a"] = lambda block, kind: type(block).__name__ == kind
    return environment.get_template("document.html")


def _visible(value: object) -> object:
    """The value, with an escape for each character that reorders text or can't be encoded."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _body(text: str) -> Markup:
    """The text for between tags, and never for an attribute. Quotes stay, since JSON has so many."""
    return Markup(html.escape(printable(text), quote=False))


def _parted(cell: str) -> tuple[str, str]:
    """A cell's figure or name, and any closing bracket, which a page sets in quieter type."""
    return (found[1], found[2]) if (found := _RANGE.fullmatch(cell)) else (cell, "")


def _asides(table: Table) -> list[int]:
    """The longest closing bracket in each column of a table of arms. Their figures line up before it."""
    columns = zip(*table.rows[1:], strict=True)
    return [_longest(_parted(cell)[1] for cell in column) if table.arms else 0 for column in columns]


@lru_cache(maxsize=4096)
def _python(code: str) -> Markup:
    return Markup(highlight(printable(code), _LEXER, _FORMATTER).rstrip("\n"))


def _sha256(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


class _Fit(NamedTuple):
    """How much room a table needs, so that a page can lay it out anew and not cut a figure off."""

    whole: float
    """The least width of the table as it is, with no figure wrapped."""
    column: float
    """The least width of a column whose texts wrap between words."""
    keeps_columns: bool
    """Whether a phone has room for its columns, once each row's label has a line of its own."""


def _fit(table: Table, arms: Container[str]) -> _Fit:
    whole, column, asides = 0.0, 0.0, _asides(table)
    for place, (title, *cells) in enumerate(zip(*table.rows, strict=True)):
        heading = cell_len(title) + _DOT if title in arms else _longest(title.split())
        word = max(map(_in_digits, " ".join(cells).split()), default=0)
        if place < table.left:
            whole += max(heading, word, min(_longest(cells), _SHORTEST_LABEL)) + _GAP
        else:
            figure = max(_in_digits(_parted(cell)[0] if asides[place] else cell) for cell in cells)
            aside = asides[place] and _SMALL * asides[place] + _GAP
            whole += max(heading, figure + aside) + _GAP
            # A heading's letters are smaller, and its dot can stand above it.
            column = max(column, word + 1, 0.8 * _longest(re.split(r"\s|(?<=-)", title)) + 1)
    return _Fit(round(whole, 1), round(column, 1), column * (len(table.rows[0]) - table.left) <= _PHONE)


def _widest(blocks: Iterable[Block], arms: Container[str]) -> float:
    """The least width in which every table among these blocks, folded or not, keeps its columns."""
    widths = [0.0]
    for block in blocks:
        match block:
            case Table([_, _, *_]):
                widths.append(_fit(block, arms).whole)
            case Figure() | Folded() | Subsection():
                widths.append(_widest(block.blocks, arms))
            case Columns(columns):
                widths += (_widest(column, arms) for column in columns)
    return max(widths)


def _in_digits(figure: str) -> float:
    return cell_len(figure) + sum(_WIDER_THAN_A_DIGIT.get(character, 0) for character in figure)


def _longest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)
