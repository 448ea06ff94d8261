"""Whole comparisons on real workerd, with a scripted model that answers with what its code returned."""

import json
import os
from pathlib import Path

import pytest

from fakes import FakeModel, call, decisions, results, say
from processes import alive, descendants

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("shared_cache")]

TOOLS = '''
from typing import TypedDict

class Order(TypedDict):
    id: int
    customer: int
    status: str
    amount: int

def list_orders() -> list[Order]:
    """List the orders."""
    ids = range(1, 10_001)
    return [Order(id=n, customer=n % 3, status="open" if n % 4 else "paid", amount=n) for n in ids]

def get_name(customer: int) -> str:
    """A customer's name."""
    return ["Ada", "Bo", "Cy"][customer]

def delete(id: int) -> bool:
    """Delete an order."""
    open("deleted", "a").write(f"{id}\\n")
    return True
'''
READS = ["list_orders", "get_name"]
KINDS = {"reads": READS, "writes": {"tools": ["delete"]}, "allow": [*READS, "delete"]}
ORDERS = "const orders = await codemode.list_orders({});"
FILTER, SUM, JOIN = "How many orders are paid?", "What do all orders add up to?", "Who made the last order?"
ANSWERS = {FILTER: 2500, SUM: 50_005_000, JOIN: "Bo"}
CODE = {
    FILTER: f"{ORDERS} return orders.filter((order) => order.status === 'paid').length",
    SUM: f"{ORDERS} return orders.reduce((sum, order) => sum + order.amount, 0)",
    JOIN: f"{ORDERS} return codemode.get_name({{customer: orders.at(-1).customer}})",
}
LISTED = ("list_orders", {})
CALLS = {FILTER: [LISTED], SUM: [LISTED], JOIN: [LISTED, ("get_name", {"customer": 1})]}


def block(body):
    return call("codemode", code=f"async () => {{ {body} }}")


def made(episode):
    return [(one.tool, one.arguments) for one in episode.calls]


@pytest.fixture
def solving(monkeypatch):
    """Make the scripted model write the code for the latest question, and then say its result."""
    scripted = FakeModel.complete

    async def complete(self, request):
        last = request.messages[-1]
        if last.role == "tool" and last.content.startswith('{"result"'):
            return say(f"ANSWER: {json.loads(last.content)['result']}")
        asked = [question for question in CODE if question in last.content]
        return block(CODE[asked[0]]) if asked else await scripted(self, request)

    monkeypatch.setattr(FakeModel, "complete", complete)
    return [say("That failed.")]


@pytest.fixture(autouse=True)
def no_process_is_left():
    yield
    assert list(filter(alive, descendants(os.getpid(), "workerd"))) == []


def test_it_filters_sums_and_joins_with_the_calls_that_the_gate_saw(run, suite, solving):
    tasks = [{"question": question, "answer": answer} for question, answer in ANSWERS.items()]
    done = run(suite(TOOLS, tasks=tasks, **KINDS), solving, modes="cloudflare", jobs=3)
    assert done.arm.accuracy == 1
    assert sorted(map(made, done.log.episodes), key=len) == list(CALLS.values())
    assert [len(episode.requests) for episode in done.log.episodes] == [2, 2, 2]
    (arm,) = done.log.header.arms
    assert arm.product.version == "0.5.6 on workerd 1.20261217.1"
    assert "type ListOrdersOutput = {\n    id: number;" in arm.definitions[0].description
    assert "type GetNameOutput = string" in arm.definitions[0].description


def test_it_holds_a_conversation(run, suite, solving):
    source = suite(TOOLS, tasks=[{"turns": list(CODE), "answer": "Bo"}], **KINDS)
    done = run(source, solving, modes="cloudflare")
    assert done.arm.accuracy == 1
    assert [json.loads(text)["result"] for text in results(done.episode)] == list(ANSWERS.values())
    assert made(done.episode) == [one for calls in CALLS.values() for one in calls]


@pytest.mark.parametrize(("policy", "decision"), [("dry-run", "dry_run"), ("allow", "ok")])
def test_a_write_keeps_the_policy(run, suite, policy, decision):
    script = [block("return typeof await codemode.delete_({id: 7})"), say("ANSWER: 20")]
    episode = run(suite(TOOLS, **KINDS), script, modes="cloudflare", writes=policy).episode
    assert (made(episode), decisions(episode)) == ([("delete", {"id": 7})], [decision])
    assert results(episode)[0].startswith('{"result":"boolean"}')
    assert [file.read_text() for file in Path().glob("deleted")] == ["7\n"] * (policy == "allow")


def test_the_model_reads_that_its_code_ran_out_of_memory(run, suite):
    script = [block("const kept = []; while (true) kept.push(new ArrayBuffer(3e8))"), say("ANSWER: 20")]
    episode = run(suite(TOOLS, **KINDS), script, modes="cloudflare", block_timeout=60).episode
    assert results(episode) == ["Error: Worker has exceeded memory limit."]
    assert [one.status for one in episode.blocks] == ["memory"]


def test_the_model_reads_of_a_limit_and_goes_on_without_writing_twice(run, suite):
    write = "await codemode.delete_({id: 7});"
    script = [
        block(f"{write} while (true) {{}}"),
        block(f"{write} return 'x'.repeat(2e6)"),
        say("ANSWER: 20"),
    ]
    done = run(suite(TOOLS, **KINDS), script, modes="cloudflare", writes="allow", block_timeout=1)
    stopped, long = results(done.episode)
    assert stopped.startswith("Error: The code ran for more than 1 s")
    assert "of 2000013 bytes" in long
    assert [one.status for one in done.episode.blocks] == ["timeout", "ok"]
    assert decisions(done.episode) == ["ok", "replayed"]
    assert Path("deleted").read_text() == "7\n"


def test_code_that_catches_every_error_gets_no_call_past_the_cap(run, suite):
    script = [block("for (let n = 0; n < 20; n++) await codemode.get_name({customer: 0}).catch(() => {})")]
    script.append(say("ANSWER: 20"))
    episode = run(suite(TOOLS, **KINDS), script, modes="cloudflare", max_calls=5).episode
    assert decisions(episode)[:6] == [*["ok"] * 5, "over_budget"]
    assert "ok" not in decisions(episode)[6:]
