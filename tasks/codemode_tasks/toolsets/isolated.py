"""A toolset of which each episode in flight has a copy, with processes of its own."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Self

from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import EpisodeTools, Tool, Toolset


class IsolatedToolset:
    """A copy is started when all others are busy, and is kept for later episodes."""

    def __init__(self, build: Callable[[], Toolset]) -> None:
        self._build, self._first = build, build()
        self._make_lasting: Callable[[Toolset], None] | None = None

    def make_lasting(self, each_copy: Callable[[Toolset], None]) -> None:
        """A copy then ends with its session, so that no later one finds its state."""
        self._make_lasting = each_copy

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self._first.tools

    @property
    def outside_state(self) -> bool:
        return self._first.outside_state

    async def __aenter__(self) -> Self:
        await self._first.__aenter__()
        self._started, self._idle = [self._first], [self._first]
        # Many slow imports at once would each run past the time that a start may take.
        self._starting = asyncio.Semaphore(os.cpu_count() or 1)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await asyncio.gather(*(copy.__aexit__(None, None, None) for copy in self._started))

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        copy = self._idle.pop() if self._idle else await self._another()
        if self._make_lasting:
            self._make_lasting(copy)
        try:
            async with copy.session(seed) as session:
                yield session
        finally:
            if not self._make_lasting:
                self._idle.append(copy)
            else:
                self._started.remove(copy)
                await copy.__aexit__(None, None, None)

    async def _another(self) -> Toolset:
        async with self._starting:
            if self._idle:
                return self._idle.pop()
            try:
                copy = await self._build().__aenter__()
            except SuiteError as error:
                raise SuiteError(
                    "A further copy of the tools didn't start, as `parallel: isolated` needs. "
                    f"If only one can run at a time, pass -j 1. {error}"
                ) from None
        self._started.append(copy)
        return copy
