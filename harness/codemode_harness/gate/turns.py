"""The order in which calls that were made together reach the tools."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Turns:
    """A call that goes alone waits for every earlier call, and every later one waits for it."""

    def __init__(self) -> None:
        self._unfinished: dict[asyncio.Event, bool] = {}

    @asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[None]:
        earlier = [ended for ended, went_alone in self._unfinished.items() if alone or went_alone]
        self._unfinished[own := asyncio.Event()] = alone
        try:
            for ended in earlier:
                await ended.wait()
            yield
        finally:
            del self._unfinished[own]
            own.set()
