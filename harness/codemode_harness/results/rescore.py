"""Judge a log's episodes again with today's scorer. Nothing is written."""

import json
from dataclasses import replace

from codemode_harness import prompts
from codemode_harness.episode.judging import judge_answer
from codemode_harness.log.format import Episode
from codemode_harness.log.interventions import judged_anew
from codemode_harness.log.storage import Run
from codemode_harness.words import counted
from codemode_tasks.suites.suite import Task


def rescore(run: Run) -> Run:
    tasks = {task.id: Task(**task.model_dump()) for task in run.header.suite.tasks}
    scored = [one for one in run.episodes if not (tasks[one.task].is_unkeyed or one.key in run.judged)]
    anew = {
        one.key: judged_anew(judge_answer(one, tasks[one.task]))
        for one in scored
        if not _is_hidden(one, tasks[one.task])
    }
    episodes, kept = [anew.get(one.key, one) for one in run.episodes], len(scored) - len(anew)
    changes = [
        (a.outcome, b.outcome) for a, b in zip(run.episodes, episodes, strict=True) if a.outcome != b.outcome
    ]
    gained, lost = (sum(change[side] == "correct" for change in changes) for side in (1, 0))
    note = f"Rescored with today's scorer: {counted(len(changes), 'outcome')} changed"
    note += f", {gained} to right and {lost} from right." if changes else "."
    if kept:
        note += f" Kept as logged, since the log hides what was judged: {counted(kept, 'episode')}."
    if run.judged:
        note += f" A review's judgements stand in {counted(len(run.judged), 'episode')}."
    if checked := sum(one.passed_check is not None for one in run.episodes):
        judged = counted(checked, "episode")
        note += f" The suite's own checks weren't run again, so their verdicts stand in {judged}."
    return replace(run, episodes=tuple(episodes), notes=(*run.notes, note))


def _is_hidden(episode: Episode, task: Task) -> bool:
    """Whether the log hides a secret in what was judged. Two different secrets would then look alike."""
    states = [episode.state, task.state] if task.state is not None else []
    judged = [*episode.replies, *(turn.said for turn in episode.turns), task.answer, *states]
    return episode.reply is not None and prompts.HIDDEN in json.dumps(judged)
