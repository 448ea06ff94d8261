"""The limits and write rules that bind every episode of a run alike, and the clock for its time limit."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Self

from codemode_harness.records import Record
from codemode_tasks.tool import WritePolicy


class EpisodeLimits(Record):
    """One episode's limits, by default those of `serve`, `CodeTool` and every model but the embedded ones.

    In a conversation, each user turn has its own steps, stalls, calls and seconds.
    """

    steps: int = 30
    stalls: int | None = None
    calls: int = 1000
    result_bytes: int = 100_000
    call_seconds: float = 30
    block_seconds: float = 10
    episode_seconds: float = 900
    turns: int | None = None
    """The turns of a model that plays the user. None leaves it to the task."""


class WriteRules(Record):
    policy: WritePolicy = "dry-run"
    max: int = 10
    in_all: int | None = None
    """The cap on a conversation, each of whose turns may then make `max`. None: `max` is for all of them."""
    idempotent: bool = True


class SessionLimits(Record):
    """The caps on a whole session of `serve` or `CodeTool`, each of whose blocks has an episode's."""

    calls: int
    writes: int

    @classmethod
    def above(cls, limits: EpisodeLimits, rules: WriteRules, calls: int | None, writes: int | None) -> Self:
        """The given caps, or by default ones that rise with the limits of a block."""
        return cls(
            calls=10 * max(limits.calls, EpisodeLimits().calls) if calls is None else calls,
            writes=10 * max(rules.max, WriteRules().max) if writes is None else writes,
        )


_DAY = 86_400


class Clock:
    """Keeps an episode's time. What an outage, a rate limit or the operator takes isn't counted."""

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None
        self._seconds = 0.0
        self._holds = self._pauses = 0
        self._paused_since = 0.0

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        self._seconds = seconds
        try:
            async with asyncio.timeout(seconds) as self._timeout:
                yield
        finally:
            self._timeout = None

    def restart(self) -> None:
        """Give the whole limit again, from now."""
        self._paused_since = time.monotonic()
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._seconds + self._holds * _DAY)

    def refund(self, seconds: float) -> None:
        if self._timeout and not self._timeout.expired() and (when := self._timeout.when()) is not None:
            self._timeout.reschedule(when + seconds)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Put off the limit until this is left. The time still counts."""
        self._holds += 1
        self.refund(_DAY)
        try:
            yield
        finally:
            self._holds -= 1
            self.refund(-_DAY)

    async def strike_if_due(self) -> None:
        when = self._timeout.when() if self._timeout else None
        if when is not None and when <= asyncio.get_running_loop().time():
            await asyncio.sleep(0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock. Pauses that overlap are refunded once."""
        if not self._pauses:
            self._paused_since = time.monotonic()
        self._pauses += 1
        with self.held():
            try:
                yield
            finally:
                self._pauses -= 1
                if not self._pauses:
                    self.refund(time.monotonic() - self._paused_since)
