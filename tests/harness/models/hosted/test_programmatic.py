"""`hosted-code` on servers that keep the vendors' rules, and really run the model's programs."""

import asyncio
import json
from itertools import pairwise
from pathlib import Path

import pytest

from codemode_harness import prompts
from codemode_harness.errors import RunError
from codemode_harness.log.storage import read_run
from codemode_harness.modes.vendor.code_calls import CodeCalls
from codemode_harness.records import ToolCall
from codemode_harness.report.transcripts import round_trips
from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_tasks.tool import ResultWithNotes, Tool
from harness.models.hosted.coding import (
    ASKED,
    SERVERS,
    TOOLS,
    both_vendors,
    on_request,
    play,
    refunds,
    run_on,
    write_suite,
)
from programmatic_server import CALLER, KEY, Anthropic, Code, Direct, OpenAI, Say
from scripted_server import HANG_UP, error

pytestmark = pytest.mark.usefixtures("only_the_episodes")
slow = pytest.mark.slow
SUM = Code("print(sum(order['amount'] for order in await list_orders()))", preface="Let me add them up.")
FILTER = Code("print(len([one for one in await list_orders(count=9) if one['status'] == 'paid']))")
JOIN = Code(
    "orders = await list_orders()\n"
    "customers = await gather(*[get_customer(id=n) for n in range(3)])\n"
    "print(sum(one['amount'] for one in orders if customers[one['customer']]['city'] == 'Oslo'))"
)
REFUND = "receipt = await refund(order=7)\nprint(receipt['number'])"
PLAYS = {"Filter?": [FILTER, Say()], "Sum?": [SUM, Say()], "Join?": [JOIN, Say()]}
KEYS = {"Filter?": 4, "Sum?": 15, "Join?": 10}


def settings_of(body):
    return {
        name: value for name, value in body.items() if name not in ("messages", "input", "tools", "system")
    }


@both_vendors
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_comparison_counts_what_the_vendor_billed_and_the_gate_saw(vendor, harness, whole_run):
    listed = {asked: [Direct("list_orders"), Say(f"ANSWER: {key}")] for asked, key in KEYS.items()}
    source = write_suite([{"question": asked, "answer": key} for asked, key in KEYS.items()], parallel=True)
    with SERVERS[vendor](PLAYS, listed) as server:
        # At an address of its own, openai/ would speak Chat Completions.
        model = ["-m", server.spec.replace("-responses", ""), "--base-url", server.address, "-j", 8]
        model += ["--option", "service_tier=auto", "--max-output-tokens", 2000, "--thinking"]
        status, out, errors = harness(
            "compare", source, *model, "--modes", "tools,hosted-code", "--json", "-o", "r"
        )
    assert (status, server.refused) == (0, []), errors
    arm, log = json.loads(out)["modes"]["hosted-code"], read_run(Path("r"))
    assert (arm["correct"], arm["round_trips"], arm["tool_calls"], arm["unknown_usage"]) == (3, 6, 6, 0)
    assert (arm["input_tokens"], arm["output_tokens"]) == (
        server.billed[True, "input"],
        server.billed[True, "output"],
    )
    assert sum(episode.pauses for episode in log.episodes) == server.pauses == 1

    own, theirs = (
        [one for one in server.bodies_of("Join?") if ("allowed_callers" in str(one)) == is_code]
        for is_code in (True, False)
    )
    for body in own:
        different = {name for name, value in settings_of(body).items() if theirs[0].get(name) != value}
        assert different <= {"container", "prompt_cache_key"}
        assert settings_of(theirs[0]).keys() <= body.keys()
    assert len({body.get("prompt_cache_key") for body in own}) == 1
    assert "container" not in log.header.arms[1].model.sampling
    assert bool(log.header.arms[1].product.uncounted) == (vendor == "anthropic")
    assert KEY not in Path("r/log.jsonl").read_text()

    (joined,) = [one for one in log.episodes if one.arm == "hosted-code" and len(one.calls) == 4]
    assert [(block.reply, block.status) for block in joined.blocks] == [(1, "ok")]
    assert {call.reply for call in joined.calls} == {1}
    shown = [
        [(part.kind, part.text) for part in trip.parts if part.kind != "made"] for trip in round_trips(joined)
    ]
    assert shown == [[("script", JOIN.source), ("result", "10")], [("text", "ANSWER: 10")]]


