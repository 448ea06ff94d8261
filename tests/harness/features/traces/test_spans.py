"""Every store's export of a conversation gives that conversation."""

import base64
import copy
import json
import random
from datetime import UTC, datetime

import pytest

from codemode_harness.errors import UsageError
from codemode_harness.features.traces.conversation import Gaps, Tokens
from codemode_harness.features.traces.reading import is_trace_file, read_conversations
from codemode_harness.features.traces.spans import read_spans, trace_entries
from codemode_harness.features.traces.spans.span import seconds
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
    said,
    span,
    write_lines,
)

CHAT = [*chat(), said("user", "Thanks."), said("assistant", "Welcome.")]
LINES = exchanges(CHAT)
TEXTS = ["Where is order 7?", "", "shipped", "It has shipped.", "Thanks.", "Welcome."]
WHOLE = (1, 3, 1, 630)
NOON = 1_750_000_000
# The second turn's trace sorts before the first's.
TRACES = ["b" * 32, "b" * 32, "a" * 32]


def traced(requests):
    """Each request's span, under one that repeats its usage. An attribute's list is given as JSON."""
    spans = []
    for n, (trace, attributes) in enumerate(zip(TRACES, requests, strict=True), start=1):
        usage = {"gen_ai.usage.input_tokens": 100 * n, "gen_ai.usage.output_tokens": 10}
        outer = span(f"{n:015x}0", {"gen_ai.request.model": "gpt-4o"} | usage, trace=trace)
        inner = span(f"{n:015x}1", attributes, outer["span_id"], trace)
        spans += [one | {"start_time": NOON + n} for one in (outer, inner)]
    return spans


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value} if value is not None else {}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, inner in items for name, leaf in flattened(f"{prefix}.{key}", inner).items()}


def reply_of(line):
    return line["response"]["choices"][0]["message"]


def date(start):
    return datetime.fromtimestamp(start, UTC).isoformat()


def openllmetry(line):
    def message(one):
        return one | {
            "tool_calls": [{"id": call["id"]} | call["function"] for call in one.get("tool_calls", ())]
        }

    tools = [tool["function"] | {"parameters": json.dumps(tool["function"]["parameters"])} for tool in TOOLS]
    return (
        {"llm.request.type": "chat"}
        | flattened("gen_ai.prompt", list(map(message, line["request"]["messages"])))
        | flattened("gen_ai.completion", [message(reply_of(line))])
        | flattened("llm.request.functions", tools)
    )


def ai_sdk(line):
    def message(one):
        if one["role"] == "tool":
            return said("tool", [{"type": "tool-result", "toolCallId": "c0", "result": one["content"]}])
        return said(one["role"], [{"type": "tool-call"} | call for call in calls(one)] or one["content"])

    def calls(one):
        return [
            {
                "toolCallId": call["id"],
                "toolName": call["function"]["name"],
                "input": call["function"]["arguments"],
            }
            for call in one.get("tool_calls", ())
        ]

    return {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.prompt.messages": json.dumps(list(map(message, line["request"]["messages"]))),
        "ai.prompt.tools": [json.dumps(tool["function"]) for tool in TOOLS],
        "ai.response.text": reply_of(line)["content"],
        "ai.response.toolCalls": json.dumps(calls(reply_of(line))),
    }


def phoenix_cells(line):
    def message(one):
        calls = [flattened("tool_call", call) for call in one.get("tool_calls", ())]
        return flattened("message", one | {"tool_calls": None}) | {"message.tool_calls": calls}

    return {
        "llm.input_messages": list(map(message, line["request"]["messages"])),
        "llm.output_messages": [message(reply_of(line))],
        "llm.tools": [{"tool.json_schema": json.dumps(tool)} for tool in TOOLS],
    }


def openinference(line):
    return {
        name: leaf for key, cell in phoenix_cells(line).items() for name, leaf in flattened(key, cell).items()
    }


def bodies(request, response):
    return {
        "openinference.span.kind": "LLM",
        "input.value": json.dumps(request),
        "output.value": json.dumps(response),
    }


