"""Every provider reads replies, usage and histories by the same rules."""

import json

import pytest

from codemode_harness.models.protocol import Outage, Refusal, Request
from codemode_harness.records import Message, ToolCall, Usage
from harness.models.support import FIND_ORDERS, PROVIDERS, ask, question, results, scripted, two_rounds
from scripted_server import REPLY, anthropic_reply, error, ollama_reply, openai_reply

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
        ("openai", openai_reply("4", tokens=(1000, 5), prompt_cache_hit_tokens=896), (1000, 896, 5)),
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
    calls = tuple(ToolCall(id="same", name="find orders!", arguments=text) for text in written)
    reply = Message(role="assistant", cause="reply", content=" ", calls=calls)
    history = [question(), reply, *results(reply, "\ud800"), reply, *results(reply)]
    script = [REPLY[provider]("ANSWER: 7")]
    answer, [body] = scripted(provider, script, lambda model: model.complete(Request(history, [FIND_ORDERS])))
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


@pytest.mark.parametrize(
    ("usage", "output", "reasoning"),
    [
        ({"completion_tokens_details": {"reasoning_tokens": 30}}, 50, 30),
        ({"completion_tokens_details": {"reasoning_tokens": 200}, "total_tokens": 350}, 250, 200),
        ({"total_tokens": 350}, 250, 200),
        ({"completion_tokens_details": None, "total_tokens": 150}, 50, None),
    ],
)
def test_output_includes_reasoning_tokens(usage, output, reasoning):
    counted = scripted("openai", [openai_reply("4", tokens=(100, 50), **usage)], ask)[0].usage
    assert (counted.output_tokens, counted.reasoning_tokens) == (output, reasoning)


@pytest.mark.parametrize(
    "content", [None, "", [{"type": "thinking", "id": 1}, {"type": "text", "text": "Hm"}]]
)
def test_a_reply_goes_back_as_it_came(content):
    body = openai_reply(content, [("find_orders", {})])
    message = body["choices"][0]["message"]
    message |= {"reasoning_content": "", "vendor_state": {"turn": [1]}}
    message["tool_calls"][0] |= {"id": "functions.find_orders:0", "extra_content": {"signature": "c2ln"}}
    sent = scripted("openai", [body] * 2, two_rounds)[1][1]["messages"]
    assert sent[1] == message and sent[2]["tool_call_id"] == "functions.find_orders:0"


def test_ollamas_reply_goes_back_as_it_came():
    body = ollama_reply(calls=[("find_orders", {})])
    body["message"]["signature"] = "c2ln"
    body["message"]["tool_calls"][0]["id"] = "call.1"
    body["message"]["tool_calls"][0]["function"]["index"] = 0
    assert scripted("ollama", [body] * 2, two_rounds)[1][1]["messages"][1] == body["message"]


def ending(text, finish):
    return [{"choices": [{"message": {"content": text}, "finish_reason": finish}]}]


@pytest.mark.parametrize(
    ("text", "finish", "kind"),
    [
        ("The answ", "insufficient_system_resource", Outage),
        ("The answ", "network_error", Outage),
        ("", "gremlins", Outage),
        ("The answ", "content_filter", Refusal),
        (None, "content_filter: PROHIBITED_CONTENT", Refusal),
    ],
)
def test_a_reply_that_the_server_ended_is_not_the_models(text, finish, kind):
    with pytest.raises(kind, match=finish.lower()):
        scripted("openai", ending(text, finish), ask)


@pytest.mark.parametrize(
    ("text", "finish", "fault"),
    [
        ("ANSWER: 4", "eos_token", None),
        ("", "model_length", "context_overflow"),
        (None, "function_call_filter: MALFORMED_FUNCTION_CALL", "bad_reply"),
    ],
)
def test_a_servers_own_name_for_an_ordinary_ending_is_understood(text, finish, fault):
    assert scripted("openai", ending(text, finish), ask)[0].fault == fault


@pytest.mark.parametrize(("refused", "kept"), [("annotations", {"reasoning"}), ("reasoning", set())])
def test_a_server_that_refuses_its_own_fields_gets_the_reply_without_them(refused, kept):
    body = openai_reply(calls=[("find_orders", {})])
    body["choices"][0]["message"] |= {"annotations": [], "reasoning": "Hm."}

    def answer(request):
        return error(400, "Unsupported") if any(refused in one for one in request["messages"]) else body

    async def twice(model):
        await two_rounds(model)
        await two_rounds(model)
        return model.info

    info, bodies = scripted("openai", answer, twice)
    assert bodies[-1]["messages"][1].keys() == {"role", "content", "tool_calls", *kept}
    assert len(bodies[-2]["messages"]) == 1 and "left out" in info.notes[0]
