import random
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest

from codemode_harness.features.starter import draft
from codemode_harness.features.starter.traffic import draw_sample
from codemode_tasks.loading import load_suite
from codemode_tasks.suites.yaml_file import read_yaml
from trace_files import (
    REWRITES,
    SYSTEM,
    anthropic_exchanges,
    calling,
    chat,
    exchanges,
    genai_spans,
    long_chat,
    observations,
    rewritten,
    said,
    tool,
    whole,
    write_lines,
)

TOOLS = '''
def get_order(key: str) -> str:
    """Look an order up."""
    raise AssertionError("init must call no tool")

def refund_order(key: str) -> str:
    """Refund an order."""

def close_shop() -> str:
    """Close the shop."""
'''
QUESTIONS = [f"Where is order {n}?" for n in range(14)]
IMAGE = [{"type": "image_url", "image_url": {"url": "data:,x"}}]
REFUND = [
    *chat(),
    said("user", "Refund it."),
    said("assistant", "Shall I refund 40 euros?"),
    said("user", "yes"),
    calling("refund_order", "7"),
    said("tool", "done") | {"tool_call_id": "c1"},
    said("assistant", "It is refunded."),
]
TURNS = ["Where is order 7?", "Refund it.", "yes"]


def asking(questions):
    return [whole(chat(question)) for question in questions]


def logged(questions):
    """Two requests for each, of 110 and 210 tokens."""
    return [line for question in questions for line in exchanges(chat(question))]


def drawn(records, count=60, seed=0, prices=()):
    return draw_sample([write_lines(records)], count, seed, prices)


def turns(sample):
    return sorted(task.get("turns") or [task["question"]] for task in sample.tasks)


def told(sample):
    return " ".join(sample.notes)


@pytest.fixture
def init(harness):
    """Returns the suite as it was written, and what was printed."""

    def init(records, *arguments, out="."):
        status, printed, errors = harness("init", write_lines(records), *arguments, "-o", out)
        assert status == 0, errors
        return read_yaml(Path(out, "suite.yaml")), printed

    return init


@pytest.mark.parametrize("form", [exchanges, anthropic_exchanges, observations, genai_spans])
def test_each_format_gives_the_prompt_the_tools_and_the_whole_conversation(form):
    sample = drawn(form(REFUND))
    assert (sample.system, sample.tools, turns(sample)) == (SYSTEM, ["get_order", "refund_order"], [TURNS])
    assert sample.tasks[0]["recorded"] == {"requests": 5, "calls": 2, "tokens": 1550}


def test_the_suite_and_the_summary_say_what_the_sample_stands_for(init):
    suite, printed = init([*exchanges(REFUND), *logged(QUESTIONS[:2])], "--tasks", 1)
    # 2,100 tokens in at $2.50 a million, and 90 out at $10.
    assert suite["traffic"] == {
        "conversations": 3,
        "requests": 9,
        "tokens": 2190,
        "cost": 0.00615,
        "model": "gpt-4o",
        "share_of_calls": 1,
        "share_of_tokens": 1,
    }
    assert "3 conversations, with 100% of the traces' 4 calls and 100% of the traces' 2,190 tokens" in printed
    assert "cost $0.00615" in printed and "may hold personal data" in printed
    assert "The tools to wire up: get_order, refund_order." in printed


@pytest.mark.parametrize(("messages", "has_turns"), [(chat(), False), (REFUND, True)])
def test_the_next_steps_name_a_judge_and_for_conversations_a_user(init, messages, has_turns):
    suite, printed = init([whole(messages)])
    assert set(suite["tasks"][0]) == {"id", "turns" if has_turns else "question", "recorded"}
    steps = printed.partition("Next:")[2]
    assert [line.split()[1] for line in steps.strip().splitlines()] == ["check", "compare", "review"]
    assert ("--user-model" in steps, "--judge" in steps) == (has_turns, True)
    assert "answers" not in steps and "column" not in steps


@pytest.mark.slow
def test_with_a_source_the_draft_allows_the_traces_tools_and_its_writes_are_dry_runs(init, harness):
    Path("tools.py").write_text(TOOLS)
    suite, printed = init([whole(REFUND, [tool("get_order"), tool("ship_order")])], "tools.py")
    assert (suite["allow"], suite["writes"]) == (["get_order", "refund_order"], {"tools": ["refund_order"]})
    assert "your sources lack them: ship_order." in printed
    assert "the traces never name them: close_shop." in printed
    assert "These may write: refund_order. Their calls are dry runs" in printed
    status, checked, errors = harness("check", "suite.yaml")
    assert status == 0, errors
    assert [line.split()[0] for line in checked.splitlines() if "It is left out" in line] == ["close_shop"]


