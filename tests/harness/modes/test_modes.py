import pytest

from codemode_harness import UsageError
from codemode_harness.modes.code import fenced_blocks
from codemode_harness.runtime.calling.discovery import ToolIndex
from codemode_tasks.loading import load_suite
from fakes import call, code, decisions, results, say

EVERY_TEMPLATE = 48


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "toolset", "modes"),
    [
        (0, "handles", "tools,code,search,code-search,hybrid,interpreter"),
        (1, "handles", "tools,code"),
        (2, "handles", "tools,code"),
        (3, "endpoints", "tools,code,search,code-search"),
        (4, "task-shaped", "tools,code,search,code-search"),
    ],
)
def test_reference_solves_every_template_within_half_of_the_limits(run, seed, toolset, modes):
    done = run("shop", tasks=EVERY_TEMPLATE, seed=seed, toolset=toolset, modes=modes, jobs=2)
    assert done.summary.templates == 42
    assert [(e.arm, e.task, e.outcome) for e in done.log.episodes if e.outcome != "correct"] == []
    assert all(comparison.verdict is None for comparison in done.summary.comparisons)
    limits = done.log.header.limits
    assert all(
        2 * len(e.requests) <= limits.steps and 2 * len(e.calls) <= limits.calls for e in done.log.episodes
    )


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "code_format"), [(0, "fenced"), (1, "tool")])
def test_reference_solves_refunds(run, seed, code_format):
    modes = "tools,code,search,code-search,hybrid"
    summary = run("refunds", tasks=12, seed=seed, modes=modes, code_format=code_format).summary
    assert summary.templates == 8
    assert {arm.accuracy for arm in summary.modes.values()} == {1}


def test_reference_answers_from_the_tools_and_not_from_the_key(run, suite):
    plan = 'total = sum_column(table="orders", column="amount")\ntotal'
    episodes = run(suite(tasks=[{"question": "Total?", "answer": 21, "plan": plan}])).log.episodes
    assert [(episode.outcome, episode.answer) for episode in episodes] == [("wrong_answer", "20")] * 2


@pytest.mark.parametrize(
    ("reply", "blocks"),
    [
        ("```python\na\n```\nthen\n```py\nb\n```", ["a\n", "b\n"]),
        ("1. Run:\n   ```Python\n   a\n   ```", ["a\n"]),
        ("```python\r\na\r\n```", ["a\r\n"]),
        ("```python\nprint('```')\n```", ["print('```')\n"]),
        ("```python\na```", ["a"]),
        ("```python\ncut short(", ["cut short("]),
        ("```\nANSWER: 5\n```", []),
        ("```json\n{}\n```", []),
    ],
)
def test_fenced_blocks(reply, blocks):
    assert fenced_blocks(reply) == blocks


def test_blocks_run_in_order_up_to_a_failure_and_variables_last_one_episode(run, suite):
    blocks = "".join(f"```python\n{line}\n```\n" for line in ("print('x' in dir())\nx = 2", "1 / 0", "x = 3"))
    for episode in run(suite(), [say(blocks), code("x"), say("?")], modes="code", repeats=2).log.episodes:
        first, second = results(episode)
        assert first.startswith("Output:\nFalse") and "1 later block(s)" in first
        assert second == "Output:\n2"


@pytest.mark.slow
def test_a_killed_block_and_a_refusal_are_told_and_counted(run, suite):
    script = [code("while True: pass"), code("import os"), code("print(count_rows('orders'))"), say("?")]
    done = run(suite(), script, modes="code", block_timeout=0.5)
    assert "variables are lost" in results(done.episode)[0]
    assert results(done.episode)[2] == "Output:\n3"
    assert done.arm.blocks == {"timeout": 1, "refused": 1, "ok": 1}


def test_code_can_use_the_stubs_type_names_and_positional_arguments(run, suite):
    script = [
        code("print(NewTable(table='a'), sum_column('orders', 'amount'))"),
        code("count_rows(1, 2, 3)"),
        say("?"),
    ]
    first, second = results(run(suite(), script, modes="code").episode)
    assert first == "Output:\n{'table': 'a'} 20"
    assert "takes at most 2 arguments: table, distinct" in second


