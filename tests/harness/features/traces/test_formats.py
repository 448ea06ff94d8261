import json

import pytest

from codemode_harness.features.traces.conversation import Gaps, Tokens
from codemode_harness.features.traces.reading import read_conversations
from trace_files import (
    SYSTEM,
    TOOLS,
    anthropic_exchanges,
    chat,
    counts,
    estimated,
    exchanges,
    flattened,
    gaps,
    genai_spans,
    observations,
    otlp,
    said,
    span,
    whole,
    write_lines,
)

CHAT = chat(results=("packed", "shipped"))


def openinference_spans(messages):
    def wrapped(message):
        calls = [{"tool_call": call} for call in message.get("tool_calls", ())]
        return {"message": message | {"tool_calls": calls}}

    for number, line in enumerate(exchanges(messages), start=1):
        fields = {
            "input_messages": list(map(wrapped, line["request"]["messages"])),
            "output_messages": [wrapped(line["response"]["choices"][0]["message"])],
            "tools": [{"tool": {"json_schema": json.dumps(tool)}} for tool in TOOLS],
            "token_count": {"prompt": 100 * number, "completion": 10},
        }
        yield span(f"s{number}", {"openinference.span.kind": "LLM"} | flattened("llm", fields))


def responses_exchanges(messages):
    def item(message):
        if message["role"] == "tool":
            return {
                "type": "function_call_output",
                "call_id": message["tool_call_id"],
                "output": message["content"],
            }
        for call in message.get("tool_calls", ()):
            return {"type": "function_call", "call_id": call["id"]} | call["function"]
        return message

    for number, line in enumerate(exchanges(messages), start=1):
        _, *sent = map(item, line["request"]["messages"])
        request = {"model": "gpt-4o", "instructions": SYSTEM, "tools": [tool["function"] for tool in TOOLS]}
        yield {
            # A question alone may be sent as plain text.
            "request": request | {"input": sent if len(sent) > 1 else sent[0]["content"]},
            "response": {
                "output": [item(line["response"]["choices"][0]["message"])],
                "usage": {"input_tokens": 100 * number, "output_tokens": 10},
            },
        }


def chained(lines, name="a"):
    """The same requests where the vendor keeps the history, so that each sends only what is new."""
    lines = list(lines)
    for number, line in enumerate(lines):
        kept = {"previous_response_id": f"{name}{number - 1}", "input": line["request"]["input"][-1:]}
        yield {
            "request": line["request"] | (kept if number else {}),
            "response": line["response"] | {"id": f"{name}{number}"},
        }


def converse_exchanges(messages):
    def block(part):
        if part["type"] == "tool_use":
            return {"toolUse": {"toolUseId": part["id"], "name": part["name"], "input": part["input"]}}
        if part["type"] == "tool_result":
            return {
                "toolResult": {"toolUseId": part["tool_use_id"], "content": [*map(block, part["content"])]}
            }
        return {"text": part["text"]}

    def message(said):
        return {"role": said["role"], "content": [*map(block, said["content"])]}

    for number, line in enumerate(anthropic_exchanges(messages), start=1):
        sent = line["request"]
        specs = [one | {"input_schema": {"json": one["input_schema"]}} for one in sent["tools"]]
        yield {
            "request": {
                "modelId": "claude-sonnet-4-5",
                "system": [{"text": sent["system"]}, {"cachePoint": {"type": "default"}}],
                "messages": [*map(message, sent["messages"])],
                "toolConfig": {"tools": [{"toolSpec": spec} for spec in specs]},
            },
            "response": {
                "output": {"message": message(line["response"])},
                "usage": {"inputTokens": 100 * number, "outputTokens": 10},
            },
        }


