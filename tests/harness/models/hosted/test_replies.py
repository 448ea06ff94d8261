"""A reply means the same whichever vendor it comes from, and goes back to it whole."""

import json

import pytest

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Outage, Refusal, Request
from codemode_harness.records import Message, ToolCall, Usage
from harness.models.hosted.serving import CALL, ended, every_vendor, served
from harness.models.support import FIND_ORDERS, ask, question, results, two_rounds, using
from scripted_server import HANG_UP, NEVER_ANSWER, Http, error
from vendor_server import CACHED, INPUT, OUTPUT, STALE, THOUGHT, Say, VendorServer


@every_vendor
def test_input_includes_the_cached_and_output_the_thinking(vendor):
    reply, _ = served(vendor, [Say("4")], ask)
    usage = reply.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (INPUT, CACHED, OUTPUT)
    assert usage.reasoning_tokens == (None if vendor == "bedrock" else THOUGHT)
    assert (reply.message.content, reply.fault) == ("4", None)


@every_vendor
def test_usage_that_is_left_out_is_unknown(vendor):
    def edit(reply):
        return {name: value for name, value in reply.items() if not name.startswith("usage")}

    reply, _ = served(vendor, [Say("4")], ask, edit=edit)
    assert (reply.message.content, reply.usage) == ("4", Usage())


@pytest.mark.parametrize("vendor", ["azure", "deepseek", "mistral", "groq", "openrouter"])
def test_a_count_that_is_left_out_is_unknown_and_one_of_zero_is_zero(vendor):
    def usage(**given):
        return served(vendor, [Say("4")], ask, edit=lambda reply: reply | {"usage": given})[0].usage

    assert usage(prompt_tokens=7) == Usage(input_tokens=7)
    counted = usage(prompt_tokens=7, completion_tokens=1, prompt_tokens_details={"cached_tokens": 0})
    assert counted == Usage(input_tokens=7, cached_tokens=0, output_tokens=1)


@every_vendor
def test_a_reply_survives_being_stored_and_trimmed(vendor):
    async def act(model):
        stored = Message.model_validate_json((await ask(model)).message.model_dump_json())
        trimmed = stored.model_copy(update={"content": "Kept."})
        return await model.complete(Request([question(), trimmed, *results(trimmed)], [FIND_ORDERS]))

    reply, server = served(vendor, [Say("Kept. Invented.", CALL * 2), Say("4")], act)
    sent = json.dumps(server.bodies[-1])
    assert (reply.message.content, "Kept." in sent, "Invented." in sent) == ("4", True, False)
    assert ("a thought" in sent) == (vendor in ("anthropic", "bedrock", "deepseek"))


@every_vendor
def test_the_history_is_valid_whatever_the_model_wrote(vendor):
    written = ['{"id": 4', "", "[1]", '{"id": NaN}', '{"id": "\\ud800"}']
    calls = tuple(ToolCall(id="same12345", name="find orders!", arguments=text) for text in written)
    reply = Message(role="assistant", cause="reply", content=" ", calls=calls)
    history = [question(), reply, *results(reply, "\ud800"), reply, *results(reply, "")]
    answer, server = served(
        vendor, [Say("\ud800")], lambda model: model.complete(Request(history, [FIND_ORDERS]))
    )
    assert answer.message.content == "?"
    assert json.dumps(server.bodies[-1]).count("invalid_json") == 8


@pytest.mark.parametrize("vendor", ["openai-responses", "azure", "openrouter", "deepseek", "mistral", "groq"])
def test_broken_arguments_reach_the_gate_as_written(vendor):
    (first, second), _ = served(vendor, [Say(calls=[("find_orders", '{"id": 4')]), Say("4")], two_rounds)
    assert (first.fault, first.message.calls[0].arguments, second.fault) == (None, '{"id": 4', None)


@pytest.mark.parametrize(
    ("vendor", "reason", "expected"),
    [
        ("openai-responses", "max_output_tokens", (None, True)),
        ("google", "MAX_TOKENS", (None, True)),
        ("bedrock", "max_tokens", (None, True)),
        ("mistral", "model_length", ("context_overflow", False)),
        ("bedrock", "model_context_window_exceeded", ("context_overflow", False)),
        ("deepseek", "length", ("context_overflow", False)),
        ("google", "MALFORMED_FUNCTION_CALL", ("bad_reply", False)),
        ("bedrock", "malformed_tool_use", ("bad_reply", False)),
        ("groq", "tool_calls", ("bad_reply", False)),
    ],
)
def test_the_models_own_endings(vendor, reason, expected):
    reply, _ = served(vendor, [Say("and so")], ask, edit=ended(reason), max_output_tokens=900)
    assert (reply.fault, reply.truncated, reply.usage.input_tokens) == (*expected, INPUT)


