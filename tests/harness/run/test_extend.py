import json
import re

import pytest

from codemode_harness.errors import RunError
from codemode_harness.log.storage import read_run
from codemode_harness.records import Usage
from fakes import calls, say
from harness import logs

TOOLS = 'def double(number: int) -> int:\n    """Double it."""\n    return 2 * number\n'


def tasks(count, **keys):
    return [{"id": f"t{n}", "question": f"Twice #{n}?", "answer": 2 * n, **keys} for n in range(1, count + 1)]


def always_right(question, turn, tools):
    """Code takes far fewer tokens."""
    number = int(re.search(r"#(\d+)", question)[1])
    tokens = (400 if tools else 100) + number
    usage = Usage(input_tokens=tokens, output_tokens=tokens // 10)
    if tools and not turn:
        return calls(("double", {"number": number}), usage=usage)
    return say(f"ANSWER: {2 * number}", usage)


def extended(harness, folder, *flags):
    status, out, errors = harness("extend", folder, "--json", *flags)
    assert status == 0, errors
    return json.loads(out)


def test_only_the_new_tasks_are_run_and_the_log_only_grows(harness, run, suite):
    done = run(suite(TOOLS, tasks=tasks(8)), always_right)
    before = (done.folder / "log.jsonl").read_bytes()
    suite(TOOLS, tasks=[*tasks(12)[8:], *tasks(8)])
    summary = extended(harness, done.folder)
    assert (summary["tasks"], summary["complete"], summary["sequential"]) == (12, True, True)
    log = read_run(done.folder)
    assert (done.folder / "log.jsonl").read_bytes().startswith(before)
    assert (len(log.episodes), log.replaced, done.summary.sequential) == (24, (), False)
    status, _, errors = harness("extend", done.folder)
    assert status == 2 and "no question that the run lacks" in errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"tasks": [*tasks(2), tasks(3)[2] | {"answer": 0}, *tasks(9)[4:]]}, "Changed: t3. Removed: t4."),
        ({"tasks": [{"id": "t1", "question": "Twice #1?"}, *tasks(9)[1:]]}, "Changed: t1."),
        ({"tasks": tasks(9), "system": "Be brief."}, "the suite's settings, data or tool files changed"),
        ({"tasks": tasks(9), "python": TOOLS.replace("2 *", "3 *")}, "tool files changed"),
    ],
)
def test_a_changed_suite_is_refused_and_the_log_kept(harness, run, suite, change, said):
    done = run(suite(TOOLS, tasks=tasks(6)), always_right)
    before = (done.folder / "log.jsonl").read_bytes()
    suite(**{"python": TOOLS} | change)
    status, _, errors = harness("extend", done.folder)
    assert status == 2 and said in errors and (done.folder / "log.jsonl").read_bytes() == before


@pytest.mark.slow
def test_the_caveats_are_those_of_the_run_as_it_has_become(harness, run, suite):
    done = run(suite(TOOLS, tasks=tasks(3)), always_right, margin=7)
    assert any("this run has 3" in warning for warning in done.summary.warnings)
    suite(TOOLS, tasks=tasks(8))
    said = " ".join(extended(harness, done.folder)["warnings"])
    assert "this run has 3" not in said and "8 templates can show" in said and "margin was set" not in said
    assert re.findall(r"(\d+) questions differ", said) == ["8"]
    suite(TOOLS, tasks=tasks(40))
    said = " ".join(extended(harness, done.folder, "--margin", 20)["warnings"])
    assert "So few tasks" not in said and "The margin was set after the run's first 8 tasks." in said


@pytest.mark.slow
def test_a_changed_check_is_refused(harness, run, suite, tmp_path):
    (tmp_path / "checks.py").write_text("def judge(episode):\n    return True\n")
    done = run(suite(TOOLS, tasks=tasks(2, check="checks.py:judge")), always_right)
    (tmp_path / "checks.py").write_text("def judge(episode):\n    return False\n")
    suite(TOOLS, tasks=tasks(3, check="checks.py:judge"))
    status, _, errors = harness("extend", done.folder)
    assert status == 2 and "the checks in checks.py changed" in errors