CHAIN = list(chained(responses_exchanges(CHAT)))
FORMS = {
    "OpenAI": exchanges(CHAT),
    "OpenAI, flat": [line["request"] | line["response"] for line in exchanges(CHAT)],
    "OpenAI, bodies as text": [{k: json.dumps(body) for k, body in line.items()} for line in exchanges(CHAT)],
    "OpenAI Responses": list(responses_exchanges(CHAT)),
    "OpenAI Responses, chained": CHAIN,
    "OpenAI Responses, chained, last first": CHAIN[::-1],
    "Bedrock": list(converse_exchanges(CHAT)),
    "Anthropic": anthropic_exchanges(CHAT),
    "Langfuse trace": [{"trace": {"id": "t1"}, "observations": observations(CHAT)}],
    "Langfuse observations": observations(CHAT),
    "Langfuse page": [{"data": observations(CHAT), "meta": {"page": 1}}],
    "GenAI spans": genai_spans(CHAT),
    "OTLP": [otlp(genai_spans(CHAT))],
    "OpenInference": list(openinference_spans(CHAT)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_conversation(form):
    [[thread]] = read_conversations([write_lines(FORMS[form])], Gaps())
    texts = ["Where is order 7?", "", "packed", "", "shipped", "It has shipped."]
    assert [turn.text for turn in thread.turns] == texts
    assert [(call.name, json.loads(call.arguments)) for call in thread.calls] == [
        ("get_order", {"key": "7"})
    ] * 2
    assert [request.tokens for request in thread.requests] == [Tokens(100 * n, 10) for n in (1, 2, 3)]
    for request in thread.requests:
        assert request.system == SYSTEM
        assert [json.loads(tool.text) for tool in request.tools] == [tool["function"] for tool in TOOLS]


@pytest.mark.parametrize("form", FORMS)
def test_a_full_trace_lacks_nothing(form):
    found = estimated(FORMS[form], "1,1")
    assert (counts(found), gaps(found)) == ((1, 3, 2, 630), {})


@pytest.mark.parametrize("record", [whole(CHAT), CHAT])
def test_a_saved_conversation_has_a_request_for_each_reply(record):
    assert counts(estimated([record])) == (1, 3, 2, None)


def test_formats_may_mix_in_one_file():
    other = chat("Where is order 8?")
    assert counts(estimated([*exchanges(CHAT), *genai_spans(other)])) == (2, 5, 3, 630 + 320)


@pytest.mark.parametrize("named", [{}, {"model": "gpt-4o"}])
@pytest.mark.parametrize("ending", [[], [said("user", "Thanks")]])
def test_every_turn_of_a_saved_conversation_counts_however_it_ends(named, ending):
    found = estimated([whole([*CHAT, *ending]) | named])
    assert (counts(found), gaps(found)) == ((1, 3, 2, None), {"no_usage": 3})
    assert found.user_turns == 1 + len(ending)


def test_a_log_of_requests_alone_keeps_its_worked_examples_apart():
    system, *rest = CHAT
    messages = [system, said("user", "Order 1?"), said("assistant", "Lost."), *rest]
    found = estimated(line["request"] for line in exchanges(messages)[1:])
    assert (counts(found), found.user_turns, gaps(found)["unlogged_request"]) == ((1, 3, 2, None), 1, 1)


def test_a_chain_with_no_tools_starts_on_plain_text():
    messages = [*chat(results=()), said("user", "When?"), said("assistant", "Today.")]
    lines = list(chained(responses_exchanges(messages)))
    for line in lines:
        del line["request"]["tools"]
    found = estimated(lines)
    assert (counts(found), found.user_turns, gaps(found)) == ((1, 2, 0, 320), 2, {})


def test_a_chain_whose_start_is_lost_is_one_conversation_of_unknown_causes():
    found = estimated(CHAIN[:0:-1])
    assert (counts(found), gaps(found), found.user_turns) == ((1, 2, 1, 520), {"no_prompt": 2}, None)


def test_chains_that_repeat_or_mingle_are_each_counted_once():
    other = list(chained(responses_exchanges(CHAT), "b"))
    found = estimated([*other[1:], *CHAIN, *CHAIN, other[0]])
    assert (counts(found), gaps(found)) == ((2, 6, 4, 1260), {"repeated": 3})


def test_a_chain_that_loops_ends():
    first = CHAIN[0] | {"request": CHAIN[0]["request"] | {"previous_response_id": "a2"}}
    assert counts(estimated([first, *CHAIN[1:]])) == (1, 3, 2, 630)


def test_requests_of_a_conversation_that_the_vendor_keeps_are_one_with_unknown_causes():
    kept = {"previous_response_id": None, "conversation": "conv_1"}
    found = estimated(line | {"request": line["request"] | kept} for line in CHAIN)
    assert (counts(found), gaps(found)) == ((1, 3, 2, 630), {"no_prompt": 3})


def test_the_branches_of_a_chain_are_one_conversation():
    branch = CHAIN[1] | {"response": CHAIN[1]["response"] | {"id": "other"}}
    found = estimated([*CHAIN, branch])
    assert (counts(found), gaps(found), found.user_turns) == ((1, 4, 3, 840), {}, 1)
