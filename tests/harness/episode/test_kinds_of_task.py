"""Tables, alternatives, actions and plans as keys, from the suite file to the report."""

import json
from pathlib import Path

import pytest

from codemode_harness.runtime.calling.session_log import users_log
from codemode_tasks.errors import SuiteError
from fakes import call, say

BY_STATUS = {
    "question": "What is the total for each status?",
    "sql": "SELECT status, sum(amount) AS total FROM orders GROUP BY 1",
}
TOOLS = '''
notes = []

def add_note(text: str) -> str:
    """Add a note."""
    notes.append(text)
    return "added"

def read_notes() -> list[str]:
    """The notes."""
    return notes

def stock() -> str:
    """The stock, as text."""
    return "bolts: 4\\nnuts: 9\\n"

def broken() -> str:
    """It fails."""
    raise ValueError("no luck")

def clear() -> None:
    """Start again."""
    notes.clear()

def final() -> list[str]:
    """The final state."""
    return notes
'''
WRITING = {
    "allow": ["add_note", "read_notes", "stock"],
    "writes": {"tools": ["add_note"], "policy": "allow"},
    "reset": "clear",
    "state": "final",
}
ACTION = {"question": "Note that it rains.", "state": ["rain"]}


def outcomes(done):
    return [episode.outcome for episode in done.log.episodes]


def test_a_table_is_asked_for_as_json_rows_alike_in_every_mode(run, suite):
    done = run(suite(tasks=[BY_STATUS]), [say('ANSWER: [["paid", 13], ["open", 7]]')])
    assert outcomes(done) == ["correct"] * 2
    (asked,) = {m.content for one in done.log.episodes for m in one.transcript if m.cause == "question"}
    assert asked.endswith("Give the answer as JSON rows: [[status, total], ...]")


def test_a_columns_expression_is_not_shown_as_its_name(run, suite):
    task = {"question": "Which?", "sql": "SELECT id, amount * 17 FROM orders"}
    done = run(suite(tasks=[task]), [say("ANSWER: 1")], modes=["tools"])
    assert "[[id, column 2], ...]" in done.model.requests[0][0][-1].content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ({"any_of": ["NYC", "New York"]}, "New York"),
        ({"any_of": [[1, 2], 3]}, "2, 1"),
        (["Oslo", {"any_of": ["NYC", "New York"]}], "NYC, Oslo"),
        ([["Oslo", 3], ["Rome", None]], '[["Rome", null], ["Oslo", 3]]'),
        ([{"city": "Oslo", "total": 3}], '[["Oslo", 3]]'),
    ],
)
def test_answers_may_be_typed_as_alternatives_or_rows(run, suite, answer, reply):
    path = suite(tasks=[{"question": "Which?", "answer": answer}])
    assert outcomes(run(path, [say(f"ANSWER: {reply}")], modes=["tools"])) == ["correct"]
    assert outcomes(run(path, [say("ANSWER: Paris")], modes=["tools"])) == ["wrong_answer"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"any_of": []}, "`any_of` needs a list"),
        ({"any_of": "NYC"}, "`any_of` needs a list"),
        ({"anyof": ["NYC"]}, "{any_of: [...]}"),
        ([["a", 1], ["b"]], "same number of cells"),
        ([{"a": 1, "b": 2}, {"a": 1}], "different keys"),
        ([["a", 1], "b"], "is no number or text"),
        (["a", None], "null"),
    ],
)
def test_an_answer_of_no_known_shape_is_refused(harness, suite, answer, cause):
    status, _, errors = harness("check", suite(tasks=[{"question": "Which?", "answer": answer}]))
    assert status == 2 and cause in " ".join(errors.split()) and "task 1" in errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ([call("add_note", text="rain"), say("I couldn't be sure, but that is done.")], "correct"),
        ([call("add_note", text="rain"), say("")], "correct"),
        ([call("add_note", text="snow"), say("Done.")], "wrong_state"),
        ([say("Done.")], "wrong_state"),
    ],
)
def test_an_action_is_judged_on_its_state_alone(run, suite, script, outcome):
    assert outcomes(run(suite(TOOLS, tasks=[ACTION], **WRITING), script, modes=["tools"])) == [outcome]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plan", "answer"),
    [
        ("text = stock()\nint(text.splitlines()[1].split(': ')[1])", 9),
        ("stock().upper().count('S')", 2),
        ("text = stock()\n{line.split(':')[0] for line in text.splitlines()}", ["bolts", "nuts"]),
        (
            "text = stock()\ndict(line.split(': ') for line in text.splitlines())",
            [["bolts", "4"], ["nuts", "9"]],
        ),
        ("text = stock()\n{'a': len(text), 'b': 2}.items()", [["a", 17], ["b", 2]]),
        ("text = stock()\n{'a': len(text), 'b': 2}.keys()", ["a", "b"]),
        ("all = stock()\n{'a': all.split().index('4')}.get('a')", 1),
        ("text = stock()\nf'{text.split()[1]} left'", "4 left"),
        ("text = stock()\ntext.startswith('bolts')", "true"),
    ],
)
def test_a_plans_result_is_the_answer(run, suite, plan, answer):
    done = run(suite(TOOLS, tasks=[{"question": "What is it?", "plan": plan}]))
    assert done.log.header.suite.tasks[0].answer == answer
    assert outcomes(done) == ["correct"] * 2


