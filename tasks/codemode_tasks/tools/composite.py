"""Toolsets that are made of others: several as one, a copy for each episode, or definitions alone."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from codemode_tasks.errors import SuiteError, ToolError, choices
from codemode_tasks.tool import EpisodeTools, NothingToStart, Origin, Tool, Toolset
from codemode_tasks.tools.restarting import RestartingToolset

_Routes = Mapping[str, tuple[int, str]]
"""For each tool: which member has it, and under which name."""


class CombinedToolset:
    """Several toolsets as one. A name that two sources share gets each source's name in front."""

    tools: tuple[Tool, ...] = ()

    def __init__(self, members: Sequence[Toolset]) -> None:
        self.members = tuple(members)

    @property
    def outside_state(self) -> bool:
        return any(member.outside_state for member in self.members)

    async def __aenter__(self) -> Self:
        self._started: list[Toolset] = []
        try:
            # Side by side, and each to its end, so that one message names all that fail.
            results = await asyncio.gather(*map(self._start, self.members), return_exceptions=True)
            if failures := [result for result in results if result is not None]:
                unexpected = (failure for failure in failures if not isinstance(failure, SuiteError))
                raise next(unexpected, SuiteError("\n".join(map(str, failures))))
            self._name_the_tools()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await asyncio.gather(*(member.__aexit__(None, None, None) for member in self._started))

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        async with AsyncExitStack() as stack:
            sessions = [await stack.enter_async_context(member.session(seed)) for member in self.members]
            yield _Session(sessions, self._routes)

    async def _start(self, member: Toolset) -> None:
        await member.__aenter__()
        self._started.append(member)

    def _name_the_tools(self) -> None:
        listed = [
            (place, tool, tool.origin or Origin(source="builtin", name=tool.name))
            for place, member in enumerate(self.members)
            for tool in member.tools
        ]
        uses = Counter(origin.name for _, _, origin in listed)
        tools: dict[str, Tool] = {}
        self._routes: dict[str, tuple[int, str]] = {}
        for place, tool, origin in listed:
            prefix = re.sub(r"\W+", "_", origin.source).strip("_")
            name = origin.name if uses[origin.name] == 1 else f"{prefix}_{origin.name}"
            if name in tools:
                raise SuiteError(
                    f"Two tools would be named {name!r}, one of them from the source {origin.source!r}. "
                    "Give that source another `name`."
                )
            tools[name], self._routes[name] = replace(tool, name=name), (place, tool.name)
        self.tools = tuple(tools.values())


@dataclass(frozen=True)
class _Session:
    sessions: Sequence[EpisodeTools]
    routes: _Routes

    @property
    def restarts(self) -> int:
        return sum(session.restarts for session in self.sessions)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if name not in self.routes:
            raise ToolError(f"There is no tool {name!r}. {choices(name, self.routes)}")
        place, own_name = self.routes[name]
        return await self.sessions[place].call(own_name, arguments)


class IsolatedToolset:
    """A copy of a toolset for each running episode. One starts when all others are busy, and is kept."""

    def __init__(self, build: Callable[[], Toolset]) -> None:
        self._build, self._first = build, build()
        self._make_lasting: Callable[[Toolset], None] | None = None

    def make_lasting(self, each_copy: Callable[[Toolset], None]) -> None:
        """Has each copy end with its session, so that no later one finds its state."""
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


def make_lasting(toolset: Toolset) -> None:
    """Readies a toolset for sessions that may never end, and that rely on its state."""
    if isinstance(toolset, IsolatedToolset):
        toolset.make_lasting(make_lasting)
    elif isinstance(toolset, RestartingToolset):
        toolset.is_lasting = True
    elif isinstance(toolset, CombinedToolset):
        for member in toolset.members:
            make_lasting(member)


@dataclass(frozen=True)
class InertToolset(NothingToStart):
    """Definitions alone: a call does nothing."""

    tools: tuple[Tool, ...]
    outside_state = False

    async def call(self, name: str, arguments: Mapping[str, Any]) -> None:
        return None
