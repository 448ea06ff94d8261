"""An episode's time limit."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Clock:
    """Time lost to an outage, or spent waiting for the operator, isn't the episode's."""

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        async with asyncio.timeout(seconds) as self._timeout:
            yield

    def refund(self, seconds: float) -> None:
        if self._timeout and not self._timeout.expired() and (when := self._timeout.when()) is not None:
            self._timeout.reschedule(when + seconds)

    @contextmanager
    def paused(self) -> Iterator[None]:
        day, started = 86_400, time.monotonic()
        self.refund(day)
        try:
            yield
        finally:
            self.refund(time.monotonic() - started - day)
