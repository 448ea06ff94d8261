"""A toolset that runs elsewhere, and is started again when a call hangs or takes it down."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self

from codemode_tasks.errors import SuiteError, ToolError, ToolsLost
from codemode_tasks.tool import EpisodeTools, Tool, current_call
from codemode_tasks.tools.remote import RetryQueue

STATE_LOST = "The tools were restarted, so what they held in memory may be lost."
RESTART_WAITS = (0.5, 1, 2, 4, 8)
"""Seconds between tries to start tools that were running before."""
SECONDS_TO_FINISH = 1.0
"""How long a call that was given up may go on before it counts as hung."""
SECONDS_TO_ANSWER = 3.0
"""How long a process with a hung call has to show that it can serve others."""
SECONDS_TO_RECOVER = 120.0
"""How long a call that was given up may keep a process busy, if clients rely on its state."""


class Disconnected(Exception):
    """The connection to the tools is broken. The model reads the message."""


class Connection(Protocol):
    @property
    def tools(self) -> tuple[Tool, ...]: ...

    @property
    def ended(self) -> bool: ...

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """A tool's result. Raises `ToolError` or `Disconnected`."""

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
    is_lasting = False
    """Whether sessions may never end, and rely on its state. Then only a stuck process is replaced."""
    tools: tuple[Tool, ...] = ()
    restarts = 0
    """How often the tools were started again, and so lost what they held in memory."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Connection]:
        """A connection to the tools. Entering it raises `SuiteError` if they can't start."""

    async def __aenter__(self) -> Self:
        self._turn, self._retries = asyncio.Lock(), RetryQueue()
        self._sessions, self._all_ended = 0, asyncio.Event()
        self._watchers: set[asyncio.Task[None]] = set()
        self._obstacles: set[asyncio.Task[None]] = set()
        """The watchers that new calls wait for."""
        self._held_up = 0
        self._held = _Held(self._connect, None)
        try:
            self.tools = (await self._held.connection()).tools
        except BaseException:
            await self._held.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            if self._held.writes:
                await asyncio.wait(self._held.writes, timeout=SECONDS_TO_RECOVER)
        finally:
            for watcher in self._watchers:
                watcher.cancel()
            await asyncio.gather(*self._watchers, return_exceptions=True)
            await self._held.close()

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        """An episode's session. It first waits for a restart, so that no episode pays for another's.

        Raises `SuiteError` if the tools stay down: going on would count that against the model.
        """
        if not self.is_lasting:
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
        return await self._retries.run(name, lambda: self._send(name, arguments))

    async def _send(self, name: str, arguments: Mapping[str, Any]) -> Any:
        call = current_call()
        async with AsyncExitStack() as turn:
            with call.queued():
                if not self.overlaps:
                    await turn.enter_async_context(self._turn)
                held, connection = await self._free()
            running = asyncio.ensure_future(connection.call(name, dict(arguments)))
            if call.writes:
                held.writes.add(running)
                running.add_done_callback(held.writes.discard)
            is_shared = self.overlaps or self.is_lasting
            try:
                return await (asyncio.shield(running) if is_shared else running)
            except Disconnected as error:
                if held.writes - {running}:
                    self._watch(self._replace_after_writes(held, connection), holds_up_calls=True)
                else:
                    self._replace(held, connection)
                raise ToolsLost(f"{error} {STATE_LOST}") from None
            except asyncio.CancelledError:
                if is_shared:
                    self._watch(self._see_out(running, held, connection), holds_up_calls=not self.overlaps)
                else:
                    # Left to run, the call could block the next one, or write during a later episode.
                    self._replace(held, connection)
                raise

    async def _free(self) -> tuple["_Held", Connection]:
        self._held_up += 1
        try:
            while self._obstacles:
                await asyncio.wait(self._obstacles)
        finally:
            self._held_up -= 1
        try:
            return await self._ready()
        except SuiteError as error:
            raise ToolsLost("The tools stopped, and could not be started again.") from error

    def _watch(self, work: Coroutine[Any, Any, None], *, holds_up_calls: bool) -> None:
        watcher = asyncio.create_task(work)
        for group in (self._watchers, self._obstacles) if holds_up_calls else (self._watchers,):
            group.add(watcher)
            watcher.add_done_callback(group.discard)

    async def _see_out(self, running: asyncio.Future[Any], held: "_Held", connection: Connection) -> None:
        """See what becomes of a call that nobody waits for any more."""
        is_remote = any(tool.origin and tool.origin.is_remote for tool in self.tools)
        try:
            with suppress(ToolError):
                if self.is_lasting and not (self.overlaps or is_remote):
                    # Interrupted or overtaken, it could leave a shared connection with a reply for the next.
                    await self._while_nobody_waits(running)
                elif self.is_lasting and running in held.writes:
                    await asyncio.wait_for(running, SECONDS_TO_RECOVER)
                else:
                    await asyncio.wait_for(running, SECONDS_TO_FINISH)
        except TimeoutError:
            held.has_hung_call = True
            if not await _answers(connection):
                self._watch(self._replace_if_stuck(held, connection), holds_up_calls=True)
        except (Disconnected, SuiteError):
            self._watch(self._replace_after_writes(held, connection), holds_up_calls=True)

    async def _while_nobody_waits(self, work: asyncio.Future[Any]) -> None:
        """Waits for the work, or raises `Disconnected` if other calls must be served without it."""
        try:
            while not (await asyncio.wait([work], timeout=SECONDS_TO_RECOVER))[0]:
                if self._held_up:
                    raise Disconnected
            work.result()
        finally:
            work.cancel()

    async def _replace_if_stuck(self, held: "_Held", connection: Connection) -> None:
        with suppress(Disconnected):
            if self.is_lasting:
                await self._while_nobody_waits(asyncio.ensure_future(connection.ping()))
                return
        await self._replace_after_writes(held, connection)

    async def _replace_after_writes(self, held: "_Held", connection: Connection) -> None:
        await held.writes_ended()
        self._replace(held, connection)

    async def _clear_hung_calls(self) -> None:
        """Replaces a process with a hung call, whose lock or core would slow every later episode."""
        while self._watchers:
            await asyncio.wait(self._watchers)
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


async def _answers(connection: Connection) -> bool:
    try:
        await asyncio.wait_for(connection.ping(), SECONDS_TO_ANSWER)
    except (TimeoutError, Disconnected):
        return False
    return True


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
            # A lasting session is told once, by whoever holds it.
            is_told = isinstance(error, ToolsLost) or self.toolset.is_lasting
            if self.restarts == self.restarts_before or is_told:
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
        self.writes: set[asyncio.Future[Any]] = set()
        """The writes in flight."""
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

    async def writes_ended(self) -> None:
        while self.writes:
            await asyncio.wait(self.writes)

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
