"""What a reviewer is asked: two answers to a question, or one beside its key, with no arm named."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal, get_args

from codemode_harness.episode.user import as_heard
from codemode_harness.log.format import Episode, Judgement, TaskRecord
from codemode_harness.log.storage import Run
from codemode_harness.report.transcripts import expected
from codemode_harness.results.pairs import (
    Pair,
    are_alike,
    awaits_a_person,
    exchanges,
    has_answer,
    is_prose,
    planned_pairs,
    writes,
)
from codemode_harness.results.rescore import rescore
from codemode_harness.results.review.queue import Camp, camps, lot, review_queue
from codemode_harness.runtime.gate.calls import Call
from codemode_tasks.replies import without_thinking
from codemode_tasks.scoring import given_answer, score
from codemode_tasks.suites.suite import Task

Ruling = Literal["a", "b", "both", "neither"]
_RULINGS: tuple[Ruling, ...] = get_args(Ruling)
NO_ANSWER = "(no answer)"
_NO_WORDS = "(no words)"


@dataclass
class Side:
    """One answer as the reviewer sees it."""

    answer: str
    """Of a conversation, the whole dialogue, with each write in its place."""
    writes: str
    shown: Episode | None
    judged: Camp = field(default_factory=list)
    """The episodes that a ruling on it covers, but none of an arm that failed, which is wrong anyway."""

    @property
    def appearance(self) -> tuple[str, str]:
        return self.answer, self.writes


@dataclass(frozen=True)
class Item:
    """One question to the reviewer, on two answers or on an open reply."""

    id: str
    task: TaskRecord
    a: Side
    b: Side
    expected: str = ""
    """The key, if this is an open reply. The reply is then `a`, and `b` is empty."""

    @property
    def is_pending(self) -> bool:
        episodes = (*self.a.judged, *self.b.judged)
        return any(awaits_a_person(one) or one.form_miss == "other_form" for one in episodes)

    @property
    def brief(self) -> str | None:
        """What the model that played the user went by."""
        if self.task.user or not any(side.shown and side.shown.user_usage for side in (self.a, self.b)):
            return self.task.user
        turns = json.dumps(self.task.turns, ensure_ascii=False)
        return f"In another conversation on this matter, they wrote {turns}"

    @property
    def asked(self) -> str:
        return self.task.question + (f"\n(The user's brief: {self.brief})" if self.brief else "")

    @property
    def spellings(self) -> dict[str, Ruling]:
        """The ruling that each word a reviewer may write stands for."""
        if self.expected:
            return {"yes": "a", "y": "a", "a": "a", "no": "neither", "n": "neither", "neither": "neither"}
        return {ruling: ruling for ruling in _RULINGS}

    def meant_by(self, ruling: Ruling) -> Ruling:
        """The ruling, or "both" if the sides are one answer, so that a slip can't set the arms apart."""
        a, b = self.a, self.b
        is_one_answer = a.judged and b.judged and a.appearance == b.appearance
        if ruling in ("a", "b") and is_one_answer and are_alike(a.judged[0], b.judged[0], self.task):
            return "both"
        return ruling

    def judgements(self, ruling: Ruling) -> list[Judgement]:
        meant = self.meant_by(ruling)
        return [
            Judgement(
                arm=one.arm,
                task=one.task,
                repeat=one.repeat,
                phrasing=one.phrasing,
                right=meant in (name, "both"),
            )
            for name, side in (("a", self.a), ("b", self.b))
            for one in side.judged
        ]

    def is_ruled(self, ruling: Ruling) -> bool:
        """Whether the log holds this ruling already, as a person's."""
        episodes = (*self.a.judged, *self.b.judged)
        outcomes = [None if one.is_model_labelled else one.outcome for one in episodes]
        ruled = ["correct" if one.right else "wrong_answer" for one in self.judgements(ruling)]
        return not self.is_pending and outcomes == ruled


def items(run: Run) -> list[Item]:
    """The pairs to review, in a shuffled order. Repeats of a task that would look the same are one item."""
    return items_of(run, review_queue(run.header, planned_pairs(run)).pairs)


def items_of_any_sheet(run: Run) -> list[Item]:
    """The items, and the spot checks that a sheet from before the run grew may still hold."""
    queue = review_queue(run.header, planned_pairs(run))
    former = (item for pair in reversed(queue.passed_over) for item in items_of(run, [pair]))
    return list({item.id: item for item in (*former, *items_of(run, queue.pairs))}.values())


