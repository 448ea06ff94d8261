"""The report as tables for a terminal."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from codemode_harness.report import costs, glossary, grid, tables
from codemode_harness.report.content import Report
from codemode_harness.results import wording
from codemode_harness.words import printable

PIPED_WIDTH = 110
_GAP = 2


def console(*, stderr: bool = False) -> Console:
    """Markup is off, since names and answers are other people's text."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else PIPED_WIDTH
    )


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style=style)


def print_rows(out: Console, rows: tables.Rows, *, left: int = 1) -> None:
    """Where room is short, headings wrap before figures do."""
    heading, *body = rows
    if not body:
        return
    is_tight = _width(rows) + len(heading) - 1 > out.width
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=is_tight)
    widths: Sequence[int | None] = [None] * len(heading)
    if _width(rows, wrapped=True) <= out.width < _width(rows):
        widths = _column_widths(rows, wrapped=True)
    for place, (title, width) in enumerate(zip(heading, widths, strict=True)):
        table.add_column(
            text(title), justify="left" if place < left else "right", overflow="fold", max_width=width
        )
    for row in body:
        table.add_row(*map(text, row))
    out.print()
    out.print(table)


def _column_widths(rows: tables.Rows, *, wrapped: bool) -> list[int]:
    return [
        max(map(cell_len, [*(_in_two_lines(title) if wrapped else [title]), *cells]))
        for title, *cells in zip(*rows, strict=True)
    ]


def _in_two_lines(title: str) -> tuple[str, ...]:
    words = title.split()
    splits = [(" ".join(words[:place]), " ".join(words[place:])) for place in range(len(words) + 1)]
    return min(splits, key=lambda lines: max(map(cell_len, lines)))


def _width(rows: tables.Rows, *, wrapped: bool = False) -> int:
    return sum(_column_widths(rows, wrapped=wrapped)) + _GAP * (len(rows[0]) - 1)


def print_by_arm(out: Console, rows: tables.Rows) -> None:
    """A column an arm or, if that is too wide, a row an arm, in as many tables as it takes."""
    if _width(rows) <= out.width or len(rows) == 1:
        print_rows(out, rows)
        return
    labels, *columns = ([cell.strip() for cell in row] for row in rows)
    parts = [[labels]]
    for column in columns:
        if len(parts[-1]) > 1 and _width(_turned([*parts[-1], column]), wrapped=True) > out.width:
            parts.append([labels])
        parts[-1].append(column)
    for part in parts:
        print_rows(out, _turned(part))


def _turned(columns: tables.Rows) -> tables.Rows:
    return [list(row) for row in zip(*columns, strict=True)]


def print_labelled(out: Console, lines: Iterable[tuple[str, str]], style: str = "") -> None:
    if not out.is_terminal:
        # Whole lines, so that they can be searched and copied.
        for label, content in lines:
            out.print(text(f"{label:<9} {content}"), soft_wrap=True)
        return
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style=style or "dim", min_width=9)
    grid.add_column(overflow="fold")
    for label, content in lines:
        grid.add_row(text(label), text(content))
    out.print(grid)


def print_title(out: Console, title: str, models: Iterable[str]) -> None:
    out.print(text(title, "bold"), soft_wrap=True)
    print_labelled(out, [("Model", model) for model in models])


def print_notes(out: Console, notes: Iterable[str]) -> None:
    print_labelled(out, [("Note", note) for note in notes], "yellow")


def print_ending(out: Console, notes: Iterable[str], *results: str, grounds: Iterable[str] = ()) -> None:
    """The result comes last, where a terminal leaves it in view."""
    print_notes(out, notes)
    out.print()
    for line in (*map(text, grounds), *(text(result, "bold") for result in results)):
        out.print(line, soft_wrap=not out.is_terminal)


def print_brief(report: Report, out: Console, more: str) -> None:
    """All that bears on the decision. `more` says how to see the rest."""
    summary = report.summary
    print_title(out, wording.describe_run(summary), wording.describe_models(summary))
    if summary.tasks:
        print_by_arm(out, tables.side_by_side(summary, splits_tokens=False))
        if len(report.contests) > 1:
            for rows in tables.accuracy_against(report).values():
                print_rows(out, rows)
        print_rows(out, grid.cells(summary))
    out.print()
    _print_findings(
        report, out, [("More", more), *wording.describe_blocks(summary), *wording.describe_risks(summary)], []
    )


def print_report(report: Report, out: Console) -> None:
    summary = report.summary
    print_title(out, wording.describe_run(summary), wording.describe_models(summary))
    if summary.tasks:
        _print_figures(report, out)
    out.print()
    disagreements = [wording.disagreement(one) for one in summary.comparisons]
    _print_findings(report, out, wording.describe_security(summary), disagreements)


def _print_findings(report: Report, out: Console, facts: list[tuple[str, str]], grounds: list[str]) -> None:
    summary = report.summary
    print_labelled(out, [*facts, *(("Control", line) for line in glossary.controls(report))])
    print_labelled(out, [("Cost", line) for line in costs.findings(summary, report.contests)])
    said = [*summary.recommendation.reasons]
    if not said and len(summary.comparisons) == 1 and summary.comparisons[0].verdict:
        said.append(wording.verdict(summary.comparisons[0]))
    headline = summary.recommendation.headline
    print_ending(
        out, summary.warnings, headline, grounds=filter(None, [*grounds, grid.finding(summary), *said])
    )


def _print_figures(report: Report, out: Console) -> None:
    summary = report.summary
    is_duel = len(summary.modes) <= 2
    print_by_arm(out, tables.side_by_side(summary))
    print_rows(out, grid.cells(summary))
    print_rows(out, grid.contrasts(summary))
    for rows in tables.cost_ratios(report.contests):
        print_rows(out, rows)
    if len(next(iter(summary.modes.values())).by_kind) > 1:
        if is_duel:
            print_rows(out, tables.by_kind(summary), left=2)
        else:
            print_by_arm(out, tables.right_by_kind(summary))
    for table in (tables.tokens_by_cause, tables.outcomes, tables.gate_decisions):
        print_by_arm(out, table(summary))
    for comparison in summary.comparisons:
        print_rows(out, tables.phrasings(comparison))
    many = [*tables.ratios_against(summary.comparisons), *tables.accuracy_against(report).values()]
    for rows in map(tables.ratios, summary.comparisons) if is_duel else many:
        print_rows(out, rows)