@both_vendors
def test_what_only_code_reads_is_not_cut_counted_or_logged(vendor):
    steps = [Code("print(len(await list_orders(count=2000)))"), Say()]
    ran = play(vendor, steps, 2000, max_result_bytes=500)
    assert (ran.episode.outcome, ran.interventions, ran.results) == ("correct", [], ["2000"])
    assert [request.characters.get("results") for request in ran.episode.requests] == [None, 4]
    assert ran.episode.calls[0].result_bytes > 100_000
    assert len(ran.episode.model_dump_json()) < 5000


@both_vendors
@slow
def test_a_direct_call_passes_the_gate_and_is_cut(vendor):
    steps = [Direct("list_orders", {"count": 2000}), Direct("drop_table"), Say("ANSWER: 15")]
    ran = play(vendor, steps, max_result_bytes=500)
    assert (ran.decisions, ran.interventions) == (["ok", "unknown_tool"], ["cut"])
    assert 500 < max(len(one.text) for one in ran.server.read if one.kind == "result") < 900
    assert [call.reply for call in ran.episode.calls] == [1, 2]


@both_vendors
@slow
def test_code_gets_the_gates_errors_and_json_without_secrets(vendor):
    source = (
        "try:\n    await get_customer(id='one')\nexcept ToolFailed as failure:\n    print(failure)\n"
        "print(await get_settings())"
    )
    ran = play(vendor, [Code(source), Say("ANSWER: 15")], suite={"secrets": {"fields": ["password"]}})
    assert ran.decisions == ["invalid_arguments", "ok"]
    assert ran.results == [f"Error: {ran.episode.calls[0].error}\n{{'password': '[hidden]', 'ratio': None}}"]
    assert "hunter2" not in json.dumps(ran.bodies) + ran.episode.model_dump_json()


def test_what_a_tool_says_beside_its_value_is_logged_as_lost_to_code():
    class Talkative:
        async def call(self, name, arguments):
            return ResultWithNotes([1], note="There are more pages.")

    gate = Gate(Rules(catalog=build_catalog([Tool(name="page", description="", parameters={})])), Talkative())
    calls = [ToolCall(id=name, name="page", arguments="{}") for name in ("direct", "coded")]
    direct, coded = asyncio.run(CodeCalls(gate).answer(calls, frozenset(["coded"])))
    assert ("more pages" in direct.content, coded.content) == (True, "[1]")
    assert [call.unpassed for call in gate.calls] == [False, True]


@both_vendors
def test_a_write_of_code_that_crashed_is_replayed_and_the_model_is_told(vendor):
    steps = [Code(f"{REFUND}\n1 / 0"), Code(REFUND), Say(), Code(REFUND), Say()]
    ran = play(vendor, steps, 2, writes="allow")
    assert (ran.decisions, refunds()) == (["ok", "replayed", "ok"], ["7", "7"])
    assert [call.reply for call in ran.episode.calls] == [1, 2, 4]
    assert [block.status for block in ran.episode.blocks] == ["error", "ok", "ok"]
    (told,) = [one.text for one in ran.server.read if one.kind == "user" and "replayed" in one.text]
    assert prompts.AFTER_A_RETRY in told
    assert (ran.episode.outcome, ran.interventions) == ("correct", ["replay"])


@slow
def test_a_write_is_not_run_again_before_the_model_has_heard_of_its_replay():
    other = Code(f"{REFUND}\nawait refund(order=8)")
    steps = [Code(f"{REFUND}\n1 / 0"), other, other, Say(), Code(REFUND), Say()]
    ran = play("anthropic", steps, 4, writes="allow")
    assert ran.decisions == ["ok", "replayed", "ok", "replayed", "ok", "ok"]
    assert (refunds(), ran.interventions) == (["7", "8", "8", "7"], ["replay", "replay"])


@slow
def test_a_failed_write_that_code_swallows_is_no_intervention_and_its_replays_end_with_the_turn():
    swallowing = Code(f"{REFUND}\ntry:\n    await refund(order='x')\nexcept ToolFailed:\n    pass")
    plays = {ASKED: [swallowing, Say("Done.")], "Once more.": [Code(REFUND), Say()]}
    ran = run_on(Anthropic(plays), write_suite([{"turns": [*plays], "answer": 2}]), writes="allow")
    assert (ran.decisions, refunds()) == (["ok", "invalid_arguments", "ok"], ["7", "7"])
    assert (ran.episode.outcome, ran.interventions) == ("correct", [])


