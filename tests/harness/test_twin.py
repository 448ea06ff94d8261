"""The same brain plays every arm, under each nuisance that a user meets. No arm may win."""

import json
import re
import sys
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

import plain_agent
import twin
from codemode_harness.log.storage import read_run
from scripted_server import ScriptedServer, error, openai_reply
from twin import Brain

ALLOWED = {"allow": ["look_up", *twin.WRITING], "writes": {"tools": list(twin.WRITING), "policy": "allow"}}
HOOKS = {"reset": "clear", "state": "final"}
AGENT = f"mine={sys.executable} {plain_agent.__file__}"


@pytest.fixture
def compare(harness, suite):
    """Run the brain, check that no arm wins, and return the summary."""

    def compare(brain, tasks, *flags, trouble="pass", modes=twin.WITH_TOOLS, status=0, **keys):
        path = suite(twin.tools(trouble), tasks=tasks, **{"examples": [], **ALLOWED, **keys})
        with ScriptedServer(brain) as server:
            served = ["-m", "openai/twin", "--base-url", server.base_url("openai")]
            exited, out, errors = harness(
                "compare", path, *served, "--modes", ",".join(modes), "-o", "run", "--json", *flags
            )
        assert exited == status, errors
        summary = json.loads(out)
        assert {one["verdict"] for one in summary["comparisons"]} == {"inconclusive"}
        return summary

    return compare


def right(summary):
    return {label: arm["correct"] for label, arm in summary["modes"].items()}


def all_right(summary):
    return right(summary) == dict.fromkeys(summary["modes"], summary["tasks"])


def warned(summary, words):
    return any(words in warning for warning in summary["warnings"])


@pytest.mark.slow
def test_an_mcp_server_that_dies_for_a_while_costs_no_arm_anything(compare):
    Path("server.py").write_text(twin.tools("if 15 <= number <= 22: os._exit(1)") + twin.AS_A_SERVER)
    mcp = {"mcp": {"command": ["python", "server.py"]}}
    summary = compare(Brain(), twin.tasks(24), modes=("tools", "code"), tools=mcp)
    assert right(summary) == {"tools": 24, "code": 24}
    assert warned(summary, "Run again, after an outage: 8 episodes. The first: The tools went down.")


@pytest.mark.slow
def test_tools_whose_process_dies_for_a_while_cost_no_arm_anything(compare):
    assert all_right(compare(Brain(), twin.tasks(3), trouble="if 3 <= number <= 9: os._exit(1)"))


@pytest.mark.slow
def test_a_call_that_brings_the_tools_down_again_counts_in_every_arm(compare):
    tasks = [*twin.tasks(2, [["look_up", "poison"]])[:1], *twin.tasks(2)[1:]]
    summary = compare(Brain(), tasks, trouble="if key == 'poison': os._exit(1)", modes=("tools", "code"))
    assert right(summary) == {"tools": 1, "code": 1}
    assert warned(summary, "code: 1 episode counted although the tools went down")


@pytest.mark.slow
@pytest.mark.parametrize(("modes", "last"), [(("tools", "code"), 22), (twin.WITH_TOOLS, 45)])
def test_tools_that_fail_for_a_while_cost_every_arm_alike_and_are_warned_of(compare, modes, last):
    trouble = f"if 15 <= number <= {last}: raise RuntimeError('busy')"
    summary = compare(Brain(), twin.tasks(24 if len(modes) == 2 else 14), trouble=trouble, modes=modes)
    assert max(right(summary).values()) - min(right(summary).values()) <= 1
    assert warned(summary, "Tool errors came in a bunch")


@pytest.mark.slow
def test_a_servers_bad_minutes_cost_no_arm_anything(compare):
    brain, requests = Brain(), count()

    def flaky(body):
        return error(503, "overloaded") if next(requests) % 25 > 18 else brain(body)

    summary = compare(flaky, twin.tasks(3))
    assert all_right(summary) and warned(summary, "followed outages")


@pytest.mark.slow
def test_a_refusal_that_one_arm_meets_costs_the_other_the_same_pairs(compare):
    brain = Brain()

    def filtered(body):
        is_refused = twin.mode_of(body) == "code" and re.search(r"Job [3-9]:", json.dumps(body))
        return error(400, "The prompt was blocked by the content filter.") if is_refused else brain(body)

    summary = compare(filtered, twin.tasks(16), modes=("tools", "code"), status=1)
    assert right(summary) == {"tools": 9, "code": 9} and summary["refused"] == 7
    assert summary["recommendation"]["choice"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([["set_status", key] for key in ("locked", "open", "locked")], {"status": "locked", "count": 0}),
        ([["add_one", "a"]] * 4, {"status": "new", "count": 4}),
    ],
    ids=["alternating", "repeated"],
)
def test_writes_that_are_meant_to_repeat_all_happen(compare, steps, state):
    assert all_right(compare(Brain(), twin.tasks(2, steps, state=state), "--max-stalls", 2, **HOOKS))


@pytest.mark.slow
def test_recovering_from_errors_repeats_no_write_and_is_no_stall(compare):
    once = "if key.startswith('shaky') and kept['tried'] != key: kept['tried'] = key; raise OSError('busy')"
    steps = [["add_one", "a"], ["set_status", "shaky 1"], ["add_one", "a"], ["add_one", "shaky 2"]]
    tasks = twin.tasks(2, steps, state={"status": "shaky 1", "count": 3})
    assert all_right(compare(Brain(retries=2), tasks, "--max-stalls", 2, trouble=once, **HOOKS))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "spellings"),
    [
        ("2024-03-03", ("2024-03-03", "March 3, 2024", "3 Mar 2024")),
        (True, ("True", "Yes", "**yes**")),
        (0.25, ("0.25", "25%", r"\(\boxed{0.25}\)")),
    ],
)
def test_an_answer_is_right_however_an_arm_spells_it(compare, answer, spellings):
    modes = (*twin.WITH_TOOLS, "none")
    spelled = {mode: spellings[n % 3] for n, mode in enumerate((*twin.WITH_TOOLS, "no tools"))}
    assert all_right(compare(Brain(spell=spelled.get), twin.tasks(1, answer=answer), modes=modes))


