"""A toolset that runs elsewhere, and is started again when a call hangs or takes it down."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Protocol, Self

from codemode_tasks.errors import SuiteError, ToolError, ToolsLost
from codemode_tasks.tool import Tool, ToolSession

STATE_LOST = "The tools were restarted, so what they held in memory may be lost."
RESTART_WAITS = (0.5, 1, 2, 4, 8)
"""Seconds between tries to start tools that were running before."""


class Disconnected(Exception):
    """The connection to the tools is broken. The model reads the message."""


class Connection(Protocol):
    @property
    def tools(self) -> tuple[Tool, ...]: ...

    @property
    def ended(self) -> bool: ...

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Raises `ToolError` or `Disconnected`."""

    def kill(self) -> None: ...


class RestartingToolset(ABC):
    """Runs one call at a time, so that killing the process to stop a call interrupts no other."""

    outside_state = True
    tools: tuple[Tool, ...] = ()
    restarts = 0
    """How often the tools were started again, and so lost what they held in memory."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Connection]:
        """A connection to the tools. Entering it raises `SuiteError` if they can't start."""

    async def __aenter__(self) -> Self:
        self._turn = asyncio.Lock()
        self._held = _Held(self._connect, None)
        try:
            self.tools = (await self._held.connection()).tools
        except BaseException:
            await self._held.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._held.close()

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[ToolSession]:
        """Waits for a restart, so that no episode pays for another's.

        Raises `SuiteError` if the tools stay down: going on would count that against the model.
        """
        for seconds in RESTART_WAITS:
            with suppress(SuiteError):
                await self._ready()
                break
            await asyncio.sleep(seconds)
        else:
            await self._ready()
        self._restarts_before_session = self.restarts
        yield self

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        async with self._turn:
            try:
                connection = await self._ready()
            except SuiteError as error:
                raise ToolsLost("The tools stopped, and could not be started again.") from error
            try:
                return await connection.call(name, dict(arguments))
            except ToolError as error:
                if self.restarts == self._restarts_before_session:
                    raise
                raise type(error)(f"{error} ({STATE_LOST})") from None
            except Disconnected as error:
                connection.kill()
                self._restart()
                raise ToolsLost(f"{error} {STATE_LOST}") from None
            except asyncio.CancelledError:
                # Left to run, the call could block the next one, or write during a later episode.
                connection.kill()
                self._restart()
                raise

    async def _ready(self) -> Connection:
        if self._held.spent:
            self._restart()
        return await self._held.connection()

    def _restart(self) -> None:
        self.restarts += 1
        self._held = _Held(self._connect, self._held)


class _Held:
    """Keeps a connection open in a task of its own, once the previous one has closed.

    So a cancelled call doesn't abort a start, which would never finish if it took longer than a call may.
    """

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