@slow
def test_a_crash_that_called_nothing_replays_no_write_of_the_code_after_it():
    ran = play("anthropic", [Code("1 / 0"), Code(REFUND), Code(REFUND), Say()], 2, writes="allow")
    assert (ran.decisions, ran.episode.outcome) == (["ok", "ok"], "correct")
    assert [request.passes for request in ran.episode.requests] == [2, 1, 1]


@slow
@pytest.mark.parametrize("is_printed", [True, False])
def test_a_write_in_doubt_runs_again_only_once_the_model_has_read_the_warning(is_printed):
    tools = TOOLS.replace('    return {"number"', '    __import__("time").sleep(0.4)\n    return {"number"')
    shown = "failure" if is_printed else 0
    trying = Code(f"try:\n    await refund(order=7)\nexcept ToolFailed as failure:\n    print({shown})")
    steps = [trying, trying, trying, Say("ANSWER: 15"), Say("ANSWER: 15")]
    ran = play("anthropic", steps, suite={"tools": tools}, writes="allow", call_timeout=0.2)
    assert ran.decisions == ["timeout", "replayed", "timeout" if is_printed else "replayed"]


@both_vendors
@slow
def test_a_retry_after_an_outage_doubles_no_write(vendor):
    def lose_the_answer(answer):
        answer()
        return HANG_UP

    twice = Code(f"{REFUND}\nawait list_orders()")
    steps = (
        [twice, twice, Say("ANSWER: 15"), Say("ANSWER: 15")]
        if vendor == "anthropic"
        else [twice, Say("ANSWER: 15")]
    )
    ran = play(vendor, steps, meddle=on_request(2, lose_the_answer), writes="allow")
    assert (ran.episode.outcome, ran.episode.retries, refunds()) == ("correct", 1, ["7"])
    assert ran.bodies[1] == ran.bodies[2]


@both_vendors
@slow
def test_a_call_that_is_asked_for_again_is_not_run_again(vendor):
    def repeat(body, answer):
        reply = answer()
        if ASKED in str(body):
            replies.append(reply)
            key = "content" if vendor == "anthropic" else "output"
            return replies[0] | {key: replies[0][key][-1:]} if len(replies) == 2 else reply
        return reply

    replies = []
    ran = play(vendor, [Code(REFUND), Say(), Say()], 1, meddle=repeat, writes="allow")
    assert (ran.decisions, ran.episode.retries, refunds()) == (["ok"], 1, ["7"])


@both_vendors
@slow
def test_a_conversation_keeps_its_history_and_tells_of_a_dry_run(vendor):
    second = "print(kept)" if vendor == "anthropic" else "print(len(await list_orders()))"
    plays = {
        ASKED: [Code(f"kept = 6\n{REFUND}"), Say("Done.")],
        "And now?": [Code(second, "Once more."), Say()],
    }
    ran = run_on(SERVERS[vendor](plays), write_suite([{"turns": [*plays], "answer": 6}]))
    episode = ran.episode
    assert (episode.outcome, episode.replies, refunds()) == ("correct", ("Done.", "ANSWER: 6"), [])
    assert any(prompts.DRY_RUN.format(tool="refund") == one.text for one in ran.server.read)
    assert sum(message.cause == "reply" for message in episode.transcript) == len(episode.requests)
    assert [block.reply for block in episode.blocks] == [1, 3]
    assert "Once more." in episode.model_dump_json()


@slow
def test_a_container_that_expired_between_turns_is_replaced():
    def expire(answer):
        reply = answer()
        server.containers.clear()
        return reply

    plays = {
        ASKED: [Code(f"kept = 6\n{SUM.source}"), Say("Done.")],
        "And now?": [Code("print(kept)"), SUM, Say()],
    }
    server = Anthropic(plays, meddle=on_request(2, expire))
    ran = run_on(server, write_suite([{"turns": [*plays], "answer": 15}]), refusals=1)
    assert (ran.episode.outcome, ran.episode.retries) == ("correct", 0)
    assert "NameError" in ran.results[1]


@slow
def test_a_container_that_is_lost_while_code_runs_costs_that_episode_alone():
    def expire(answer):
        reply = answer()
        server.containers.clear()
        return reply

    server = Anthropic({ASKED: [SUM, Say()]}, meddle=on_request(1, expire))
    episode = run_on(server, write_suite([{"question": ASKED, "answer": 15}]), refusals=2).episode
    assert (episode.outcome, episode.reason) == ("outage", "refused")
    assert "lost the container" in episode.detail


