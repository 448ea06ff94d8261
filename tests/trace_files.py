"""Writes small traces, in the shapes that real logs have."""

import json
from itertools import dropwhile
from pathlib import Path

from codemode_harness.features.estimate.tally import estimate_traces
from codemode_harness.models.chat_format import chat_request

SYSTEM = "You are the support agent of a bicycle shop."


def tool(name, description="Look it up."):
    parameters = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [tool("get_order"), tool("refund_order")]


def said(role, content):
    return {"role": role, "content": content}


def calling(name, key, call_id="c1"):
    function = {"name": name, "arguments": json.dumps({"key": key})}
    return said("assistant", None) | {
        "tool_calls": [{"id": call_id, "type": "function", "function": function}]
    }


def chat(
    question="Where is order 7?", results=("shipped",), answer="It has shipped.", key="7", system=SYSTEM
):
    messages = [said("system", system), said("user", question)]
    for number, result in enumerate(results):
        messages += [
            calling("get_order", key, f"c{number}"),
            said("tool", result) | {"tool_call_id": f"c{number}"},
        ]
    return [*messages, said("assistant", answer)]


def whole(messages, tools=TOOLS):
    return {"messages": messages, "tools": tools}


def exchanges(messages, usages=None, model="gpt-4o", tools=TOOLS):
    """A line for each request. By default the first reads 100 tokens, the next 200, and each writes 10."""
    places = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    usages = usages or [
        {"prompt_tokens": 100 * n, "completion_tokens": 10} for n in range(1, len(places) + 1)
    ]
    return [
        {
            "request": {"model": model, "messages": messages[:at], "tools": tools},
            "response": {"choices": [{"message": messages[at]}], "usage": usage},
        }
        for at, usage in zip(places, usages, strict=True)
    ]


def write_lines(records, name="traces.jsonl"):
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return Path(name)


def exchanges_of(episode, arm):
    """An episode of one of our own runs, as a gateway would have logged its requests."""
    places = [at for at, message in enumerate(episode.transcript) if message.cause == "reply"]
    for at, request in zip(places, episode.requests, strict=False):
        body = chat_request(episode.transcript[: at + 1], arm.definitions, {"model": "own"})
        usage = {
            "prompt_tokens": request.usage.input_tokens,
            "completion_tokens": request.usage.output_tokens,
        }
        yield {
            "request": body,
            "response": {"choices": [{"message": body["messages"].pop()}], "usage": usage},
        }


def anthropic_exchanges(messages, usages=None):
    """The same conversation as `exchanges` gives, as the Messages API has it."""
    system, *turns = messages
    turns = list(map(_as_anthropic, turns))
    tools = [one["function"] for one in TOOLS]
    tools = [
        {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]} for t in tools
    ]
    request = {"model": "claude-sonnet-4-5", "system": system["content"], "tools": tools}
    places = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
    usages = usages or [{"input_tokens": 100 * n, "output_tokens": 10} for n in range(1, len(places) + 1)]
    return [
        {
            "request": request | {"messages": turns[:at]},
            "response": turns[at] | {"type": "message", "usage": usage},
        }
        for at, usage in zip(places, usages, strict=True)
    ]


def _as_anthropic(message):
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
        return said("user", [result | {"content": [{"type": "text", "text": message["content"]}]}])
    calls = [
        {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}
        for call, name, arguments in _calls(message)
    ]
    return said(message["role"], calls or [{"type": "text", "text": message["content"]}])


def _calls(message):
    for call in message.get("tool_calls", ()):
        yield call, call["function"]["name"], json.loads(call["function"]["arguments"])


def observation(name, kind="GENERATION", parent=None, trace="t1", **fields):
    known = {"id": name, "traceId": trace, "type": kind, "parentObservationId": parent}
    return known | {"startTime": "2025-01-01T00:00:00.000Z"} | fields


