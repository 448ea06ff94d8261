"""A toolset that runs elsewhere, and is started again when a call hangs or takes it down."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self

from codemode_tasks.errors import SuiteError, ToolError, ToolsLost
from codemode_tasks.tool import EpisodeTools, Tool

STATE_LOST = "The tools were restarted, so what they held in memory may be lost."
RESTART_WAITS = (0.5, 1, 2, 4, 8)
"""Seconds between tries to start tools that were running before."""
SECONDS_TO_FINISH = 1.0
"""For a call that was given up. Then it counts as hung."""
SECONDS_TO_ANSWER = 3.0
"""For a process with a hung call, to show that it can serve others."""


class Disconnected(Exception):
    """The connection to the tools is broken. The model reads the message."""


class Connection(Protocol):
    @property
    def tools(self) -> tuple[Tool, ...]: ...

    @property
    def ended(self) -> bool: ...

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Raises `ToolError` or `Disconnected`."""

    async def ping(self) -> None:
        """Returns once the tools have shown that they take calls, or raises `Disconnected`."""

    def kill(self) -> None: ...


class RestartingToolset(ABC):
    """Runs one call at a time, so that killing the process to stop a call interrupts no other.

    With `overlaps`, calls run side by side. A process with a hung call then goes on serving the episodes that
    have begun, if it can, and is replaced before another begins.
    """

    outside_state = True
    overlaps = False
    waits_for_sessions = True
    """False: a process with a hung call is replaced at once, since its sessions may never end."""
    tools: tuple[Tool, ...] = ()
    restarts = 0
    """How often the tools were started again, and so lost what they held in memory."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Connection]:
        """A connection to the tools. Entering it raises `SuiteError` if they can't start."""

    async def __aenter__(self) -> Self:
        self._turn = asyncio.Lock()
        self._sessions, self._all_ended = 0, asyncio.Event()
        self._given_up: set[asyncio.Task[None]] = set()
        self._held = _Held(self._connect, None)
        try:
            self.tools = (await self._held.connection()).tools
        except BaseException:
            await self._held.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        for watcher in self._given_up:
            watcher.cancel()
        await asyncio.gather(*self._given_up, return_exceptions=True)
        await self._held.close()

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        """Waits for a restart, so that no episode pays for another's.

        Raises `SuiteError` if the tools stay down: going on would count that against the model.
        """
        await self._clear_hung_calls()
        for seconds in RESTART_WAITS:
            with suppress(SuiteError):
                await self._ready()
                break
            await asyncio.sleep(seconds)
        else:
            await self._ready()
        self._sessions += 1
        self._all_ended.clear()
        try:
            yield _Session(self, self.restarts)
        finally:
            self._sessions -= 1
            if not self._sessions:
                self._all_ended.set()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        async with nullcontext() if self.overlaps else self._turn:
            try:
                held, connection = await self._ready()
            except SuiteError as error:
                raise ToolsLost("The tools stopped, and could not be started again.") from error
            running = asyncio.ensure_future(connection.call(name, dict(arguments)))
            try:
                return await (asyncio.shield(running) if self.overlaps else running)
            except Disconnected as error:
                self._replace(held, connection)
                raise ToolsLost(f"{error} {STATE_LOST}") from None
            except asyncio.CancelledError:
                if self.overlaps:
                    self._given_up.add(watcher := asyncio.create_task(self._watch(running, held, connection)))
                    watcher.add_done_callback(self._given_up.discard)
                else:
                    # Left to run, the call could block the next one, or write during a later episode.
                    self._replace(held, connection)
                raise

    async def _watch(self, running: asyncio.Future[Any], held: "_Held", connection: Connection) -> None:
        """See what becomes of a call that nobody waits for any more."""
        try:
            with suppress(ToolError):
                await asyncio.wait_for(running, SECONDS_TO_FINISH)
        except TimeoutError:
            if not self.waits_for_sessions:
                self._replace(held, connection)
                return
            held.has_hung_call = True
            try:
                await asyncio.wait_for(connection.ping(), SECONDS_TO_ANSWER)
            except (TimeoutError, Disconnected):
                self._replace(held, connection)
        except (Disconnected, SuiteError):
            self._replace(held, connection)

    async def _clear_hung_calls(self) -> None:
        """A hung call may hold a lock or a core, which would slow every later episode."""
        if self._given_up:
            await asyncio.wait(self._given_up)
        while (held := self._held).has_hung_call:
            if self._sessions:
                await self._all_ended.wait()
            else:
                self._replace(held, await held.connection())

    async def _ready(self) -> tuple["_Held", Connection]:
        if self._held.spent:
            self._restart()
        held = self._held
        return held, await held.connection()

    def _replace(self, held: "_Held", connection: Connection) -> None:
        connection.kill()
        if held is self._held:  # Every call that was in flight reports the same loss.
            self._restart()

    def _restart(self) -> None:
        self.restarts += 1
        self._held = _Held(self._connect, self._held)


@dataclass(frozen=True)
class _Session:
    toolset: RestartingToolset
    restarts_before: int

    @property
    def restarts(self) -> int:
        return self.toolset.restarts

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        try:
            return await self.toolset.call(name, arguments)
        except ToolError as error:
            if self.restarts == self.restarts_before or isinstance(error, ToolsLost):
                raise
            raise type(error)(f"{error} ({STATE_LOST})") from None


class _Held:
    """Keeps a connection open in a task of its own, once the previous one has closed.

    So a cancelled call doesn't abort a start, which would never finish if it took longer than a call may.
    """

    has_hung_call = False

    def __init__(
        self, connect: Callable[[], AbstractAsyncContextManager[Connection]], previous: "_Held | None"
    ) -> None:
        self._opened: asyncio.Future[Connection | Exception] = asyncio.get_running_loop().create_future()
        self._stopping = asyncio.Event()
        self._closing_previous = asyncio.create_task(previous.close()) if previous else None
        self._task = asyncio.create_task(self._hold(connect))

    @property
    def spent(self) -> bool:
        if self._task.done() or not self._opened.done():
            return self._task.done()
        opened = self._opened.result()
        return isinstance(opened, Exception) or opened.ended

    async def connection(self) -> Connection:
        opened = await asyncio.shield(self._opened)
        if isinstance(opened, Exception):
            raise opened
        return opened

    async def close(self) -> None:
        self._stopping.set()
        if not self._opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])
        if self._closing_previous:
            await asyncio.wait([self._closing_previous])

    async def _hold(self, connect: Callable[[], AbstractAsyncContextManager[Connection]]) -> None:
        try:
            if self._closing_previous:
                await asyncio.wait([self._closing_previous])
            async with connect() as connection:
                self._opened.set_result(connection)
                await self._stopping.wait()
        except Exception as error:
            # Only a failure to start is reported here. A later one reaches the call that it breaks.
            if not self._opened.done():
                self._opened.set_result(error)
        finally:
            self._opened.cancel()
