"""Carry what ends an episode from the request that met it to the episode, out of the agent's sight."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


class Ending:
    def __init__(self) -> None:
        self._error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def on_errors(self) -> AsyncIterator[None]:
        """A request that fails in here is never answered, and neither is any later one."""
        try:
            if not self._error.done():
                yield
                return
        except Exception as error:
            if not self._error.done():
                self._error.set_result(error)
        await asyncio.Event().wait()

    async def race(self, agent: Coroutine[Any, Any, str]) -> str:
        """Return the agent's reply, or stop it and raise the first error."""
        running = asyncio.create_task(agent)
        either: list[asyncio.Future[Any]] = [running, self._error]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        if self._error.done():
            raise self._error.result()
        return running.result()