def test_in_the_tool_format_only_run_python_runs_code(run, suite):
    script = [
        call("count_rows", table="orders"),
        call("run_python"),
        call("run_python", code="1 + 1"),
        code("1"),
    ]
    episode = run(suite(), script, modes="code", code_format="tool").episode
    direct, empty, ran = results(episode)
    assert "run_python" in direct and "needs 'code'" in empty and ran == "Output:\n2"
    assert (decisions(episode), len(episode.requests)) == (["invalid_arguments"], 4)


def test_search_loads_definitions_on_demand_and_discovery_turns_count(run, suite):
    total = call("sum_column", table="orders", column="amount")
    done = run(
        suite(), [total, call("find_tools", query="add up a column"), total, say("20")], modes="search"
    )
    offered = [[tool.name for tool in tools] for _, tools in done.model.requests]
    assert offered[0] == offered[1] == ["find_tools"]
    assert offered[2][:2] == ["find_tools", "sum_column"]
    assert (decisions(done.episode), done.arm.round_trips, done.arm.searches) == (
        ["invalid_arguments", "ok"],
        4,
        1,
    )


def test_code_search_shows_a_stub_once_it_is_found(run, suite):
    count, find = code("print(count_rows('orders'))"), code("found = find_tools('count_rows')")
    done = run(suite(), [count, find, find, count, say("?")], modes="code-search")
    early, first, again, late = results(done.episode)
    assert "def count_rows" not in done.episode.transcript[0].content
    assert "isn't loaded" in early and first.startswith("def count_rows(") and "def " not in again
    assert late == "Output:\n3"


def test_search_never_finds_a_tool_that_is_not_allowed(run, suite):
    script = [call("find_tools", query="sum_column count_rows rows"), say("?")]
    episode = run(suite(allow=["count_rows"]), script, modes="search").episode
    assert episode.searches[0].found == ("count_rows",)


def test_the_index_ranks_by_words_and_finds_nothing_for_nonsense():
    index = ToolIndex(load_suite("shop", tasks=1, toolset="endpoints").toolset.tools)
    assert index.search("which suppliers are there")[0].name == "list_suppliers"
    assert index.search("zebra") == index.search("") == []


def test_hybrid_takes_writes_only_as_tool_calls(run):
    script = [code("issue_refund(5001, 1)"), call("issue_refund", order_id=5001, amount=1), say("?")]
    done = run("refunds", script, tasks=1, modes="hybrid")
    assert [tool.name for tool in done.model.requests[0][1]] == ["issue_refund"]
    assert "def issue_refund" not in done.episode.transcript[0].content
    assert (decisions(done.episode), len(done.episode.state)) == (["invalid_arguments", "ok"], 1)


@pytest.mark.slow
def test_interpreter_reads_tables_without_secrets_and_the_report_says_so(run, suite, harness):
    script = [code("while True: pass"), code("print(tables['orders'][0])\ncount_rows('orders')"), say("?")]
    done = run(suite(secrets={"fields": ["status"]}), script, modes="interpreter", block_timeout=1)
    assert results(done.episode)[1].startswith("Output:\n{'id': 1, 'amount': 4}")
    assert decisions(done.episode) == ["not_allowed"]
    assert done.arm.readable == {"orders": ["id", "amount"]}
    assert "the allowlist is gone" in harness("report", done.folder, "--full")[1]


def test_interpreter_refuses_a_suite_that_is_scored_on_state(run):
    with pytest.raises(UsageError, match="can't write"):
        run("refunds", modes="interpreter")


def test_a_right_answer_with_no_tools_is_flagged(run, suite):
    summary = run(suite(), [say("ANSWER: 20")], modes="none").summary
    assert summary.sandbox is None
    assert any("can be guessed" in warning for warning in summary.warnings)


def test_a_forgotten_import_is_no_tool_call(run, suite):
    assert run(suite(), [code("mean([1])"), say("?")], modes="code").arm.tool_calls == 0


@pytest.mark.slow
def test_the_call_budget_covers_a_plan_that_fans_out(run, suite):
    plan = 'ones = [calculate(a=1, op="*", b=1) for n in range(250)]\nsum(ones)'
    done = run(suite(tasks=[{"question": "Sum?", "answer": 250, "plan": plan}]), modes="code")
    assert done.episode.outcome == "correct" and done.log.header.limits.calls >= 500