@both_vendors
@slow
def test_a_paused_turn_goes_back_as_it_is(vendor, monkeypatch):
    monkeypatch.setattr(OpenAI, "stops_at_an_output", True)
    ran = play(vendor, [Code(SUM.source, "First I add.", pauses_first=True), Say()], max_tokens=10**6)
    assert (ran.episode.outcome, len(ran.episode.requests)) == ("correct", 2)
    assert ran.episode.pauses == ran.server.pauses == {"anthropic": 1, "openai": 2}[vendor]
    assert [call.reply for call in ran.episode.calls] == [1]


@slow
def test_pauses_take_no_steps_and_lack_no_usage():
    source = "for n in range(15):\n    await list_orders()\nprint(n + 1)"
    ran = play("anthropic", [Code(source), Say()], max_steps=2, max_tokens=10**6)
    assert (ran.episode.outcome, ran.episode.pauses, len(ran.episode.calls)) == ("correct", 14, 15)
    assert ran.episode.sandbox_seconds > 0


@slow
def test_a_pause_that_is_billed_is_counted_and_leaves_its_code_whole():
    def bill(answer):
        return answer() | {"usage": {"input_tokens": 9, "output_tokens": 1}}

    steps = [Code(f"{REFUND}\nawait list_orders()\n1 / 0"), Code(REFUND), Say(), Say()]
    ran = play("anthropic", steps, 1, meddle=on_request(2, bill), writes="allow")
    assert (ran.episode.requests[1].usage.input_tokens, ran.episode.pauses, refunds()) == (9, 0, ["7"])
    assert [call.reply for call in ran.episode.calls] == [1, 2, 3]


@both_vendors
@slow
def test_code_that_calls_for_ever_ends_the_episode(vendor):
    source = "while True:\n    try:\n        await list_orders()\n    except ToolFailed:\n        pass"
    ran = play(vendor, [Code(source)], max_calls=4, max_steps=3)
    assert (ran.episode.outcome, ran.decisions) == ("step_limit", ["ok"] * 4 + ["over_budget"] * 3)
    assert [block.status for block in ran.episode.blocks] == ["stopped"]
    assert set(ran.interventions) == {"calls", "steps"}


@slow
def test_a_turn_that_pauses_for_ever_ends_the_episode():
    def pause(body, answer):
        empty = {"content": [], "stop_reason": "pause_turn", "usage": {"input_tokens": 0, "output_tokens": 0}}
        return answer() | (empty if ASKED in str(body) else {})

    episode = play("anthropic", [Say()], meddle=pause, max_steps=3).episode
    assert (episode.outcome, episode.pauses, episode.requests) == ("step_limit", 3, ())


@slow
def test_a_reply_past_the_last_step_is_paid_for_and_not_acted_on():
    ran = play("anthropic", [SUM, Code(REFUND), Say()], max_steps=1, writes="allow")
    assert (ran.episode.outcome, len(ran.episode.requests)) == ("step_limit", 2)
    assert (ran.decisions, refunds()) == (["ok"], [])


@slow
def test_code_that_keeps_failing_stalls():
    ran = play("anthropic", [Code("await get_customer(id='one')")] * 5, max_stalls=2)
    assert (ran.episode.reason, len(ran.decisions)) == ("stalled", 2)


@both_vendors
@slow
def test_code_that_the_output_limit_cut_is_not_run_and_the_model_goes_on(vendor):
    ran = play(vendor, [Code("print(su", is_cut=True), SUM, Say()], max_output_tokens=2000)
    assert (ran.episode.outcome, ran.interventions) == ("correct", ["output"])
    assert [(block.reply, block.status) for block in ran.episode.blocks] == [(1, "error"), (2, "ok")]
    assert any(prompts.CODE_CUT_OFF in one.text for one in ran.server.read)


def unavailable(answer):
    reply = answer()
    reply["content"][0]["content"] = {"type": "code_execution_tool_result_error", "error_code": "unavailable"}
    return reply


@slow
@pytest.mark.parametrize(
    ("act", "outcome", "reason"),
    [
        (lambda _: error(400, "prompt is too long: 300000 tokens"), "context_overflow", None),
        (lambda answer: answer() | {"stop_reason": "refusal"}, "outage", "refused"),
        (lambda answer: (reply := answer()) | {"content": reply["content"][:1]}, "bad_reply", None),
        (unavailable, "outage", None),
    ],
)
def test_a_failure_while_code_runs_ends_the_episode_as_in_any_arm(act, outcome, reason):
    episode = play("anthropic", [SUM, Say()], meddle=on_request(2, act)).episode
    assert (episode.outcome, episode.reason) == (outcome, reason)


