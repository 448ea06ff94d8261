"""The first arm against production, and the runs that can't stand for it."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import pytest

from codemode_harness.log.format import SequentialDesign, Traffic, UserTurn
from codemode_harness.records import Message
from codemode_harness.results.advice import why_stop
from codemode_harness.results.analysis import summarize
from codemode_harness.results.pairs import planned_pairs
from codemode_harness.results.traffic.causes import other_model
from codemode_harness.results.traffic.fidelity import check_fidelity
from codemode_harness.results.wording import describe_run
from harness import logs
from harness.results import drawn

WORD_FOR_WORD = {"user": None}
ONE_TURN = (UserTurn(said="Hello.", requests_before=0, reply="Bye."),)


def fidelity(count=12, **keywords):
    run = drawn.run(count, **keywords)
    return check_fidelity(run.header, planned_pairs(run))


@pytest.mark.parametrize(
    ("tools", "passes"),
    [
        ({}, True),
        ({"calls": 1}, False),
        ({"calls": 3}, True),
        ({"calls": 4}, False),
        ({"tokens": 5960}, True),
        ({"tokens": 6000}, False),
        ({"tokens": 2680}, True),
        ({"tokens": 2660}, False),
        ({"tokens": 12_000, "requests": 12}, True),
    ],
)
def test_calls_off_by_two_or_tokens_a_request_by_a_half_fail(tools, passes):
    assert fidelity(tools=tools).passed == passes


@pytest.mark.parametrize(("was", "now", "passes"), [(3, 1, True), (0, 0, True), (0, 6, False), (6, 0, False)])
def test_a_few_calls_may_differ_by_chance(was, now, passes):
    found = fidelity(tasks=[drawn.task(0, calls=was)], tools={"calls": now})
    assert (found.passed, found.calls.ratio) == (passes, now / was if was else None)
    assert ("by chance" in found.finding) == (was == 3)


def test_each_conversation_counts_once_and_one_added_by_hand_not_at_all():
    tasks = [*map(drawn.task, range(6)), drawn.task(6, recorded=None)]
    found = fidelity(tasks=tasks, header={"repeats": 3}, tools=lambda at: {"calls": 90 if at == 6 else 2})
    assert (found.tasks, found.calls.measured, found.requests.measured, found.passed) == (6, 12, 24, True)


def test_tokens_are_checked_only_where_both_sides_have_them():
    some = [drawn.task(at, tokens=4000 if at < 5 else None) for at in range(12)]
    found = fidelity(tasks=some, tools=lambda at: {"tokens": 4000 if at < 5 else 90_000})
    assert found.passed and "against 1,000 in the 5 that have usage" in found.finding
    no_traces, no_run = fidelity(tasks=some[5:]), fidelity(tools={"tokens": 0})
    assert no_traces.tokens_a_request is no_run.tokens_a_request is None
    assert no_traces.finding.endswith("Tokens are unchecked, since the traces have no usage.")
    assert no_run.finding.endswith("Tokens are unchecked, since the run has no usage.")


def test_a_control_in_first_place_is_not_the_baseline():
    found = fidelity(arms=[logs.arm("none"), logs.arm("tools"), logs.arm("code")], none={"calls": 0})
    assert (found.arm, found.passed) == ("tools", True)


CUT = (Message(role="tool", cause="result", cut_bytes=9),)


@pytest.mark.parametrize(
    ("keywords", "says"),
    [
        ({"tasks": [drawn.task(0, 30, 20, turns=())]}, "1 user turn, and production had at least 10"),
        ({"tools": {"calls": 0, "outcome": "step_limit"}}, "raise --max-steps"),
        ({"tools": {"calls": 0, "outcome": "context_overflow"}}, "overflowed the context"),
        ({"tools": {"calls": 0, "outcome": "bad_reply"}}, "a bad reply or a crash"),
        ({"tools": {"calls": 0, "ignored_tools": True}}, "HARNESS_MCP_URL"),
        ({"tools": {"calls": 5, "decision": "tool_error"}}, "60 of 60 calls, such as to lookup, failed"),
        ({"tools": {"calls": 1, "decision": "unknown_tool"}}, "a tool that the suite lacks"),
        ({"tools": {"calls": 1, "decision": "dry_run"}}, "pass --writes allow"),
        ({"tools": {"tokens": 2000, "transcript": CUT}}, "raise --max-result-bytes"),
        ({"tools": {"calls": 0, "turns": ONE_TURN}}, "took 12 turns where the real users took 24"),
        ({"tools": {"calls": 9}, "traffic": {"model": "gpt-4o"}}, "Production ran on gpt-4o"),
        ({"tools": {"tokens": 2000}, "spec": {}}, "no system prompt"),
        ({"tools": {"tokens": 9000}, "spec": {}}, "their results are longer than production's"),
        ({"tools": {"tokens": 9000}, "arms": [logs.arm("tools", example_characters=9)]}, "--no-examples"),
        ({"arms": [logs.arm("code"), logs.arm("tools")]}, "put `tools` first"),
        ({"tools": {"calls": 0}, "header": WORD_FOR_WORD}, "pass --user-model"),
        ({"tools": {"calls": 0}}, "the log has no sign"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_likeliest_cause_comes_first_with_its_fix(keywords, says):
    assert says in fidelity(**keywords).causes[0]


@pytest.mark.parametrize(
    ("traced", "flag", "is_same"),
    [
        ("gpt-4o-2024-08-06", "openai/gpt-4o", True),
        ("models/gemini-2.0-flash-001", "google/gemini-2.0-flash", True),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "openrouter/anthropic/claude-sonnet-4.5", True),
        ("claude-opus-4@20250514", "anthropic/claude-opus-4-latest", True),
        ("gpt-4o-mini", "openai/gpt-4o", False),
        ("gpt-4.1", "openai/gpt-5.1", False),
        ("qwen3.5:9b", "ollama/qwen3.5:4b", False),
    ],
)
def test_a_model_is_known_under_its_other_spellings(traced, flag, is_same):
    assert (other_model(Traffic(conversations=1, model=traced), logs.arm("tools", flag)) is None) == is_same


@pytest.mark.slow
@pytest.mark.parametrize(
    ("calls", "header", "why", "says"),
    [(0, {}, "fidelity", "tools made 0 calls where"), (2, WORD_FOR_WORD, "word_for_word", "--user-model")],
)
def test_nothing_goes_on_recommending_what_was_withdrawn(harness, tmp_path, calls, header, why, says):
    def made(calls, header):
        return drawn.run(20, header=header, search={}, tools=lambda at: {"right": at < 10, "calls": calls})

    sound = summarize(made(2, {}))
    assert sound.recommendation.kind == "switch" and sound.comparisons[0].verdict == "code"
    run = logs.save(made(calls, header), tmp_path / "r")
    summary = json.loads(harness("report", run, "--format=json")[1])
    found = summary["recommendation"]
    assert (summary["no_verdict"], found["kind"], found["choice"]) == (why, "none", None)
    assert says in found["reasons"][0] and found["headline"].startswith("Don't decide on this run")
    for one in summary["comparisons"]:
        assert (one["choice"], one["verdict"], one["no_worse"]) == (None, None, [])
    assert (summary["bill"]["changes"][0]["cost"] is None) == (why == "fidelity")
    for form in ("--full", "--format=md", "--format=html"):
        out = harness("report", run, form)[1]
        assert "-50%" in out and "near production" in out.replace("too far from", "near")
        assert [said for said in ("Switch to", "more accurate than", "McNemar p") if said in out] == []
        assert ("would cut the bill" in out) == (why == "word_for_word")


def test_single_turns_and_hand_written_scripts_may_choose_with_no_user_model():
    for fields in ({"turns": ()}, {"recorded": None}):
        tasks = [drawn.task(at, **fields) for at in range(30)]
        assert summarize(drawn.run(tasks=tasks, header=WORD_FOR_WORD)).recommendation.choice == "code"


def test_word_for_word_turns_call_for_no_review(harness, tmp_path):
    tasks = [drawn.task(at, answer=None) for at in range(8)]
    open_ones = {"tools": {"outcome": "unjudged"}, "code": {"outcome": "unjudged", "answer": "9"}}
    for header, asks in (({}, True), (WORD_FOR_WORD, False)):
        run = logs.save(drawn.run(tasks=tasks, header=header, **open_ones), tmp_path / str(asks))
        assert ("harness review" in harness("resume", run)[1]) == asks


def test_a_wait_for_the_review_is_said_once_for_all_rivals():
    tasks = [drawn.task(number, answer=None) for number in range(12)]
    arms = {label: {"outcome": "unjudged"} for label in ("tools", "code", "hybrid")}
    found = summarize(drawn.run(tasks=tasks, **arms)).recommendation
    assert " ".join(found.reasons).count("yet to judge") == 1


def test_a_lone_arm_is_still_told_the_cause(harness, tmp_path):
    run = drawn.run(6, arms=[logs.arm("tools")], tools={"tokens": 1000}, spec={})
    assert "no system prompt" in harness("report", logs.save(run, tmp_path / "r"), "--full")[1]


def test_a_sequential_run_stops_when_surely_far_off_and_never_as_safe():
    def why(calls):
        run = drawn.run(40, header={"stakes": SequentialDesign(most_tasks=1)}, tools=calls)
        return why_stop(run.header, planned_pairs(run), [1] * 60)

    assert why({}) == "its recommendation was safe"
    assert why({"calls": 0}) == "tools was too far from production for any choice"
    assert why({"tokens": 20_000}) == "tools was too far from production for any choice"
    assert why(lambda at: {"calls": 2 if at else 100}) is None  # One long episode may yet even out.


def test_every_form_names_the_model_that_played_the_user_and_its_spending(harness, tmp_path):
    made = drawn.run(5)
    user, run = summarize(made).user, logs.save(made, tmp_path / "r")
    assert (user.requests, user.input_tokens, user.cost_without_caching) == (10, 1000, pytest.approx(0.002))
    for form in ("--format=md", "--format=html", "--full"):
        assert (
            "made-up/user, played the user. It took 10 requests, 1,200 tokens"
            in harness("report", run, form)[1]
        )
    for prices, cost in ((["1,1"], 0.002), (["made-up/user=10,50"], 0.02)):
        out = harness("report", run, "--format=json", *(f"--price={one}" for one in prices))[1]
        assert json.loads(out)["user"]["cost_without_caching"] == pytest.approx(cost)


def test_the_title_says_that_a_task_may_be_a_whole_conversation():
    summary = summarize(drawn.run(tasks=[drawn.task(0), drawn.task(1), drawn.task(2, turns=())]))
    assert "3 tasks (2 whole conversations) from" in describe_run(summary)


def test_the_users_failure_is_not_called_the_agents_outage():
    run = drawn.run(5)
    lost = drawn.episode("tools", "t0", outcome="outage", reason="user_failed", detail="It said nothing.")
    said = " ".join(summarize(replace(run, episodes=(lost, *run.episodes[1:]))).warnings)
    assert "played the user failed: 1 pair of episodes. The first: It said" in said and "outage" not in said


@pytest.mark.slow
def test_a_replay_of_drafted_conversations_matches_them_and_their_first_turns_do_not(
    monkeypatch, tmp_path, capsys
):
    def conversation(order):
        def call(name):
            function = {"name": name, "arguments": json.dumps({"order": order})}
            calls = [{"id": name, "type": "function", "function": function}]
            return [
                {"role": "assistant", "tool_calls": calls},
                {"role": "tool", "tool_call_id": name, "content": "ok"},
            ]

        def turn(said, *calls):
            steps = [message for name in calls for message in call(name)]
            return [{"role": "user", "content": said}, *steps, {"role": "assistant", "content": "Very well."}]

        turns = turn("I want a refund.") + turn(f"It is {order}.", "get_order") + turn("Yes.", "refund")
        return {"model": "m", "messages": [{"role": "system", "content": "Help."}, *turns]}

    traces = tmp_path / "traces.jsonl"
    traces.write_text("\n".join(json.dumps(conversation(order)) for order in range(4)))
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    assert importlib.import_module("replay").main([str(traces)]) == 0
    out = capsys.readouterr().out
    assert "| whole conversations | 20 (100.0%) | 8 (100.0%) | passes |" in out
    assert "| first turns only | 4 (20.0%) | 0 (0.0%) | fails |" in out
    assert "The tasks have 4 user turns, and production had at least 12" in out