def jaeger(spans):
    def pairs(fields):
        return [{"key": key, "type": "string", "value": value} for key, value in fields.items()]

    def written(one):
        link = {"refType": "FOLLOWS_FROM", "spanID": spans[0]["span_id"]}
        parent = [{"refType": "CHILD_OF", "spanID": one["parent_id"]}] if one["parent_id"] else []
        return {
            "traceID": one["trace_id"],
            "spanID": one["span_id"],
            "operationName": "work",
            "references": [link, *parent],
            "startTime": one["start_time"] * 10**6,
            "tags": pairs(one["attributes"]),
            "logs": [{"fields": pairs({"event": name} | fields)} for name, fields in one.get("events", ())],
        }

    traces = [
        {
            "traceID": trace,
            "spans": [written(one) for one in spans if one["trace_id"] == trace],
            "processes": {},
        }
        for trace in dict.fromkeys(one["trace_id"] for one in spans)
    ]
    return [{"data": traces, "total": 0, "errors": None}]


def in_events(spans):
    """The messages as the first GenAI conventions had them."""
    for one, line in zip(spans[1::2], LINES, strict=True):
        sent = [
            (
                f"gen_ai.{message['role']}.message",
                {
                    k: v if isinstance(v, str | None) else json.dumps(v)
                    for k, v in message.items()
                    if k != "role"
                },
            )
            for message in line["request"]["messages"]
        ]
        one["events"] = [*sent, ("gen_ai.choice", {"message": json.dumps(reply_of(line))}), ("retry", {})]
    return spans


def tempo(spans, scopes="scopeSpans"):
    def encoded(text):
        return base64.b64encode(bytes.fromhex(text or "")).decode()

    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    written = [
        {
            "traceId": encoded(one["trace_id"]),
            "spanId": encoded(one["span_id"]),
            "parentSpanId": encoded(one["parent_id"]),
            "startTimeUnixNano": str(one["start_time"] * 10**9),
            "attributes": [{"key": key, "value": typed(value)} for key, value in one["attributes"].items()],
        }
        for one in spans
    ]
    return [{"resource": {}, scopes: [{"spans": [one]}]} for one in written]


def readable(one, context="spanContext"):
    return {
        context: {"traceId": one["trace_id"], "spanId": one["span_id"]},
        "parentSpanContext": one["parent_id"] and {"traceId": one["trace_id"], "spanId": one["parent_id"]},
        "startTime": [one["start_time"], 500],
        "status": {"code": 0},
        "attributes": one["attributes"],
    }


def console(one):
    ids = {"traceId": one["trace_id"], "id": one["span_id"], "parentId": one["parent_id"]}
    return ids | {"timestamp": one["start_time"] * 10**6, "attributes": one["attributes"]}


def phoenix_span(one):
    return {
        "id": "U3Bhbjox",
        "context": {"trace_id": one["trace_id"], "span_id": one["span_id"]},
        "span_kind": "LLM",
        "parent_id": one["parent_id"],
        "start_time": date(one["start_time"]),
        "status_code": "OK",
        "attributes": one["attributes"],
    }


def phoenix_rows(blank=None):
    rows = [
        {
            "context.trace_id": one["trace_id"],
            "context.span_id": one["span_id"],
            "parent_id": one["parent_id"],
        }
        | {"span_kind": "LLM", "start_time": one["start_time"] * 1000}
        | {f"attributes.{name}": cell for name, cell in one["attributes"].items()}
        for one in traced(map(phoenix_cells, LINES))
    ]
    empty = dict.fromkeys([name for row in rows for name in row], blank)
    return [empty | row for row in rows]


def by_column(rows):
    return {name: {row["context.span_id"]: row[name] for row in rows} for name in rows[0]}


def langchain_message(message, **more):
    name = {"system": "System", "user": "Human", "assistant": "AI", "tool": "Tool"}[message["role"]]
    calls = [
        {
            "name": call["function"]["name"],
            "args": json.loads(call["function"]["arguments"]),
            "id": call["id"],
        }
        for call in message.get("tool_calls", ())
    ]
    kwargs = {
        "content": message["content"] or "",
        "tool_calls": calls,
        "tool_call_id": message.get("tool_call_id"),
    }
    return {"lc": 1, "type": "constructor", "id": ["langchain", f"{name}Message"], "kwargs": kwargs | more}


def usage_metadata(n):
    return {"input_tokens": 100 * n, "output_tokens": 10, "total_tokens": 100 * n + 10}


