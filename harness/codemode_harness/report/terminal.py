"""The report as tables for a terminal."""

import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from codemode_harness.report import tables, wording
from codemode_harness.summary import Summary

PIPED_WIDTH = 110


def console(*, stderr: bool = False) -> Console:
    """Markup is off, since names and answers are other people's text."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else PIPED_WIDTH
    )


def text(content: str, style: str = "") -> Text:
    return Text(wording.printable(content), style=style)


def print_rows(out: Console, rows: tables.Rows, *, left: int = 1) -> None:
    heading, *body = rows
    if not body:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, title in enumerate(heading):
        table.add_column(text(title), justify="left" if place < left else "right", overflow="fold")
    for row in body:
        table.add_row(*map(text, row))
    out.print()
    out.print(table)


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


def print_summary(summary: Summary, out: Console) -> None:
    models: dict[str, list[str]] = {}
    for label, arm in summary.modes.items():
        models.setdefault(wording.describe_model(arm), []).append(label)
    out.print(text(wording.describe_run(summary), "bold"), soft_wrap=True)
    for model, labels in models.items():
        print_labelled(out, [("Model", model if len(models) == 1 else f"{', '.join(labels)}: {model}")])
    if summary.tasks:
        print_rows(out, tables.side_by_side(summary))
        if len(next(iter(summary.modes.values())).by_kind) > 1:
            print_rows(out, tables.by_kind(summary), left=2)
        for comparison in summary.comparisons:
            print_rows(out, tables.ratios(comparison))
            print_rows(out, tables.phrasings(comparison))
        print_rows(out, tables.tokens_by_cause(summary))
        print_rows(out, tables.outcomes(summary))
        print_rows(out, tables.gate_decisions(summary))
    out.print()
    print_labelled(out, wording.describe_security(summary))
    print_labelled(out, [("Note", warning) for warning in summary.warnings], "yellow")
    for comparison in summary.comparisons:
        out.print()
        said = " ".join([wording.verdict(comparison), *wording.qualifications(comparison, summary)])
        out.print(text(said, "bold"), soft_wrap=not out.is_terminal)
        a, b = comparison.a, comparison.b
        alone = f"Tasks that only {a} got right: {comparison.only_a}; only {b}: {comparison.only_b}"
        out.print(
            text(f"{alone} (McNemar p = {wording.p_value(comparison.mcnemar_p)}).", "dim"), soft_wrap=True
        )