@pytest.mark.slow
def test_a_reply_is_judged_against_the_plans_result(run, suite):
    path = suite(TOOLS, tasks=[{"question": "How many lines?", "plan": "len(stock().splitlines())"}])
    assert outcomes(run(path, [say("ANSWER: 3")])) == ["wrong_answer"] * 2


WRITES_THEN_READS = {
    "question": "How many?",
    "plan": "a = add_note(text='x')\nb = read_notes() if a else []\nlen(b)",
}


@pytest.mark.slow
def test_a_plan_that_is_the_key_may_write_where_a_reset_undoes_it(run, suite):
    done = run(suite(TOOLS, tasks=[WRITES_THEN_READS], **WRITING))
    assert [(one.outcome, one.expected) for one in done.log.episodes] == [("correct", 1)] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{"reset": None}, {"writes": {"tools": ["add_note"]}}, {"allow": ["read_notes"]}]
)
def test_a_plan_that_is_the_key_makes_no_other_write(run, suite, keys):
    with pytest.raises(SuiteError, match="add_note may write"):
        run(suite(TOOLS, tasks=[WRITES_THEN_READS], **WRITING | keys))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("broken()", "its call of broken failed.*no luck"),
        ("stok()", "no tool 'stok'.*stock"),
        ("stock().split()[9]", "IndexError"),
        ("stock().get('a')", "AttributeError"),
        ("clear()", "its result is None"),
        ("stock().__class__", "isn't allowed"),
        ("'{0.__class__}'.format(stock())", "isn't allowed"),
        ("read_notes().append(1)", "isn't allowed"),
    ],
)
def test_a_plan_that_gives_no_answer_is_refused_before_the_model_is_asked(run, suite, plan, cause):
    with pytest.raises(SuiteError, match=cause):
        run(suite(TOOLS, tasks=[{"question": "What?", "plan": plan}]), [AssertionError()])


@pytest.fixture
def every_kind(suite):
    Path("checks.py").write_text("def judge(episode):\n    return episode.answer == '2'\n")
    plan = "len(stock().splitlines())"
    tasks = [
        {"id": "table", "question": "Rows?", "answer": [["a", 1]], "plan": "[['a', 1]]"},
        {"id": "choice", "question": "Either?", "answer": {"any_of": [2, "two lines"]}, "plan": plan},
        {"id": "action", **ACTION, "plan": "add_note(text='rain')"},
        {"id": "checked", "question": "Checked?", "check": "checks.py:judge", "plan": plan},
        {"id": "planned", "question": "Planned?", "plan": plan},
    ]
    return suite(TOOLS, tasks=tasks, **WRITING)


@pytest.mark.slow
def test_check_shows_what_each_kind_expects(harness, every_kind):
    tasks = json.loads(harness("check", every_kind, "--json")[1])["tasks"]
    assert [task["answer"] for task in tasks] == [[["a", 1]], {"any_of": [2, "two lines"]}, None, None, 2]
    printed = harness("check", every_kind)[1]
    assert 'state: ["rain"]' in printed and 'check: "checks.py:judge"' in printed


@pytest.mark.slow
def test_every_form_of_the_report_knows_each_kind(harness, every_kind):
    assert harness("compare", every_kind, "-m", "reference", "-o", "run")[0] == 0
    for flags in ([], ["--rescore"]):
        summary = json.loads(harness("report", "run", "--format", "json", *flags)[1])
        assert [arm["correct"] for arm in summary["modes"].values()] == [5, 5]
    assert any("checks weren't run again" in warning for warning in summary["warnings"])
    sheet, page = harness("report", "run", "--format", "csv")[1], Path("run/report.html").read_text()
    for words in ("any of [2, ", "the final state [", "whatever passes checks.py:judge"):
        assert words in sheet and words in page
    assert "whatever passes checks.py:judge" in harness("show", "run", "checked")[1]
    assert harness("diff", "run", "run")[0] == 0


@pytest.mark.slow
def test_a_plan_runs_no_function_that_the_suite_leaves_out(run, suite):
    with pytest.raises(SuiteError, match="add_note may write"):
        run(suite(TOOLS, tasks=[WRITES_THEN_READS], allow=["read_notes"], reads=[]))


@pytest.mark.slow
@pytest.mark.parametrize("reset", [None, "clear"])
def test_writes_that_nothing_undoes_are_warned_of(run, suite, reset):
    done = run(suite(TOOLS, **WRITING | {"reset": reset}), [say("ANSWER: 3")])
    assert any("no `reset` hook" in text for text in done.summary.warnings) == (reset is None)


@pytest.mark.slow
def test_the_writes_of_a_plan_that_is_a_key_are_logged(run, suite):
    run(suite(TOOLS, **WRITING | {"reset": "clear", "tasks": [WRITES_THEN_READS]}), [say("ANSWER: 3")])
    lines = [json.loads(line) for line in users_log("plans").read_text().splitlines()]
    assert [line["type"] for line in lines if line["tool"] == "add_note"] == ["write", "call"]