def langchain_runs():
    for n, line in enumerate(LINES, start=1):
        reply = langchain_message(reply_of(line), usage_metadata=usage_metadata(n))
        yield {
            "inputs": {"messages": [list(map(langchain_message, line["request"]["messages"]))]},
            "outputs": {"generations": [[{"text": "", "message": reply}]], "type": "LLMResult"},
            "extra": {"invocation_params": {"tools": TOOLS}, "metadata": {"ls_model_name": "gpt-4o"}},
        }


def wrapped_runs(lines):
    for n, line in enumerate(lines, start=1):
        outputs = {name: value for name, value in line["response"].items() if name != "usage"}
        yield {
            "inputs": line["request"] | {"model": "gpt-4o"},
            "outputs": outputs | {"usage_metadata": usage_metadata(n)},
        }


def run_trees(requests, project="p1"):
    """A root run for each turn, which has its children's tokens too."""
    roots = {}
    for n, (trace, request) in enumerate(zip(TRACES, requests, strict=True), start=1):
        known = {"trace_id": trace, "session_id": project, "start_time": date(NOON + n)[:19]}
        root = {
            "id": trace,
            "run_type": "chain",
            "prompt_tokens": 300,
            "completion_tokens": 20,
            "child_runs": [],
        }
        run = known | {"id": f"r{n}", "run_type": "llm", "parent_run_id": trace} | request
        roots.setdefault(trace, known | root)["child_runs"].append(run)
    return list(roots.values())


def listed(trees):
    return [run | {"child_runs": None} for root in trees for run in (*root["child_runs"], root)]


def second_api(runs):
    """The runs as `client.runs.query` gives them, with only LangSmith's own counts."""
    for run in runs:
        counted = (outputs := dict(run.get("outputs", {}))).pop("usage_metadata", {"input_tokens": 300})
        yield {name: run.get(name) for name in ("id", "trace_id", "start_time", "inputs")} | {
            "run_type": run["run_type"].upper(),
            "parent_run_ids": [run["trace_id"]] * ("parent_run_id" in run),
            "outputs": outputs,
            "prompt_tokens": counted["input_tokens"],
            "completion_tokens": 10,
            "status": "SUCCESS",
        }


def chained():
    """The Responses API's bodies, of which each sends only what is new."""
    call = {"type": "function_call", "call_id": "c0", "name": "get_order", "arguments": '{"key": "7"}'}
    sent = [TEXTS[0], [{"type": "function_call_output", "call_id": "c0", "output": "shipped"}], "Thanks."]
    replies = [call, said("assistant", TEXTS[3]), said("assistant", TEXTS[5])]
    for n, (items, reply) in enumerate(zip(sent, replies, strict=True)):
        request = {"model": "gpt-4o", "instructions": SYSTEM, "tools": TOOLS, "input": items}
        yield {
            "request": request | {"previous_response_id": f"resp_{n}" if n else None},
            "response": {"id": f"resp_{n + 1}", "output": [reply]},
        }


GENAI = traced(one["attributes"] for one in genai_spans(CHAT))
OPENLLMETRY = traced(map(openllmetry, LINES))
AI_SDK = traced(map(ai_sdk, LINES))
ONLY_TOOLS = {"gen_ai.operation.name": "chat", "gen_ai.tool.definitions": json.dumps(TOOLS)}

