"""The rules of fairness in docs/method.md. test_defaults.py has the first."""

import asyncio
import json
import re

import pytest

from codemode_harness import RunError, prompts
from codemode_harness.models.protocol import Outage, Reply
from codemode_harness.records import Usage
from codemode_tasks.loading import load_suite
from fakes import FakeModel, call, calls, code, decisions, results, say

THREE = [{"question": f"{word}?", "answer": 20} for word in ("One", "Two", "Three")]


def by_arm(done):
    return {episode.arm: episode for episode in done.log.episodes}


@pytest.mark.slow
@pytest.mark.parametrize("code_format", ["tool", "fenced"])
def test_rule_2_every_mode_gets_the_same_question_and_the_facts_once(run, code_format):
    modes = "tools,code,search,code-search,hybrid,interpreter,none"
    done = run("shop", tasks=1, modes=modes, code_format=code_format)
    asked = {m.content for episode in done.log.episodes for m in episode.transcript if m.cause == "question"}
    assert len(asked) == 1
    for arm in done.log.header.arms:
        shown = [*asked, *(one.content for one in arm.opening), *(one.description for one in arm.definitions)]
        assert "".join(shown).count("orders(order_id: int") == 1


def test_rule_2_both_renderings_show_enums_and_defaults(run):
    for arm in run("shop", tasks=1).log.header.arms:
        shown = json.dumps([definition.model_dump() for definition in arm.definitions])
        assert all(word in shown for word in ("starts_with", "20"))


@pytest.mark.parametrize(
    ("name", "arguments", "hint"),
    [
        ("sum_column", {"table": "orders", "column": "amont"}, "Valid: id, status, amount."),
        ("sum_column", {"table": "order", "column": "amount"}, "Valid: orders."),
        ("sum_column", {"table": "orders"}, "needs 'column'"),
        ("sum_column", {"table": "orders", "col": "amount"}, "Valid: table, column."),
        ("calculate", {"a": 1, "op": "plus", "b": 2}, "Valid: +, -, *, /."),
        ("read_rows", {"table": "orders", "limit": 0}, "minimum of 1"),
        ("read_rows", {"table": "orders", "columns": "id"}, "must be a list or null"),
        ("count_rows", {"table": {"table": "t_x", "row_count": 1}}, "Pass its field ['table']"),
        ("total", {}, "There is no tool 'total'. Valid: filter_rows"),
    ],
)
def test_rule_2_errors_are_the_same_words_and_say_what_would_work(run, suite, name, arguments, hint):
    def script(question, turn, tools):
        return say("?") if turn else calls((name, arguments)) if tools else code(f"{name}(**{arguments!r})")

    listed, coded = by_arm(run(suite(), script)).values()
    assert hint in listed.calls[0].error
    assert (listed.calls[0].error, decisions(listed)) == (coded.calls[0].error, decisions(coded))
    assert listed.calls[0].error in results(listed)[0]
    assert listed.calls[0].error in results(coded)[0]


@pytest.mark.slow
def test_rule_2_handles_are_seeded_and_the_same_in_each_mode(run):
    def handles(seed):
        episodes = run("shop", tasks=2, seed=seed).log.episodes
        return [re.findall(r"t_[a-z]{4}", str([made.arguments for made in e.calls])) for e in episodes]

    first = handles(1)
    assert first[2] and first[2] == first[3]
    assert first == handles(1) != handles(2)


@pytest.mark.slow
def test_rule_3_default_limits_are_twice_the_longest_plans_need(run, suite):
    chain = ["n0 = calculate(a=0, op='+', b=2)"]
    chain += [f"n{n} = calculate(a=n{n - 1}, op='+', b=2)" for n in range(1, 20)]
    done = run(suite(tasks=[{"question": "Sum?", "answer": 40, "plan": "\n".join([*chain, "n19"])}]))
    assert (done.summary.modes["tools"].round_trips, done.log.header.limits.steps) == (21, 42)
    assert max(task.plan.depth for task in load_suite("shop", tasks=48).tasks) + 1 <= 12 / 2


def test_rule_3_hits_of_both_limits_are_reported(run, suite):
    def script(question, turn, tools):
        loop = "while True:\n  try: count_rows('orders')\n  except Exception: pass"
        return call("count_rows", table="orders") if tools else say("ANSWER: 20") if turn else code(loop)

    done = run(suite(), script, max_steps=3, max_calls=5)
    assert decisions(by_arm(done)["code"]) == ["ok"] * 5 + ["over_budget"]
    assert (
        "tools: 1 episode hit the limit of 3 steps for a user's turn (--max-steps)." in done.summary.warnings
    )
    assert "code: 1 call came past the budget of 5 (--max-calls)." in done.summary.warnings


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["tools", "code"])
@pytest.mark.parametrize(
    ("tables", "requests"), [(["a", "b"], 2), (["orders"] * 3, 3), (["a", "orders", "b", "c"], 4)]
)
def test_rule_3_a_limit_on_stalls_binds_both_modes_alike(run, suite, mode, tables, requests):
    script = [call("count_rows", table=t) if mode == "tools" else code(f"count_rows({t!r})") for t in tables]
    done = run(suite(), [*script, say("20")], modes=mode, max_stalls=2)
    assert (done.episode.outcome, len(done.episode.requests)) == ("step_limit", requests)
    assert ["--max-stalls" in warning for warning in done.summary.warnings if "1 episode" in warning] == [
        True
    ]


