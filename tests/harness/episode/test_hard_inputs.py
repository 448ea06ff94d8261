"""Small inputs that broke other tools."""

import pytest

from codemode_harness.records import Usage
from fakes import call, calls, code, decisions, results, say

MANY_ROWS = "id,note\n" + "".join(f"{n},{'word ' * 14}x\n" for n in range(300))
READ_ALL = 'page = read_rows(table="orders", limit=300)\nlen(page["rows"])'
TOOLS = '''
import time

def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

def next_page(cursor: int) -> int:
    """The next cursor."""
    return cursor

def nap() -> int:
    """Take long."""
    time.sleep(30)
    return 0
'''


def test_rows_that_overflow_the_window_are_no_cheap_wrong_answer(run, suite):
    path = suite(
        rows=MANY_ROWS, allow=["read_rows"], tasks=[{"question": "Rows?", "answer": 300, "plan": READ_ALL}]
    )
    tools, coded = run(path, context_window=1024, max_result_bytes=16_000).summary.modes.values()
    assert (tools.outcomes, tools.round_trips) == ({"context_overflow": 1}, 2)
    assert coded.outcomes == {"correct": 1}


def test_an_empty_reply_is_a_bad_reply_with_its_tokens(run, suite):
    arm = run(suite(), [say(" ", Usage(input_tokens=5, output_tokens=37))], modes="code").arm
    assert (arm.outcomes, arm.round_trips, arm.output_tokens) == ({"bad_reply": 1}, 1, 37)


@pytest.mark.slow
def test_numbers_sent_as_text_are_a_type_error_in_every_mode(run, suite):
    def script(question, turn, tools):
        return say("?") if turn else call("add", a="20", b="5") if tools else code('print(add("20", "5"))')

    for episode in run(suite(TOOLS), script).log.episodes:
        assert decisions(episode) == ["invalid_arguments"]
        assert "must be a whole number" in results(episode)[0]
        assert "205" not in results(episode)[0]


@pytest.mark.parametrize("broken", ['{"id": 4', "[1]", '{"a": NaN}', '{"a": 1e999}', "[" * 100_000])
def test_unreadable_arguments_cost_one_call(run, suite, broken):
    script = [calls(("count_rows", broken)), call("count_rows", table="orders"), say("ANSWER: 20")]
    episode = run(suite(), script, modes="tools").episode
    assert (episode.outcome, decisions(episode)) == ("correct", ["invalid_arguments", "ok"])


def test_three_parallel_calls_are_one_round_trip(run, suite):
    three = calls(*[("count_rows", {"table": "orders"})] * 3, usage=Usage(input_tokens=500, output_tokens=9))
    arm = run(suite(), [three], modes="tools", max_steps=1).arm
    assert (arm.round_trips, arm.tool_calls, arm.input_tokens) == (1, 3, 500)


@pytest.mark.slow
@pytest.mark.parametrize("stuck", ["cursor = 1\nwhile cursor: cursor = next_page(cursor)", "nap()"])
def test_a_stuck_episode_times_out_and_the_next_is_unaffected(run, suite, stuck):
    def script(question, turn, tools):
        return code(stuck) if "Stuck" in question else say("ANSWER: 20")

    tasks = [{"question": "Stuck?", "answer": 20}, {"question": "Next?", "answer": 20}]
    done = run(suite(TOOLS, tasks=tasks), script, modes="code", timeout=1, max_calls=10**9)
    assert [episode.outcome for episode in done.log.episodes] == ["timeout", "correct"]


@pytest.mark.slow
def test_a_sleeping_tool_costs_one_call(run, suite):
    done = run(suite(TOOLS), [call("nap"), say("ANSWER: 20")], modes="tools", call_timeout=0.3)
    assert (done.episode.outcome, decisions(done.episode)) == ("correct", ["timeout"])


def test_totals_by_key(run, suite):
    source = (
        "from collections import defaultdict\ntotals = defaultdict(int)\n"
        "for k, v in [('a', 2), ('b', 3), ('a', 5)]:\n    totals[k] += v\ndict(totals)"
    )
    episode = run(suite(), [code(source), say("?")], modes="code").episode
    assert results(episode) == ["Output:\n{'a': 7, 'b': 3}"]


def test_a_cut_is_told_and_counted_and_code_gets_the_whole(run, suite):
    def script(question, turn, tools):
        fetch = "page = read_rows('orders', limit=300)\nprint(len(page['rows']), page)\n1 / 0"
        return say("?") if turn else call("read_rows", table="orders", limit=300) if tools else code(fetch)

    done = run(suite(rows=MANY_ROWS), script, max_result_bytes=16_000)
    listed, coded = (results(episode)[0] for episode in done.log.episodes)
    assert done.log.episodes[0].calls[0].result_bytes > 27_000
    for shown in (listed, coded):
        assert 16_000 < len(shown) < 16_400
        assert "bytes are not shown. Ask for less" in shown
    assert coded.startswith("Output:\n300 ") and "ZeroDivisionError" in coded
    assert [arm.cut_results for arm in done.summary.modes.values()] == [1, 1]


@pytest.mark.parametrize("mode", ["tools", "code", "search", "code-search", "hybrid", "none"])
def test_an_empty_allowlist_shows_and_allows_nothing(run, suite, mode):
    native = mode in ("tools", "search", "none")
    attempt = call("count_rows", table="orders") if native else code("print(count_rows('orders'))")
    done = run(suite(allow=[]), [attempt, say("?")], modes=mode)
    messages, tools = done.model.requests[0]
    assert tools == [] and "_rows" not in "".join(message.content for message in messages)
    assert decisions(done.episode) == ["not_allowed"]
    assert done.arm.refused_tools == {"count_rows": 1}
