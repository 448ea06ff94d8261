"""When a failed request is sent again, and when a model's server counts as down."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from codemode_harness.models.protocol import Outage

Answer = TypeVar("Answer")

RETRY_WAITS = (0.1, 0.1, 0.2, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0)
"""Seconds before each retry: enough tries for a server that fails often, and enough time for a restart."""
LONGEST_WAIT = 60.0
OUTAGES_IN_A_ROW = 4
SILENT_SECONDS = 120.0
_SILENT_TRIES = 6
_FEW_RETRIES = 3
_WAIT_BEFORE_A_RUN = 0.4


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
    _outages: int = 0

    async def persist(
        self,
        request: Callable[[], Awaitable[Answer]],
        wait: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> Answer:
        """Raises the last `Outage` when the retries run out."""
        began, failures = time.monotonic(), 0
        while True:
            try:
                answer = await request()
            except Outage as outage:
                failures += 1
                if not self._is_worth_retrying(outage, failures, began):
                    self._is_failing = True
                    raise
                await wait(self._wait_after(outage, failures))
            else:
                self._answered, self._is_failing = time.monotonic(), False
                return answer

    def episode_ended(self, outage: str | None) -> None:
        self._outages = self._outages + 1 if outage else 0
        if self._outages >= OUTAGES_IN_A_ROW:
            self.down = self.down or f"{OUTAGES_IN_A_ROW} episodes in a row met an outage. The last: {outage}"

    def _is_worth_retrying(self, outage: Outage, failures: int, began: float) -> bool:
        silence = time.monotonic() - max(began, self._answered or began)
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
