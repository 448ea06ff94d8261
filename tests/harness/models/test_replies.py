"""Every provider reads replies, usage and histories by the same rules."""

import json

import pytest

from codemode_harness.records import Message, ToolCall, Usage
from harness.models.support import FIND_ORDERS, PROVIDERS, ask, question, results, scripted, two_rounds
from scripted_server import REPLY, anthropic_reply, ollama_reply, openai_reply

every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@every_provider
def test_parallel_calls_come_back_in_order_and_replay_with_their_results(provider):
    calls = [("find_orders", {"limit": number}) for number in range(3)]
    script = [REPLY[provider]("Looking.", calls, tokens=(500, 30))] * 2
    (first, second), _ = scripted(provider, script, two_rounds)
    assert [(call.name, json.loads(call.arguments)) for call in first.message.calls] == calls
    assert (first.message.content, first.fault) == ("Looking.", None)
    assert first.usage == Usage(input_tokens=500, output_tokens=30)
    assert len({call.id for reply in (first, second) for call in reply.message.calls}) == 6


@every_provider
@pytest.mark.parametrize(
    ("text", "tokens", "fault"),
    [
        (None, (100, 37), "bad_reply"),
        (None, None, "bad_reply"),
        (" ", (100, 1), "bad_reply"),
        ('<tool_call>{"name": "find_orders", "arg', (100, 9), "bad_reply"),
        ('{"name": "find_orders", "parameters": {"limit": 3}}', (100, 9), "bad_reply"),
        ('{"name": "Ada"}', (100, 9), None),
    ],
)
def test_a_lost_call_is_a_bad_reply_and_keeps_its_usage(provider, text, tokens, fault):
    reply, _ = scripted(provider, [REPLY[provider](text, tokens=tokens)], ask)
    assert reply.fault == fault
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (tokens or (None, None))


@every_provider
def test_a_reply_that_meets_its_own_limit_is_truncated(provider):
    script = [REPLY[provider]("and so on", tokens=(100, 50), cut=True)]
    reply, _ = scripted(provider, script, ask, max_output_tokens=50)
    assert (reply.truncated, reply.fault) == (True, None)


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", openai_reply("ANSWER: 4", tokens=(1000, 24), cut=True)),
        ("ollama", ollama_reply("ANSWER: 4", tokens=(1000, 24), cut=True)),
        ("anthropic", anthropic_reply(tokens=(1000, 24)) | {"stop_reason": "model_context_window_exceeded"}),
    ],
)
def test_a_reply_that_meets_the_window_is_an_overflow(provider, body):
    reply, _ = scripted(provider, [body], ask, max_output_tokens=50)
    assert (reply.fault, reply.truncated, reply.usage.output_tokens) == ("context_overflow", False, 24)


@pytest.mark.parametrize(
    ("provider", "body", "expected"),
    [
        (
            "anthropic",
            anthropic_reply("4", tokens=(12, 5), cache_read_input_tokens=900, cache_creation_input_tokens=88),
            (1000, 900, 5),
        ),
        ("anthropic", anthropic_reply("4", tokens=(12, 5), cache_read_input_tokens=None), (12, None, 5)),
        ("anthropic", anthropic_reply("4", tokens=(0, 0)), (None, None, None)),
        (
            "openai",
            openai_reply("4", tokens=(1000, 5), prompt_tokens_details={"cached_tokens": 900}),
            (1000, 900, 5),
        ),
        ("openai", openai_reply("4", tokens=(1000, 5), prompt_tokens_details=None), (1000, None, 5)),
        ("openai", openai_reply("4", tokens=(1000, 5), total_tokens=1205), (1000, None, 205)),
        ("openai", openai_reply("4", tokens=(0, 0)), (None, None, None)),
        ("openai", openai_reply("4", tokens=("many", -1)), (None, None, None)),
        ("ollama", ollama_reply("4", tokens=(0, 5)), (None, None, 5)),
    ],
)
def test_input_includes_cached_tokens_and_unknown_is_none(provider, body, expected):
    usage = scripted(provider, [body], ask)[0].usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == expected


@every_provider
def test_the_history_is_valid_whatever_the_model_wrote(provider):
    written = ['{"id": 4', "", "null", "[1]", '{"id": NaN}', '{"id": "\\ud800"}', '{"id": 4}']
    calls = tuple(ToolCall(id="same:0", name="find orders!", arguments=text) for text in written)
    reply = Message(role="assistant", cause="reply", content=" ", calls=calls)
    history = [question(), reply, *results(reply, "\ud800"), reply, *results(reply)]
    script = [REPLY[provider]("ANSWER: 7")]
    answer, [body] = scripted(provider, script, lambda model: model.complete(history, [FIND_ORDERS]))
    assert answer.message.content == "ANSWER: 7"
    assert json.dumps(body).count("invalid_json") == 8


def test_broken_arguments_reach_the_gate_as_written():
    reply, _ = scripted("openai", [openai_reply(calls=[("find_orders", '{"id": 4')])], ask)
    assert (reply.fault, reply.message.calls[0].arguments) == (None, '{"id": 4')


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("ollama", ollama_reply("again again again") | {"done": False}),
        ("openai", openai_reply(calls=[("", {})])),
        ("openai", {"choices": [{"message": {"content": "Let me look."}, "finish_reason": "tool_calls"}]}),
        ("anthropic", anthropic_reply("Let me look.") | {"stop_reason": "schema_enforcement_failed"}),
    ],
)
def test_a_broken_off_reply_is_no_answer(provider, body):
    assert scripted(provider, [body], ask)[0].fault == "bad_reply"


def test_thinking_is_replayed_and_is_not_the_reply():
    call = [("find_orders", {})]
    by_ollama, by_openai = ollama_reply(calls=call), openai_reply(calls=call)
    by_ollama["message"]["thinking"] = by_openai["choices"][0]["message"]["reasoning_content"] = "ANSWER: 1"
    for provider, body, field in [
        ("ollama", by_ollama, "thinking"),
        ("openai", by_openai, "reasoning_content"),
    ]:
        (first, _), bodies = scripted(provider, [body] * 2, two_rounds)
        assert first.message.content == ""
        assert bodies[1]["messages"][1][field] == "ANSWER: 1"
