"""When a failed request is sent again, and when a model's server counts as down."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from codemode_harness.models.protocol import Outage, RateLimited

_Answer = TypeVar("_Answer")

RETRY_WAITS = (0.1, 0.1, 0.2, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0)
"""Seconds before each retry: enough tries for a server that fails often, and enough time for a restart."""
_RATE_WAITS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 15.0, 15.0, 30.0)
"""Seconds to wait for a rate limit that names no delay. They grow, since refused requests may count too."""
RATE_SECONDS = 90.0
"""How long a rate limit is waited for. One by the minute has lifted by then."""
_LONGEST_WAIT = 60.0
OUTAGES_IN_A_ROW = 4
SILENT_SECONDS = 120.0
_SILENT_TRIES = 6
_FEW_RETRIES = 3
_WAIT_BEFORE_A_RUN = 0.4


class Throttle:
    """Caps the requests in flight. A rate limit halves the cap, and each round of answers adds one back."""

    def __init__(self) -> None:
        self.cuts = 0
        self._allowed = math.inf
        self._busy = 0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    def try_enter(self) -> bool:
        """Take a turn if one is free now."""
        may_enter = self._busy + 1 <= self._allowed and not self._queue.locked()
        self._busy += may_enter
        return may_enter

    async def enter(self) -> None:
        # First come, first served, so that the episodes of a pair stay close in time.
        async with self._queue:
            while self._busy + 1 > self._allowed:
                self._freed.clear()
                await self._freed.wait()
            self._busy += 1

    def leave(self) -> None:
        self._busy -= 1
        self._freed.set()

    def answered(self) -> None:
        self._allowed += 1 / self._allowed

    def limited(self, cuts_when_sent: int) -> None:
        """Halve the cap, once for all the requests that were in flight together."""
        if cuts_when_sent == self.cuts:
            self.cuts += 1
            self._allowed = max(1.0, min(self._allowed, self._busy) / 2)


@dataclass
class Failures:
    """How one request has failed so far."""

    began: float
    outages: int = 0
    limits: int = 0


@dataclass
class RetryPolicy:
    """The retry policy for one model on one server, which also notices when that server is down."""

    warn: Callable[[str], None] = lambda _: None
    is_running: bool = True
    """Whether episodes have begun. Before, waits are short, since a silent server is likely not started."""
    down: str | None = None
    """Once the server counts as down, the reason. It then gets no more episodes."""
    throttle: Throttle = field(default_factory=Throttle)
    _answered: float | None = None
    _is_failing: bool = False
    """A request ran out of retries, and none was answered since."""
    _has_warned: bool = False
    _has_warned_of_a_limit: bool = False
    _outages: int = 0

    def begin(self) -> Failures:
        """The record of a request that is about to be sent for the first time."""
        return Failures(time.monotonic())

    def wait_after(self, outage: Outage, failures: Failures) -> float:
        """The seconds to wait before the request is sent again. Raises the outage if it shouldn't be."""
        if isinstance(outage, RateLimited):
            failures.limits += 1
            if self._is_worth_waiting(outage, failures.limits, failures.began):
                return _wait_for_a_limit(outage, failures.limits)
        else:
            failures.outages += 1
            if self._is_worth_retrying(outage, failures.outages, failures.began):
                return self._wait_for_an_outage(outage, failures.outages)
        self._is_failing = True
        raise outage

    def answered(self) -> None:
        self._answered, self._is_failing = time.monotonic(), False
        self.throttle.answered()

    async def persist(
        self, action: Callable[[], Awaitable[_Answer]], wait: Callable[[float], Awaitable[None]]
    ) -> _Answer:
        """Retry a step before a run that asks for no reply, such as connecting. Requests go by the meter."""
        failures = self.begin()
        while True:
            try:
                answer = await action()
            except Outage as outage:
                await wait(self.wait_after(outage, failures))
            else:
                self.answered()
                return answer

    def episode_ended(self, outage: str | None) -> None:
        """Count an episode. If too many in a row end in an outage, the server is down."""
        self._outages = self._outages + 1 if outage else 0
        if self._outages >= OUTAGES_IN_A_ROW:
            self.down = self.down or f"{OUTAGES_IN_A_ROW} episodes in a row met an outage. The last: {outage}"

    def _silence(self, began: float) -> float:
        return time.monotonic() - max(began, self._answered or began)

    def _is_worth_waiting(self, limit: RateLimited, limits: int, began: float) -> bool:
        silence = self._silence(began)
        if not self._has_warned_of_a_limit and (limits > _FEW_RETRIES or (limit.retry_after or 0) >= 1):
            self._has_warned_of_a_limit = True
            self.warn(f"The server limits the rate, so requests wait, and fewer go at a time. {limit}")
        is_patient = silence < RATE_SECONDS and not self._is_failing
        return not self.down and (is_patient or limits <= _FEW_RETRIES)

    def _is_worth_retrying(self, outage: Outage, failures: int, began: float) -> bool:
        silence = self._silence(began)
        if failures >= _SILENT_TRIES and silence >= SILENT_SECONDS:
            self.down = self.down or f"No request was answered for {silence:.0f} s. The last: {outage}"
        is_notable = silence >= _LONGEST_WAIT or (self.is_running and failures > _FEW_RETRIES)
        if is_notable and not self._has_warned:
            self._has_warned = True
            self.warn(f"Requests are being sent again. {outage}")
        return not self.down and failures <= (_FEW_RETRIES if self._is_failing else len(RETRY_WAITS))

    def _wait_for_an_outage(self, outage: Outage, failures: int) -> float:
        if outage.retry_after is not None:
            return min(outage.retry_after, _LONGEST_WAIT)
        # Spread, so that requests that failed together don't come back together.
        wait = RETRY_WAITS[failures - 1] * random.uniform(0.8, 1.2)
        return wait if self.is_running else min(wait, _WAIT_BEFORE_A_RUN)


def _wait_for_a_limit(limit: RateLimited, limits: int) -> float:
    own = _RATE_WAITS[min(limits, len(_RATE_WAITS)) - 1] * random.uniform(1, 1.1)
    if limit.retry_after is None:
        return own
    # A delay that has proved too short again and again is stretched.
    return max(limit.retry_after, min(own, 1.0) if limits > len(_RATE_WAITS) else 0)