def test_repeats_long_turns_and_conversations_without_a_call_are_each_a_task():
    long = "x" * 50_000
    sample = drawn([*asking(["Hi?"] * 3), *asking([long]), whole(chat("Thanks", ()), tools=[])])
    assert turns(sample) == [["Hi?"], ["Hi?"], ["Hi?"], ["Thanks"], [long]]
    assert len({task["id"] for task in sample.tasks}) == 5
    assert "Left out" not in told(sample)


def test_the_sample_depends_on_the_seed_alone_and_a_larger_one_adds_to_its_end():
    first = drawn(asking(QUESTIONS * 2), 5, 1).tasks
    assert len(first) == 5
    assert drawn(asking(QUESTIONS[::-1] * 2), 9, 1).tasks[:5] == first
    assert drawn(asking(QUESTIONS * 2), 5, 2).tasks != first


def test_a_question_is_drawn_as_often_as_it_is_asked_at_every_place():
    path = write_lines(asking(["Common?"] * 6 + ["Rare?", "Rarer?"]))
    samples = [draw_sample([path], 2, seed).tasks for seed in range(100)]
    for place in range(2):
        assert 63 <= Counter(tasks[place]["question"] for tasks in samples)["Common?"] <= 87


@pytest.mark.parametrize("keys", [{}, {"model": "gpt-4o"}])
def test_a_last_turn_that_was_never_answered_is_dropped(keys):
    alone = whole([said("system", SYSTEM), said("user", "Anyone there?")])
    sample = drawn([whole([*REFUND, said("user", "###STOP###")]) | keys, *asking(["Hi?"]), alone | keys])
    assert turns(sample) == [["Hi?"], TURNS]
    assert {"requests": 5, "calls": 2} in [task["recorded"] for task in sample.tasks]
    assert "never answered (2 conversations)" in told(sample)


def test_a_last_turn_that_ends_in_a_call_is_kept():
    assert turns(drawn([whole(REFUND[:-1])])) == [TURNS]


def test_a_log_with_no_replies_still_gives_its_questions():
    assert turns(drawn([whole([said("user", one)]) for one in "AB"])) == [["A"], ["B"]]


def test_a_conversation_is_kept_up_to_a_turn_with_an_image_and_the_shares_say_so():
    with_an_image = [*chat(), *chat(IMAGE, ["a", "b", "c"])[1:]]
    sample = drawn([*exchanges(with_an_image), *exchanges(chat(IMAGE, ()))])
    assert sample.tasks[0]["recorded"] == {"requests": 2, "calls": 1, "tokens": 320}
    assert (sample.traffic["conversations"], sample.traffic["cost"]) == (1, 0.00095)
    assert (sample.traffic["share_of_calls"], sample.traffic["share_of_tokens"]) == (
        0.25,
        round(320 / 2270, 4),
    )
    assert "those after them (2 conversations, with 75% of the traces' 4 calls and 86% of" in told(sample)


def test_what_else_is_left_out_is_counted():
    title = whole(chat("Name this chat.", (), system="You write titles."), tools=[])
    unrecorded = genai_spans(chat(), has_content=False)[:1]
    sample = drawn([*asking(QUESTIONS[:2]), title, *unrecorded, exchanges(REFUND)[-1], {"level": "info"}])
    assert turns(sample) == [[question] for question in QUESTIONS[:2]]
    for what in ("another prompt", "wasn't recorded, and those after them", "aren't in the traces"):
        assert f"{what} (1 conversation" in told(sample)
    assert "which were skipped: 1" in told(sample)


@pytest.mark.parametrize("order", [1, -1])
def test_another_agents_requests_are_no_turns_and_no_part_of_the_cost(order):
    spans = genai_spans(chat())
    spans.append(genai_spans(chat("Check this.", (), system="You are a guard."))[0] | {"span_id": "guard"})
    spans[-1]["attributes"] |= {"gen_ai.tool.definitions": "[]", "gen_ai.request.model": "unpriced"}
    sample = drawn(spans[::order])
    assert (turns(sample), sample.tasks[0]["recorded"]["tokens"]) == ([["Where is order 7?"]], 320)
    assert (sample.traffic["cost"], sample.traffic["share_of_tokens"]) == (0.00095, round(320 / 430, 4))
    assert "other agents' requests" in told(sample)


