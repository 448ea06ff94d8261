"""Judge an episode from its record, so that a run and a later rescoring use the same judge."""

from collections.abc import Callable

from codemode_harness.log.format import Episode
from codemode_tasks.scoring import same_state, score
from codemode_tasks.suite import Task

Judge = Callable[[Episode, Task], Episode]
"""Returns the episode with its outcome and answer filled in."""


def judge_answer(episode: Episode, task: Task) -> Episode:
    if episode.reply is None:
        return episode
    cut_off = any(request.truncated for request in episode.requests[-1:])
    scored = score(episode.reply, task, cut_off=cut_off)
    is_wrong_state = task.state is not None and not same_state(episode.state, task.state, task)
    form_miss = None if is_wrong_state else scored.form_miss
    outcome = "wrong_state" if scored.outcome == "correct" and is_wrong_state else scored.outcome
    return episode.model_copy(update={"outcome": outcome, "answer": scored.answer, "form_miss": form_miss})
