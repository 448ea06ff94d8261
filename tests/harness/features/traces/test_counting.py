"""Each request counts once, and what a trace lacks is named."""

import random

import pytest

from codemode_harness.features.estimate.tally import estimate_traces
from trace_files import (
    REWRITES,
    anthropic_exchanges,
    chat,
    counts,
    estimated,
    exchanges,
    gaps,
    genai_spans,
    long_chat,
    observation,
    observations,
    otlp,
    rewritten,
    said,
    span,
    whole,
    write_lines,
)

ONCE = (1, 2, 1, 320)
TOTAL = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 20}


@pytest.mark.parametrize("seed", range(5))
def test_lines_in_any_order_make_the_same_conversations_though_users_ask_alike(seed):
    draw = random.Random(seed)
    calls = [draw.randrange(4) for _ in range(12)]
    lines = [line for n in calls for line in exchanges(chat(f"Order {draw.randrange(3)}?", ["ok"] * n))]
    in_order = estimated(lines)
    draw.shuffle(lines)
    found = estimated(lines)
    tokens = sum(line["response"]["usage"]["prompt_tokens"] + 10 for line in lines)
    assert (counts(found), gaps(found)) == ((12, len(lines), sum(calls), tokens), {})
    assert found.ceilings.code.tokens == in_order.ceilings.code.tokens
    assert found.calls_per_conversation == in_order.calls_per_conversation


def test_a_conversation_may_span_files_and_a_file_named_twice_is_read_once(tmp_path):
    first, second = (write_lines([line], f"{n}.jsonl") for n, line in enumerate(exchanges(chat())))
    assert counts(estimate_traces([second, first, tmp_path / first])) == ONCE


def test_a_response_that_is_logged_twice_counts_once():
    lines = exchanges(chat())
    for line in lines:
        line["response"]["id"] = "the-same-for-all"
    found = estimated(lines * 2)
    assert (counts(found), gaps(found)) == (ONCE, {"repeated": 2})


@pytest.mark.parametrize("form", [genai_spans, observations])
def test_exports_that_overlap_count_once(form):
    found = estimated(form(chat()) * 2)
    assert (counts(found), gaps(found)) == (ONCE, {"repeated": 2})


def test_a_conversation_saved_after_each_turn_counts_once():
    messages = [*chat(), said("user", "Thanks."), said("assistant", "You're welcome.")]
    assert counts(estimated(whole(messages[:end]) for end in range(2, 8))) == (1, 3, 1, None)


@pytest.mark.parametrize("operation", ["invoke_agent", "chat", "chain"])
def test_a_parent_that_repeats_its_childrens_usage_adds_nothing(operation):
    parent = span("top", TOTAL | {"gen_ai.operation.name": operation})
    assert counts(estimated([*genai_spans(chat(), "top"), parent])) == ONCE


@pytest.mark.parametrize("kind", ["AGENT", "GENERATION", "SPAN"])
def test_nor_does_such_a_parent_in_langfuse(kind):
    parent = observation("top", kind, usageDetails={"input": 300, "output": 20})
    assert counts(estimated([parent, *observations(chat(), "top")])) == ONCE


def test_two_libraries_that_record_one_request_complete_each_other():
    inner = [
        one | {"span_id": f"inner-{one['span_id']}", "parent_id": one["span_id"]}
        for one in genai_spans(chat(), has_content=False)
    ]
    found = estimated([*genai_spans(chat()), *inner])
    assert (counts(found), gaps(found)) == (ONCE, {})


def test_a_request_that_a_tool_makes_is_another_one():
    tool = span("tool", {"gen_ai.operation.name": "execute_tool"}, "s1")
    [inner] = genai_spans(chat("Sum this up.", ()), "tool")
    assert counts(estimated([*genai_spans(chat()), tool, inner | {"span_id": "inner"}])) == (1, 3, 1, 430)


def test_a_follow_up_in_a_new_trace_joins_its_conversation():
    later = genai_spans([*chat(), said("user", "Thanks."), said("assistant", "Welcome.")], trace="t2")[-1]
    assert counts(estimated([later, *genai_spans(chat())])) == (1, 3, 1, 630)


def test_a_cycle_of_parents_ends():
    loop = [span("a", {}, "b"), span("b", {}, "a")]
    assert counts(estimated([*loop, *genai_spans(chat(), "a")])) == ONCE


def failed_line(at):
    lines = exchanges(chat())
    return [lines[at] | {"response": {"error": {"code": "rate_limit_exceeded"}}}, *lines]


def failed_observation(at):
    made = observations(chat())
    return [made[at] | {"id": "bad", "level": "ERROR", "output": None, "usageDetails": {}}, *made]


def failed_span(at):
    made = genai_spans(chat())
    sent = {name: value for name, value in made[at]["attributes"].items() if "put_tokens" not in name}
    del sent["gen_ai.output.messages"]
    export = otlp([span("bad", sent), *made])
    export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["status"] = {"code": 2}
    return [export]


@pytest.mark.parametrize("at", [0, 1])
@pytest.mark.parametrize("form", [failed_line, failed_observation, failed_span])
def test_a_request_that_failed_and_was_sent_again_starts_no_conversation(form, at):
    found = estimated(form(at))
    assert (counts(found), gaps(found)) == (ONCE, {"failed": 1})


def test_a_failure_that_was_billed_counts():
    assert counts(estimated(one | {"level": "ERROR"} for one in observations(chat()))) == ONCE


