"""Lays a first screen out for a terminal, as lines that are wrapped already and as few as it takes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.text import Text

from codemode_harness.report import document as doc
from codemode_harness.report.document import Rows
from codemode_harness.words import printable

MOST_LINES = 35
MOST_COLUMNS = 100
_LINES_AFTER = 2
"""The room that is kept for where the page is and how to see more, so that `--full` begins alike."""
_LINES_TO_RESUME = 1
_NEAR_MISS = 4
_LABEL = 10
_GAP = 2
_ROOM_FOR_A_NAME = 22
_LEAST_ROOM_FOR_A_NAME = 14
_UNBROKEN = re.compile(r"(?:^|(?<=[:;] ))harness (?:(?![,;.] ).)+$|(?:[*✓] )?\S+")
"""A command that ends the text, or else a word with any mark of a key before it."""


class _Density(NamedTuple):
    is_spaced: bool = False
    """Empty lines part the blocks, and a rule stands under the table's heading."""
    runs_on: bool = False
    """The caveats are one paragraph."""
    names_flow: bool = False
    """A name that is too long for its row goes on in place of the label of the row under it."""
    names_clip: bool = False
    """One that is too long for both loses its middle. A narrow terminal would leave too little of it."""


_DENSITIES = (
    _Density(is_spaced=True),
    _Density(),
    _Density(runs_on=True),
    _Density(runs_on=True, names_flow=True),
    _Density(runs_on=True, names_flow=True, names_clip=True),
)


def lines(
    title: str, screen: doc.FirstScreen, after: Sequence[tuple[str, doc.Text]], width: int
) -> list[Text]:
    """The airiest layout that fits, with the labelled lines that come `after` it.

    If none comes near, the screen will scroll whatever is done, so it gets the airiest of all.
    """
    width = min(width, MOST_COLUMNS)
    last = [*_labelled(after, width)]
    room = MOST_LINES - max(len(last), _LINES_AFTER) - _LINES_TO_RESUME
    densities = (one for one in _DENSITIES if width == MOST_COLUMNS or not one.names_clip)
    layouts = [[*_layout(title, screen, width, one)] for one in densities]
    fallback = layouts[-1 if len(layouts[-1]) <= room + _NEAR_MISS else 0]
    return [*next((one for one in layouts if len(one) <= room), fallback), *last]


def _layout(title: str, screen: doc.FirstScreen, width: int, density: _Density) -> Iterator[Text]:
    def prose(texts: Iterable[doc.Text], style: str = "") -> list[Text]:
        return [Text(line, style) for one in texts for line in _wrapped(doc.plain(one), width)]

    space = [Text()] * density.is_spaced
    yield from (*prose([title], "dim"), *space)
    yield from (*prose(screen.headline.findings, "bold"), *prose(screen.headline.grounds), *space)
    if len(screen.table.rows) > 1:
        yield from (*_table(screen.table.rows, width, density), *prose([screen.key], "dim"), *space)
    caveats = [" ".join(screen.caveats)] if density.runs_on else screen.caveats
    label = "Caveats" if len(caveats) < len(screen.caveats) else "Caveat"
    yield from _labelled(doc.labelled(label, caveats), width, "yellow")
    yield from _labelled(screen.facts.lines, width)


def _labelled(facts: Iterable[tuple[str, doc.Text]], width: int, style: str = "dim") -> Iterator[Text]:
    for label, said in facts:
        for place, line in enumerate(_wrapped(doc.plain(said), width - _LABEL)):
            yield Text.assemble((("" if place else label).ljust(_LABEL), style), line)


def _wrapped(text: str, width: int, *, breaks_words: bool = False) -> list[str]:
    """The text in lines. A word that is too long for one stays whole, since it may be meant for copying."""
    words: list[str] = []
    for word in _UNBROKEN.findall(" ".join(printable(text).split())):
        words += chop_cells(word, width) if breaks_words else [word]
    found: list[str] = []
    for word in words:
        if found and cell_len(found[-1]) + 1 + cell_len(word) <= width:
            found[-1] += f" {word}"
        else:
            found.append(word)
    return found


