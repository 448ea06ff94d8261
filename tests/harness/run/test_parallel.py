"""Overlap is shown by calls that can only end if they meet, and never by a clock."""

from pathlib import Path

import pytest

import twin
from codemode_tasks.errors import SuiteError
from fakes import call, calls, code, decisions, results, say
from twin import AS_A_SERVER

TOOLS = '''
import os, threading, time

everyone = threading.Barrier(4, timeout=20)
busy, order = [], []

def meet() -> str:
    """Wait for three others."""
    everyone.wait()
    return "met"

def step(name: str) -> int:
    """Take a while, and count the calls that ran meanwhile."""
    busy.append(name)
    time.sleep(0.05)
    company = len(busy) - 1
    busy.remove(name)
    order.append(name)
    return company

def write(name: str) -> int:
    """Like step."""
    return step(name)

def act(how: str) -> str:
    """Behave, or not."""
    if how == "hang":
        time.sleep(600)
    if how == "crash":
        os._exit(1)
    time.sleep(0.1)
    return "fine"

def meet_on_disk(name: str) -> str:
    """Wait for two other processes."""
    open(f"{os.getpid()}.here", "w").close()
    while sum(file.endswith(".here") for file in os.listdir()) < 3:
        time.sleep(0.01)
    order.append(name)
    return "met"

def clear() -> None:
    """Start afresh."""
    order.clear()

def final() -> list[str]:
    """The state."""
    return order
'''
NAMES = "meet, step, write, act"
SERVER = TOOLS + AS_A_SERVER.replace("look_up, set_status, add_one, clear, final", NAMES)
DONE = say("ANSWER: 20")


def tasks(*questions):
    return [{"id": f"t{n}", "question": text, "answer": 20} for n, text in enumerate(questions)]


@pytest.fixture(params=["python", "mcp"])
def overlapping(request, suite):
    def write(**keys):
        Path("server.py").write_text(SERVER)
        if request.param == "mcp":
            keys |= {"tools": {"mcp": {"command": ["python", "server.py"]}}, "reads": ["meet", "step", "act"]}
        return suite(TOOLS, **{"parallel": True, **keys})

    return write


@pytest.mark.slow
def test_episodes_overlap(run, overlapping):
    done = run(overlapping(tasks=tasks(*"abcd")), [call("meet"), DONE], modes="tools", jobs=4)
    assert [results(episode) for episode in done.log.episodes] == [['"met"']] * 4


@pytest.mark.slow
def test_the_reading_calls_of_a_reply_or_a_block_overlap(run, overlapping):
    gathered = code("import asyncio\nprint(await asyncio.gather(*[meet() for _ in range(4)]))")

    def script(question, turn, tools):
        return DONE if turn else calls(*[("meet", {})] * 4) if tools else gathered

    done = run(overlapping(), script, async_tools=True)
    assert [decisions(episode) for episode in done.log.episodes] == [["ok"] * 4] * 2


@pytest.mark.slow
def test_writes_run_alone_and_in_order_and_the_budget_is_exact(run, suite):
    writing = {"allow": ["step", "write"], "writes": {"tools": ["write"], "policy": "allow"}}
    path = suite(TOOLS, parallel=True, reset="clear", state="final", **writing)
    asked = list(zip(["step", "write", "write", "step", "step", "step"], "abcdef", strict=True))
    block = ", ".join(f"{tool}({name!r})" for tool, name in asked)

    def script(question, turn, tools):
        if turn:
            return DONE
        if tools:
            return calls(*((tool, {"name": name}) for tool, name in asked))
        return code(f"import asyncio\nawait asyncio.gather({block}, return_exceptions=True)")

    for episode in run(path, script, async_tools=True, max_calls=4).log.episodes:
        assert [made.arguments["name"] for made in episode.calls[:4]] == episode.state == list("abcd")
        assert decisions(episode).count("ok") == 4


def test_nothing_overlaps_unless_the_suite_says_so(run, suite):
    script = [calls(*[("step", {"name": name}) for name in "xy"]), DONE]
    done = run(suite(TOOLS, tasks=tasks(*"ab")), script, modes="tools", jobs=4)
    assert [results(episode) for episode in done.log.episodes] == [["0", "0"]] * 2
    assert any("set `parallel: true`" in warning for warning in done.summary.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["hang", "crash"])
def test_a_call_that_hangs_or_crashes_costs_no_other_episode(run, overlapping, trouble):
    def script(question, turn, tools):
        return DONE if turn == 3 else call("act", how=question.split()[-1] if turn == 1 else "well")

    path = overlapping(tasks=tasks("well", trouble, "well too", "just as well"))
    done = run(path, script, modes="tools", jobs=4, call_timeout=2)
    counted = {one.task: decisions(one) for one in done.log.episodes}
    assert counted.pop("t1")[1] == ("timeout" if trouble == "hang" else "tool_error")
    assert list(counted.values()) == [["ok"] * 3] * 3 and done.summary.excluded == 0


@pytest.mark.slow
def test_isolated_episodes_overlap_and_keep_their_own_state(run, suite):
    own = [{"question": name, "state": [name]} for name in "abcdef"]
    path = suite(TOOLS, tasks=own, parallel="isolated", reset="clear", state="final")

    def script(question, turn, tools):
        return DONE if turn else call("meet_on_disk", name=question[-1])

    assert run(path, script, modes="tools", jobs=3).arm.correct == 6
    assert len(list(Path().glob("*.here"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"parallel": True, "reset": "clear"}, "would see other episodes' changes"),
        ({"parallel": "isolated", "reset": {"command": ["true"]}}, "a hook is a command"),
    ],
)
def test_episodes_that_would_share_their_state_run_in_turn(run, suite, keys, words):
    done = run(
        suite(TOOLS, tasks=tasks(*"abc"), **keys), [call("step", name="x"), DONE], modes="tools", jobs=3
    )
    assert [results(episode) for episode in done.log.episodes] == [["0"]] * 3
    assert any(words in warning for warning in done.summary.warnings)


@pytest.mark.slow
def test_a_connection_that_threads_cannot_share_is_not_blamed_on_the_model(harness, fake, suite):
    tools = "import sqlite3\nDB = sqlite3.connect(':memory:')\ndef one() -> int:\n    'One.'\n"
    fake([call("one"), DONE])
    path = suite(tools + "    return DB.execute('SELECT 1').fetchone()[0]\n", parallel=True)
    status, out, errors = harness("compare", path, "-m", "ollama/fake", "--modes", "tools")
    assert status != 0 and "`parallel: isolated`" in " ".join((out + errors).split())


def test_a_way_to_overlap_that_does_not_exist_is_refused(run, suite):
    with pytest.raises(SuiteError, match="true, false or isolated"):
        run(suite(parallel=8))


@pytest.mark.slow
def test_a_python_hook_cannot_isolate_a_server_and_a_commands_key_is_not_logged(run, suite):
    Path("server.py").write_text(twin.tools() + twin.AS_A_SERVER)
    Path("hooks.py").write_text("def clear():\n    pass\n")
    server = {"mcp": {"command": ["python", "server.py", "--token", "sesame-77"]}}
    keys = {"reads": ["look_up"], "parallel": "isolated", "reset": {"python": "hooks.py:clear"}}
    done = run(suite(tools=server, **keys), [DONE], modes="tools", jobs=2)
    assert any("a hook runs apart from the server" in warning for warning in done.summary.warnings)
    assert "sesame" not in done.log.header.model_dump_json()
