"""When a failed request is sent again, and when a model's server counts as down."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from codemode_harness.models.protocol import Outage, RateLimited


class Throttle:
    """A rate limit halves the number, and each round of answers adds one back."""

    def __init__(self) -> None:
        self.cuts = 0
        self._allowed = math.inf
        self._busy = 0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    def try_enter(self) -> bool:
        has_room = self._busy + 1 <= self._allowed and not self._queue.locked()
        self._busy += has_room
        return has_room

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
        """Requests that were in flight together count as one."""
        if cuts_when_sent == self.cuts:
            self.cuts += 1
            self._allowed = max(1.0, min(self._allowed, self._busy) / 2)


Answer = TypeVar("Answer")

RETRY_WAITS = (0.1, 0.1, 0.2, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0)
"""Seconds before each retry: enough tries for a server that fails often, and enough time for a restart."""
RATE_WAITS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 15.0, 15.0, 30.0)
"""For a rate limit that names no delay. They grow, since refused requests may count against it too."""
RATE_SECONDS = 90.0
"""A limit by the minute has lifted by then."""
LONGEST_WAIT = 60.0
OUTAGES_IN_A_ROW = 4
SILENT_SECONDS = 120.0
_SILENT_TRIES = 6
_FEW_RETRIES = 3
_WAIT_BEFORE_A_RUN = 0.4


async def _plainly(waiting: Awaitable[object]) -> None:
    await waiting


@dataclass
class Health:
    """Retries the requests to one model on one server, and notices when that server is down."""

    warn: Callable[[str], None] = lambda _: None
    is_running: bool = True
    """False before the first episode. Waits are then short, since a silent server is likely not started."""
    down: str | None = None
    """Once the server counts as down, the reason. It then gets no more episodes."""
    _answered: float | None = None
    _is_failing: bool = False
    """A request ran out of retries, and none was answered since."""
    _has_warned: bool = False
    _has_warned_of_a_limit: bool = False
    _outages: int = 0
    _throttle: Throttle = field(default_factory=Throttle)

    async def persist(
        self,
        request: Callable[[], Awaitable[Answer]],
        wait: Callable[[float], Awaitable[None]] = asyncio.sleep,
        queue: Callable[[Awaitable[object]], Awaitable[None]] = _plainly,
    ) -> Answer:
        """Raises the last `Outage` when the retries run out. `queue` awaits a turn under a rate limit."""
        began, failures, limits, throttle = time.monotonic(), 0, 0, self._throttle
        while True:
            if not throttle.try_enter():
                await queue(throttle.enter())
            cuts = throttle.cuts
            try:
                answer = await request()
            except RateLimited as limit:
                limits += 1
                throttle.limited(cuts)
                if not self._is_worth_waiting(limit, limits, began):
                    self._is_failing = True
                    raise
                # It keeps its turn while it waits, or another request would only take its place.
                await wait(_wait_for_a_limit(limit, limits))
            except Outage as outage:
                failures += 1
                if not self._is_worth_retrying(outage, failures, began):
                    self._is_failing = True
                    raise
                await wait(self._wait_after(outage, failures))
            else:
                self._answered, self._is_failing = time.monotonic(), False
                throttle.answered()
                return answer
            finally:
                throttle.leave()

    def episode_ended(self, outage: str | None) -> None:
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
        is_notable = silence >= LONGEST_WAIT or (self.is_running and failures > _FEW_RETRIES)
        if is_notable and not self._has_warned:
            self._has_warned = True
            self.warn(f"Requests are being sent again. {outage}")
        return not self.down and failures <= (_FEW_RETRIES if self._is_failing else len(RETRY_WAITS))

    def _wait_after(self, outage: Outage, failures: int) -> float:
        if outage.retry_after is not None:
            return min(outage.retry_after, LONGEST_WAIT)
        # Spread, so that requests that failed together don't come back together.
        wait = RETRY_WAITS[failures - 1] * random.uniform(0.8, 1.2)
        return wait if self.is_running else min(wait, _WAIT_BEFORE_A_RUN)


def _wait_for_a_limit(limit: RateLimited, limits: int) -> float:
    own = RATE_WAITS[min(limits, len(RATE_WAITS)) - 1] * random.uniform(1, 1.1)
    if limit.retry_after is None:
        return own
    # A delay that has proved too short again and again is stretched.
    return max(limit.retry_after, min(own, 1.0) if limits > len(RATE_WAITS) else 0)
