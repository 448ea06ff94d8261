"""`harness review`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from codemode_harness.api import read_one_run, save_page
from codemode_harness.cli.finish import finish, until_terminated
from codemode_harness.errors import RunError, UsageError
from codemode_harness.features.review.dialog import ask_each
from codemode_harness.features.review.items import (
    NO_ANSWER,
    Item,
    Ruling,
    items,
    items_of_any_sheet,
    open_replies,
)
from codemode_harness.features.review.judge_model import JudgeModel
from codemode_harness.features.review.judging import Judging
from codemode_harness.features.review.sheet import read_sheet, write_sheet
from codemode_harness.log.storage import COMPRESSED_NAME, LOG_NAME, LogWriter, Run, log_path, read_run
from codemode_harness.report.document.terminal import console, text
from codemode_harness.results.analysis import summarize
from codemode_harness.results.pairs import planned_pairs
from codemode_harness.results.review.judges import describe_work, judges_of
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.review.sample import further_draw
from codemode_harness.results.review.wording import unit
from codemode_harness.results.wording import why_no_verdict
from codemode_harness.run.folder import locked
from codemode_harness.words import command, counted
from codemode_tasks.redaction import Redactor

_SAVED = "Any replies of the judge are saved, and the same command goes on from there."


def review(
    run: Annotated[Path, typer.Argument(help="A run's folder.", show_default=False)],
    sheet: Annotated[
        bool, typer.Option("--sheet", help="Print what is open as CSV, for someone to fill in `right`.")
    ] = False,
    filled: Annotated[
        Path | None, typer.Option("--from", metavar="SHEET", help="Take the judgements from such a sheet.")
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER/MODEL",
            help="Have a model judge first. You get what it can't settle, and a sample of the rest.",
        ),
    ] = None,
    base_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The judge's server. Its key is JUDGE_MODEL_API_KEY."),
    ] = None,
    more: Annotated[
        bool, typer.Option("--more", help="Double the sample of the judge's labels that you check.")
    ] = False,
) -> None:
    """Each judgement is saved in the run's log at once, so you can stop and come back."""
    if sheet and filled:
        raise UsageError("--sheet writes a sheet, and --from reads one. Give one of them.")
    if filled and (judge or more):
        raise UsageError(
            "--from only reads a sheet. Give --judge or --more when you write one, with --sheet."
        )
    if base_url and judge is None:
        raise UsageError("--base-url names the judge's server. Add --judge PROVIDER/MODEL.")
    found = read_one_run(run)
    if not any(task.is_unkeyed for task in found.header.suite.tasks) and not open_replies(found):
        raise UsageError(
            "Every task of this run has a key and no reply is open, so there is nothing to review."
        )
    if (summary := summarize(found, compares_modes=False)).no_verdict:
        _say(f"This run can't choose an arm however it is judged, since {why_no_verdict(summary)}.")
    if judge is not None or more:
        model = None if judge is None else JudgeModel.named(judge, base_url, found.header)
        _require_an_open_log(run)
        with locked(found.folder):
            if more:
                _draw_more(read_run(run))
            if model:
                _have_judged(read_run(run), model)
        found = read_run(run)
    if sheet:
        pending = _pending(found)
        typer.echo(write_sheet(pending), nl=False)
        _say(f"The sheet has {_counts(found, 'row') or 'no row'}. In `right`, write {_choices(pending)}.")
        return
    _require_an_open_log(run)
    with locked(found.folder):
        _ask_a_person(read_run(run), filled)
    if not _pending(after := read_run(run)):
        finish(found.folder, as_json=False)
    save_page(found.folder, _say)
    for was, now in zip(found.model_review.batches, after.model_review.batches, strict=False):
        if now.is_set_aside and not was.is_set_aside:
            _say(f"You overruled {now.judge} so often that its labels are set aside.")
    _say(f"Still to judge: {_counts(after)}. To go on: {command('review', run)}")


def _require_an_open_log(run: Path) -> None:
    if (name := log_path(run).name) != LOG_NAME:
        fix = "Unpack it with gunzip" if name == COMPRESSED_NAME else f"Put it in a folder, as {LOG_NAME}"
        raise UsageError(f"Judgements can't be added to {log_path(run)}. {fix}.")


def _have_judged(run: Run, model: JudgeModel) -> None:
    judging = Judging(run, model, _say)
    if not judging.items:
        _say(f"Nothing is left for {model.name} to judge.")
        return
    _say(judging.announcement())
    out, columns = console(stderr=True), (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    try:
        with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as bar:
            task = bar.add_task("", total=len(judging.items))
            asyncio.run(until_terminated(judging.run(lambda: bar.advance(task))))
    except RunError as error:
        raise RunError(f"{error}\n{_SAVED}") from None
    except (KeyboardInterrupt, asyncio.CancelledError):
        _say(_SAVED)
        raise typer.Exit(130) from None
    judged = read_run(run.folder)
    work = next(one for one in judges_of(judged) if one.model == model.name)
    _say(describe_work(work, unit(run.header)))
    _say(f"For a person to judge: {_counts(judged) or 'nothing'}.")


def _draw_more(run: Run) -> None:
    batches = run.model_review.batches
    if not all(batch.is_checked for batch in batches):
        _say("The sample isn't judged yet, so no more is drawn.")
    elif (draw := further_draw(run.header, batches)).drawn:
        LogWriter(run.folder, Redactor()).write(draw)
    else:
        raise UsageError("Nothing in this run is model-labelled, so there is no more to check. Drop --more.")


def _ask_a_person(run: Run, filled: Path | None) -> None:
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


def _counts(run: Run, asked_as: str = "question") -> str:
    """What a person is yet to judge, as the report counts it. Repeats and further arms change the asking."""
    pairs = len(review_queue(run.header, planned_pairs(run)).pending)
    asked, replies = (sum(item.is_pending for item in some) for some in (items(run), open_replies(run)))
    of_pairs = counted(pairs, unit(run.header)) + f" (as {counted(asked, asked_as)})" * (asked != pairs)
    return " and ".join([of_pairs] * bool(asked) + [counted(replies, "open reply")] * bool(replies))


def _choices(pending: list[Item]) -> str:
    replies = sum(bool(item.expected) for item in pending)
    if 0 < replies < len(pending):
        return "a, b, both or neither; in a row with an `expected` answer, write yes or no"
    return "yes if the reply gives the expected answer, or else no" if replies else "a, b, both or neither"


def _say(content: str) -> None:
    console(stderr=True).print(text(content), soft_wrap=True)
