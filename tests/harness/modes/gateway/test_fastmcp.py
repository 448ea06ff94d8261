"""`fastmcp`: the real FastMCP on the real Monty, between a stand-in model and the real listener."""

import asyncio
import json
import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from pydantic_monty._binary import find_monty_binary

from codemode_harness.modes.gateway import fastmcp
from codemode_harness.modes.gateway.behind import NoTools
from codemode_harness.modes.gateway.protocol import Answer, GatewayFailed
from codemode_harness.modes.gateway.stdio import StdioGateway
from codemode_harness.modes.listeners.gated import ToolList, serving
from codemode_sandbox import Limits
from codemode_tasks.redaction import Redactor
from fakes import call, decisions, results, say
from processes import alive, descendants, eventually

TOOLS = '''
from typing_extensions import TypedDict

class Order(TypedDict):
    id: int
    customer: int
    amount: int

class Customer(TypedDict):
    name: str
    city: str

def list_orders() -> list[Order]:
    """List every order."""
    return [{"id": n, "customer": n % 3, "amount": n} for n in range(1, 2001)]

def get_customer(id: int) -> Customer:
    """Look up a customer."""
    return {"name": f"c{id}", "city": ["Oslo", "Lima", "Oslo"][id]}

def add_note(text: str) -> int:
    """Add a note."""
    return len(text)

def erase_customer(id: int) -> None:
    """Erase a customer."""
'''
KEYS = {
    "allow": ["list_orders", "get_customer", "add_note"],
    "writes": {"tools": ["add_note", "erase_customer"]},
}
ORDERS = "orders = (await call_tool('list_orders', {}))['result']\n"
JOIN = """\
cities = [(await call_tool('get_customer', {'id': n}))['city'] for n in range(3)]
return sum(one['amount'] for one in orders if cities[one['customer']] == 'Lima')"""
LISTED, LOOKED_UP = [("list_orders", {})], [("get_customer", {"id": n}) for n in range(3)]
# By question: the code, its answer, and the calls that the gate must see.
TASKS = {
    "filter": (ORDERS + "return len([one for one in orders if one['amount'] > 1500])", 500, LISTED),
    "sum": (ORDERS + "return sum(one['amount'] for one in orders)", 2_001_000, LISTED),
    "join": (ORDERS + JOIN, 667_000, LISTED + LOOKED_UP),
}


def execute(code):
    return call("execute", code=code)


def seen_by_the_gate(episode):
    return [(one.tool, one.arguments) for one in episode.calls]


def ours():
    return descendants(os.getpid(), "forking.py")


@pytest.mark.live
def test_it_solves_tasks_and_a_conversation_with_the_calls_that_the_gate_saw(run, suite):
    def model(question, turn, tools):
        first = next(name for name in TASKS if f"Do the {name}" in question)
        script = [call("search", query="order customer"), call("get_schema", tools=KEYS["allow"][:2])]
        for code, answer, _ in (TASKS[first], TASKS["join"]):
            script += [execute(code), say(f"ANSWER: {answer}")]
        return script[turn]

    tasks = [{"id": name, "question": f"Do the {name}.", "answer": TASKS[name][1]} for name in TASKS]
    tasks.append({"id": "talk", "turns": ["Do the sum first.", "Do the join next."], "answer": 667_000})
    done = run(suite(TOOLS, tasks=tasks, **KEYS), model, modes="fastmcp", jobs=4, examples=False)

    episodes = {one.task: one for one in done.log.episodes}
    assert {one.outcome for one in episodes.values()} == {"correct"}
    for name, (_, answer, made) in TASKS.items():
        episode = episodes[name]
        assert (seen_by_the_gate(episode), results(episode)[-1]) == (made, str(answer))
        assert [one.status for one in episode.blocks] == ["ok"] and not episode.interventions
    assert seen_by_the_gate(episodes["talk"]) == LISTED + LISTED + LOOKED_UP
    assert results(episodes["talk"])[2:] == ["2001000", "667000"]
    found, schemas, _ = results(episodes["sum"])
    assert "list_orders" in found and "erase_customer" not in found
    # It is told the shapes that the code above was handed: a wrapped list, and a bare object.
    assert "`result` (object[], required): `id`, `customer`, `amount`" in schemas
    assert "`city` (string, required)" in schemas
    (arm,) = done.log.header.arms
    assert [one.name for one in arm.definitions] == ["search", "get_schema", "execute"]
    assert arm.product.version == f"{version('fastmcp-slim')} on Monty {version('pydantic-monty')}"
    assert not ours()


@pytest.mark.live
def test_code_can_call_tools_that_have_the_names_of_its_own(run, suite):
    names = ["search", "get_schema", "execute", "execute_"]
    tools = "".join(f"def {name}() -> int:\n    'Give five.'\n    return 5\n" for name in names)
    code = f"return sum([(await call_tool(name, {{}}))['result'] for name in {names}])"
    script = [call("execute__", code=code), say("ANSWER: 20")]
    episode = run(suite(tools, reads="all"), script, modes="fastmcp").episode
    assert results(episode) == ["20"] and [one.status for one in episode.blocks] == ["ok"]