def test_thinking_in_a_reply_is_neither_run_nor_scored(compare):
    thinking = "<think>\nA draft:\n```python\nadd_one(key='draft')\n```\nANSWER: 8\n</think>\n"
    tasks = twin.tasks(2, [["add_one", "a"]], state={"status": "new", "count": 1})
    assert all_right(compare(Brain(thinking=thinking), tasks, **HOOKS))


def test_code_over_the_tables_and_no_tools_at_all_meet_the_same_judge(compare):
    spelled = Brain(spell=lambda mode: "seven", thinking="<think>ANSWER: 8</think>")
    tables = {"tables": {"orders": "orders.csv"}}
    assert all_right(compare(spelled, twin.tasks(2), modes=("tools", "interpreter", "none"), **tables))


@pytest.mark.slow
def test_a_pair_runs_together_and_in_a_shuffled_order(compare):
    compare(Brain(), twin.tasks(24), modes=("tools", "code"))
    episodes = read_run(Path("run")).episodes
    assert [one.task for one in episodes[::2]] == [one.task for one in episodes[1::2]]
    assert 6 <= sum(one.arm == "code" for one in episodes[::2]) <= 18


@pytest.mark.slow
@pytest.mark.parametrize(
    "trouble", ["pass", "if 3 <= number <= 5: os._exit(1)", "if number == 4: time.sleep(600)"]
)
def test_episodes_that_share_their_tools_cost_no_arm_anything(compare, trouble):
    flags = ("-j", 8, "--call-timeout", 3)
    keys = {"parallel": True, "system": "You run a shop."}
    assert all_right(compare(Brain(), twin.tasks(3), *flags, trouble=trouble, **keys))


@pytest.mark.slow
def test_gathered_writes_in_isolated_episodes_all_happen_in_order(compare):
    steps = [["set_status", "locked"], ["add_one", "a"], ["add_one", "a"], ["set_status", "open"]]
    tasks = twin.tasks(3, steps, state={"status": "open", "count": 2})
    modes = ("tools", "code", "search", "code-search", "hybrid")
    flags = ("-j", 3, "--async-tools")
    assert all_right(compare(Brain(awaits=True), tasks, *flags, modes=modes, parallel="isolated", **HOOKS))


@pytest.mark.slow
@pytest.mark.parametrize(
    "trouble",
    [
        "if 5 <= number <= 7: os._exit(1)",
        "if key == 'shaky' and kept['tried'] != key: kept['tried'] = key; raise OSError('busy')",
    ],
    ids=["tools down", "recovery"],
)
def test_an_outside_agent_meets_what_our_own_loop_does(compare, trouble):
    brain, requests = Brain(retries=1, thinking="<think>ANSWER: 8</think>"), count()

    def flaky(body):
        return error(503, "overloaded") if next(requests) % 12 == 11 else brain(body)

    steps = [["add_one", "a"], ["add_one", "a"], ["set_status", "shaky"]]
    tasks = twin.tasks(2, steps, state={"status": "shaky", "count": 2})
    modes = ("tools", "code", "mine", "mine-code")
    assert all_right(compare(flaky, tasks, "--agent", AGENT, trouble=trouble, modes=modes, **HOOKS))


def scripted(*replies):
    """A brain that sends these lists of calls, one a reply, in any mode. Its code catches a read's error."""
    sent = Counter()

    def brain(body):
        if "Job 0" not in json.dumps(body):
            return Brain()(body)
        sent[mode := twin.mode_of(body)] += 1
        heard[mode] = json.dumps(body["messages"])
        if sent[mode] > len(replies):
            return Brain().answer(mode, "7")
        steps = replies[sent[mode] - 1]
        if "code" not in mode:
            return openai_reply(calls=[(name, {"key": key}) for name, key in steps])
        caught = "try:\n    look_up(key={1!r})\nexcept Exception:\n    pass"
        return Brain().code(
            mode, "\n".join((caught if one[0] == "look_up" else "{}(key={!r})").format(*one) for one in steps)
        )

    brain.heard = heard = {}
    return brain


ADD, READ, BAD_READ, BAD_WRITE = ("add_one", "a"), ("look_up", "a"), ("look_up", "bad"), ("set_status", "bad")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("replies", "count", "is_told"),
    [
        ([[ADD, BAD_READ], [ADD]], 2, False),
        ([[ADD, BAD_WRITE], [READ], [READ], [ADD]], 1, True),
        ([[ADD, BAD_WRITE], [ADD], [ADD]], 2, True),
    ],
    ids=["a read's error is no failure", "a retry after reads", "once more really runs it"],
)
def test_one_rule_says_what_a_retry_is_in_every_mode(compare, replies, count, is_told):
    brain, tasks = scripted(*replies), twin.tasks(1, state={"status": "new", "count": count})
    modes = ("tools", "code", "smolagents-code", "smolagents-tools", "mine", "mine-code")
    trouble = "if key == 'bad': raise OSError('busy')"
    assert all_right(compare(brain, tasks, "--agent", AGENT, modes=modes, trouble=trouble, **HOOKS))
    assert ["once more will really run it" in heard for heard in brain.heard.values()] == [is_told] * len(
        modes
    )
