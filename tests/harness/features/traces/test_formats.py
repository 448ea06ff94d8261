import json

import pytest

from codemode_harness.features.traces.conversation import Gaps, Tokens
from codemode_harness.features.traces.reading import read_conversations
from codemode_harness.features.traces.usage import langfuse_tokens, span_tokens, vendor_tokens
from trace_files import (
    SYSTEM,
    TOOLS,
    anthropic_exchanges,
    chat,
    counts,
    estimated,
    exchanges,
    gaps,
    genai_spans,
    observations,
    otlp,
    span,
    whole,
    write_lines,
)

CHAT = chat(results=("packed", "shipped"))


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value} if value is not None else {}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, inner in items for name, leaf in flattened(f"{prefix}.{key}", inner).items()}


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


FORMS = {
    "OpenAI": exchanges(CHAT),
    "OpenAI, flat": [line["request"] | line["response"] for line in exchanges(CHAT)],
    "OpenAI, bodies as text": [{k: json.dumps(body) for k, body in line.items()} for line in exchanges(CHAT)],
    "OpenAI Responses": list(responses_exchanges(CHAT)),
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


CACHED = Tokens(1000, 50, cached=300)


@pytest.mark.parametrize(
    ("read", "usage", "expected"),
    [
        (
            vendor_tokens,
            {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 300}},
            CACHED,
        ),
        (
            vendor_tokens,
            {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 300}},
            CACHED,
        ),
        (vendor_tokens, {"input_tokens": 700, "output_tokens": 50, "cache_read_input_tokens": 300}, CACHED),
        (
            vendor_tokens,
            {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 300},
            CACHED,
        ),
        (
            vendor_tokens,
            {"inputTokens": 700, "outputTokens": 50, "cacheReadInputTokens": 300, "totalTokens": 1050},
            CACHED,
        ),
        (
            vendor_tokens,
            {"input_tokens": 700, "output_tokens": 50, "cache_creation_input_tokens": 300},
            Tokens(1000, 50, cache_write=300),
        ),
        (
            vendor_tokens,
            {
                "promptTokenCount": 1000,
                "candidatesTokenCount": 20,
                "thoughtsTokenCount": 30,
                "totalTokenCount": 1050,
            },
            Tokens(1000, 50, reasoning=30),
        ),
        (langfuse_tokens, {"input": 700, "input_cached_tokens": 300, "output": 50, "total": 1050}, CACHED),
        (langfuse_tokens, {"input": 1000, "input_cache_read": 300, "output": 50, "total": 1050}, CACHED),
        (
            langfuse_tokens,
            {"input": 1000, "output": 20, "output_reasoning_tokens": 30},
            Tokens(1000, 50, reasoning=30),
        ),
        (
            span_tokens,
            flattened(
                "gen_ai.usage",
                {"input_tokens": "1000", "output_tokens": "50", "cache_read.input_tokens": "300"},
            ),
            CACHED,
        ),
        (
            span_tokens,
            flattened(
                "gen_ai.usage",
                {
                    "input_tokens": 700,
                    "output_tokens": 50,
                    "cache_read_input_tokens": 300,
                    "total_tokens": 1050,
                },
            ),
            CACHED,
        ),
    ],
)
def test_cached_and_reasoning_tokens_count_once_however_they_are_spelled(read, usage, expected):
    assert read(usage) == expected


@pytest.mark.parametrize("count", [None, 0, -1, True, "many", float("nan"), 10**15, [5]])
def test_an_impossible_count_is_no_usage(count):
    assert vendor_tokens({"prompt_tokens": count, "completion_tokens": 5}) is None