@pytest.mark.live
def test_each_ending_reaches_the_model_and_is_logged_as_what_it_was(run, suite, monkeypatch):
    # Either of these would hide every error's words, if FastMCP read it.
    Path(".env").write_text("FASTMCP_MASK_ERROR_DETAILS=true\n")
    monkeypatch.setenv("FASTMCP_MASK_ERROR_DETAILS", "true")
    endings = {
        "print('lost')": ("ok", ""),
        "while True: pass": ("timeout", "time limit exceeded"),
        "import time\ntime.sleep(9)": ("timeout", "sleep limit exceeded"),
        "held = 'x' * 200_000_000": ("memory", "> 100000000 bytes"),
        "return float('nan')": ("error", "non-finite"),
        "def (": ("error", "Expected an identifier"),
        "await call_tool('erase_customer', {'id': 1})": ("error", "Unknown tool: erase_customer"),
        "await call_tool('get_customer', {'id': 'one'})": ("error", "call_tool('get_customer') failed"),
        "return await call_tool('add_note', {'text': 'Hi.'})": ("ok", "dry run"),
        "for _ in range(51): await call_tool('get_customer', {'id': 1})": ("error", "at most 50"),
    }
    script = [*map(execute, endings), call("execute"), say("ANSWER: 20")]
    done = run(suite(TOOLS, **KEYS), script, modes="fastmcp", block_timeout=0.5, max_steps=20, examples=False)
    (episode,) = done.log.episodes
    *said, refused = results(episode)
    assert [one.status for one in episode.blocks] == [status for status, _ in endings.values()]
    for (status, words), text in zip(endings.values(), said, strict=True):
        assert words.lower() in text.lower() and text.startswith("Error") == (status != "ok")
    assert "lost" not in said[0] and "code" in refused
    assert decisions(episode) == ["invalid_arguments", "dry_run", *["ok"] * 50]


@pytest.mark.live
def test_a_killed_process_costs_one_block_or_one_session_and_none_is_left():
    def monty():
        # A killed one has no command line, and is reaped only when the next block begins.
        return descendants(os.getpid(), find_monty_binary())

    async def busy(session):
        block = asyncio.create_task(session.call("execute", {"code": "while True: pass"}))
        assert await asyncio.to_thread(eventually, monty)
        await asyncio.sleep(0.2)
        return block

    async def main():
        async with fastmcp.FastMCP() as gateway, serving(ToolList([], Redactor()), NoTools()) as url:
            async with gateway.start(url, Limits()) as session:
                block = await busy(session)
                os.kill(*monty(), signal.SIGKILL)
                assert (await block).status == "crashed"
                block, (worker,) = await busy(session), monty()
                psutil.Process(worker).parent().kill()
                with pytest.raises(GatewayFailed, match="signal 9"):
                    await block
            assert await asyncio.to_thread(eventually, lambda: not alive(worker))
            (server,) = ours()
            os.kill(server, signal.SIGKILL)
            assert await asyncio.to_thread(eventually, lambda: not alive(server))
            async with gateway.start(url, Limits()) as session:
                assert await session.call("execute", {"code": "return 1 + 1"}) == Answer("2", status="ok")
                block = await busy(session)
                started = [*ours(), *monty()]
                block.cancel()
        assert eventually(lambda: not any(map(alive, started)))

    asyncio.run(main())


# It refuses, before anything is sent, every address but the listener's.
WATCHED = """
import json, runpy, sys
def watch(event, given):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = list(given[1][:2] if event == "socket.connect" else given[:2])
        print(json.dumps(address), file=open("addresses", "a"), flush=True)
        if address != ["127.0.0.1", int(sys.argv[2])]:
            raise OSError("Refused by the test.")
sys.addaudithook(watch)
proxy = runpy.run_path(sys.argv[1])
proxy["warm_up"]()
proxy["main"]("{}")
"""


@pytest.mark.live
def test_the_proxy_asks_for_no_address_but_the_listeners(tmp_path):
    async def main():
        async with serving(ToolList([], Redactor()), NoTools()) as url:
            command = [sys.executable, "-c", WATCHED, fastmcp._PROXY, str(port := urlsplit(url).port)]
            async with StdioGateway(command, {"HOME": str(tmp_path)}).start(url, Limits()) as session:
                assert not (await session.call("search", {"query": "any"})).is_error
        return port

    port = asyncio.run(main())
    assert set(Path("addresses").read_text().splitlines()) == {json.dumps(["127.0.0.1", port])}


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("monty worker killed after exceeding request timeout of 11s", "timeout"),
        ("TimeoutError: the code's own", "error"),
        ("Exception: call_tool('a') failed: MemoryError: memory limit exceeded", "error"),
    ],
)
def test_only_montys_own_words_are_taken_for_a_limit(said, status):
    assert fastmcp._status(Answer(f"Error calling tool 'execute': {said}", is_error=True)) == status
