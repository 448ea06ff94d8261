"""How many requests go to a server at a time, once it has limited their rate."""

import asyncio
import math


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
