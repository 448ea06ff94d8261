"""What is set against what: a run's episodes in pairs, which every figure counts, and its arms in matches."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from codemode_harness.episode.user import as_heard
from codemode_harness.log.format import OUTCOMES, ArmRecord, Episode, PairKey, TaskRecord
from codemode_harness.log.storage import Run
from codemode_harness.prompts import HIDDEN
from codemode_harness.results import stats
from codemode_harness.runtime.gate.calls import Call
from codemode_tasks.scoring import given_answer, same_answer

_NOT_ASKED_FOR = ("replayed", "unknown_tool", "invalid_arguments", "tool_error")
"""Decisions that make a call no write. A refused one counts, as a person may hold it against the answer."""

Item = TypeVar("Item")
Match = tuple[ArmRecord, ArmRecord]
"""Two arms that are to be compared."""


@dataclass(frozen=True)
class Pair:
    """One task's episodes, one for each arm. Only whole pairs count, so all arms face the same tasks."""

    task: TaskRecord
    repeat: int
    phrasing: int
    episodes: Mapping[str, Episode]

    @property
    def key(self) -> PairKey:
        return self.task.id, self.repeat, self.phrasing

    def correct(self, arm: str) -> int:
        """1 if the arm is known to be right, else 0."""
        return int(self.episodes[arm].outcome == "correct")

    def unjudged(self, arm: str) -> bool:
        return self.episodes[arm].outcome == "unjudged"

    def may_be_right(self, arm: str) -> int:
        return int(not self.finished(arm) or self.episodes[arm].outcome in ("correct", "unjudged"))

    def agree(self, a: str, b: str) -> bool:
        """Whether the arms did the same on a task with no key, even if they have been judged since."""
        return self.task.is_unkeyed and are_alike(self.episodes[a], self.episodes[b], self.task)

    def tie_unjudged(self, a: str, b: str) -> bool:
        """Whether they are both right or both wrong, and nobody has said which."""
        return self.unjudged(a) and self.unjudged(b) and self.agree(a, b)

    def awaits_review(self, a: str, b: str) -> bool:
        return (self.unjudged(a) or self.unjudged(b)) and not self.tie_unjudged(a, b)

    def finished(self, arm: str) -> bool:
        return arm in self.episodes and self.episodes[arm].outcome in OUTCOMES

    def lost(self, arm: str) -> bool:
        return arm in self.episodes and self.episodes[arm].outcome == "outage"


def planned_pairs(run: Run) -> list[Pair]:
    """Every pair that the run set out to do, with whichever episodes it has."""
    tasks = {task.id: task for task in run.header.suite.tasks}
    logged: dict[PairKey, dict[str, Episode]] = defaultdict(dict)
    for episode in run.episodes:
        logged[episode.pair][episode.arm] = episode
    return [
        Pair(tasks[task], repeat, phrasing, logged[task, repeat, phrasing])
        for task, repeat, phrasing in run.header.planned_pairs
    ]


def whole_pairs(run: Run) -> tuple[list[Pair], int]:
    """The pairs that count, and how many an outage spoiled."""
    labels, planned = [arm.label for arm in run.header.arms], planned_pairs(run)
    pairs = [pair for pair in planned if all(map(pair.finished, labels))]
    return pairs, sum(any(map(pair.lost, labels)) for pair in planned)


def by_template(pairs: Iterable[Pair], measure: Callable[[Pair], Item]) -> list[list[Item]]:
    """Each pair's measure, grouped by template."""
    grouped = defaultdict(list)
    for pair in pairs:
        grouped[pair.task.template].append(measure(pair))
    return list(grouped.values())


def tallies(pairs: Iterable[Pair], measure: Callable[[Pair], int]) -> list[stats.Tally]:
    return [(len(values), sum(values)) for values in by_template(pairs, measure)]


def has_answer(episode: Episode) -> bool:
    """Whether the episode ended on an answer that a person could find right."""
    return episode.outcome in ("unjudged", "correct", "wrong_answer")


