"""One client of `serve` can't hurt another through the tools that they share."""

import asyncio

import pytest
from mcp import Client

from codemode_tasks.tools.composite import make_lasting
from codemode_tasks.tools.python.toolset import PythonToolset
from harness.features.serve.serving import logged, output, serving
from tasks.tools.running import running

pytestmark = pytest.mark.slow
TOOLS = """
import asyncio, os, time
steps = []

def get_slowly(seconds: float) -> int:
    open("begun", "w")
    time.sleep(seconds)
    return 1

async def get_later(seconds: float) -> int:
    open("begun", "w")
    await asyncio.sleep(seconds)
    return 1

def get_steps() -> list[str]:
    return steps

def get_a_crash() -> None:
    os._exit(1)

def pay(seconds: float) -> str:
    steps.append("debit")
    open("begun", "w")
    time.sleep(seconds)
    steps.append("credit")
    return "paid"

if __name__ == "__main__":
    from mcp.server import MCPServer

    server = MCPServer("bank")
    for tool in (get_slowly, get_later, get_steps, get_a_crash, pay):
        server.add_tool(tool)
    server.run()
"""
READS = ["get_slowly", "get_later", "get_steps", "get_a_crash"]
KEYS = {
    "allow": [*READS, "pay"],
    "reads": READS,
    "writes": {"tools": ["pay"], "policy": "allow"},
    "reset": None,
}
PAID = "Output:\n['debit', 'credit']"
SOURCES = {"python": {"python": "tools.py"}, "mcp": {"mcp": {"command": ["python", "tools.py"]}}}


@pytest.fixture(params=["python", "python, parallel", "mcp"])
def two_clients(request, tmp_path):
    """Runs a scene on a server whose calls may take 2 s."""
    source, *parallel = request.param.split(", ")

    async def begin(client, code):
        (tmp_path / "begun").unlink(missing_ok=True)
        block = asyncio.create_task(output(client, code))
        while not (tmp_path / "begun").exists():
            await asyncio.sleep(0.01)
        return block

    async def converse(url, scene):
        async with asyncio.timeout(60), Client(url) as one, Client(url) as other:
            await scene(one, other, begin)

    def play(scene):
        keys = KEYS | {"parallel": bool(parallel), "source": SOURCES[source]}
        with serving(tmp_path, "--call-timeout", "2", tools=TOOLS, **keys) as (_, url):
            asyncio.run(converse(url, scene))
        return [line for line in logged(tmp_path) if line["type"] == "call"]

    return play


def test_time_in_the_queue_is_not_charged(two_clients):
    async def scene(one, other, begin):
        reading = await begin(one, "get_slowly(1.3)")
        assert await output(other, "pay(1)") == "Output:\n'paid'"
        assert (await reading, await output(one, "get_steps()")) == ("Output:\n1", PAID)

    assert [call["decision"] for call in two_clients(scene)] == ["ok"] * 3


def test_a_read_that_is_cancelled_or_too_slow_kills_no_write_and_wipes_no_state(two_clients):
    async def scene(one, other, begin):
        await output(other, "pay(0)")
        for tool in ("get_slowly", "get_later"):
            (await begin(one, f"{tool}(1.5)")).cancel()
            assert await output(other, "get_steps()") == PAID
        hanging = await begin(one, "get_slowly(4.5)")
        await asyncio.sleep(1.7)
        assert await output(other, "pay(1.5)") == "Output:\n'paid'"
        assert "took more than 2 s" in await hanging
        assert await output(other, "len(get_steps())") == "Output:\n4"

    two_clients(scene)


def test_a_write_that_is_cancelled_or_past_its_limit_is_not_cut_in_half(two_clients):
    async def scene(one, other, begin):
        (await begin(one, "pay(0.5)")).cancel()
        assert "cut off after these writes" in await output(one, "1")
        assert "may have taken effect" in await output(one, "pay(3.5)")
        while (said := await output(other, "len(get_steps())")) == "Output:\n3":
            await asyncio.sleep(0.1)
        assert said == "Output:\n4"

    assert [call["decision"] for call in two_clients(scene) if call["writes"]] == ["ok", "timeout"]


def test_after_a_restart_each_session_is_told_once(two_clients):
    async def scene(one, other, begin):
        await output(other, "pay(0)")
        assert "restarted" in await output(one, "get_a_crash()")
        assert ["restarted" in await output(other, "get_steps()") for _ in range(2)] == [True, False]

    two_clients(scene)


LINE = """
import time
asked, kept = [], []

def get_record(name: str, seconds: float = 0) -> str:
    "As over one connection, whose replies come in order."
    asked.append(name)
    time.sleep(seconds)
    return asked.pop(0)

def keep() -> int:
    kept.append(1)
    return len(kept)
"""


@pytest.fixture
def lasting(tmp_path, monkeypatch):
    monkeypatch.setattr("codemode_tasks.tools.restarting.SECONDS_TO_RECOVER", 0.5)
    (tmp_path / "line.py").write_text(LINE)
    make_lasting(toolset := PythonToolset(tmp_path / "line.py"))
    with running(toolset) as tools:
        tools.call("keep")
        yield tools


def give_up(tools, **arguments):
    with pytest.raises(TimeoutError):
        tools.run(asyncio.wait_for(tools.toolset.call("get_record", arguments), 0.05))


def test_a_read_that_was_given_up_ends_undisturbed_for_as_long_as_nobody_waits(lasting):
    give_up(lasting, name="ada", seconds=1.2)
    lasting.run(asyncio.sleep(1.6))
    assert (lasting.call("get_record", name="bo"), lasting.call("keep")) == ("bo", 2)


def test_a_read_that_never_ends_holds_up_others_only_until_a_restart(lasting):
    give_up(lasting, name="ada", seconds=600)
    assert (lasting.call("get_record", name="bo"), lasting.toolset.restarts) == ("bo", 1)
