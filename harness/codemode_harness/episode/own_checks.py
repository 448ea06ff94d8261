"""Put an episode to its task's own check. The verdict goes in the record, where the judge reads it."""

from codemode_harness.episode.judging import final_reply, judge_answer
from codemode_harness.gate.gate import Gate
from codemode_harness.log.format import Episode
from codemode_tasks.checks import CheckFailed, Checks
from codemode_tasks.scoring import given_answer
from codemode_tasks.suite import Task


async def checked(episode: Episode, task: Task, checks: Checks, gate: Gate) -> Episode:
    reply = final_reply(episode, task)
    if task.check is None or reply is None:
        return episode
    calls = [
        {**call.model_dump(include={"tool", "decision", "error", "writes"}), "arguments": arguments}
        for call, arguments in zip(episode.calls, gate.whole_arguments, strict=True)
    ]
    shown = {
        "id": task.id,
        "question": task.question,
        "reply": reply,
        "answer": given_answer(reply),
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