EXPORTS = {
    "Jaeger": jaeger(OPENLLMETRY),
    "Jaeger, a trace a line": jaeger(GENAI)[0]["data"],
    "Jaeger, messages in logs": jaeger(in_events(traced([ONLY_TOOLS] * 3))),
    "Jaeger's third API": [{"result": {"resourceSpans": tempo(GENAI)}}],
    "Tempo": [{"batches": tempo(GENAI)}],
    "Tempo, from Grafana": [{"batches": tempo(OPENLLMETRY, "instrumentationLibrarySpans")}],
    "Tempo's second API": [{"trace": {"resourceSpans": tempo(GENAI)}, "metrics": {}}],
    "JavaScript": list(map(readable, AI_SDK)),
    "JavaScript's own fields": [readable(one, "_spanContext") for one in AI_SDK],
    "JavaScript's console": list(map(console, AI_SDK)),
    "Phoenix's API": [
        {"data": list(map(phoenix_span, traced(map(openinference, LINES)))), "next_cursor": None}
    ],
    "Phoenix's rows": phoenix_rows(),
    "Phoenix's rows, with NaN": phoenix_rows(float("nan")),
    "Phoenix's columns": [by_column(phoenix_rows())],
    "LangChain's bodies in spans": traced(
        bodies(run["inputs"], run["outputs"]) | {"llm.invocation_parameters": json.dumps({"tools": TOOLS})}
        for run in langchain_runs()
    ),
    "Responses chained in spans": traced(bodies(**line) for line in chained()),
    "LangSmith, nested": run_trees(langchain_runs()),
    "LangSmith, listed": listed(run_trees(langchain_runs())),
    "LangSmith's page": [{"cursors": {}, "runs": listed(run_trees(wrapped_runs(LINES)))}],
    "LangSmith's second API": [{"items": list(second_api(listed(run_trees(wrapped_runs(LINES)))))}],
    "LangSmith, Anthropic": run_trees(wrapped_runs(anthropic_exchanges(CHAT))),
    "LangSmith, Responses chained": run_trees(wrapped_runs(chained())),
}


def conversations(records):
    return list(read_conversations([write_lines(records)], Gaps()))


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_whole_conversation(export):
    found = Gaps()
    [[thread]] = read_conversations([path := write_lines(EXPORTS[export])], found)
    assert [turn.text for turn in thread.turns] == TEXTS
    assert [(call.name, json.loads(call.arguments)) for call in thread.calls] == [("get_order", {"key": "7"})]
    assert [request.tokens for request in thread.requests] == [Tokens(100 * n, 10) for n in (1, 2, 3)]
    for request in thread.requests:
        assert (request.model, request.system, request.has_prompt) == ("gpt-4o", SYSTEM, True)
        assert [json.loads(tool.text) for tool in request.tools] == [tool["function"] for tool in TOOLS]
    assert (list(found), thread.is_inner, is_trace_file(path)) == ([], False, True)


def test_two_stores_exports_of_one_trace_count_once():
    found = estimated([*jaeger(GENAI), {"batches": tempo(GENAI)}])
    assert (counts(found), gaps(found)) == (WHOLE, {"repeated": 6})


@pytest.mark.parametrize(
    "start",
    [NOON + 0.5, NOON * 1000 + 500, str(NOON * 10**9 + 5 * 10**8), [NOON, 5 * 10**8], date(NOON + 0.5)[:23]],
)
def test_a_start_in_any_unit_is_the_same_time(start):
    assert seconds(start) == pytest.approx(NOON + 0.5, abs=1e-4)


def question(text, trace, start=0, **attributes):
    [one] = genai_spans(chat(text, ()), trace=trace)
    return one | {"span_id": text, "start_time": start, "attributes": one["attributes"] | attributes}


def questions(conversation):
    return [(thread.turns[0].text, thread.is_inner) for thread in conversation]


@pytest.mark.parametrize("name", ["session.id", "gen_ai.conversation.id", "ai.telemetry.metadata.threadId"])
def test_a_sessions_traces_are_one_conversation_in_the_order_of_time(name):
    roots = [span("root", {name: session}, trace=trace) for trace, session in ("ax", "bx", "cy")]
    asked = [question("Then?", "a", 5), question("First?", "b", 1), question("Sum up.", "b", 2)]
    assert sorted(map(questions, conversations([*roots, *asked, question("Other?", "c")]))) == [
        [("First?", False), ("Sum up.", True), ("Then?", False)],
        [("Other?", False)],
    ]


def test_a_new_session_id_for_each_turn_doesnt_part_a_history_that_is_sent_again():
    spans = [one | {"attributes": one["attributes"] | {"session.id": one["trace_id"]}} for one in GENAI]
    assert counts(estimated(spans)) == WHOLE


