"""Several clients at once, with cancels, timeouts and kills, against a bank that keeps its own ledger.

Each block pays under names that no other has. A block that fails is sent again, as a model would send it,
until the model is told that a payment is in doubt.
"""

import asyncio
import json
import os
import random
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from mcp import Client

from harness.features.serve.serving import output, serving
from processes import descendants

pytestmark = pytest.mark.slow
TOOLS = """
import os, time

def _note(*words):
    with open("ledger", "a") as ledger:
        print(*words, file=ledger)

def get_slowly(seconds: float) -> int:
    time.sleep(seconds)
    return 1

def pay(name: str, seconds: float) -> str:
    _note("debit", name)
    time.sleep(seconds)
    _note("credit", name)
    return name
"""
KEYS = {
    "tools": TOOLS,
    "allow": ["get_slowly", "pay"],
    "reads": ["get_slowly"],
    "writes": {"tools": ["pay"], "policy": "allow"},
    "reset": None,
}
LIMIT = 0.4
CLIENTS, BLOCKS = 4, 6
VICTIMS = {"python_worker": "tools.python.worker", "codemode_sandbox": "codemode_sandbox"}
"""Words in the command line of each kind of process that is killed."""


async def cancelled(session, code, name, chance):
    block = asyncio.create_task(output(session, code))
    while name not in Path("log.jsonl").read_text():
        await asyncio.sleep(0.005)
    await asyncio.sleep(chance.uniform(0, 0.2))
    block.cancel()
    await asyncio.wait([block])


async def client(url, name, chance, heard):
    """Notes in `heard` what each block's last try returned."""
    async with Client(url) as session:
        for block in range(BLOCKS):
            names = [f"{name}-{block}-{n}" for n in range(chance.randint(1, 3))]
            seconds = chance.choices([0, 0.05, LIMIT + 0.1], [8, 8, 1], k=len(names))
            lines = [f"print('paid', pay({one!r}, {wait}))" for one, wait in zip(names, seconds, strict=True)]
            trouble = chance.choice(["pass", "pass", "1 / 0", "get_slowly(0.2)", "get_slowly(0.6)"])
            first = [*lines]
            first.insert(chance.randint(0, len(lines)), trouble)
            if chance.random() < 1 / 3:
                # It can't end well, since no server can know that a client missed a reply which was sent.
                await cancelled(session, "\n".join([*first, "get_slowly(0.3)", "1 / 0"]), names[0], chance)
                said = ""
            else:
                said = await output(session, "\n".join(first))
            if (not said or "Error" in said) and "may have taken effect" not in said:
                said = await output(session, "\n".join(lines))
            heard[tuple(names)] = said


async def killer(server, victim, chance):
    assert descendants(server.pid, victim)
    for _ in range(3):
        await asyncio.sleep(chance.uniform(0.5, 1.5))
        for pid in descendants(server.pid, victim):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


async def storm(server, url, kills, seed, heard):
    chances = [random.Random(f"{seed}:{n}") for n in range(CLIENTS + 1)]
    clients = asyncio.gather(*(client(url, f"c{n}", chances[n], heard) for n in range(CLIENTS)))
    if kills == "server":
        while len(heard) < CLIENTS * 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(chances[-1].uniform(0, 0.1))
        server.kill()
        clients.cancel()
        await asyncio.gather(clients, return_exceptions=True)
    else:
        await asyncio.gather(clients, *[killer(server, VICTIMS[kills], chances[-1])] if kills else [])


CASES = [(None, False), (None, True), ("python_worker", False), ("codemode_sandbox", True), ("server", False)]


@pytest.mark.parametrize(
    ("seed", "kills", "parallel"),
    [(seed, *case) for seed, case in enumerate(CASES * int(os.environ.get("STORM_ROUNDS", 1)))],
)
def test_every_write_is_logged_and_none_is_done_twice_or_dropped_in_silence(tmp_path, seed, kills, parallel):
    heard = {}
    with serving(tmp_path, "--call-timeout", str(LIMIT), parallel=parallel, **KEYS) as (server, url):
        asyncio.run(asyncio.wait_for(storm(server, url, kills, seed, heard), 120))
    ledger = [line.split() for line in (tmp_path / "ledger").read_text().splitlines()]
    debits, credits = (Counter(name for step, name in ledger if step == kind) for kind in ("debit", "credit"))
    lines = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    begun = {
        (line["session"], line["number"]): line["arguments"]["name"]
        for line in lines
        if line["type"] == "write"
    }
    ended = {(line["session"], line["number"]): line["decision"] for line in lines if line["type"] == "call"}

    assert len(debits) >= CLIENTS * 2 and set(debits.values()) == {1}
    assert debits.keys() <= set(begun.values())
    assert all(credits[name] for key, name in begun.items() if ended.get(key) == "ok")
    assert not any(
        debits[name]
        for key, name in begun.items()
        if ended.get(key) == "abandoned" and [*begun.values()].count(name) == 1
    )
    for names, said in heard.items():
        assert "Error" in said or all(f"paid {name}" in said for name in names)
        assert all(credits[name] for name in names if f"paid {name}" in said)
    if kills != "server":
        assert begun.keys() <= ended.keys() and len(heard) == CLIENTS * BLOCKS
    if kills in (None, "codemode_sandbox"):
        assert debits == credits and not any("tools were restarted" in said for said in heard.values())
