"""The document model: the blocks that every report is made of, which terminal, markdown and html render.

Blocks hold raw text, since each renderer escapes it in its own way. A block with nothing in it is left out.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

# Backticks within a word are part of somebody's name.
_QUOTED_OR_FLAG = re.compile(r"((?<![\w`])`(?:[\w.:-]+|harness [\w ,:-]+)`(?![\w`])|\(--[a-z-]{1,24}\))")

Tone = Literal["plain", "good", "doubt", "bad"]
Style = Literal["", "strong", "em", "soft", "code", "quoted", "flag", "tag", "arm", "success"] | Tone
Rows = list[list[str]]
"""A table's text, with its heading first. A row that starts with two spaces details the one above it."""


@dataclass(frozen=True)
class Span:
    """Some words within a text that have a style or a link. A tone makes them a badge."""

    text: str
    style: Style = ""
    link: str = ""


Text = str | Sequence[str | Span]
"""In a headline, a paragraph, facts or notes, a string is `prose`. Give other people's text as a span."""


class Title(NamedTuple):
    """What a report is about. On a page, `links` come before those to its sections."""

    text: str
    facts: Sequence[tuple[str, str]] = ()
    links: Text = ""


class Headline(NamedTuple):
    """A report's findings, the chief one first, and the sentences that support them."""

    findings: Sequence[Text]
    grounds: Sequence[Text] = ()
    tone: Tone = "plain"


class Section(NamedTuple):
    """A chapter. A page's menu links to it if it has an anchor."""

    title: str
    blocks: Sequence["Block"]
    anchor: str = ""
    short_title: str = ""


class Subsection(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    anchor: str = ""


class Paragraph(NamedTuple):
    text: Text
    style: Literal["", "soft", "small", "soft small", "key", "names"] = ""
    anchor: str = ""


class Facts(NamedTuple):
    """Lines that each have a label."""

    lines: Sequence[tuple[str, Text]]
    style: Literal["", "small"] = ""


class Notes(NamedTuple):
    items: Sequence[Text]
    style: Literal["", "caveats", "numbered"] = ""
    anchors: Sequence[str] = ()


class Code(NamedTuple):
    """Text that is shown exactly as it is."""

    text: str
    language: Literal["", "sh"] = ""
    caption: str = ""
    anchor: str = ""


class Table(NamedTuple):
    """A table of figures, whose first `left` columns are labels."""

    rows: Rows
    left: int = 1
    arms: Sequence[str] = ()
    """For each row under the heading, the label of its arm or "". A page gives the row that arm's mark."""


class Entry(NamedTuple):
    """A row of a listing. A page shows `title` in place of `name`, and unfolds it to show `details`."""

    name: str
    title: Text
    cells: Sequence[Text]
    under_cells: Sequence[str] = ()
    group: str = ""
    details: Sequence["Block"] = ()
    is_open: bool = False


class Listing(NamedTuple):
    """A table of words. In any layout but the simple one, each entry's name is its anchor."""

    heading: Sequence[str]
    entries: Sequence[Entry]
    layout: Literal["simple", "matrix", "settings", "ranking", "threats"] = "simple"


class Card(NamedTuple):
    title: str
    figure: str = ""
    text: str = ""
    note: str = ""


class Cards(NamedTuple):
    cards: Sequence[Card]


class Figure(NamedTuple):
    """Charts, each an `svg` element from charts/canvas.py, and the blocks that say the same in text."""

    title: str
    note: str = ""
    charts: Sequence[str] = ()
    blocks: Sequence["Block"] = ()
    anchor: str = ""


class Folded(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


class Columns(NamedTuple):
    """Blocks that stand side by side where a page has room."""

    columns: Sequence[Sequence["Block"]]


class Embedded(NamedTuple):
    """What only a page can show: templates/NAME.html, given `content`, with any NAME.css and NAME.js."""

    name: str
    content: object


class FirstScreen(NamedTuple):
    """All that a reader needs in order to decide. It follows a report's title, and fits one screen."""

    headline: Headline
    table: Table
    key: str
    picture: Figure | None
    caveats: Sequence[str]
    facts: Facts
    folds: Sequence["Block"] = ()
    """What a page keeps one click away."""


Basic = Title | Headline | Section | Subsection | Paragraph | Facts | Notes | Code | Table
Block = Basic | Listing | Cards | Figure | Folded | Columns | Embedded | FirstScreen


class Document(NamedTuple):
    blocks: Sequence[Block]
    name: str = ""
    """What a browser's tab calls it."""
    arms: Sequence[str] = ()
    """What it compares. Each has a colour on a page, and a terminal may turn a table of them on its side."""


def labelled(label: str, lines: Iterable[str]) -> list[tuple[str, str]]:
    return [(label, line) for line in lines]


def marked(own_words: str) -> list[Span]:
    """The harness's own words, with *emphasis* and `code` as spans. Never give it other people's text."""
    styles: dict[str, Style] = {"*": "em", "`": "code"}
    pieces = re.split(r"(\*.+?\*|`.+?`)", own_words)
    return [Span(one[1:-1], styles[one[0]]) if place % 2 else Span(one) for place, one in enumerate(pieces)]


def spans(text: Text) -> list[Span]:
    return [Span(one) if isinstance(one, str) else one for one in ([text] if isinstance(text, str) else text)]


def prose(text: Text) -> Iterator[Span]:
    """The spans, with one for each name or command that a string has in backticks, and for each (--flag)."""
    for part in [text] if isinstance(text, str) else text:
        if isinstance(part, Span):
            yield part
            continue
        for place, piece in enumerate(_QUOTED_OR_FLAG.split(part)):
            if place % 2:
                yield Span(piece[1:-1], "quoted") if piece[0] == "`" else Span(piece, "flag")
            else:
                yield Span(piece)


def plain(text: Text) -> str:
    return "".join(span.text for span in spans(text))


def linear(blocks: Iterable[Block]) -> Iterator[Basic]:
    """The blocks as one column of text, for a form that has no layout, pictures or scripts."""
    for block in blocks:
        match block:
            case Columns(columns):
                yield from linear(one for column in columns for one in column)
            case FirstScreen(headline, table, key, _, caveats, facts):
                said = Facts([*labelled("Caveat", caveats), *facts.lines])
                yield from linear([headline, table, Paragraph(key), said])
            case Figure() | Folded():
                yield from linear(block.blocks)
            case Cards(cards):
                yield Facts([(title, " ".join(filter(None, said))) for title, *said in cards])
            case Listing(heading, entries):
                rows = [list(heading)]
                for entry in entries:
                    # One cell holds both lines, so that a name which wraps doesn't part them.
                    cells = zip_longest(map(plain, entry.cells), entry.under_cells)
                    rows.append([entry.name, *("\n".join(filter(None, lines)) for lines in cells)])
                yield from linear([Table(rows, left=len(heading))])
            case Embedded() | Table([_]) | Paragraph("") | Facts([]) | Notes([]) | Headline([], []):
                pass
            case _:
                yield block