def test_langfuses_session_joins_its_traces():
    exports = [
        {"trace": {"id": trace, "sessionId": "s"}, "observations": observations(chat(trace), trace=trace)}
        for trace in "ab"
    ]
    assert counts(estimated(exports)) == (1, 4, 2, 640)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"session_id": "a project"}, 2),
        ({"thread_id": "t"}, 1),
        *(
            ({"extra": {"metadata": {name: "t"}}}, 1)
            for name in ("thread_id", "session_id", "conversation_id")
        ),
    ],
)
def test_langsmiths_threads_are_conversations_and_its_projects_arent(fields, expected):
    runs = [run for name in "ab" for run in wrapped_runs(exchanges(chat(name, ())))]
    assert (
        len(conversations(run | {"id": n, "run_type": "llm"} | fields for n, run in enumerate(runs)))
        == expected
    )


def test_an_empty_cell_is_no_session():
    rows = [
        {"context.trace_id": trace, "span_kind": "LLM", "attributes.session.id": float("nan")}
        for trace in "ab"
    ]
    assert len(conversations(rows)) == 2


def test_a_chain_that_microsofts_framework_calls_a_conversation_is_joined():
    later = question("Thanks.", "a", **{"gen_ai.conversation.id": "resp_1"})
    first = question("Hello.", "b", **{"gen_ai.response.id": "resp_1", "gen_ai.conversation.id": "resp_1"})
    [[thread]] = conversations([later, first])
    assert [turn.text for turn in thread.turns[::2]] == ["Hello.", "Thanks."]
    assert all(request.has_prompt for request in thread.requests)


def test_a_chain_whose_start_is_lost_has_no_whole_prompt():
    assert gaps(estimated(EXPORTS["Responses chained in spans"][4:])) == {"no_prompt": 1}


@pytest.mark.parametrize(("response", "expected"), [("chatcmpl-" + "x" * 29, 1), ("chatcmpl-7", 2)])
def test_a_response_that_two_libraries_record_apart_counts_once_if_its_id_can_tell(response, expected):
    spans = [question("Hello.", trace, **{"gen_ai.response.id": response}) for trace in "ab"]
    assert estimated(spans).requests == expected


def test_a_prompt_that_a_limit_on_attributes_cut_is_read_from_its_other_form():
    cut = {name: leaf for name, leaf in openinference(LINES[2]).items() if "input_messages.1" not in name}
    [[thread]] = conversations([span("s", cut | bodies(**LINES[2]))])
    assert [turn.text for turn in thread.turns] == TEXTS


def test_more_than_ten_flattened_messages_keep_their_order():
    messages = [said(("user", "assistant")[n % 2], str(n)) for n in range(13)]
    attributes = {"llm.request.type": "chat"} | flattened("gen_ai.prompt", messages)
    [[thread]] = conversations([span("s", dict(sorted(attributes.items())))])
    assert [turn.text for turn in thread.turns] == [str(n) for n in range(13)]


ANTHROPIC = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 40}


@pytest.mark.parametrize(
    "attributes",
    [
        {"ai.response.providerMetadata": json.dumps({"anthropic": {"usage": ANTHROPIC}})},
        {"output.value": json.dumps({"usage": ANTHROPIC})},
    ],
)
def test_cached_tokens_that_only_the_vendors_usage_shows_are_counted(attributes):
    [[thread]] = conversations([question("Hello.", "a", **attributes)])
    assert thread.requests[0].tokens == Tokens(140, 10, cached=40)


@pytest.mark.parametrize("details", [{"cache_read": 40}, {"raw": {"cache_read": 40}}])
def test_langsmiths_own_counts_keep_the_cached_tokens(details):
    run = {"id": "r", "run_type": "llm", "prompt_tokens": 100, "completion_tokens": 10}
    [[thread]] = conversations([run | {"prompt_token_details": details}])
    assert thread.requests[0].tokens == Tokens(100, 10, cached=40)


def test_the_ai_sdks_wrapper_and_embeddings_are_no_requests_and_an_object_is_a_reply():
    usage = {"ai.usage.promptTokens": 100, "ai.usage.completionTokens": 10}
    request = ai_sdk(LINES[0]) | {"ai.response.toolCalls": None, "ai.response.object": '{"a":1}'}
    spans = [
        span("top", usage | {"ai.operationId": "ai.generateObject"}),
        span("inner", usage | request | {"ai.operationId": "ai.generateObject.doGenerate"}),
        span("embed", usage | {"ai.operationId": "ai.embed.doEmbed", "gen_ai.request.model": "small"}),
    ]
    found = Gaps()
    [[thread]] = read_conversations([write_lines(spans)], found)
    assert (len(thread.requests), thread.turns[-1].text, list(found)) == (1, '{"a":1}', [])


