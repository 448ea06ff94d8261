"""Limits by the minute are waited out. The minutes here pass on a clock of the test's own."""

import asyncio
import math
from types import SimpleNamespace

import pytest

from codemode_harness.episode import meter
from codemode_harness.models import retries
from codemode_harness.models.protocol import RateLimited, Request
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.runtime.gate.limits import Clock
from fakes import say
from harness.models.support import FIND_ORDERS, question, scripted
from scripted_server import Http, error, openai_reply


@pytest.fixture
def clock(monkeypatch):
    async def sleep(seconds):
        clock.now += seconds
        await asyncio.sleep(0)

    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(meter, "asyncio", SimpleNamespace(sleep=sleep, CancelledError=asyncio.CancelledError))
    return clock


def send(model, policy):
    own = meter.Meter(model, steps=1, budget=meter.Budget(), price=None, clock=Clock(), retry_policy=policy)
    return own.send(Request([question()], [FIND_ORDERS]))


def persisting(script, **state):
    return scripted("openai", script, lambda model: send(model, RetryPolicy(**state)))


@pytest.mark.parametrize("is_running", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "limit",
    [
        error(429, "Slow down"),
        error(429, "You exceeded your current quota", {"retry-after": "1"}),
        Http(
            429,
            [{"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "1s"}]}}],
        ),
    ],
)
def test_a_limit_that_lifts_after_a_minute_is_waited_out(clock, limit, is_running):
    reply, _ = persisting(lambda _: limit if clock.now < 60 else openai_reply("4"), is_running=is_running)
    assert reply.message.content == "4" and clock.now < 70


def test_a_limit_that_never_lifts_is_given_up_on(clock):
    with pytest.raises(RateLimited):
        persisting(lambda _: error(429, "Slow down"))
    assert retries.RATE_SECONDS <= clock.now < 2 * retries.RATE_SECONDS


def test_fewer_requests_go_at_a_time_under_a_limit_and_more_again_after_it(clock, monkeypatch):
    monkeypatch.setattr(retries, "RATE_SECONDS", math.inf)
    state, seen, warnings = SimpleNamespace(busy=0, answered=0, limited=0), [], []
    server = RetryPolicy(warnings.append)

    async def complete(request):
        if state.answered < 200 and state.busy >= 4:
            state.limited += 1
            raise RateLimited("Slow down", retry_after=1)
        state.busy += 1
        seen.append(state.busy)
        for _ in range(10):
            await asyncio.sleep(0)
        state.busy, state.answered = state.busy - 1, state.answered + 1
        return say("4")

    async def job():
        for _ in range(25):
            await send(SimpleNamespace(complete=complete), server)

    async def jobs():
        await asyncio.gather(*(job() for _ in range(32)))

    asyncio.run(jobs())
    # With no throttle, each answer would cost about 70 refused requests.
    assert state.answered == 800 and state.limited < 200
    assert max(seen) > 16 and len(warnings) == 1