@pytest.mark.parametrize(
    ("vendor", "reason", "kind"),
    [
        ("deepseek", "insufficient_system_resource", Outage),
        ("mistral", "error", Outage),
        ("openrouter", "error", Outage),
        ("google", "OTHER", Outage),
        ("google", "SAFETY", Refusal),
        ("azure", "content_filter", Refusal),
        ("openai-responses", "content_filter", Refusal),
        ("anthropic", "refusal", Refusal),
        ("bedrock", "guardrail_intervened", Refusal),
    ],
)
def test_the_servers_endings_are_never_the_models_miss(vendor, reason, kind):
    with pytest.raises(kind, match=reason.lower()):
        served(vendor, [Say("and so")], ask, edit=ended(reason))


@pytest.mark.slow
def test_a_broken_call_behind_openrouter_is_the_models_own():
    def edit(reply):
        reply["choices"][0] |= {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
        return reply

    assert served("openrouter", [Say()], ask, edit=edit)[0].fault == "bad_reply"


@pytest.mark.slow
def test_a_prompt_that_gemini_blocks_is_a_refusal():
    with pytest.raises(Refusal, match="prohibited_content"):
        served("google", [{"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}], ask)


@pytest.mark.slow
def test_a_model_that_declines_in_words_has_answered():
    def edit(reply):
        reply["output"][1]["content"] = [{"type": "refusal", "refusal": "I won't."}]
        return reply

    reply, _ = served("openai-responses", [Say("4")], ask, edit=edit)
    assert (reply.message.content, reply.fault) == ("I won't.", None)


@every_vendor
@pytest.mark.parametrize(
    "answer", [error(503, "Busy"), error(429, "Slow"), HANG_UP, {"id": 1}, Http(200, "<p>")]
)
def test_an_outage_is_raised_after_one_request(vendor, answer):
    with VendorServer(vendor, lambda _: answer) as server, pytest.raises(Outage):
        using(server.spec, ask, base_url=server.address, temperature=None)
    assert len(server.requests) == 1


@pytest.mark.parametrize("vendor", ["google", "bedrock"])
def test_a_server_that_never_answers_is_an_outage(vendor):
    with pytest.raises(Outage, match=r"within 0\.3 s"):
        served(vendor, [NEVER_ANSWER], ask, request_seconds=0.3)


@pytest.mark.parametrize(
    ("vendor", "failure", "fault"),
    [
        ("groq", error(400, "Failed to call a function.", code="tool_use_failed"), "bad_reply"),
        ("openai-responses", error(400, "Too long.", code="context_length_exceeded"), "context_overflow"),
        ("bedrock", Http(400, {"message": "Input is too long for requested model."}), "context_overflow"),
    ],
)
def test_an_error_that_the_model_caused_counts_against_it(vendor, failure, fault):
    assert served(vendor, lambda _: failure, ask)[0].fault == fault


@every_vendor
def test_a_bad_key_names_its_variable(vendor):
    with VendorServer(vendor, lambda _: error(401, "No")) as server, pytest.raises(RunError) as refusal:
        using(server.spec, ask, base_url=server.address)
    assert f"export {server.dialect.key_variable}=" in str(refusal.value)


async def with_a_growing_tool_list(model):
    history, tools = [question()], []
    for number in range(3):
        tools.append(FIND_ORDERS.model_copy(update={"name": f"tool{number}"}))
        reply = (await model.complete(Request(history, tools))).message
        history += [reply, *results(reply)]
    await model.complete(Request(history, tools))
    return model.info


@pytest.mark.parametrize(("name", "refusals"), [("claude-opus-5-5", []), ("newer-than-the-library", [STALE])])
def test_only_thinking_under_an_earlier_tool_list_is_left_out(name, refusals):
    script = [Say(calls=CALL)] * 4
    info, server = served("anthropic", script, with_a_growing_tool_list, name=name, temperature=None)
    turns = [turn["content"][0]["type"] for turn in server.bodies[-1]["messages"][1::2]]
    assert (turns, server.refused) == (["tool_use", "tool_use", "thinking"], refusals)
    assert "earlier thinking was left out" in info.notes[0]


@pytest.mark.slow
def test_thinking_is_kept_for_a_model_that_lets_the_tool_list_change():
    info, server = served("deepseek", [Say(calls=CALL)] * 4, with_a_growing_tool_list)
    assert json.dumps(server.bodies[-1]).count("a thought") == 3
    assert not [note for note in info.notes if "thinking" in note]
