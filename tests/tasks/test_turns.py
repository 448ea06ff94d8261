import csv
import io
import json
from collections import Counter

import pytest
import yaml

from codemode_tasks.errors import SuiteError
from codemode_tasks.loading import load_suite
from codemode_tasks.suites.templates import sample

TURNS = ("I want a refund, please.", 'It is "1042".\nOr so.', "Yes")
RECORDED = {"requests": 3, "calls": 1, "tokens": 900}


@pytest.fixture
def load(tmp_path):
    def load(entries, file=None, more="", **keys):
        (tmp_path / "t.csv").write_text("city,n\nOslo,1\nLima,2\n")
        if file:
            (tmp_path / file).write_text(entries)
        tasks = f" {file}" if file else f"\n{entries}"
        (tmp_path / "suite.yaml").write_text(f"tables: {{t: t.csv}}\n{more}tasks:{tasks}")
        return load_suite(tmp_path / "suite.yaml", **keys)

    return load


def sheet(*rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def test_unquoted_turns_are_sent_as_typed(load):
    typed = ["I want a refund", "1042", "yes", "no", "007", "12:30", "19.90", "~", "true", "null", "1e3"]
    block = "".join(f"\n  - {turn}" for turn in typed)
    for entry in (
        f"- turns: [{', '.join(typed)}]",
        f"- turns:{block}",
        f"- <<: {{turns: [{', '.join(typed)}]}}",
    ):
        (task,) = load(entry).tasks
        assert (task.question, task.turns) == (typed[0], tuple(typed))


def test_turns_that_a_program_wrote_come_back_whole(load):
    turns = [f"{'x' * size} - and so on" for size in range(70, 85)] + ["Yes, go ahead.", "no", "007", "#1: ~"]
    assert load(yaml.safe_dump([{"turns": turns}])).tasks[0].turns == tuple(turns)


def test_turns_elsewhere_are_ordinary_values(load):
    (task,) = load("- {question: Play., turns: ~, state: {turns: [1, true]}}", more="state: board\n").tasks
    assert task.state == {"turns": [1, True]} and not task.is_conversation


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("turns: I want a refund.", "must be a list.*use `question`"),
        ("turns: []", "is empty"),
        ("turns: [Hi, '  ']", "item 2: is blank"),
        ("turns:\n  - Hi\n  - #1042", "'#1042' would be lost"),
        ("turns:\n  - It is order #1042", "'#1042' would be lost"),
        ("question: Hi.\n  user: Your order is #1042", "'#1042' would be lost"),
        ("turns: [Hi, Order: 1042]", "item 2: a colon"),
        ("turns:\n  - Note: it is broken", "item 1: a colon"),
        ("turns: [{role: user, content: Hi}]", "item 1: is a message"),
        ("turns: [[Hi, Hello]]", "item 1: must be text"),
        ("turns: [I want a refund., Yes, go ahead.]", "line 3: the comma in 'Yes, go ahead.'"),
        ("turns: [Refund 1,200]", "the comma in 'Refund 1,200'"),
        ("turns:\n  - Hi\n    - Yes", "line 4: the next `- ` would join this turn"),
        ("turns: [Hi]\n  question: Hi.", "give either `question` or `turns`"),
        ("user: You want a refund.", "give either `question` or `turns`"),
        ("turns: [Hi]\n  template: a\n  recorded: {requests: 1, calls: 0}", "one draw from the traffic"),
        ("turns: [Hi, '{x}']\n  params: SELECT '' AS x", "leaves a turn of task-1-1 blank"),
    ],
)
def test_turns_that_would_not_be_sent_as_meant_are_refused(load, entry, message):
    with pytest.raises(SuiteError, match=message):
        load(f"- {entry}")


def test_params_fill_every_turn_and_the_user(load):
    entry = "- {turns: [Hi., 'It is {city}.'], user: 'You have {n}.', params: SELECT * FROM t}"
    found = {(task.turns[1], task.user) for task in load(entry).tasks}
    assert found == {("It is Oslo.", "You have 1."), ("It is Lima.", "You have 2.")}