FAILED = {
    "Jaeger": jaeger([span("bad", ONLY_TOOLS | {"error": True}) | {"start_time": 1}])[0],
    "Phoenix": phoenix_span(span("bad", {}) | {"start_time": 1}) | {"status_code": "ERROR"},
    "LangSmith": {"id": "bad", "run_type": "llm", "error": "RateLimitError", "prompt_tokens": 0},
}


@pytest.mark.parametrize("store", FAILED)
def test_a_request_that_failed_unbilled_is_skipped(store):
    found = estimated([FAILED[store], *GENAI])
    assert (counts(found), gaps(found)) == (WHOLE, {"failed": 1})


def test_the_retry_of_a_traces_first_request_is_still_the_users():
    failed = span("bad", ONLY_TOOLS | {"error.type": "429"}, trace="a")
    assert list(map(questions, conversations([failed, question("Hello.", "a", 1)]))) == [[("Hello.", False)]]


def test_a_call_that_an_agent_and_its_server_both_record_counts_once():
    tool = {"gen_ai.tool.name": "get_order"}
    spans = [*genai_spans(chat(), has_content=False), span("client", tool), span("server", tool, "client")]
    assert estimated(spans).tool_calls == 1


UNKNOWN = {"acme.model": "gpt-4o", "acme.input_tokens": 100}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (span("odd", UNKNOWN, trace=TRACES[0]), {"unknown_span": 1}),
        (
            span("odd", UNKNOWN | {"gen_ai.operation.name": "invoke_agent"}, trace=TRACES[0]),
            {"unknown_span": 1},
        ),
        (
            {"id": "odd", "trace_id": TRACES[0], "run_type": "chain", "outputs": LINES[0]["response"]},
            {"unknown_span": 1},
        ),
        (span("part", UNKNOWN, GENAI[1]["span_id"], TRACES[0]), {}),
        (span("http", {"http.method": "POST", "llm.system": "openai"}, trace=TRACES[0]), {}),
    ],
)
def test_a_span_that_only_looks_like_a_request_is_named(record, expected):
    found = estimated([*GENAI, record])
    assert (counts(found), gaps(found)) == (WHOLE, expected)


def test_a_span_that_sums_known_requests_is_no_gap():
    assert gaps(estimated([span("top", UNKNOWN), *genai_spans(chat(), "top")])) == {}


def test_traces_of_unknown_spans_alone_are_refused_with_the_cause():
    with pytest.raises(UsageError, match=r"look like requests.*span 'odd' of trace 't1'"):
        estimated([span("odd", UNKNOWN)])


@pytest.mark.parametrize(
    "row",
    [
        {"id": 1, "run_type": "scheduled", "start_time": "2025-01-01"},
        {"id": 1, "attributes": {"colour": "red"}, "context": "shop"},
        {"traceID": "a", "items": [{"id": 1}], "result": "ok"},
    ],
)
def test_a_tables_row_is_no_span(row):
    assert read_spans(row) is None


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("export", EXPORTS)
def test_a_value_of_the_wrong_type_never_ends_the_reading(export):
    draw = random.Random(export)
    records = copy.deepcopy(EXPORTS[export])
    spots = list(places(records))
    for holder, key in draw.choices(spots, k=25):
        kept = holder[key]
        holder[key] = draw.choice(
            [None, True, -1, float("inf"), "", "=", "{", [], [[]], ["a", 1], {}, {"0": {}}]
        )
        pages = [record.get("data") or [record] for record in records if isinstance(record, dict)]
        found = [one for page in pages if isinstance(page, list) for one in page if isinstance(one, dict)]
        for entry in trace_entries([one for record in found for one in read_spans(record) or ()], Gaps()):
            assert {type(text) for text in (entry.model, entry.system, entry.trace, entry.continues)} == {str}
        holder[key] = kept


def test_a_span_of_phoenixs_may_have_no_attributes():
    bare = {"context": {"trace_id": TRACES[0], "span_id": "root"}, "span_kind": "UNKNOWN"}
    assert gaps(estimated([*GENAI, bare])) == {}
