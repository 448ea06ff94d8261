import json
from pathlib import Path

import pytest

from codemode_harness.errors import UsageError
from codemode_tasks.errors import SuiteError
from fakes import call, code, say

TOOLS = '''
notes = []

def add_note(text: str) -> str:
    """Add a note."""
    notes.append(text)
    return "added"

def clear() -> None:
    """Start again."""
    notes.clear()

def final() -> list[str]:
    """The final state."""
    return notes
'''
WRITING = {
    "allow": ["add_note"],
    "writes": {"tools": ["add_note"], "policy": "allow"},
    "reset": "clear",
    "state": "final",
}


@pytest.fixture
def checked(suite):
    def write(body, count=1, task=None, **keys):
        Path("checks.py").write_text(f"import json, os, sys, time\n\ndef judge(episode):\n    {body}\n")
        tasks = [
            {"id": f"t{n}", "question": f"Note {n}.", "check": "checks.py:judge", **(task or {})}
            for n in range(count)
        ]
        return suite(TOOLS, tasks=tasks, **WRITING | keys)

    return write


def outcomes(done):
    return [episode.outcome for episode in done.log.episodes]


@pytest.mark.parametrize(
    "text", ["rain", pytest.param("rain " * 5000, marks=pytest.mark.slow)], ids=["short", "long"]
)
def test_a_check_sees_the_same_episode_in_each_mode(run, checked, text):
    def script(question, turn, tools):
        if turn:
            return say("I noted it.\nANSWER: done")
        return call("add_note", text=text) if tools else code(f"add_note({text!r})")

    path = checked(
        "print(json.dumps(episode), file=open('seen', 'a')); return episode.state == episode['state']"
    )
    assert outcomes(run(path, script)) == ["correct"] * 2
    made = {"tool": "add_note", "arguments": {"text": text}, "decision": "ok", "error": None, "writes": True}
    seen = {"id": "t0", "question": "Note 0.", "reply": "I noted it.\nANSWER: done", "answer": "done"}
    seen |= {"turns": [seen["question"]], "replies": [seen["reply"]]}
    assert [*map(json.loads, Path("seen").read_text().splitlines())] == [
        seen | {"calls": [made], "state": [text]}
    ] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "task", "outcome"),
    [
        ("print('looking'); return episode.answer == '7'", {}, "correct"),
        ("return episode.answer == '8'", {}, "wrong_answer"),
        ("return True", {"answer": 8}, "wrong_answer"),
        ("return False", {"answer": 7}, "wrong_answer"),
        ("return True", {"state": ["rain"]}, "wrong_state"),
    ],
)
def test_the_check_and_any_other_key_must_all_hold(run, checked, body, task, outcome):
    assert outcomes(run(checked(body, task=task), [say("ANSWER: 7")], modes=["tools"])) == [outcome]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (line 4)"),
        ("None", "it returned None, and must return True or False"),
        ("'no'", "it returned 'no'"),
        ("episode.answers", "there is no 'answers', only id, question"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(1)", "Its process ended"),
        ("time.sleep(60)", "It took over 2 s"),
    ],
)
def test_a_check_that_crashes_is_no_wrong_answer(run, checked, monkeypatch, fault, cause):
    if "sleep" in fault:
        monkeypatch.setattr("codemode_tasks.suites.checks.CHECK_SECONDS", 2)
    done = run(checked(f"return {fault} if episode.id == 't1' else True", 3), [say("Done.")], modes=["tools"])
    assert (done.arm.correct, done.arm.episodes, done.summary.excluded) == (2, 2, 1)
    assert any("checks.py:judge failed on t1" in one and cause in one for one in done.summary.warnings)


@pytest.mark.slow
def test_a_check_that_never_works_stops_the_run(run, checked):
    done = run(checked("raise KeyError", 20), [say("Done.")])
    assert outcomes(done) == ["outage"] * 10
    assert any("No check has worked yet" in one for one in done.summary.warnings)


@pytest.mark.slow
def test_a_checks_error_shows_no_secret(run, checked, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "hunter2-hunter2")
    done = run(
        checked("raise ValueError(os.environ['NOTES_KEY'])", secrets={"env": ["NOTES_KEY"]}), [say("Done.")]
    )
    log = (done.folder / "log.jsonl").read_text()
    assert "ValueError" in log and "hunter2" not in log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "named", "cause"),
    [
        ("", "checks.py", "name a file and a function"),
        ("", "other.py:judge", "other.py isn't there"),
        ("", "checks.py:judge", "it has no function judge"),
        ("def judge(reply, answer): ...", "checks.py:judge", "must take one argument"),
        ("import no_such_package", "checks.py:judge", "no_such_package.*line 1"),
        ("def judge(:", "checks.py:judge", "SyntaxError"),
    ],
)
def test_a_check_that_cannot_run_is_refused_before_the_model_is_asked(run, checked, source, named, cause):
    path = checked("pass", task={"check": named})
    Path("checks.py").write_text(source)
    with pytest.raises(SuiteError, match=cause):
        run(path, [AssertionError()])


@pytest.mark.slow
def test_a_check_on_state_is_not_run_against_a_dry_run(run, checked):
    with pytest.raises(UsageError, match="a dry run changes nothing"):
        run(checked("return True", writes={"tools": ["add_note"]}), [AssertionError()])


@pytest.mark.slow
def test_a_run_does_not_resume_under_a_changed_check(harness, fake, checked):
    fake([say("Done.")])
    path = checked("return 1 / 0 if episode.id == 't1' else True", 2)
    assert harness("compare", path, "-m", "ollama/fake", "-o", "run")[0] == 1
    checked("return True", 2)
    status, _, errors = harness("resume", "run")
    assert status == 2 and "changed" in errors


@pytest.mark.slow
def test_a_wrong_answer_stays_wrong_although_the_check_crashes(run, checked):
    done = run(checked("raise KeyError", task={"answer": 5}), [say("ANSWER: 9")])
    assert outcomes(done) == ["wrong_answer"] * 2
