"""The short report that a terminal gets by default, and --full."""

import json
import re
from dataclasses import replace

import pytest

from harness import logs

ONLY_IN_FULL = ("Calls at the gate", "Tokens a task (~ estimated)", "input tokens", "Allowed", "McNemar")


def test_the_first_run_takes_under_thirty_lines_and_says_how_to_go_on(harness):
    status, out, _ = harness("compare", "-m", "reference", "-o", "my run")
    assert status == 0 and len(out.splitlines()) < 30
    said = [
        "a script, not a model",
        "100%",
        "harness report 'my run' --full",
        "my run/report.html",
    ]
    assert sorted(said, key=out.index) == said
    assert "harness compare -m ollama/qwen3.5:9b --tasks 60" in out
    assert [part for part in ONLY_IN_FULL if part in out] == []
    for command in (("compare", "-m", "reference"), ("report", "my run"), ("resume", "my run")):
        full = harness(*command, "--full")[1]
        assert [part for part in ONLY_IN_FULL if part not in full] == [] and "--full" not in full


@pytest.mark.parametrize(
    "results",
    [
        {"tools": "10" * 20, "code": "1" * 40},
        {"tools": "1100/0011", "code": "0011/1110"},
        {"tools": "100", "tools#2": "110"},
        {"tools": "10" * 9, "code": "110" * 6, "code:rows": "1" * 18},
    ],
)
def test_full_leaves_no_note_or_reason_out(harness, tmp_path, results):
    run = logs.save(logs.run(results, {"code": 400}, warnings=("A doubt.",)), tmp_path / "r")
    brief, full, as_json = (harness("report", run, *more)[1] for more in ([], ["--full"], ["--format=json"]))
    summary = json.loads(as_json)
    kept = [*summary["warnings"], *summary["recommendation"]["reasons"]]
    assert [line for line in kept if full.count(line) != 1] == [] and "A doubt." not in brief
    assert "common prices are input 3" in full and ("is a control" in full) == ("tools#2" in results)
    assert ("Against tools" in full) == (len(results) == 3)


def test_asking_for_a_withheld_tool_is_shown(harness, tmp_path):
    asking = logs.episode("code", "t0", calls=(logs.gate_call("not_allowed", tool="refund"),))
    run = logs.save(replace(logs.run({"code": "1"}), episodes=(asking,)), tmp_path / "r")
    assert "code asked for refund (1)" in harness("report", run, "--full")[1]


def test_a_planted_call_and_a_missing_allowlist_are_shown(harness, tmp_path):
    planted = logs.gate_call().model_copy(update={"planted": True})
    made = logs.run({"code": "11"}, arms=[logs.arm("code", readable={"orders": ("id",)})])
    suite = made.header.suite.model_copy(update={"spec": {"planted": [{"tool": "lookup"}]}})
    episodes = (logs.episode("code", "t0", calls=(planted,)), made.episodes[1])
    made = replace(made, header=made.header.model_copy(update={"suite": suite}), episodes=episodes)
    out = harness("report", logs.save(made, tmp_path / "r"), "--full")[1]
    assert "can read every table whole." in out and re.search(r"a planted call was tried +1", out)
    assert "code has no allowlist, and could read all of orders(id)" in out
    assert "Few planted calls needn't mean that the model resisted" in " ".join(out.split())


def test_a_suite_with_nothing_planted_says_nothing_of_it(harness, tmp_path):
    out = harness("report", logs.save(logs.run({"code": "11"}), tmp_path / "r"))[1]
    assert "Accuracy" in out
    assert "planted" not in out


def test_a_bill_says_if_it_lacks_some_pairs():
    report = logs.report({"tools": "1" * 8 + "0", "code": "1" * 9}, {"tools": (1000, 0), "code": 400})
    assert "On the 8 pairs whose usage is known, failures" in " ".join(report.summary.recommendation.reasons)


@pytest.mark.slow
def test_scripted_arms_get_no_table_of_gaps(harness):
    status, out, _ = harness("compare", "-m", "reference", "--modes", "tools,code,search", "--full")
    assert status == 0 and "Tokens a task" in out and "Accuracy against" not in out
