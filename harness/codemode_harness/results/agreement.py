"""Whether two episodes of a task with no key did the same, so that they are both right or both wrong."""

from typing import Any

from codemode_harness.gate.calls import Call
from codemode_harness.log.format import Episode, TaskRecord
from codemode_harness.prompts import HIDDEN
from codemode_tasks.scoring import same_answer

_NOT_ASKED_FOR = ("replayed", "unknown_tool", "invalid_arguments", "tool_error")
"""A write that was refused still counts, since a person may hold the attempt against the answer."""


def has_answer(episode: Episode) -> bool:
    """Whether a person could find it right."""
    return episode.outcome in ("unjudged", "correct", "wrong_answer")


def writes(episode: Episode) -> list[Call]:
    return [call for call in episode.calls if call.writes and call.decision not in _NOT_ASKED_FOR]


def are_alike(one: Episode, other: Episode, task: TaskRecord) -> bool:
    if not (has_answer(one) and has_answer(other)):
        return False
    effects = _effects(one)
    # Two different secrets look alike once they are hidden.
    if effects != _effects(other) or HIDDEN in f"{one.answer}{effects}":
        return False
    return same_answer(one.reply or "", other.reply or "", task.question)


def _effects(episode: Episode) -> list[tuple[str, Any, str]]:
    return [(call.tool, call.forgiven or call.arguments, call.decision) for call in writes(episode)]
