"""Run a class's methods as tools. Each episode gets its own instance, so no change outlasts it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from codemode_tasks.tool import EpisodeTools, NothingToStart
from codemode_tasks.toolsets.functions import describe


class BuiltinToolset(NothingToStart):
    outside_state = False

    def __init__(self, methods: Sequence[Callable[..., Any]], start: Callable[[str], object]) -> None:
        self.tools = tuple(map(describe, methods))
        self._start = start

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        yield _Session(self._start(seed))


@dataclass(frozen=True)
class _Session:
    instance: object
    restarts: int = 0

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        # A large join would otherwise stall every other episode's clock.
        return await asyncio.to_thread(getattr(self.instance, name), **arguments)