def observations(messages, parent=None, trace="t1"):
    """Langfuse's generations, with the usage that `exchanges` gives."""
    return [
        observation(
            f"g{n}",
            parent=parent,
            trace=trace,
            model="gpt-4o",
            input=json.dumps({"messages": line["request"]["messages"], "tools": TOOLS}),
            output=line["response"]["choices"][0]["message"],
            usageDetails={"input": 100 * n, "output": 10, "total": 100 * n + 10},
        )
        for n, line in enumerate(exchanges(messages), start=1)
    ]


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value} if value is not None else {}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, inner in items for name, leaf in flattened(f"{prefix}.{key}", inner).items()}


def span(name, attributes, parent=None, trace="t1"):
    return {"trace_id": trace, "span_id": name, "parent_id": parent, "attributes": attributes}


def genai_spans(messages, parent=None, trace="t1", *, has_content=True):
    """OpenTelemetry's GenAI spans, with the usage that `exchanges` gives."""
    spans = []
    for n, line in enumerate(exchanges(messages), start=1):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": 100 * n,
            "gen_ai.usage.output_tokens": 10,
        }
        content = {
            "gen_ai.tool.definitions": [one["function"] for one in TOOLS],
            "gen_ai.input.messages": list(map(_as_genai, line["request"]["messages"])),
            "gen_ai.output.messages": [_as_genai(line["response"]["choices"][0]["message"])],
        }
        attributes |= {name: json.dumps(value) for name, value in content.items() if has_content}
        spans.append(span(f"s{n}", attributes, parent, trace))
    return spans


def _as_genai(message):
    parts = [
        {"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments}
        for call, name, arguments in _calls(message)
    ]
    if message["role"] == "tool":
        parts = [
            {"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}
        ]
    return {"role": message["role"], "parts": parts or [{"type": "text", "content": message["content"]}]}


def otlp(spans):
    """As a collector's file exporter writes them: attributes are typed pairs, and integers are text."""

    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    written = [
        {
            "traceId": one["trace_id"],
            "spanId": one["span_id"],
            "parentSpanId": one["parent_id"] or "",
            "startTimeUnixNano": str(1_750_000_000 * 10**9 + at * 10**6),
            "attributes": [{"key": key, "value": typed(value)} for key, value in one["attributes"].items()],
        }
        for at, one in enumerate(spans)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": written}]}]}


def estimated(records, *prices):
    return estimate_traces([write_lines(records)], prices)


def counts(found):
    return found.conversations, found.requests, found.tool_calls, found.tokens


def gaps(found):
    return {gap.kind: gap.count for gap in found.gaps}


def long_chat(user, turns=4):
    """Several turns, each with one call."""
    messages = [said("system", SYSTEM)]
    for key in (f"{user}-{turn}" for turn in range(turns)):
        result = said("tool", "shipped") | {"tool_call_id": key}
        messages += [said("user", f"Where is {key}?"), calling("get_order", key, key), result]
        messages.append(said("assistant", "It has shipped."))
    return messages


def _last_five(messages):
    return [messages[0], *dropwhile(lambda one: one["role"] == "tool", messages[1:][-5:])]


def _without_old_calls(messages):
    last = max(at for at, one in enumerate(messages) if one["role"] == "user")
    return [one for one in messages[:last] if not {"tool_calls", "tool_call_id"} & {*one}] + messages[last:]


def _without_old_results(messages):
    return [one | {"content": "[cut]"} if one["role"] == "tool" else one for one in messages[:-1]] + messages[
        -1:
    ]


def _with_passages(messages):
    last = max(at for at, one in enumerate(messages) if one["role"] == "user")
    return [*messages[:last], said("user", f"A passage. {messages[last]['content']}"), *messages[last + 1 :]]


REWRITES = [_last_five, _without_old_calls, _without_old_results, _with_passages]
"""What agents do to a history before they send it."""


def rewritten(lines, rewrite):
    return [
        one | {"request": one["request"] | {"messages": rewrite(one["request"]["messages"])}} for one in lines
    ]
