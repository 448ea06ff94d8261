"""Prints a document in a terminal, or to a pipe."""

import sys
from collections.abc import Iterable, Sequence

import rich.table
import rich.text
from rich import box
from rich.cells import cell_len
from rich.console import Console

from codemode_harness.report import document as doc
from codemode_harness.report.document import Document, Rows, Text, screen
from codemode_harness.words import printable

_PIPED_WIDTH = 110
_GAP = 2
_STYLES = {"strong": "bold", "em": "italic", "soft": "not bold", "tag": "cyan"}
_UNSPACED = (doc.Facts | doc.Notes, doc.Code)
"""No empty line parts two blocks of one of these kinds."""


def console(*, stderr: bool = False) -> Console:
    """A console with markup off, since names and answers are other people's text."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else _PIPED_WIDTH
    )


def text(content: Text, style: str = "") -> rich.text.Text:
    """The content as text that can't steer the terminal."""
    parts = ((printable(span.text), _STYLES.get(span.style, "")) for span in doc.spans(content))
    return rich.text.Text.assemble(*parts, style=style)


def print_document(document: Document, out: Console | None = None) -> None:
    out, last = out or console(), None
    match document.blocks:
        case [doc.Title() as title, doc.FirstScreen() as first, *rest]:
            _print_first_screen(title.text, first, document._replace(blocks=rest), out)
            return
    for block in doc.linear(document.blocks):
        if last and not any(isinstance(last, kind) and isinstance(block, kind) for kind in _UNSPACED):
            out.print()
        _print_block(block, document, out)
        last = block


def _print_first_screen(title: str, first: doc.FirstScreen, rest: Document, out: Console) -> None:
    """Print a first screen and the rest. If that is only labelled lines, they share the screen."""
    is_all = all(isinstance(block, doc.Facts) for block in rest.blocks)
    after = [line for block in rest.blocks if is_all and isinstance(block, doc.Facts) for line in block.lines]
    for line in screen.lines(title, first, after, out.width):
        out.print(line, soft_wrap=True)
    if not is_all:
        out.print()
        print_document(rest, out)


def _print_block(block: doc.Basic, document: Document, out: Console) -> None:
    match block:
        case doc.Title(title, facts):
            out.print(text(title, "bold"), soft_wrap=True)
            _print_labelled(out, facts)
        case doc.Headline(findings, grounds, tone):
            # The findings come last, where a terminal leaves them in view.
            style = "bold red" if tone == "bad" else "bold"
            for line in (*map(text, filter(None, grounds)), *(text(one, style) for one in findings)):
                out.print(line, soft_wrap=not out.is_terminal)
        case doc.Section(title, blocks) | doc.Subsection(title, blocks):
            out.print(text(title, "bold"))
            print_document(document._replace(blocks=blocks), out)
        case doc.Paragraph(content):
            out.print(text(content), soft_wrap=not out.is_terminal)
        case doc.Facts(lines):
            _print_labelled(out, lines)
        case doc.Notes(items):
            _print_labelled(out, [("Note", item) for item in items], "yellow")
        case doc.Code(code, _, caption):
            if caption:
                out.print(text(f"[{caption}]", "cyan"))
            out.print(text(code), soft_wrap=True)
        case doc.Table(rows) if rows[0][1:] == list(document.arms) and _width(rows) > out.width:
            print_document(Document([doc.Table(part) for part in _row_an_arm(rows, out.width)]), out)
        case doc.Table(rows, left):
            _print_table(out, rows, left)


def _print_labelled(out: Console, lines: Iterable[tuple[str, Text]], style: str = "dim") -> None:
    if not out.is_terminal:
        # Whole lines, so that they can be searched and copied.
        for label, content in lines:
            out.print(text(f"{label:<9} {doc.plain(content)}"), soft_wrap=True)
        return
    grid = rich.table.Table.grid(padding=(0, 1))
    grid.add_column(style=style, min_width=9)
    grid.add_column(overflow="fold")
    for label, content in lines:
        grid.add_row(text(label), text(content))
    out.print(grid)


def _print_table(out: Console, rows: Rows, left: int) -> None:
    heading, *body = rows
    is_tight = _width(rows) + len(heading) - 1 > out.width
    table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=is_tight)
    widths: Sequence[int | None] = [None] * len(heading)
    # Where room is short, headings wrap before figures do.
    if _width(rows, wrapped=True) <= out.width < _width(rows):
        widths = _column_widths(rows, wrapped=True)
    for place, (title, width) in enumerate(zip(heading, widths, strict=True)):
        table.add_column(
            text(title), justify="left" if place < left else "right", overflow="fold", max_width=width
        )
    for row in body:
        table.add_row(*map(text, row))
    out.print(table)


def _row_an_arm(rows: Rows, width: int) -> list[Rows]:
    """A table with a column for each arm, turned on its side, in as many tables as the width takes."""
    labels, *columns = ([cell.strip() for cell in row] for row in rows)
    parts = [[labels]]
    for column in columns:
        if len(parts[-1]) > 1 and _width(_turned([*parts[-1], column]), wrapped=True) > width:
            parts.append([labels])
        parts[-1].append(column)
    return [_turned(part) for part in parts]


def _turned(columns: Rows) -> Rows:
    return [list(row) for row in zip(*columns, strict=True)]


def _width(rows: Rows, *, wrapped: bool = False) -> int:
    return sum(_column_widths(rows, wrapped=wrapped)) + _GAP * (len(rows[0]) - 1)


def _column_widths(rows: Rows, *, wrapped: bool) -> list[int]:
    return [
        max(map(cell_len, "\n".join([*(_in_two_lines(title) if wrapped else [title]), *cells]).split("\n")))
        for title, *cells in _turned(rows)
    ]


def _in_two_lines(title: str) -> tuple[str, ...]:
    words = title.split()
    splits = [(" ".join(words[:place]), " ".join(words[place:])) for place in range(len(words) + 1)]
    return min(splits, key=lambda lines: max(map(cell_len, lines)))