@pytest.mark.slow
def test_a_built_in_suite_gains_new_templates_first(harness, run):
    done = run("shop", tasks=4)
    summary = extended(harness, done.folder, "--tasks", 5)
    assert (summary["tasks"], summary["templates"]) == (9, 9)
    summary = extended(harness, done.folder)
    assert (summary["tasks"], summary["templates"], summary["modes"]["code"]["correct"]) == (42, 42, 42)
    for flags in ((), ("--tasks", 2)):
        status, _, errors = harness("extend", done.folder, *flags)
        assert status == 2 and "add no evidence" in errors
    assert len(read_run(done.folder).episodes) == 2 * 42


@pytest.mark.slow
def test_more_tasks_of_old_templates_are_no_evidence(harness, run, suite):
    def of_ten_templates(count):
        return [task | {"template": f"form{place % 10}"} for place, task in enumerate(tasks(count))]

    done = run(suite(TOOLS, tasks=of_ten_templates(10)), always_right, margin=10)
    suite(TOOLS, tasks=of_ten_templates(60))
    assert harness("extend", done.folder)[0] == 2
    suite(TOOLS, tasks=[*of_ten_templates(60), *tasks(62)[60:]])
    assert extended(harness, done.folder, "--tasks", 340)["tasks"] == 12
    suite(TOOLS, tasks=[*of_ten_templates(60), *tasks(63)[60:]])
    summary = extended(harness, done.folder)
    assert summary["tasks"] == 63 and summary["recommendation"]["choice"] is None


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 4])
def test_until_decided_stops_at_a_safe_choice_and_the_run_is_complete(harness, run, suite, jobs):
    done = run(suite(TOOLS, tasks=tasks(100)), always_right, margin=10, until_decided=True, jobs=jobs)
    summary = done.summary
    assert (summary.recommendation.choice, summary.complete, summary.unfinished) == ("code", True, 0)
    assert 40 <= summary.tasks <= 48 and len(done.log.episodes) == 2 * summary.tasks
    assert {task.id for task in done.log.header.suite.tasks} != {f"t{n + 1}" for n in range(summary.tasks)}
    assert json.loads(harness("resume", done.folder, "--json")[1])["tasks"] == summary.tasks
    assert extended(harness, done.folder)["tasks"] == 100


@pytest.mark.slow
def test_until_decided_stops_when_no_choice_is_in_reach(run, suite):
    done = run(suite(TOOLS, tasks=tasks(30)), always_right, until_decided=True)
    assert done.summary.tasks < 30 and done.summary.recommendation.choice is None
    assert any("couldn't have led to a choice" in warning for warning in done.summary.warnings)


@pytest.mark.slow
def test_an_extension_that_broke_off_resumes_to_the_same_stop(harness, run, suite, fake):
    def breaking(question, turn, tools):
        asked.append(question)
        return RunError("The power failed.") if len(asked) > 38 else always_right(question, turn, tools)

    asked = []
    whole, broken = (run(suite(TOOLS, tasks=tasks(10)), always_right) for _ in range(2))
    suite(TOOLS, tasks=tasks(100))
    flags = ("--until-decided", "--margin", 10)
    expected = extended(harness, whole.folder, *flags)
    fake(breaking)
    status, out, _ = harness("extend", broken.folder, "--json", *flags)
    assert status == 1 and json.loads(out)["recommendation"]["choice"] is None
    fake(always_right)
    found = json.loads(harness("resume", broken.folder, "--json")[1])
    assert found["recommendation"]["choice"] == "code" and found["complete"] and found["margin"] == 0.1
    assert abs(found["tasks"] - expected["tasks"]) < 4 and found["tasks"] < 50


def test_what_cant_be_extended_says_so(harness, tmp_path):
    assert "earlier version" in harness("extend", logs.save(logs.run({"tools": "1"}), tmp_path / "old"))[2]
    assert "belongs to a sweep" in harness("extend", logs.save_sweep(tmp_path / "sweep"))[2]
