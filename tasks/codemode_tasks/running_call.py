"""What the gate and a toolset tell each other of the call in hand."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class RunningCall:
    writes: bool = False
    is_queued: bool = False
    """It hasn't been sent to its tool. That stays true of a call that was given up while it waited."""
    queued_seconds: float = 0
    is_given_up: bool = False
    """Nobody waits for it any more, so it must not be sent again."""
    pause_clock: Callable[[], AbstractContextManager[None]] = nullcontext
    """Stops the episode's clock."""
    _timeout: asyncio.Timeout | None = None
    _seconds: float = 0

    @asynccontextmanager
    async def limited_to(self, seconds: float) -> AsyncIterator[None]:
        """For the gate. Inside, this is the `current_call`."""
        token, self._seconds = _CURRENT.set(self), seconds
        try:
            async with asyncio.timeout(seconds) as self._timeout:
                yield
        finally:
            _CURRENT.reset(token)

    @contextmanager
    def queued(self) -> Iterator[None]:
        """For a toolset: a wait for other calls or for a restart isn't charged to this call."""
        self.is_queued, started = True, time.monotonic()
        if deadline := self._timeout and self._timeout.when():
            self._move_deadline(None)
        try:
            yield
        finally:
            self.queued_seconds += (waited := time.monotonic() - started)
        self.is_queued = False
        if deadline:
            self._move_deadline(deadline + waited)

    @contextmanager
    def turned_away(self) -> Iterator[None]:
        """For a toolset: a wait for a rate limit is charged to nobody, and the call's time begins anew."""
        with self.queued(), self.pause_clock():
            if self.is_given_up:
                raise asyncio.CancelledError
            yield
        if self._timeout:
            self._move_deadline(asyncio.get_running_loop().time() + self._seconds)

    def _move_deadline(self, when: float | None) -> None:
        assert self._timeout
        self._timeout.reschedule(when)


_CURRENT: ContextVar[RunningCall] = ContextVar("call")


def current_call() -> RunningCall:
    """A hook's call passes no gate, and so gets one with no limit."""
    return _CURRENT.get(None) or RunningCall()
