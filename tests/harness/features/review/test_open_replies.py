"""Replies that hold a task's expected value, in a form that the scorer can't settle."""

import io
import json

import pytest

from codemode_harness.episode.judging import judge_answer
from codemode_harness.log.format import Judgement
from codemode_harness.log.storage import LogWriter, read_run
from codemode_harness.results.rescore import rescore
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.suite import Task
from harness import logs, unkeyed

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


def sheet_of(harness, folder):
    return unkeyed.rows(harness("review", folder, "--sheet")[1])


def fill(harness, folder, rulings):
    rows = [{"id": name, "right": ruling} for name, ruling in rulings.items()]
    return harness("review", folder, "--from", unkeyed.write(folder / "sheet.csv", rows))


def test_the_sheet_offers_each_open_reply_once_with_its_key_and_no_arm(harness, tmp_path):
    folder = saved(tmp_path, {"tools": [WORDY, "USA", "Peru"], "code": [WORDY, "USA or Peru", "USA"]})
    rows = sheet_of(harness, folder)
    assert sorted((row["question"], row["expected"], row["answer_a"], row["answer_b"]) for row in rows) == [
        ("Question 0?", "USA", WORDY, ""),
        ("Question 1?", "USA", "USA or Peru", ""),
    ]
    assert "tools" not in str(rows) and "code" not in str(rows)
    rulings = {row["id"]: "Yes" if row["answer_a"] == WORDY else "no" for row in rows}
    assert "Saved 2 judgements." in fill(harness, folder, rulings)[2]
    for flags in ([], ["--rescore"]):
        summary = json.loads(harness("report", folder, "--format", "json", *flags)[1])
        assert [arm["correct"] for arm in summary["modes"].values()] == [2, 2]
    assert sheet_of(harness, folder) == []


def test_a_later_sheet_corrects_the_verdict_on_an_open_reply(harness, tmp_path):
    folder = saved(tmp_path, {"tools": [WORDY], "code": ["USA"]})
    (row,) = sheet_of(harness, folder)
    fill(harness, folder, {row["id"]: "neither"})
    assert endings(read_run(folder))[0] == ("wrong_answer", None)
    assert "1 in place of earlier ones" in fill(harness, folder, {row["id"]: "a"})[2]
    assert endings(read_run(folder))[0] == ("correct", None)


def test_a_ruling_that_does_not_fit_its_row_is_refused(harness, tmp_path):
    folder = saved(tmp_path, {"tools": [WORDY], "code": ["USA"]})
    status, _, errors = fill(harness, folder, {sheet_of(harness, folder)[0]["id"]: "b"})
    assert status == 2 and "Write yes or no" in errors
    other = logs.save(unkeyed.run({"tools": "7", "code": "8"}), tmp_path / "other")
    status, _, errors = fill(harness, other, {sheet_of(harness, other)[0]["id"]: "yes"})
    assert status == 2 and "Write a, b, both or neither" in errors


def test_the_terminal_asks_about_an_open_reply_beside_its_key(harness, tmp_path, monkeypatch):
    folder = saved(tmp_path, {"tools": [WORDY, WORDY], "code": ["USA", "USA"]})
    monkeypatch.setattr("sys.stdin", io.StringIO("b\nt\ny\n"))
    status, out, errors = harness("review", folder)
    assert status == 0 and "Expected:" in out and WORDY in out and "found " in out
    assert "tools" not in out and "code" not in out and "Still to judge: 1 open reply." in errors
    assert sorted(outcome for outcome, _ in endings(read_run(folder))[:2]) == ["correct", "wrong_answer"]


@pytest.mark.parametrize(
    ("keys", "reply", "expected", "shown"),
    [
        ({"answer": "USA"}, f"My code ran.\nANSWER: {WORDY}", "USA", WORDY),
        ({"answer": 7}, "I give up.\nANSWER: 7", "7", "I give up.\nANSWER: 7"),
        ({"answer": 7}, "ANSWER: 7\nWait, it is 8.", "7", "7\nWait, it is 8."),
        ({"answer": 7, "tolerance": 0.5}, "ANSWER: 7 or 9", "7 (within 0.5)", "7 or 9"),
        ({"answer": [1, 2], "ordered": True}, "ANSWER: 2 beats 1", "[1, 2] (in this order)", "2 beats 1"),
    ],
)
def test_a_reviewer_sees_all_that_the_verdict_rests_on(harness, tmp_path, keys, reply, expected, shown):
    # The log has no mark, as if an earlier scorer had written it.
    episode = logs.episode("tools", "t0", right=False, given=reply)
    folder = logs.save(logs.log([episode], [logs.task(0, **keys)], [logs.arm("tools")]), tmp_path / "run")
    assert [(row["expected"], row["answer_a"]) for row in sheet_of(harness, folder)] == [(expected, shown)]


@pytest.mark.parametrize(
    ("keys", "fields"), [({"state": [1]}, {"state": [2]}), ({"check": "c.py:f"}, {"passed_check": False})]
)
def test_a_reply_whose_state_or_check_failed_is_not_open(harness, tmp_path, keys, fields):
    task = logs.task(0, answer="USA", **keys)
    episode = judge_answer(logs.episode("tools", "t0", answer=WORDY, **fields), Task(**task.model_dump()))
    folder = logs.save(logs.log([episode], [task], [logs.arm("tools")]), tmp_path / "run")
    assert episode.form_miss is None and "nothing to review" in harness("review", folder)[2]


def test_open_replies_leave_the_review_of_tasks_with_no_key_as_it_was(harness, tmp_path):
    alone, task = unkeyed.run({"tools": "7" * 9, "code": "7" * 8 + "8"}), logs.task(9, answer="USA")
    more = [logs.episode(arm, "t9", False, answer=WORDY, form_miss="other_form") for arm in ("tools", "code")]
    mixed = logs.log([*alone.episodes, *more], [*alone.header.suite.tasks, task], alone.header.arms)
    before, after = (sheet_of(harness, logs.save(run, tmp_path / str(id(run)))) for run in (alone, mixed))
    assert [row["id"] for row in after if not row["expected"]] == [row["id"] for row in before]
    assert (len(before), len(after)) == (1 + 5, 1 + 5 + 1)
