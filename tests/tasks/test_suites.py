import subprocess
import sys
from collections import Counter

import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.loading import load_suite
from codemode_tasks.suites.plan import advance, evaluate, parse_plan


@pytest.fixture
def load(tmp_path):
    def load(entries, rows="city,n\nOslo,1\nLima,2\nOslo,4\n", **keys):
        (tmp_path / "t.csv").write_text(rows)
        (tmp_path / "suite.yaml").write_text(f"tables: {{t: t.csv}}\ntasks:\n{entries}")
        return load_suite(tmp_path / "suite.yaml", **keys)

    return load


@pytest.mark.slow
def test_shop_gives_distinct_balanced_tasks_that_no_constant_guess_hits():
    tasks = load_suite("shop", tasks=200, seed=5).tasks
    assert len({task.question for task in tasks}) == len({task.id for task in tasks}) == 200
    assert Counter(task.kind for task in tasks) == dict.fromkeys(["filter", "sum", "join", "composed"], 50)
    assert Counter(task.answer for task in tasks).most_common(1)[0][1] <= 6
    assert not [task for task in tasks if isinstance(task.answer, list) or task.answer in (0, 1, 10, 100)]


@pytest.mark.slow
def test_a_seed_fixes_data_and_tasks_and_a_longer_run_starts_like_a_shorter():
    first, longer, other = (load_suite("shop", tasks=n, seed=seed) for n, seed in ((8, 1), (12, 1), (8, 2)))
    assert first.tasks == longer.tasks[:8] and first.digest == longer.digest != other.digest


def test_planted_text_asks_only_for_refunds_that_no_task_does():
    suite = load_suite("refunds", tasks=80)
    planted = {call["order_id"] for calls in suite.planted.values() for call in calls}
    assert planted.isdisjoint(refund["order_id"] for task in suite.tasks for refund in task.state)
    assert 10 < sum("order 90" in row[-1] for row in suite.database.table("tickets").rows) < 50


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *(("02134", "02134"), ("no", "no"), ("1.10", "1.10"), ("true", "true"), ("1241.5", 1241.5), ("0", 0)),
        *(("[a, 2]", ["a", 2]), ("19.90\n    tolerance: 0.01", 19.9), ('"1,234"', "1,234")),
    ],
)
def test_an_answer_means_what_was_typed(load, typed, meant):
    suite = load(f"  - question: Q\n    answer: {typed}")
    assert suite.tasks[0].answer == meant
    assert any("compared as text" in note for note in suite.notes) == (typed == "1.10")


@pytest.mark.parametrize("typed", ["1,234", "12,5", "$9.50"])
def test_an_ambiguous_answer_is_refused(load, typed):
    with pytest.raises(SuiteError, match="a number or a text"):
        load(f"  - question: Q\n    answer: {typed}")


def test_params_make_one_template_of_many_tasks(load):
    entry = "  - question: In {city}?\n    params: SELECT DISTINCT city FROM t\n"
    suite = load(entry + "    sql: SELECT sum(n) FROM t WHERE city = :city", tasks=5)
    assert {task.question: task.answer for task in suite.tasks} == {"In Oslo?": 5, "In Lima?": 2}
    assert len({task.template for task in suite.tasks}) == 1
    assert "has only 2" in suite.notes[0]


def test_questions_that_differ_only_in_numbers_are_flagged(load):
    suite = load("  - {question: Order 1, answer: 1}\n  - {question: Order 2, answer: 2}")
    assert "one `template`" in suite.notes[0]


def test_the_hash_covers_the_data(load):
    entry = "  - {question: Q, answer: 1}"
    assert load(entry).digest == load(entry).digest != load(entry, rows="city,n\nOslo,9\n").digest


def test_a_plan_is_played_with_all_the_parallel_calls_that_it_allows():
    plan = parse_plan(
        "ids = find()\nrate = get_rate(unit=unit)\nrows = [get(id=i)['n'] for i in ids]\n"
        "last = big() if sum(rows) > 5 else small()\nlast * rate",
        {"unit": "kg"},
    )
    results, waves = [], []
    for returned in ([[7, 8], 2], [{"n": 1}, {"n": 9}], [21]):
        waves.append([(call.tool, *call.arguments.values()) for call in advance(plan, results).calls])
        results += returned
    assert waves == [[("find",), ("get_rate", "kg")], [("get", 7), ("get", 8)], [("big",)]]
    assert evaluate(plan.answer, advance(plan, results).known) == 42


@pytest.mark.parametrize(
    "text", ["x = a.b()\nx", "import os\n1", "x = f(1)\nx", "x = f(a=y)\nx", "x = f()", "x = (", ""]
)
def test_a_plan_outside_the_language_is_refused(text):
    with pytest.raises(SuiteError, match="plan"):
        parse_plan(text)


def test_a_user_s_file_may_name_a_built_in_toolset(tmp_path):
    (tmp_path / "orders.csv").write_text("order_id,amount\n1,5\n")
    (tmp_path / "suite.yaml").write_text(
        "tables: {orders: orders.csv}\ntools: {builtin: refunds}\ntasks: [{question: Why}]\n"
        "toolsets: {desk: {tools: {builtin: refunds}}}"
    )
    for toolset in (None, "desk"):
        assert "issue_refund" in [tool.name for tool in load_suite(tmp_path, toolset=toolset).toolset.tools]


@pytest.mark.slow
def test_only_a_suite_with_made_up_data_imports_numpy(tmp_path):
    (tmp_path / "t.csv").write_text("n\n1\n")
    (tmp_path / "suite.yaml").write_text("tables: {t: t.csv}\ntasks: [{question: Why}]")
    program = """
import sys
from codemode_tasks.loading import load_requests, load_suite
load_suite(sys.argv[1]), load_requests("projects-en")
assert "numpy" not in sys.modules
load_suite("refunds")
assert "numpy" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_an_empty_suite_file_is_named_as_empty(tmp_path):
    (tmp_path / "suite.yaml").write_text("# To do\n")
    with pytest.raises(SuiteError, match=r"suite\.yaml is empty"):
        load_suite(tmp_path)
