"""A remote tool's HTTP errors, at the gate."""

import asyncio
import time
from contextlib import asynccontextmanager
from email.utils import formatdate
from itertools import repeat

import pytest

from codemode_harness.errors import RunError
from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_harness.runtime.gate.limits import Clock, EpisodeLimits, WriteRules
from tasks.tools.remote import KINDS
from tasks.tools.running import refusal, running

LIMITED = (429, {})


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("codemode_tasks.tools.remote.RATE_WAITS", (0.01,) * 3)


@asynccontextmanager
async def gate_of(toolset, clock=None, **limits):
    async with toolset, toolset.session("seed") as session:
        rules = Rules(
            catalog=build_catalog(toolset.tools, allow=["total", "pay"]),
            limits=EpisodeLimits(**limits),
            writes=WriteRules(policy="allow"),
            reads_overlap=True,
        )
        yield Gate(rules, session, clock)


def called(toolset, *names):
    async def episode():
        async with gate_of(toolset) as gate:
            return [await gate.call(name, {}) for name in names]

    return asyncio.run(episode())


@pytest.mark.parametrize("kind", KINDS)
def test_an_expired_token_stops_the_episode_with_its_status_and_the_fix(remote, kind):
    remote.errors = repeat((401, {}))

    async def episode():
        async with gate_of(remote.toolset(kind)) as gate:
            for name in ("pay", "total"):
                with pytest.raises(RunError, match=r"HTTP 401 to pay.*Renew"):
                    await gate.call(name, {})
            return gate.calls[0]

    assert (asyncio.run(episode()).decision, len(remote.tried)) == ("abandoned", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rate_limited_write_is_waited_out_and_runs_once(remote, kind):
    remote.errors = iter([LIMITED, (403, {"X-RateLimit-Remaining": "0"})])
    (result,) = called(remote.toolset(kind), "pay")
    assert (result.value, remote.ran, len(remote.tried)) == ([20], ["pay"], 3)


@pytest.mark.slow
def test_a_wait_counts_against_neither_the_call_nor_the_episode(remote):
    remote.errors = iter([(429, {"Retry-After": "2"})] * 3)

    async def episode():
        toolset, clock = remote.toolset("mcp", overlaps=True), Clock()
        async with gate_of(toolset, clock, call_seconds=1.5) as gate, clock.limit(1.5):
            return await asyncio.gather(*(gate.call("total", {}) for _ in range(3)))

    assert [result.decision for result in asyncio.run(episode())] == ["ok"] * 3
    assert 2 <= remote.tried[-1] - remote.tried[0] < 4


@pytest.mark.slow
def test_waits_that_overlap_give_the_episode_no_extra_time():
    async def episode():
        async with (clock := Clock()).limit(0.05):
            with clock.paused(), clock.paused(), clock.paused():
                await asyncio.sleep(0.3)
            await asyncio.sleep(0.3)

    with pytest.raises(TimeoutError):
        asyncio.run(episode())


@pytest.mark.parametrize(
    ("headers", "tries"),
    [({}, 4), ({"Retry-After": "3600"}, 1), ({"Retry-After": formatdate(time.time() + 10**6)}, 1)],
    ids=["never", "in an hour", "on a date"],
)
def test_a_limit_that_does_not_lift_stops_the_episode(remote, headers, tries):
    remote.errors = repeat((429, headers))
    with pytest.raises(RunError, match=r"HTTP 429 to total.*Wait"):
        called(remote.toolset("openapi"), "total")
    assert len(remote.tried) == tries


@pytest.mark.slow
@pytest.mark.parametrize("is_in_flight", [True, False])
def test_a_cancelled_write_is_not_sent_again(remote, is_in_flight):
    def errors():
        time.sleep(0.3 * is_in_flight)
        yield 429, {"Retry-After": "30"}

    remote.errors = errors()

    async def episode():
        async with gate_of(remote.toolset("openapi")) as gate:
            paying = asyncio.create_task(gate.call("pay", {}))
            while not remote.tried:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.2 * (not is_in_flight))
            paying.cancel()
            await asyncio.wait([paying], timeout=10)
            return paying.cancelled(), gate.calls[0].decision

    assert (asyncio.run(episode()), remote.ran) == ((True, "abandoned"), [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_any_other_status_reaches_the_model_and_the_next_call_works(remote, kind):
    remote.errors = iter([(403, {}), (500, {})])
    forbidden, broken, fine = called(remote.toolset(kind), "total", "total", "total")
    assert "403" in forbidden.error and "Not now" in forbidden.error and not forbidden.may_have_run
    assert "500" in broken.error and fine.value == [20]


def test_only_a_read_is_sent_again_after_a_503(remote):
    remote.errors = iter([(503, {"Retry-After": "0"})] * 2)
    write, read = called(remote.toolset("mcp"), "pay", "total")
    assert write.may_have_run and read.value == [20] and remote.ran == ["total"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mcp", "sse"])
def test_a_rate_limit_during_the_handshake_is_waited_out(remote, kind):
    remote.errors_at_the_start = iter([LIMITED, LIMITED, None] * 4)
    with running(remote.toolset(kind)) as tools:
        assert list(tools.tools) == ["total", "pay"]


def test_a_handshake_that_stays_limited_names_the_status(remote):
    remote.errors_at_the_start = repeat(LIMITED)
    assert "HTTP 429. Wait" in refusal(remote.toolset("mcp"))
