"""Calls that are made at the same time through one gate."""

import asyncio

import pytest

from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_harness.runtime.gate.limits import EpisodeLimits, WriteRules
from codemode_tasks.tool import Tool

PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}}
CATALOG = build_catalog(
    [Tool(name=name, description=name, parameters=PARAMETERS) for name in ("read", "write")],
    allow=["read", "write"],
    writing=["write"],
)


class Tools:
    """Earlier calls take longer, so that any that overlap end in reverse."""

    def __init__(self):
        self.events = []

    async def call(self, name, arguments):
        self.events.append(f"+{arguments['n']}")
        for _ in range(50 - 5 * arguments["n"]):
            await asyncio.sleep(0)
        self.events.append(f"-{arguments['n']}")


def together(names, *, writes=10, **rules):
    tools = Tools()
    gate = Gate(Rules(catalog=CATALOG, writes=WriteRules(policy="allow", max=writes), **rules), tools)

    async def reply():
        await asyncio.gather(*(gate.call(name, {"n": n}) for n, name in enumerate(names)))

    asyncio.run(reply())
    assert [call.arguments["n"] for call in gate.calls] == list(range(len(names)))
    return [call.decision for call in gate.calls], " ".join(tools.events)


@pytest.mark.parametrize("overlap", [False, True])
def test_a_budget_of_two_lets_two_of_six_run(overlap):
    decisions, events = together(["read"] * 6, limits=EpisodeLimits(calls=2), reads_overlap=overlap)
    assert decisions == ["ok"] * 2 + ["over_budget"] * 4 and events.count("+") == 2


def test_the_cap_on_writes_is_exact():
    assert together(["write"] * 4, writes=2, reads_overlap=True)[0] == ["ok"] * 2 + ["write_cap"] * 2


def test_reads_overlap_only_where_the_rules_allow_it_and_never_pass_a_write():
    names = ["read", "read", "write", "write", "read", "read"]
    assert together(names, reads_overlap=True)[1] == "+0 +1 -1 -0 +2 -2 +3 -3 +4 +5 -5 -4"
    assert together(names)[1] == "+0 -0 +1 -1 +2 -2 +3 -3 +4 -4 +5 -5"


def test_a_write_that_is_cancelled_ends_and_is_not_made_again_and_one_that_still_waited_is():
    tools = Tools()
    gate = Gate(Rules(catalog=CATALOG, writes=WriteRules(policy="allow")), tools)

    async def replies():
        calls = [asyncio.create_task(gate.call("write", {"n": n})) for n in (0, 1)]
        while not tools.events:
            await asyncio.sleep(0)
        for call in reversed(calls):
            call.cancel()
        await asyncio.wait(calls)
        assert all(call.cancelled() for call in calls)
        gate.retries.failed()
        gate.next_reply()
        for n in (0, 1):
            await gate.call("write", {"n": n})

    asyncio.run(replies())
    assert [call.decision for call in gate.calls] == ["ok", "abandoned", "replayed", "ok"]
    assert tools.events == ["+0", "-0", "+1", "-1"]
