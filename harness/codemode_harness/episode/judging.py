"""Judge an episode from its record, so that a run and a later rescoring use the same judge."""

from collections.abc import Callable

from codemode_harness.log.format import Episode, UserTurn
from codemode_harness.runtime.gate.gate import Gate
from codemode_tasks.scoring import Exchange, Score, last_answer, same_state, score_conversation
from codemode_tasks.suites.checks import CheckFailed, Checks
from codemode_tasks.suites.suite import Task

Judge = Callable[[Episode, Task], Episode]
"""Gives the episode with its outcome and answer filled in."""


def judge_answer(episode: Episode, task: Task) -> Episode:
    """The episode with its outcome. Whichever of an answer, a check and a state the task has must hold."""
    if not (exchanges := _exchanges(episode, task)):
        return episode
    answer = last_answer([one.reply for one in exchanges]) or None
    if task.is_unkeyed:
        # Silence answers nothing, though it may follow the very writes that were asked for.
        did_something = answer or any(call.writes for call in episode.calls)
        left = {"outcome": "unjudged" if did_something else "no_answer", "answer": answer}
        return episode.model_copy(update=left if did_something or episode.reply is not None else {})
    scored = Score("correct", answer) if task.answer is None else score_conversation(exchanges, task)
    fails_check = task.check is not None and not episode.passed_check
    is_wrong_state = task.state is not None and not same_state(episode.state, task.state, task)
    outcome: str = scored.outcome
    if outcome == "correct" and (fails_check or is_wrong_state):
        outcome = "wrong_state" if is_wrong_state else "wrong_answer"
    form_miss = None if fails_check or is_wrong_state else scored.form_miss
    return episode.model_copy(update={"outcome": outcome, "answer": scored.answer, "form_miss": form_miss})


def _exchanges(episode: Episode, task: Task) -> list[Exchange]:
    """What the user said and the agent replied, turn by turn. Nothing if the episode was cut short."""
    if not task.is_conversation:
        turns = [UserTurn(said=task.question, requests_before=0, reply=_reply(episode, task))]
    elif episode.reply is None or not (turns := list(episode.turns)) or turns[-1].reply is None:
        return []
    ends = [*(turn.requests_before for turn in turns[1:]), len(episode.requests)]
    return [
        Exchange(turn.said, turn.reply, any(one.truncated for one in episode.requests[end - 1 : end]))
        for turn, end in zip(turns, ends, strict=True)
        if turn.reply is not None
    ]


def _reply(episode: Episode, task: Task) -> str | None:
    """The reply to a lone question. A task with no answer may end on an empty one."""
    is_empty = episode.outcome == "bad_reply" and episode.reason not in ("agent_failed", "gateway_failed")
    return "" if is_empty and task.answer is None else episode.reply


async def checked(episode: Episode, task: Task, checks: Checks, gate: Gate) -> Episode:
    """The episode with the verdict of the task's own check, if it has one."""
    if task.check is None or not (exchanges := _exchanges(episode, task)):
        return episode
    replies = [one.reply for one in exchanges]
    calls = [
        {**call.model_dump(include={"tool", "decision", "error", "writes"}), "arguments": arguments}
        for call, arguments in zip(episode.calls, gate.whole_arguments, strict=True)
    ]
    shown = {
        "id": task.id,
        "question": task.question,
        "turns": [one.said for one in exchanges],
        "replies": replies,
        "reply": replies[-1],
        "answer": last_answer(replies),
        "calls": calls,
        "state": episode.state,
    }
    try:
        return episode.model_copy(update={"passed_check": await checks.passes(task.check, shown)})
    except CheckFailed as failure:
        at_best = judge_answer(episode.model_copy(update={"passed_check": True}), task)
        if at_best.outcome != "correct" and at_best.form_miss != "other_form":
            return episode  # It is wrong whatever the check would have said.
        detail = gate.redactor.clean_error(f"The check {task.check} failed on {task.id}. {failure}.")
        return episode.model_copy(update={"outcome": "outage", "reason": "check_failed", "detail": detail})
