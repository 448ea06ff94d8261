import json

import pytest

from codemode_harness.errors import UsageError
from trace_files import (
    anthropic_exchanges,
    calling,
    chat,
    estimated,
    exchanges,
    gaps,
    genai_spans,
    said,
    whole,
    write_lines,
)

LONG = chat("Add up my orders.", ["a row, " * 300] * 5)


def test_each_results_tokens_are_counted_in_every_request_that_sends_it():
    causes = estimated(exchanges(chat(results=["a row"] * 2))).tokens_by_cause
    assert causes["instructions"] + causes["definitions"] + causes["question"] == 3 * 100
    assert (causes["results"], causes["replayed"], causes["output"]) == (3 * 90, 3 * 10, 30)


def test_round_trips_and_calls_are_given_by_conversation():
    found = estimated(whole(chat(f"Q{n}", ["ok"] * n)) for n in (0, 1, 5))
    assert dict(found.calls_per_conversation) == {"mean": 2, "median": 1, "most": 5}
    assert dict(found.requests_per_conversation) == {"mean": 3, "median": 2, "most": 6}


def test_results_that_come_out_of_order_go_to_their_own_tools():
    calls = [calling(name, "7", name)["tool_calls"][0] for name in ("small", "large")]
    results = [said("tool", "x" * n) | {"tool_call_id": name} for name, n in (("large", 90), ("small", 5))]
    messages = [said("user", "Q"), said("assistant", None) | {"tool_calls": calls}, *results, chat()[-1]]
    found = estimated([*exchanges(messages), whole(chat(results=["x" * 10, "x" * 30]))])
    assert [tuple(dict(one).values()) for one in found.largest_results] == [
        ("large", 1, 90, 90),
        ("get_order", 2, 20, 30),
        ("small", 1, 5, 5),
    ]


def test_money_is_as_billed_with_the_cache():
    usages = [
        {"input_tokens": 100, "cache_creation_input_tokens": 1000, "output_tokens": 10},
        {"input_tokens": 200, "cache_read_input_tokens": 1000, "output_tokens": 20},
    ]
    found = estimated(anthropic_exchanges(chat(), usages), "3,15,0.3,3.75")
    assert found.cost == pytest.approx((300 * 3 + 30 * 15 + 1000 * 0.3 + 1000 * 3.75) / 1e6)
    assert 0 < found.ceilings.search.cost < found.ceilings.code.cost < found.cost


def test_a_known_model_has_its_list_price():
    found = estimated(exchanges(chat(), model="gpt-4o-2024-08-06"))
    assert found.cost == pytest.approx((300 * 2.5 + 20 * 10) / 1e6)


def test_one_model_with_no_price_leaves_no_total_until_it_is_given_one():
    lines = [*exchanges(chat()), *exchanges(LONG, model="our-own")]
    found = estimated(lines)
    assert (found.cost, found.ceilings.code.cost, gaps(found)) == (None, None, {"no_price": 1})
    assert estimated(lines, "our-own=1,2", "gpt-4o=0,0").cost == pytest.approx((2100 + 2 * 60) / 1e6)


@pytest.mark.parametrize(
    ("price", "cause"), [("3", "can't be read"), ("gpt4o=1,2", "gpt-4o"), ("1,2", "must name one")]
)
def test_a_price_that_fits_nothing_is_refused(price, cause):
    with pytest.raises(UsageError, match=cause):
        estimated([*exchanges(chat()), *exchanges(LONG, model="our-own")], price)


def test_code_makes_short_work_dearer_and_long_work_cheaper():
    short = [whole(chat()), whole(chat("Hello!", ())), whole(chat("Order 8?"))]
    assert [estimated(some).dearer_with_code for some in (short, [whole(LONG)], [*short, whole(LONG)])] == [
        1,
        0,
        0.75,
    ]


def test_shares_are_of_characters_where_most_requests_have_no_usage():
    found = estimated([*exchanges(chat()), whole(LONG)])
    assert (found.tokens, found.shares_of, found.ceilings.code.tokens) == (320, "characters", None)
    assert sum(found.shares_by_cause.values()) == pytest.approx(1)


def test_the_json_has_the_keys_of_the_manual(harness, request):
    status, out, _ = harness("estimate", write_lines(exchanges(chat())), "--json")
    found = json.loads(out)
    assert (status, *(found[key] for key in ("conversations", "requests", "tool_calls", "tokens"))) == (
        0,
        1,
        2,
        1,
        320,
    )
    manual = (request.config.rootpath / "docs/reference/traces.md").read_text(encoding="utf-8")
    assert [key for key in found if f"`{key}`" not in manual] == []


def printed(harness, records):
    status, out, _ = harness("estimate", write_lines(records))
    assert status == 0
    return " ".join(out.split())


def test_a_ceiling_is_called_one_and_says_what_it_covers(harness):
    out = printed(harness, [*exchanges(LONG), *genai_spans(chat(), has_content=False)])
    assert "2 conversations, 8 requests, 5 tool calls, 2,480 tokens, costing $" in out
    assert "Ceiling: code could save at most" in out
    assert "in the 6 of 8 requests that show enough" in out
    assert "A ceiling is no forecast" in out


def test_the_terminal_names_what_the_traces_lack(harness):
    out = printed(harness, [whole(chat(), tools=[])])
    assert "and no usage" in out
    assert "% of the characters" in out
    assert "no ceiling for search, since the traces lack the tools' definitions" in out
    assert "$" not in out


def test_a_tools_name_stays_text_in_the_terminal(harness):
    messages = chat()
    messages[2] = calling("[/red]\x1b[2J\ud800", "7", "c0")
    out = printed(harness, [whole(messages)])
    assert "[/red]" in out
    assert "\x1b" not in out
