"""Groq checks each call itself, and answers a bad one with an error that holds it."""

import json

import pytest

from harness.models.hosted.serving import served
from harness.models.support import ask, scripted, two_rounds
from scripted_server import error, openai_reply
from vendor_server import Say, VendorServer

WRONG = '{"limit": "two"}'


def rejection(generation):
    return error(400, "Tool call validation failed", code="tool_use_failed", failed_generation=generation)


def as_json(arguments, name="find_orders"):
    return f'{{"name": "{name}", "arguments": {arguments}}}'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("generation", "arguments"),
    [
        (as_json(WRONG), [WRONG]),
        (as_json(json.dumps(WRONG)), [WRONG]),
        (as_json('{"limit": two}'), ['{"limit": two}']),
        (as_json('{"billing_city": "rate limit"}'), ['{"billing_city": "rate limit"}']),
        (f'[{as_json(WRONG)}, {{"name": "find_orders", "parameters": {{}}}}]', [WRONG, "{}"]),
        (f"<function=find_orders>{WRONG}</function>\n<function=find_orders>{{}}</function>", [WRONG, "{}"]),
        (f"Let me look.\n<tool_call>\n{as_json(WRONG)}\n</tool_call>", [WRONG]),
    ],
)
def test_a_rejected_call_is_the_reply_and_can_be_answered(generation, arguments):
    (first, second), _ = served("groq", [rejection(generation), Say("4")], two_rounds)
    assert [(call.name, call.arguments) for call in first.message.calls] == [
        ("find_orders", one) for one in arguments
    ]
    assert (first.fault, first.usage.input_tokens, second.message.content) == (None, None, "4")


@pytest.mark.slow
@pytest.mark.parametrize(
    "generation",
    ["", "maybe", "[]", '{"name": 4}', '{"name": "Ann"}', "<function=find_orders{}", "[" * 5000, "billing_x"],
    ids=lambda generation: generation[:20],
)
def test_a_rejection_that_holds_no_call_is_a_bad_reply(generation):
    reply, _ = served("groq", [rejection(generation)], ask)
    assert (reply.fault, reply.message.calls) == ("bad_reply", ())


@pytest.mark.slow
def test_a_rejected_call_is_found_at_a_compatible_address_and_behind_openrouter():
    rejected = rejection(as_json(WRONG))
    (direct, _), _ = scripted("openai", [rejected, openai_reply("4")], two_rounds)
    passed_on = error(400, "Provider returned error", metadata={"raw": json.dumps(rejected.body)})
    routed, _ = served("openrouter", [passed_on], ask)
    assert [reply.message.calls[0].arguments for reply in (direct, routed)] == [WRONG, WRONG]


@pytest.mark.slow
def test_the_gate_answers_a_rejected_call_and_a_budget_lets_the_run_go_on(compare):
    def play(body):
        if "amount" not in json.dumps([one for one in body["messages"] if one["role"] == "user"][-1]):
            return Say("OK")
        if body["messages"][-1]["role"] == "tool":
            told.append(body["messages"][-1]["content"])
            return Say("ANSWER: 20")
        return rejection(as_json('{"table": "orders"}', "sum_column"))

    told = []
    with VendorServer("groq", play) as server:
        model = ("-m", server.spec, "--base-url", server.address)
        summary = compare(*model, "--modes", "tools", "--max-tokens", "1000000")
    arm = summary["modes"]["tools"]
    assert (arm["correct"], arm["tool_calls"], arm["unknown_usage"]) == (3, 3, 3)
    assert len(told) == 3 and all("column" in result for result in told)