class _Column(NamedTuple):
    """A column of figures. Its heading and each of its cells are lines."""

    heading: list[str]
    cells: list[list[str]]

    @property
    def width(self) -> int:
        return _longest(line for lines in (self.heading, *self.cells) for line in lines)


def _table(rows: Rows, width: int, density: _Density) -> Iterator[Text]:
    """Where names lack room, the headings get taller, then ranges move down, and then the table splits."""
    (_, *names), *figures = zip(*rows, strict=True)

    def room(columns: Iterable[_Column]) -> int:
        return width - sum(one.width + _GAP for one in columns)

    least = _LEAST_ROOM_FOR_A_NAME if density.names_flow else _ROOM_FOR_A_NAME
    for height, wanted in ((2, _longest(names)), (3, least)):
        columns = [_column(title, cells, height) for title, *cells in figures]
        if room(columns) >= wanted:
            break
    else:
        columns = [_column(title, cells, 3, is_stacked=True) for title, *cells in figures]
        # A second line may now be a range, so each row needs its own label.
        density = density._replace(names_flow=False)
    parts: list[list[_Column]] = [[]]
    for column in columns:
        if parts[-1] and room([*parts[-1], column]) < _LEAST_ROOM_FOR_A_NAME:
            parts.append([])
        parts[-1].append(column)
    for place, part in enumerate(parts):
        yield from [Text()] * bool(place)
        yield from _part(names, part, min(_longest(names), max(room(part), _LEAST_ROOM_FOR_A_NAME)), density)


def _column(title: str, cells: Sequence[str], height: int, *, is_stacked: bool = False) -> _Column:
    stacked = [re.split(r" (?=\()", cell) if is_stacked else [cell] for cell in cells]
    width = max(1, _longest(line for lines in stacked for line in lines))
    while len(heading := _heading(title, width)) > height:
        width += 1
    return _Column(heading, stacked)


def _heading(title: str, width: int) -> list[str]:
    return [line.replace("- ", "-") for line in _wrapped(title.replace("-", "- "), width)]


def _part(names: Sequence[str], columns: Sequence[_Column], room: int, density: _Density) -> Iterator[Text]:
    def line(name: str, figures: Iterable[str]) -> str:
        cells = (cell.rjust(one.width + _GAP) for cell, one in zip(figures, columns, strict=True))
        return (name + " " * (room - cell_len(name)) + "".join(cells)).rstrip()

    under = next((name for name in names if name.startswith("  ") and density.names_flow), "")
    corner = _wrapped(under and f"Second lines: {under}", room, breaks_words=True)
    upwards = zip_longest(reversed(corner), *(reversed(one.heading) for one in columns), fillvalue="")
    yield from (Text(line(first, titles), "bold") for first, *titles in reversed([*upwards]))
    if density.is_spaced:
        yield Text("-" * (room + sum(one.width + _GAP for one in columns)), "dim")
    for place, name in enumerate(_names(names, room, density)):
        for words, *figures in zip_longest(name, *(one.cells[place] for one in columns), fillvalue=""):
            yield Text(line(words, figures))


def _names(names: Sequence[str], room: int, density: _Density) -> list[list[str]]:
    """The lines of each row's label."""

    def wrapped(name: str) -> list[str]:
        indent = "  " * name.startswith("  ")
        return [indent + line for line in _wrapped(name, room - len(indent), breaks_words=True)]

    found = [*map(wrapped, names)]
    if not density.names_flow:
        return found
    for place, name in enumerate(names):
        if name.startswith("  "):
            continue
        lines = found[place]
        if density.names_clip and len(lines) > 2:
            end = _wrapped(printable(name)[::-1], room - 1, breaks_words=True)[0][::-1]
            lines = [lines[0], f"…{end}"]
        found[place] = lines
        if names[place + 1 :] and names[place + 1].startswith("  "):
            found[place : place + 2] = lines[:1], lines[1:]
    return found


def _longest(texts: Iterable[str]) -> int:
    return max((cell_len(printable(text)) for text in texts), default=0)
