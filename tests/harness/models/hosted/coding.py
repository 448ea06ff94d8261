"""Whole runs of `hosted-code` on the loopback servers of programmatic_server.py."""

import asyncio
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
import yaml

from codemode_harness.log.storage import Run, read_run
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings
from programmatic_server import Anthropic, OpenAI, ProgrammaticServer

SERVERS = {"anthropic": Anthropic, "openai": OpenAI}
both_vendors = pytest.mark.parametrize("vendor", SERVERS)
ASKED = "What is it?"
TOOLS = '''
from pathlib import Path
from typing import TypedDict


class Order(TypedDict):
    id: int
    customer: int
    status: str
    amount: int


class Customer(TypedDict):
    id: int
    city: str


class Receipt(TypedDict):
    number: int


def list_orders(count: int = 6) -> list[Order]:
    """List the orders."""
    return [dict(id=n, customer=n % 3, status="paid" if n % 2 else "open", amount=n) for n in range(count)]


def get_customer(id: int) -> Customer:
    """Get a customer."""
    return {"id": id, "city": ["Oslo", "Rome", "Oslo"][id]}


def get_settings():
    """Get the settings."""
    return {"password": "hunter2-hunter2", "ratio": float("nan")}


def refund(order: int) -> Receipt:
    """Refund an order."""
    with Path(__file__).with_name("refunds").open("a") as ledger:
        print(order, file=ledger)
    return {"number": len(Path(__file__).with_name("refunds").read_text().split())}
'''
_RUNS = count()


@dataclass
class Ran:
    log: Run
    server: ProgrammaticServer

    def episodes(self, arm="hosted-code"):
        return [episode for episode in self.log.episodes if episode.arm == arm]

    @property
    def episode(self):
        (only,) = self.episodes()
        return only

    @property
    def bodies(self):
        return self.server.bodies_of(ASKED)

    @property
    def results(self):
        return [message.content for message in self.episode.transcript if message.cause == "result"]

    @property
    def decisions(self):
        return [call.decision for call in self.episode.calls]

    @property
    def interventions(self):
        return [one.kind for one in self.episode.interventions]


def refunds():
    return Path("refunds").read_text().split() if Path("refunds").exists() else []


def write_suite(tasks, tools=TOOLS, **keys):
    Path("tools.py").write_text(tools)
    names = [line[4:].partition("(")[0] for line in tools.splitlines() if line.startswith("def ")]
    writes = [name for name in names if name == "refund"]
    declared = {"tools": {"python": "tools.py"}, "reads": "all", "allow": names, "writes": {"tools": writes}}
    Path("suite.yaml").write_text(yaml.safe_dump({**declared, "tasks": tasks, **keys}))
    return "suite.yaml"


def run_on(server, source, **settings):
    """A run of `hosted-code`. Unless the settings say which, the server may have refused nothing."""
    refusals, out = settings.pop("refusals", 0), Path(f"run{next(_RUNS)}")
    given = {"suite": source, "model": server.spec, "base_url": server.address, "modes": "hosted-code"}
    with server:
        folder = asyncio.run(runner.run(Settings.parse(given | {"out": out} | settings), ProgressDisplay()))
    assert len(server.refused) == refusals, server.refused
    return Ran(read_run(folder), server)


def play(vendor, steps, answer=15, *, meddle=None, suite=None, **settings):
    """One task, on which the model takes these steps."""
    server = SERVERS[vendor]({ASKED: steps}, **({"meddle": meddle} if meddle else {}))
    return run_on(server, write_suite([{"question": ASKED, "answer": answer}], **suite or {}), **settings)


def on_request(number, act):
    """Meddles with the episode's request of this number, from 1. `act` gets the function that answers it."""
    numbers = count(1)
    return lambda body, answer: act(answer) if ASKED in str(body) and next(numbers) == number else answer()