def awaits_a_person(episode: Episode) -> bool:
    """Whether it is unjudged, and has no label from a model that only waits for its sample."""
    return episode.outcome == "unjudged" and (episode.model_label is None or episode.model_label.is_drawn)


class Exchange(NamedTuple):
    """One turn of a dialogue, with the calls that the agent made before it replied."""

    said: str
    calls: list[Call]
    reply: str | None


def exchanges(episode: Episode, task: TaskRecord) -> list[Exchange]:
    """The episode's dialogue. A task with only a question has one turn."""
    if not episode.turns:
        return [Exchange(task.question, [*episode.calls], episode.reply)]
    found = [Exchange(turn.said, [], turn.reply) for turn in episode.turns]
    starts = [turn.requests_before for turn in episode.turns]
    for call in episode.calls:
        found[max(0, bisect_left(starts, call.reply) - 1)].calls.append(call)
    return found


def writes(calls: Iterable[Call]) -> list[Call]:
    return [call for call in calls if call.writes and call.decision not in _NOT_ASKED_FOR]


def is_prose(episode: Episode, task: TaskRecord) -> bool:
    """Whether no `ANSWER:` line was asked for, so that all of a reply is meant for the user."""
    return bool(episode.turns or task.recorded)


def are_alike(one: Episode, other: Episode, task: TaskRecord) -> bool:
    """Whether, turn by turn, both heard the same, asked for the same writes and gave the same answer."""
    if not (has_answer(one) and has_answer(other)):
        return False
    ours, theirs = exchanges(one, task), exchanges(other, task)
    if len(ours) != len(theirs):
        return False
    in_prose = is_prose(one, task)
    for a, b in zip(ours, theirs, strict=True):
        if a.said != b.said or not same_answer(a.reply or "", b.reply or "", a.said):
            return False
        if _effects(a) != _effects(b) or (in_prose and _preamble(a) != _preamble(b)):
            return False
        # Two different secrets look alike once they are hidden.
        if HIDDEN in f"{a.reply if in_prose else one.answer}{_effects(a)}":
            return False
    return True


def _preamble(turn: Exchange) -> str:
    """What comes before a heading such as "Answer:", from which the scorer reads."""
    reply = (turn.reply or "").strip()
    return as_heard(reply.removesuffix(given_answer(reply)))


def _effects(turn: Exchange) -> list[tuple[str, Any, str]]:
    return [(call.tool, call.forgiven or call.arguments, call.decision) for call in writes(turn.calls)]


def unused_feature(arm: ArmRecord, episodes: Sequence[Episode]) -> str | None:
    """That the arm called tools without the vendor's feature that it stands for, as a clause, if it did."""
    feature = arm.traits.vendor_feature
    if not (feature and any(one.calls for one in episodes)):
        return None
    if any(one.blocks if feature == "code" else one.searches for one in episodes):
        return None
    return f"called tools but never {'ran code' if feature == 'code' else 'searched'}"


def without_controls(arms: Sequence[ArmRecord]) -> list[ArmRecord]:
    """The arms that are no control. A control has no tools, or repeats an earlier arm."""
    return [
        arm
        for place, arm in enumerate(arms)
        if not arm.traits.only_guesses and not any(are_twins(arm, earlier) for earlier in arms[:place])
    ]


def are_twins(a: ArmRecord, b: ArmRecord) -> bool:
    return (a.mode, a.toolset, a.model.name) == (b.mode, b.toolset, b.model.name)


def deciding_matches(arms: Sequence[ArmRecord]) -> list[Match]:
    """The matches that the run would have if it had neither controls nor scripted arms."""
    return match_arms([arm for arm in without_controls(arms) if not arm.model.scripted])


def match_arms(arms: Sequence[ArmRecord]) -> list[Match]:
    """Each arm against the first and, for a further model, also against that model's own first."""
    matches = [(arms[0], arm) for arm in arms[1:]]
    for arm in arms:
        first = next(other for other in arms if other.model.name == arm.model.name)
        if first is not arm and first is not arms[0]:
            matches.append((first, arm))
    return matches
