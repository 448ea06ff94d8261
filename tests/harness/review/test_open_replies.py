"""Replies that hold a task's expected value, in a form that the scorer can't settle."""

from codemode_harness.episode.judging import judge_answer
from codemode_harness.log.format import Judgement
from codemode_harness.log.reading import read_run
from codemode_harness.log.writing import LogWriter
from codemode_harness.results.rescore import rescore
from codemode_tasks.redaction import Redactor
from codemode_tasks.suite import Task
from harness import logs

WORDY = "USA (United States)"


def saved(tmp_path, answers, **header):
    """A run whose every task expects USA. `answers` gives each arm's, a task each."""
    tasks = [logs.task(number, answer="USA") for number in range(len(answers["tools"]))]
    episodes = [
        judge_answer(logs.episode(label, task.id, answer=answer), Task(**task.model_dump()))
        for label, given in answers.items()
        for task, answer in zip(tasks, given, strict=True)
    ]
    return logs.save(logs.log(episodes, tasks, map(logs.arm, answers), **header), tmp_path / "run")


def endings(run):
    return [(one.outcome, one.form_miss) for one in run.episodes]


def test_a_judgement_settles_an_open_reply_and_survives_rescoring(tmp_path):
    folder = saved(tmp_path, {"tools": [WORDY], "code": ["USA or Peru"]})
    assert endings(read_run(folder)) == [("wrong_answer", "other_form")] * 2
    log = LogWriter(folder, Redactor())
    log.write(Judgement(arm="tools", task="t0", right=True))
    log.write(Judgement(arm="code", task="t0", right=False))
    run = read_run(folder)
    assert endings(run) == endings(rescore(run)) == [("correct", None), ("wrong_answer", None)]


def test_a_judgement_does_not_carry_over_to_an_episode_that_was_run_again(tmp_path):
    folder = saved(tmp_path, {"tools": [WORDY], "code": ["USA"]})
    first, log = read_run(folder).episodes[0], LogWriter(folder, Redactor())
    log.write(Judgement(arm="tools", task="t0", right=True))
    log.write(first)
    run = read_run(folder)
    assert (endings(run)[-1], run.judged) == (("wrong_answer", "other_form"), frozenset())
