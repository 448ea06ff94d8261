"""Limits by the minute are waited out. The minutes here pass on a clock of the test's own."""

import asyncio
from types import SimpleNamespace

import pytest

from codemode_harness.models import retries
from codemode_harness.models.protocol import RateLimited
from codemode_harness.models.retries import Health
from harness.models.support import ask, scripted
from scripted_server import Http, error, openai_reply


@pytest.fixture
def clock(monkeypatch):
    async def wait(seconds):
        clock.now += seconds

    clock = SimpleNamespace(now=0.0, wait=wait)
    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def persisting(script, clock, **state):
    return scripted("openai", script, lambda model: Health(**state).persist(lambda: ask(model), clock.wait))


@pytest.mark.parametrize("is_running", [True, False])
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
    reply, _ = persisting(
        lambda _: limit if clock.now < 60 else openai_reply("4"), clock, is_running=is_running
    )
    assert reply.message.content == "4" and clock.now < 70


def test_a_limit_that_never_lifts_is_given_up_on(clock):
    with pytest.raises(RateLimited):
        persisting(lambda _: error(429, "Slow down"), clock)
    assert retries.RATE_SECONDS <= clock.now < 2 * retries.RATE_SECONDS


def test_fewer_requests_go_at_a_time_under_a_limit_and_more_again_after_it():
    state, seen, warnings = SimpleNamespace(busy=0, answered=0, limited=0), [], []
    server = Health(warnings.append)

    async def request():
        if state.answered < 200 and state.busy >= 4:
            state.limited += 1
            raise RateLimited("Slow down", retry_after=1)
        state.busy += 1
        seen.append(state.busy)
        for _ in range(10):
            await asyncio.sleep(0)
        state.busy, state.answered = state.busy - 1, state.answered + 1

    async def job():
        for _ in range(25):
            await server.persist(request, lambda _: asyncio.sleep(0))

    async def jobs():
        await asyncio.gather(*(job() for _ in range(32)))

    asyncio.run(jobs())
    # With no throttle, each answer would cost about 70 refused requests.
    assert state.answered == 800 and state.limited < 200
    assert max(seen) > 16 and len(warnings) == 1