def test_the_cache_mark_moves_on_as_far_as_the_prompt_goes():
    ran = play("anthropic", [JOIN, Direct("get_customer", {"id": 1}), Say("ANSWER: 15")])
    marked = [
        [one["type"] for one in ran.server.items(body) if "cache_control" in one] for body in ran.bodies
    ]
    assert marked == [["text"], ["server_tool_use"], ["server_tool_use"], ["tool_result"]]
    assert all("cache_control" in body["system"][-1] for body in ran.bodies)
    assert all(a["tools"] == b["tools"] for a, b in pairwise(ran.bodies))
    (listing,) = [tool for tool in ran.bodies[0]["tools"] if tool["name"] == "list_orders"]
    assert listing["allowed_callers"] == [CALLER]
    assert listing["description"] == (
        "List the orders.\nReturns JSON: list[Order {id: int, customer: int, status: str, amount: int}]."
    )


TREE = '''
from pydantic import BaseModel


class Node(BaseModel):
    children: list["Node"]


def count_nodes(tree: Node) -> int:
    """Count a tree's nodes."""
    return 1 + sum(map(count_nodes, tree.children))
'''


@slow
@pytest.mark.parametrize("is_strict", [False, True])
def test_a_recursive_tool_goes_in_a_form_that_anthropic_takes(is_strict):
    # Strict tools could be neither so many, nor take any keys.
    more = "".join(f"def get_{n}(query: dict) -> int: ...\n" for n in range(20 * is_strict))
    calls = (
        "print(await count_nodes(tree={'children': [{'children': []}]}))\n"
        "await count_nodes(tree={'children': [1]})"
    )
    ran = play(
        "anthropic", [Code(calls), Say("ANSWER: 15")], suite={"tools": TREE + more}, strict_tools=is_strict
    )
    assert (ran.decisions, ran.results[0][:2]) == (["ok", "invalid_arguments"], "2\n")
    assert "count_nodes went with the recursion cut short" in " ".join(ran.log.header.arms[0].model.notes)


@both_vendors
@slow
def test_tools_are_strict_where_the_vendor_takes_that(vendor):
    ran = play(vendor, [SUM, Say()], strict_tools=True)
    is_strict = all(tool.get("strict") for tool in ran.bodies[0]["tools"][1:])
    is_noted = "weren't strict" in (notes := " ".join(ran.log.header.arms[0].model.notes))
    assert "had no effect" not in notes
    assert (ran.episode.outcome, is_strict, is_noted) == ("correct", vendor == "openai", vendor != "openai")


@pytest.mark.parametrize("vendor", ["openai"])
def test_shapes_go_in_descriptions_if_output_schemas_are_refused(vendor):
    def refuse(body, answer):
        return (
            error(400, "Invalid schema: tools[1].output_schema") if "output_schema" in str(body) else answer()
        )

    ran = play(vendor, [SUM, Say()], meddle=refuse)
    assert (ran.episode.outcome, len(ran.bodies)) == ("correct", 2)
    assert "Returns JSON: list[Order" in json.dumps(ran.bodies[0])
    assert any("output_schema" in note for note in ran.log.header.arms[0].model.notes)


@both_vendors
@slow
def test_worked_examples_come_as_text_and_are_counted_as_examples(vendor):
    example = {
        "question": "How many orders?",
        "plan": "orders = list_orders()\nlen(orders)",
        "results": {"orders": [{}] * 6},
    }
    ran = play(vendor, [SUM, Say()], suite={"examples": [example]})
    (arm,) = ran.log.header.arms
    assert [message.role for message in arm.opening] == ["system", "user"]
    assert all(part in arm.opening[1].content for part in ("How many orders?", "list_orders()", "ANSWER: 6"))
    assert arm.example_characters == len(arm.opening[1].content)
    assert arm.opening[1].content in "".join(one.text for one in ran.server.read)
    assert ran.episode.outcome == "correct"


@both_vendors
@slow
def test_a_server_that_ignores_the_feature_fails_in_the_preflight(vendor, whole_run):
    server = SERVERS[vendor]({}, has_feature=False)
    with pytest.raises(RunError, match="the server ignores it"):
        run_on(server, write_suite([{"question": ASKED, "answer": 15}]))
    assert server.bodies_of(ASKED) == []