def test_many_short_turns_count_toward_the_limit_on_size(load):
    rows = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c LIMIT 10000) SELECT x FROM c"
    with pytest.raises(SuiteError, match="past the limit"):
        load(f"- turns: {['a'] * 200}\n  params: {rows}")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.csv", sheet(["Turns", "recorded"], [json.dumps(TURNS), json.dumps(RECORDED)])),
        (
            "a.tsv",
            sheet(
                ["question", "turns", "recorded"],
                ["", json.dumps(TURNS), json.dumps(RECORDED)],
                delimiter="\t",
            ),
        ),
        ("a.jsonl", json.dumps({"turns": TURNS, "recorded": RECORDED, "user": None})),
        ("a.json", json.dumps([{"turns": json.dumps(TURNS), "recorded": RECORDED}])),
    ],
)
def test_a_task_file_holds_turns(load, file, content):
    (task,) = load(content, file).tasks
    assert (task.turns, task.recorded, task.user) == (TURNS, RECORDED, None)


def test_numbers_in_a_cell_are_sent_as_typed(load):
    assert load(sheet(["turns"], ['["Hi", 19.90, 1042]']), "a.csv").tasks[0].turns == ("Hi", "19.90", "1042")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.csv", "turns,answer\nHi | Yes,7", "a.csv line 2, turns: must be a list"),
        ("a.csv", sheet(["turns"], ["['Hi', 'Yes']"]), "line 2, turns: .* isn't JSON"),
        ("a.csv", "turn 1,turn 2\nHi,Yes", "one cell under `turns`"),
        ("a.jsonl", '{"turns": ["Hi", 19.90]}', "item 2: must be text"),
        ("a.jsonl", '{"turns": [{"role": "user", "content": "Hi"}]}', "line 1, turns, item 1: is a message"),
    ],
)
def test_a_task_file_with_other_turns_is_refused(load, file, content, message):
    with pytest.raises(SuiteError, match=message):
        load(content, file)


def test_a_spreadsheets_date_is_found_by_any_turn(load):
    (fault,) = load(
        sheet(["turns", "answer"], ['["Hi", "When is it due?", "How much?"]', 45355]), "a.csv"
    ).faults
    assert "2024-03-04" in fault


def test_drafted_tasks_are_each_their_own_evidence_and_sampled_without_balance(load):
    rows = [
        {"question": "Total", "kind": "rare" if n < 10 else "common", "recorded": RECORDED}
        for n in range(100)
    ]
    suite = load("\n".join(map(json.dumps, rows)), "a.jsonl")
    assert (suite.templates, suite.notes, suite.faults) == (100, (), ())
    tasks = list(suite.tasks)
    kinds = Counter(task.kind for seed in range(100) for task in sample(tasks, 20, seed))
    assert 150 < kinds["rare"] < 250
    first = sample(tasks, 20, 1)
    more = sample([task for task in tasks if task not in first], 10, 1)
    assert first + more == sample(tasks, 30, 1) != sample(tasks, 30, 2)


def test_tasks_that_differ_in_their_user_are_not_called_alike(load):
    assert not load(
        "- {question: Hi., user: You want tea.}\n- {question: Hi., user: You want a refund.}"
    ).notes
    assert load("- turns: [Hi., Order 1]\n- turns: [Hi., Order 2]").notes


@pytest.mark.parametrize(
    ("keys", "is_asked"),
    [("turns: [Hi.], answer: 7", True), ("turns: [Hi.]", False), ("question: Hi.", True),
     ("question: Hi., recorded: {requests: 1, calls: 0}", False)],
)  # fmt: skip
def test_an_answer_line_is_asked_of_a_conversation_only_for_an_answer(load, keys, is_asked):
    assert load(f"- {{{keys}}}").tasks[0].compares_an_answer == is_asked


def test_the_keys_of_conversations_leave_an_older_suites_digest_as_it_was(tmp_path):
    (tmp_path / "tools.py").write_text('def count() -> int:\n    """Count."""\n    return 7\n')
    task = "{question: 'How many?', id: a, kind: k, template: t, answer: 7, state: {turns: [1, true]}}"
    (tmp_path / "suite.yaml").write_text(f"tools: {{python: tools.py}}\nstate: count\ntasks: [{task}]")
    assert load_suite(tmp_path).digest == "ea7bcc7278aa5ba88bd3c21048aade3f3597a5167507516009f22d269f7a5ddd"
