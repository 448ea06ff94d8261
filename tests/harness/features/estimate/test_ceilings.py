import random

import pytest

from codemode_harness.results.billing import known_tokens
from trace_files import TOOLS, calling, chat, estimated, exchanges, exchanges_of, said, tool, whole


def as_traces(log):
    [listed] = [arm for arm in log.header.arms if arm.label == "tools"]
    return [line for one in log.episodes if one.arm == "tools" for line in exchanges_of(one, listed)]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "is_dearer"), [(3, True), (400, False)])
def test_the_ceilings_hold_on_our_own_runs(run, suite, rows, is_dearer):
    python = f'def amounts() -> list[int]:\n    """List the amounts."""\n    return [7] * {rows}\n'
    task = {"question": "What is the total amount?", "answer": 7 * rows, "plan": "sum(amounts())"}
    log = run(suite(python=python, tasks=[task]), modes=["tools", "code", "search"]).log
    assert {one.outcome for one in log.episodes} == {"correct"}
    spent = {one.arm: known_tokens(one) for one in log.episodes}
    found = estimated(as_traces(log))
    assert (found.conversations, found.tokens) == (1, spent["tools"])
    for mode, ceiling in found.ceilings:
        assert spent["tools"] - spent[mode] <= ceiling.tokens < spent["tools"]
    assert (spent["code"] > spent["tools"]) == found.dearer_with_code == is_dearer


def test_code_keeps_two_requests_a_question_with_the_dialogue_and_the_tools_words():
    messages = chat("q" * 20, ["x" * 1000] * 3, "a" * 5, system="s" * 30)
    found = estimated([whole(messages, [tool("get_order", "d" * 40)])])
    definition = len('{"name":"get_order","description":"","parameters":}') + 40
    definition += len('{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}')
    call = len('get_order{"key": "7"}')
    spent = 4 * (50 + definition) + 6 * (call + 1000) + 3 * call + 5
    kept = 50 + len("get_order") + 40 + len("key")
    least = 2 * (kept * (50 + definition) // (kept + 2 * (50 + definition - kept))) + 5
    assert found.ceilings.code.share == pytest.approx(1 - least / spent)


def test_search_saves_only_the_definitions_of_tools_not_yet_called():
    unused = [tool(f"other_{n}") for n in range(30)]
    assert estimated(exchanges(chat(), tools=TOOLS[:1])).ceilings.search.tokens == 0
    assert 2 * 90 < estimated(exchanges(chat(), tools=[TOOLS[0], *unused])).ceilings.search.tokens < 2 * 100


@pytest.mark.parametrize("seed", range(20))
def test_a_saving_is_never_below_nothing_or_above_the_bill(seed):
    draw = random.Random(seed)
    messages = chat(results=["x" * draw.randrange(3000) for _ in range(draw.randrange(4))])
    messages += [said("user", "And?" * draw.randrange(1, 200)), said("assistant", "No.")] * draw.randrange(2)
    usages = []
    for _ in exchanges(messages):
        read = draw.randrange(1, 3000)
        cached = {"cached_tokens": draw.choice([0, draw.randrange(read)])}
        usages.append(
            {"prompt_tokens": read, "completion_tokens": draw.randrange(99), "prompt_tokens_details": cached}
        )
    found = estimated(exchanges(messages, usages), "3,15,0.3")
    assert sum(found.tokens_by_cause.values()) == found.tokens
    for _, ceiling in found.ceilings:
        assert 0 <= ceiling.tokens <= found.tokens
        assert 0 <= ceiling.cost <= found.cost


@pytest.mark.parametrize("thinking", [0, 300])
def test_one_request_with_no_tools_can_save_nothing(thinking):
    usage = {"prompt_tokens": 100, "completion_tokens": 400, "cache_write_tokens": 90}
    usage["completion_tokens_details"] = {"reasoning_tokens": thinking}
    ceiling = estimated(exchanges(chat(results=()), [usage], tools=[]), "3,15,0.3,3.75").ceilings.code
    assert (ceiling.share, ceiling.tokens, ceiling.cost) == (0, 0, 0)


@pytest.mark.parametrize("results", [(), ("shipped",)])
@pytest.mark.parametrize("is_a_call", [False, True])
def test_a_longer_answer_is_no_greater_saving(results, is_a_call):
    def saving(answer_tokens):
        messages = chat(results=results)
        messages[-1] = calling("final_result", "7", "last") if is_a_call else messages[-1]
        lines = exchanges(messages)
        lines[-1]["response"]["usage"]["completion_tokens"] = answer_tokens
        return [(ceiling.tokens, round(ceiling.cost, 9)) for _, ceiling in estimated(lines).ceilings]

    assert saving(5) == saving(5000)
