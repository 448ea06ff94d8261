"""`harness review`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.api import read_one_run, save_page
from codemode_harness.cli.finish import finish
from codemode_harness.errors import UsageError
from codemode_harness.features.review.dialog import ask_each
from codemode_harness.features.review.items import (
    NO_ANSWER,
    Item,
    Ruling,
    items,
    items_of_any_sheet,
    open_replies,
)
from codemode_harness.features.review.sheet import read_sheet, write_sheet
from codemode_harness.log.storage import COMPRESSED_NAME, LOG_NAME, LogWriter, Run, log_path, read_run
from codemode_harness.report.document.terminal import console, text
from codemode_harness.run.folder import locked
from codemode_harness.words import command, counted
from codemode_tasks.redaction import Redactor


def review(
    run: Annotated[Path, typer.Argument(help="A run's folder.", show_default=False)],
    sheet: Annotated[
        bool, typer.Option("--sheet", help="Print what is open as CSV, for someone to fill in `right`.")
    ] = False,
    filled: Annotated[
        Path | None, typer.Option("--from", metavar="SHEET", help="Take the judgements from such a sheet.")
    ] = None,
) -> None:
    """Each judgement is saved in the run's log at once, so you can stop and come back."""
    if sheet and filled:
        raise UsageError("--sheet writes a sheet, and --from reads one. Give one of them.")
    found = read_one_run(run)
    if not any(task.is_unkeyed for task in found.header.suite.tasks) and not open_replies(found):
        raise UsageError(
            "Every task of this run has a key and no reply is open, so there is nothing to review."
        )
    if sheet:
        pending = _pending(found)
        typer.echo(write_sheet(pending), nl=False)
        _say(f"The sheet has {counted(len(pending), 'row')}. In `right`, write {_choices(pending)}.")
        return
    if (name := log_path(run).name) != LOG_NAME:
        fix = "Unpack it with gunzip" if name == COMPRESSED_NAME else f"Put it in a folder, as {LOG_NAME}"
        raise UsageError(f"Judgements can't be added to {log_path(run)}. {fix}.")
    with locked(found.folder):
        _judge(read_run(run), filled)
    if not (left := _pending(read_run(run))):
        finish(found.folder, as_json=False)
    save_page(found.folder, _say)
    _say(f"Still to judge: {_counts(left)}. To go on: {command('review', run)}")


def _judge(run: Run, filled: Path | None) -> None:
    log = LogWriter(run.folder, Redactor())

    def save(item: Item, ruling: Ruling) -> None:
        for judgement in item.judgements(ruling):
            log.write(judgement)
        if item.meant_by(ruling) != ruling:
            _say(f"In {item.id}, a and b are the same answer, so both count as right.")
        for name, side in (("a", item.a), ("b", item.b)):
            if ruling in (name, "both") and side.answer == NO_ANSWER and not side.judged:
                _say(f"In {item.id}, {name} ended with no answer, so it stays wrong.")

    if filled is None:
        ask_each(_pending(run), save, console())
        return
    every = [*items_of_any_sheet(run), *open_replies(run)]
    rulings = read_sheet(filled, every)
    new = [item for item in every if item.id in rulings and not item.is_ruled(rulings[item.id])]
    for item in new:
        save(item, rulings[item.id])
    changed = sum(not item.is_pending for item in new)
    _say(
        f"Saved {counted(len(new), 'judgement')}"
        + (f", {changed} in place of earlier ones." if changed else ".")
    )


def _pending(run: Run) -> list[Item]:
    return [item for item in (*items(run), *open_replies(run)) if item.is_pending]


def _counts(pending: list[Item]) -> str:
    kinds = Counter("open reply" if item.expected else "pair" for item in pending)
    return " and ".join(counted(count, kind) for kind, count in kinds.items())


def _choices(pending: list[Item]) -> str:
    replies = sum(bool(item.expected) for item in pending)
    if 0 < replies < len(pending):
        return "a, b, both or neither; in a row with an `expected` answer, write yes or no"
    return "yes if the reply gives the expected answer, or else no" if replies else "a, b, both or neither"


def _say(content: str) -> None:
    console(stderr=True).print(text(content), soft_wrap=True)