def open_replies(run: Run) -> list[Item]:
    """The replies that the scorer left open, even if judged since. They are shuffled, and equal ones merged.

    Those that only `report --rescore` finds open are among them, or nothing could settle that report.
    """
    tasks = {task.id: task for task in run.header.suite.tasks if task.answer is not None}
    found: dict[str, Item] = {}
    for logged, anew in zip(run.episodes, rescore(run).episodes, strict=True):
        episode = logged if logged.form_miss == "other_form" else anew
        if episode.task in tasks and (episode.form_miss == "other_form" or episode.key in run.judged):
            task = tasks[episode.task]
            shown = _shown(episode, task)
            name = "r-" + lot(run.header, task.id, shown)[:10]
            item = Item(name, task, Side(shown, "", episode), Side("", "", None), _key(task))
            found.setdefault(name, item).a.judged.append(episode)
    return [found[name] for name in sorted(found)]


def items_of(run: Run, pairs: Iterable[Pair]) -> list[Item]:
    found: dict[str, Item] = {}
    for pair in pairs:
        for sides in _sides(pair):
            a, b = sorted(sides, key=lambda side: lot(run.header, pair.task.id, side.appearance))
            # It starts with a letter, so that no spreadsheet takes it for a number.
            name = "p-" + lot(run.header, pair.task.id, a.appearance, b.appearance)[:10]
            if known := found.get(name):
                known.a.judged += a.judged
                known.b.judged += b.judged
            else:
                found[name] = Item(name, pair.task, a, b)
    return [found[name] for name in sorted(found)]


def _sides(pair: Pair) -> Iterator[tuple[Side, Side]]:
    found = camps(pair)
    failed = [one for one in pair.episodes.values() if pair.finished(one.arm) and not has_answer(one)]
    if len(found) == 1 and not failed:
        found = [camp for camp in (found[0][:1], found[0][1:]) if camp]
        in_full = False
    else:
        # Answers that read the same differ in what surrounds them, such as an admission of failure.
        in_full = len({_side(camp[0], pair.task, in_full=False).appearance for camp in found}) < len(found)
    sides = [_side(camp[0], pair.task, camp, in_full=in_full) for camp in found]
    spare = next(iter(failed), found[0][0] if len(found) > 1 else None)
    for a, b in zip_longest(sides[::2], sides[1::2]):
        yield a, b or (_side(spare, pair.task, in_full=in_full) if spare else Side(NO_ANSWER, "", None))


def _side(shown: Episode, task: TaskRecord, judged: Camp | None = None, *, in_full: bool) -> Side:
    said = shown.reply if in_full else shown.answer
    if is_prose(shown, task):
        said = _dialogue(shown, task) if shown.turns else as_heard(shown.reply or "")
    answer = (said or _NO_WORDS) if has_answer(shown) else NO_ANSWER
    return Side(answer, "\n".join(_written(shown.calls)), shown, [*(judged or [])])


def _dialogue(episode: Episode, task: TaskRecord) -> str:
    """A conversation as its user heard it. Only a speaker starts a line, so no text can pass for a turn."""
    lines = []
    for turn in exchanges(episode, task):
        lines += [("User", turn.said), *(("Write", one) for one in _written(turn.calls))]
        if turn.reply is not None:
            lines.append(("Agent", as_heard(turn.reply) or _NO_WORDS))
    return "\n".join(f"{speaker}: " + "\n    ".join(said.splitlines()) for speaker, said in lines)


def _written(calls: Iterable[Call]) -> Iterator[str]:
    return (
        f"{call.tool}({json.dumps(call.forgiven or call.arguments, ensure_ascii=False, sort_keys=True)})"
        + ("" if call.decision in ("ok", "dry_run") else f": {call.decision.replace('_', ' ')}")
        for call in writes(calls)
    )


def _shown(episode: Episode, task: TaskRecord) -> str:
    """The answer alone, unless the doubt lies in what comes before `ANSWER:`, which may tell the arm."""
    if episode.turns:
        return _dialogue(episode, task)  # The answer, and what casts doubt on it, may be in any turn.
    reply = episode.reply or ""
    answer = given_answer(reply)
    is_enough = score(f"ANSWER: {answer}", Task(**task.model_dump())).form_miss == "other_form"
    return answer if is_enough else without_thinking(reply).strip()


def _key(task: TaskRecord) -> str:
    order = " (in this order)" if task.ordered else ""
    tolerance = "" if task.tolerance is None else f" (within {task.tolerance:g})"
    return (expected(task) or '""') + order + tolerance
