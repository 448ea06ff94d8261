"""Judge a log's episodes again with today's scorer. Nothing is written."""

import json
from dataclasses import replace

from codemode_harness import prompts
from codemode_harness.log.format import Ending, Episode
from codemode_harness.log.reading import Run
from codemode_harness.words import counted
from codemode_tasks.scoring import same_state, score
from codemode_tasks.suite import Task

_SCORED = ("correct", "wrong_answer", "wrong_state", "no_answer")
"""The other endings left no final reply to judge."""


def rescore(run: Run) -> Run:
    tasks = {task.id: Task(**task.model_dump()) for task in run.header.suite.tasks}
    modes = {arm.label: arm.mode for arm in run.header.arms}
    episodes, kept = [], 0
    for episode in run.episodes:
        if episode.outcome in _SCORED:
            judged = _judged(episode, tasks[episode.task], modes[episode.arm])
            kept += judged is None
            episode = judged or episode
        episodes.append(episode)
    changes = [
        (a.outcome, b.outcome) for a, b in zip(run.episodes, episodes, strict=True) if a.outcome != b.outcome
    ]
    gained, lost = (sum(change[side] == "correct" for change in changes) for side in (1, 0))
    note = f"Rescored with today's scorer: {counted(len(changes), 'outcome')} changed"
    note += f", {gained} to right and {lost} from right." if changes else "."
    if kept:
        note += f" Kept as logged, since the log hides or lacks what was judged: {counted(kept, 'episode')}."
    return replace(run, episodes=tuple(episodes), notes=(*run.notes, note))


def _judged(episode: Episode, task: Task, mode: str) -> Episode | None:
    reply = _final_reply(episode, mode)
    # Two different secrets look alike once they are hidden.
    states = [episode.state, task.state] if task.state is not None else []
    if reply is None or prompts.HIDDEN in json.dumps([reply, task.answer, *states]):
        return None
    scored = score(reply, task)
    outcome: Ending = scored.outcome
    if outcome == "correct" and states and not same_state(episode.state, task.state, task):
        outcome = "wrong_state"
    return episode.model_copy(update={"outcome": outcome, "answer": scored.answer})


def _final_reply(episode: Episode, mode: str) -> str | None:
    if mode.startswith("smolagents"):
        # Its answer was a value given to final_answer, of which the log has only what the scorer kept.
        return episode.answer and (
            episode.answer if "\n" in episode.answer else prompts.answer(episode.answer)
        )
    return next((one.content for one in reversed(episode.transcript) if one.cause == "reply"), None)