def test_rule_2_each_mode_shows_the_same_examples_in_its_own_form(run):
    tools, coded = (
        arm.opening for arm in run("shop", tasks=1, examples=True, code_format="fenced").log.header.arms
    )

    def frame(opening):
        return [m.content for m in opening if "Question:" in m.content or m.content.startswith("ANSWER")]

    assert frame(tools) == frame(coded) != []
    called = [made.name for message in tools for made in message.calls]
    assert called == re.findall(r"= (\w+)\(", "".join(message.content for message in coded[1:]))
    assert not re.search("orders|customers|products", "".join(message.content for message in tools))


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_rule_4_a_reply_with_a_call_goes_on_and_only_the_last_is_scored(run, suite, mode):
    first = calls(("count_rows", {"table": "orders"}), text="ANSWER: 20")
    if mode == "code":
        first = say("```python\nprint('ANSWER: 20')\n```\nANSWER: 20")
    episode = run(suite(), [first, say("ANSWER: 3")], modes=mode).episode
    assert (episode.outcome, episode.answer, len(episode.requests)) == ("wrong_answer", "3", 2)


def test_rule_4_there_is_no_extra_request_at_the_step_limit(run, suite):
    done = run(suite(), [call("count_rows", table="orders")], modes="tools", max_steps=2)
    assert (done.episode.outcome, len(done.model.requests)) == ("step_limit", 2)


def test_rule_5_unknown_usage_is_null_and_left_out_of_ratios(run, suite, harness):
    def script(question, turn, tools):
        return say("ANSWER: 20", Usage()) if not tools or "One" in question else say("ANSWER: 20")

    done = run(suite(tasks=THREE), script)
    tools, coded = done.summary.modes.values()
    assert (tools.input_tokens, tools.unknown_usage, tools.cached_tokens) == (200, 1, None)
    assert (coded.input_tokens, coded.output_tokens, coded.unknown_usage) == (None, None, 3)
    assert done.summary.comparisons[0].tokens.ratio is None
    assert "at least" in harness("report", done.folder)[1]


def test_rule_6_the_models_failures_count_and_an_outage_drops_its_pair(run, suite):
    def script(question, turn, tools):
        if tools and "One" in question:
            return Outage("503")
        return say("") if tools and "Two" in question else say("ANSWER: 20")

    summary = run(suite(tasks=THREE), script).summary
    assert (summary.excluded, summary.complete) == (1, False)
    assert summary.modes["tools"].outcomes == {"correct": 1, "bad_reply": 1}
    assert summary.modes["code"].outcomes == {"correct": 2}
    assert any("outage" in warning and "503" in warning for warning in summary.warnings)


@pytest.mark.slow
def test_rule_6_a_retry_is_counted_apart_and_its_time_is_not_charged(run, suite):
    waiting = [Outage("429", retry_after=0.6), Outage("reset"), say("ANSWER: 20")]
    arm = run(suite(), lambda *_: waiting.pop(0), modes="tools", timeout=0.5).arm
    assert (arm.correct, arm.round_trips, arm.retries, arm.input_tokens) == (1, 1, 2, 100)


def test_rule_6_a_request_that_runs_out_of_time_still_counts(run, suite):
    arm = run(suite(), lambda *_: asyncio.sleep(30), modes="tools", timeout=0.05).arm
    assert (arm.outcomes, arm.round_trips, arm.unknown_usage) == ({"timeout": 1}, 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("failure", [Outage("down"), RunError("quota")])
def test_rule_6_a_server_that_stays_down_stops_the_run(run, failure):
    done = run("shop", [failure], tasks=20, modes="tools")
    assert len(done.log.episodes) <= 4
    assert (done.summary.complete, done.arm.episodes, done.arm.accuracy) == (False, 0, None)
    assert any("stopped early" in warning for warning in done.summary.warnings)


def test_rule_7_the_preflight_is_in_no_figure_and_its_doubts_are_warnings(run, suite, monkeypatch):
    async def render(self, request):
        return "nothing of the tools"

    monkeypatch.setattr(FakeModel, "render", render)
    done = run(suite(), [say("ANSWER: 20")], modes="tools")
    assert len(done.log.header.preflight) == 4
    assert (done.arm.round_trips, done.arm.input_tokens) == (1, 100)
    assert any("doesn't reach the model whole" in warning for warning in done.summary.warnings)


def test_rule_7_a_window_too_small_for_the_preflight_stops_the_run(run, suite, monkeypatch):
    async def complete(self, request):
        assert request.messages[-1].content == prompts.PREFLIGHT_QUESTION
        return Reply(message=say("").message, fault="context_overflow")

    monkeypatch.setattr(FakeModel, "complete", complete)
    with pytest.raises(RunError, match="larger window"):
        run(suite(), [say("")])