@pytest.mark.parametrize("history", [[], [said("user", "Where is order 7?"), said("assistant", "Shipped.")]])
def test_a_session_that_resends_little_or_none_of_its_history_is_one_conversation(history):
    later = genai_spans([said("system", SYSTEM), *history, *chat("And order 8?")[1:]], trace="t2")[-2:]
    spans = [*genai_spans(chat()), *later]
    for span in spans:
        span["attributes"]["gen_ai.conversation.id"] = "s1"
    sample = drawn(spans)
    assert turns(sample) == [["Where is order 7?", "And order 8?"]]
    assert sample.tasks[0]["recorded"] == {"requests": 4, "calls": 2, "tokens": 840 if history else 640}


def test_a_conversation_whose_history_the_vendor_kept_is_whole():
    call = {"type": "function_call", "name": "get_order", "call_id": "c1", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": "shipped"}
    steps = [
        ("Where is it?", call),
        ([result], said("assistant", "Shipped.")),
        ("When?", said("assistant", "Today.")),
    ]
    asked = {"model": "gpt-4o", "tools": [tool("get_order")], "conversation": "conv_1"}
    sample = drawn(
        {"request": asked | {"input": sent}, "response": {"output": [back]}} for sent, back in steps
    )
    assert turns(sample) == [["Where is it?", "When?"]]
    assert sample.tasks[0]["recorded"] == {"requests": 3, "calls": 1}


def test_text_that_comes_with_a_result_is_no_turn():
    sample = drawn([whole([*chat()[:-1], said("user", "Be brief."), chat()[-1]])])
    assert turns(sample) == [["Where is order 7?"]]
    assert "reminder (1 conversation)" in told(sample)


def test_a_greeting_is_not_sent():
    sample = drawn([whole([said("system", SYSTEM), said("assistant", "Hello!"), *chat()[1:]])])
    assert (turns(sample), sample.tasks[0]["recorded"]) == (
        [["Where is order 7?"]],
        {"requests": 2, "calls": 1},
    )
    assert "before the user's first turn (1 conversation)" in told(sample)


def test_worked_examples_are_no_ones_turns():
    examples = [said("user", "An example?"), said("assistant", "Like so.")]
    sample = drawn([line for one in QUESTIONS for line in exchanges([*examples, *chat(one)[1:]])[1:]])
    assert turns(sample) == sorted([question] for question in QUESTIONS)
    assert sample.traffic["requests"] == 28
    assert "worked examples" in told(sample)


def test_a_first_exchange_that_many_users_had_is_kept():
    start = [said("user", "I have a question."), said("assistant", "Go on.")]
    sample = drawn([whole([*start, *chat(one)[1:]]) for one in QUESTIONS])
    assert {said[0] for said in turns(sample)} == {"I have a question."}


def test_a_log_of_last_requests_gives_whole_conversations_and_no_cost():
    sample = drawn([exchanges([*chat(one), *REFUND[5:]])[-1] for one in QUESTIONS[:3]])
    assert [task["recorded"] for task in sample.tasks] == [{"requests": 5, "calls": 2}] * 3
    assert not sample.traffic.keys() & {"cost", "tokens"}
    assert "lack the usage of 12 of 15 requests" in told(sample)


@pytest.mark.parametrize(("others", "has_cost"), [(10, False), (50, True)])
def test_only_a_stray_request_without_usage_leaves_the_cost_known(others, has_cost):
    sample = drawn([*logged(["Hi?"] * others), whole(chat("Thanks", ()))], 99)
    assert ("cost" in sample.traffic, "tokens" in sample.traffic) == (has_cost, False)
    assert sum("tokens" not in task["recorded"] for task in sample.tasks) == 1
    assert f"1 of {2 * others + 1} requests" in told(sample)


def test_a_model_with_no_list_price_takes_the_users_own_rates(init):
    records = exchanges(chat(), model="mine")
    suite, printed = init(records, out="a")
    assert "cost" not in suite["traffic"] and "--price mine=3,15,0.3" in printed
    suite, printed = init(records, "--price", "1000,5000", out="b")
    assert (suite["traffic"]["cost"], suite["traffic"]["own_rates"]) == (0.4, True)
    assert "cost 0.400." in printed


def test_the_commonest_prompt_is_taken_and_the_others_are_told_of():
    sample = drawn([whole(chat("Hi?", system="Another.")), *asking(QUESTIONS[:2])])
    assert (sample.system, len(sample.tasks)) == (SYSTEM, 3)
    assert "which 2 of 3 conversations had" in told(sample)


def test_of_prompts_that_all_differ_one_of_the_usual_length_is_taken():
    assert drawn([whole(chat(system="p" * size)) for size in (1, 40, 50, 60, 99)]).system == "p" * 50


PIECES = [
    *"\n\r\t\0\x1b\x7f\x85\u2028\ufeff\uffff\"'\\|>&*!%@`é😀",
    *[" #", ": ", "- ", "  ", "\n---\n", "\ntools: {python: x.py}\n", "{id}", "{", "${HOME}", "!!int 1", "a"],
]
SCALARS = ["12", "1.5", "1e+16", "-0.0", "inf", "yes", "true", "null", "~", "2024-01-05", "=", "<<", "[a]"]


@pytest.mark.parametrize(("seed", "inline"), [(0, True), (1, True), (2, False)])
@pytest.mark.slow
def test_text_stays_text_in_the_draft(init, monkeypatch, seed, inline):
    if not inline:
        monkeypatch.setattr(draft, "_MOST_INLINE", 0)
    draw = random.Random(seed)
    system, name, *texts = (f"{''.join(draw.choices(PIECES, k=draw.randrange(1, 9)))}z" for _ in range(60))
    asked = sorted({text.strip() for text in texts} | set(SCALARS))
    scripts = [(one,) for one in asked] + list(zip(asked, reversed(asked), strict=True))
    messages = [[said("system", system), *(m for one in two for m in chat(one, ())[1:])] for two in scripts]
    Path("orders.csv").write_text("id\n1\n")
    records = [whole(one, [tool(name)]) | {"session_id": at} for at, one in enumerate(messages)]
    init(records, "orders.csv", "--tasks", 999)
    suite = load_suite("suite.yaml")
    assert sorted(task.turns or (task.question,) for task in suite.tasks) == sorted(scripts)
    assert len({task.template for task in suite.tasks}) == len(scripts)
    assert (suite.system, Path("tasks.jsonl").exists()) == (system.strip(), not inline)


def test_half_a_surrogate_pair_which_no_request_could_carry_is_replaced(init):
    suite, _ = init([whole(chat("Cut \ud83d", system="Cut \ud83d")) | {"model": "\ud83d"}])
    assert (suite["tasks"][0]["question"], suite["system"]) == ("Cut ?", "Cut ?")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_traces():
    def peak(count):
        path = write_lines(whole(chat(f"{n}? " * 200, system=f"It is {n}. " * 100)) for n in range(count))
        tracemalloc.start()
        try:
            draw_sample([path], 5, 0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < peak(100) + 300_000


def test_traces_with_no_questions_write_nothing(harness):
    status, _, errors = harness("init", write_lines(genai_spans(chat(), has_content=False)), "-o", "new")
    assert status != 0
    assert "Record the messages' content" in " ".join(errors.split())
    assert not Path("new").exists()


def test_a_sample_needs_traces(harness):
    status, _, errors = harness("init", "--seed", 1)
    assert status != 0
    assert "Give a trace file" in " ".join(errors.split())


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_rewritten_history_with_no_id_gives_each_turn_once_and_in_order(rewrite):
    sample = drawn(rewritten(exchanges(long_chat("a")), rewrite)[::-1])
    [task] = sample.tasks
    assert [turn[-4:] for turn in task["turns"]] == ["a-0?", "a-1?", "a-2?", "a-3?"]
    assert task["recorded"] == {"requests": 8, "calls": 4, "tokens": 3680}


def routing(question):
    return [said("system", "Pick an agent."), said("user", question), calling("route", "orders")]


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_router_that_picks_by_a_call_is_not_the_agent(has_ids):
    sample = drawn(
        line | {"session_id": question if has_ids else None}
        for question in QUESTIONS[:3]
        for line in exchanges(routing(question), tools=[tool("route")]) + logged([question])
    )
    assert sample.system == SYSTEM
    assert [task["recorded"] for task in sample.tasks] == [{"requests": 2, "calls": 1, "tokens": 320}] * 3


def test_after_a_handoff_the_prompt_is_that_of_the_agent_that_did_the_work():
    system, question, *work = chat()
    handoff = [*routing(question["content"]), said("tool", "ok") | {"tool_call_id": "c1"}]
    sample = drawn(exchanges(handoff, tools=[tool("route")]) + exchanges([system, *handoff[1:], *work])[1:])
    assert (sample.system, sample.tasks[0]["recorded"]["requests"]) == (SYSTEM, 3)
    assert "one agent handed over to another" in told(sample)


def test_a_session_that_sends_no_history_is_in_the_order_of_its_times():
    lines = [exchanges(chat(question, ()))[0] | {"session_id": "s"} for question in QUESTIONS[:3]]
    for at, line in enumerate(lines):
        line["response"]["created"] = 1_750_000_000 + at
    assert turns(drawn(lines[::-1])) == [QUESTIONS[:3]]


def test_a_session_id_that_all_users_share_is_pointed_out():
    lines = logged(f"Where is order {n}?" for n in range(101))
    assert "One task has 101 turns" in told(drawn(line | {"session_id": "default"} for line in lines))