def test_usage_on_each_reply_wins_over_the_lines_own():
    last = anthropic_exchanges(chat())[-1]
    messages = [*last["request"]["messages"], last["response"]]
    messages[1] |= {"usage": {"input_tokens": 100, "output_tokens": 10}}
    found = estimated([last["request"] | {"messages": messages, "usage": last["response"]["usage"]}])
    assert (counts(found), gaps(found)) == (ONCE, {})


def test_one_usage_for_a_whole_conversation_is_its_sum():
    usage = {"prompt_tokens": 301, "completion_tokens": 19}
    found = estimated([whole(chat()) | {"model": "gpt-4o", "usage": usage}])
    assert (counts(found), gaps(found)) == (ONCE, {"shared_usage": 1})


def test_with_no_usage_no_tokens_or_money_are_guessed():
    found = estimated([whole(chat())], "1,1")
    assert (found.tokens, found.tokens_by_cause, found.cost) == (None, None, None)
    assert (found.ceilings.code.tokens, found.ceilings.code.cost) == (None, None)
    assert (found.shares_of, gaps(found)) == ("characters", {"no_usage": 2})


def test_with_no_content_there_is_no_cause_and_no_ceiling():
    tool = span("tool", {"gen_ai.tool.name": "get_order"})
    found = estimated([*genai_spans(chat(), has_content=False), tool])
    assert counts(found) == ONCE
    assert {cause: n for cause, n in found.tokens_by_cause.items() if n} == {"output": 20, "unknown": 300}
    assert (found.ceilings.code, found.ceilings.search, found.dearer_with_code) == (None, None, None)
    assert gaps(found) == {"no_prompt": 2, "no_definitions": 1}


def test_with_no_definitions_the_opening_has_no_cause_and_search_no_ceiling():
    found = estimated(exchanges(chat(), tools=[]))
    assert (found.tokens_by_cause["unknown"], found.tokens_by_cause["definitions"]) == (200, 0)
    assert (found.ceilings.search, gaps(found)) == (None, {"no_definitions": 1})


IMAGE = [{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {"url": "data:,x"}}]


@pytest.mark.parametrize(
    ("records", "lacks"),
    [
        (exchanges(chat())[1:], {"unlogged_request": 1}),
        (exchanges(chat(IMAGE)), {"media": 1}),
        (exchanges(chat(), model="our-own"), {"no_price": 1}),
        ([line["request"] for line in exchanges(chat())], {"no_usage": 2, "no_reply": 1}),
        ([*exchanges(chat()), span("db", {"db.system": "redis"})], {"no_request": 1}),
    ],
)
def test_what_is_missing_is_named(records, lacks):
    assert gaps(estimated(records)) == lacks


def test_the_lines_of_a_session_are_one_conversation_though_none_repeats_another():
    lines = [*exchanges(chat()), *exchanges(chat("And order 8?"))]
    found = estimated(line | {"session_id": session} for session in "ab" for line in lines)
    assert (counts(found), found.user_turns) == ((2, 8, 4, 1280), 4)


@pytest.mark.parametrize(("with_usage", "unit"), [(70, "tokens"), (55, "characters")])
def test_the_unit_of_shares_goes_by_all_the_requests_whichever_come_first(with_usage, unit):
    counted = [exchanges(chat(f"Order {n}?", ()))[0] for n in range(with_usage)]
    saved = [whole(chat(f"Parcel {n}?", ())) for n in range(60)]
    one, other = estimated(counted + saved), estimated(saved + counted)
    assert (one.shares_of, one.shares_by_cause) == (unit, other.shares_by_cause)
    assert one.ceilings.code.share == other.ceilings.code.share > 0


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_history_that_is_cut_or_rewritten_stays_one_conversation_in_any_order(rewrite):
    lines = rewritten([line for user in "abc" for line in exchanges(long_chat(user))], rewrite)
    random.Random(0).shuffle(lines)
    found = estimated(lines)
    assert (counts(found), found.user_turns, gaps(found)) == ((3, 24, 12, 11_040), 12, {})


def greeted(user):
    system, *rest = long_chat(user, 1)
    return [system, said("user", "Hi"), said("assistant", "Hello."), *rest]


def test_the_last_requests_of_users_who_start_alike_stay_apart():
    lines = [exchanges(greeted("a"))[0], *(exchanges(greeted(user))[-1] for user in "bcd")]
    assert estimated(lines).conversations == 3


def test_sessions_that_start_alike_stay_apart_though_one_was_answered_twice():
    spans = [
        one | {"attributes": one["attributes"] | {"session.id": trace[0]}}
        for trace in ("a1", "a2", "b", "c")
        for one in genai_spans(greeted(trace), trace=trace)[trace == "a2" :]
    ]
    found = estimated(spans)
    assert (found.conversations, found.requests_per_conversation.most) == (3, 5)


def test_a_turn_that_a_guard_reads_first_counts_once():
    guard = exchanges(chat(results=(), answer="Safe.", system="Is it safe?"), tools=[])
    assert estimated(line | {"session_id": "s"} for line in guard + exchanges(chat())).user_turns == 1


def test_a_rewritten_history_within_one_trace_is_still_the_users():
    lines = rewritten(exchanges(long_chat("a")), REWRITES[1])
    found = estimated(
        observation(f"g{at}", input=line["request"], output=line["response"]) for at, line in enumerate(lines)
    )
    assert (found.requests, found.user_turns) == (8, 4)
