"""How much room a table needs, so that a page can lay it out anew and not cut a figure off."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from rich.cells import cell_len

from codemode_harness.report.tables import Rows

# All in widths of a digit.
_GAP = 1.3
_DOT = 2
_SHORTEST_LABEL = 13
_PHONE = 40


@dataclass(frozen=True)
class Fit:
    whole: float
    """The least width of the table as it is, with no figure wrapped."""
    column: float
    """The least width of a column whose texts wrap between words."""
    keeps_columns: bool
    """A phone has room for its columns, once each row's label has a line of its own."""


def fit(rows: Rows, arms: Container[str], left: int) -> Fit:
    """The first `left` columns hold labels, and the others figures."""
    whole, column = 0.0, 0.0
    for place, (title, *cells) in enumerate(zip(*rows, strict=True)):
        heading = cell_len(title) + _DOT if title in arms else _longest(title.split())
        word = _longest(" ".join(cells).split())
        if place < left:
            whole += max(heading, word, min(_longest(cells), _SHORTEST_LABEL)) + _GAP
        else:
            whole += max(heading, _longest(cells)) + _GAP
            # A heading's letters are smaller, and its dot can stand above it.
            column = max(column, word + 1, 0.8 * _longest(title.split()) + 1)
    return Fit(round(whole, 1), round(column, 1), column * (len(rows[0]) - left) <= _PHONE)


def _longest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)
