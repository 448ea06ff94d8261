"""One block of code on the host, for every back end: its output, its calls and how it ends."""

import asyncio
import inspect
import json
import keyword
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Self

from codemode_sandbox._values import NotJson, to_json, too_large
from codemode_sandbox.protocol import (
    Awaited,
    Binding,
    BlockResult,
    CallError,
    JsonText,
    Limits,
    SandboxError,
    Status,
    StopBlock,
)

_ERROR_CHARS = 4000
_GAP = b"\n[...]\n"

MOST_AT_ONCE = 64
_BYTES_A_RESULT = 1000
"""What holding a result costs besides its text, so that a flood of empty ones is bounded too."""


class UnboundName(Exception):
    """A call to a name that the session didn't bind."""


class OutOfTime(Exception):
    """The block passed its time limit. It isn't a TimeoutError, because a binding might raise one too."""


class OutOfMemory(Exception):
    """The results that wait for the code wouldn't fit its memory."""


class BoundedText:
    """Keeps `limit` bytes of a text, a fifth of them from its end, and counts the rest."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start, self._end = bytearray(), bytearray()
        self._end_bytes = max(0, limit - len(_GAP)) // 5
        self._seen = 0

    def add(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        self._start += data[: self._limit - len(self._start)]
        self._end += data
        del self._end[: max(0, len(self._end) - self._end_bytes)]
        self._seen += len(data)

    @property
    def text(self) -> str:
        kept = self._start
        if self._seen > self._limit and self._end:
            kept = kept[: self._limit - len(_GAP) - len(self._end)] + _GAP + self._end
        return kept.decode(errors="ignore")  # A cut may split a character.

    @property
    def dropped(self) -> int:
        return self._seen - len(self.text.encode())


class Block:
    """A running block's output, and the time that it has used."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.output = BoundedText(limits.output_bytes)
        self.value = BoundedText(limits.output_bytes)
        self._seconds_left = limits.seconds
        self._binding_seconds = 0.0

    @asynccontextmanager
    async def charged(self) -> AsyncIterator[None]:
        """Counts the time that is spent inside against the block's limit. No other time counts."""
        resumed = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                yield
        except TimeoutError:
            raise OutOfTime from None
        self._seconds_left -= time.monotonic() - resumed
        if self._seconds_left < 0:  # A worker that sends without pause never lets the timeout fire.
            raise OutOfTime

    @contextmanager
    def in_bindings(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._binding_seconds += time.monotonic() - started

    def finished(
        self, status: Status, error: str | None = None, *, lost: bool = False, refused_import: bool = False
    ) -> BlockResult:
        if error and len(error) > _ERROR_CHARS:
            error = f"{error[:_ERROR_CHARS]}... (the rest of this error was cut)"
        return BlockResult(
            status=status,
            output=self.output.text,
            value=self.value.text or None,
            error=error.encode(errors="backslashreplace").decode() if error else None,
            dropped_bytes=self.output.dropped + self.value.dropped,
            variables_lost=lost,
            refused_import=refused_import,
            binding_seconds=self._binding_seconds,
        )

    def killed(self, status: Status, error: str) -> BlockResult:
        return self.finished(status, error, lost=True)

    def stopped(self, stop: StopBlock) -> BlockResult:
        return self.finished("stopped", str(stop) or "The code was stopped.")

    def out_of_time(self) -> BlockResult:
        return self.killed(
            "timeout", f"The code ran for more than {self._limits.seconds:g} s and was stopped."
        )

    def out_of_memory(self) -> BlockResult:
        return self.killed(
            "memory", f"The code needed more than {self._limits.memory_mb} MB and was stopped."
        )


def checked_bindings(bindings: Mapping[str, Binding]) -> dict[str, Binding]:
    """Check the bindings and copy them, so that what code may call can't change during a session."""
    for name in bindings:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise SandboxError(f"The binding {name!r} needs a name that Python code can call.")
    return dict(bindings)


def awaited_names(bindings: Mapping[str, Binding]) -> list[str]:
    return [name for name, binding in bindings.items() if isinstance(binding, Awaited)]


def docstrings(bindings: Mapping[str, Binding], code: str) -> dict[str, str]:
    """The bindings' docstrings if this code may read one. Sending them always would slow every session."""
    if "__doc__" not in code:
        return {}
    functions = {name: one.binding if isinstance(one, Awaited) else one for name, one in bindings.items()}
    return {name: one.__doc__ for name, one in functions.items() if inspect.isroutine(one) and one.__doc__}


@dataclass(frozen=True)
class PreparedCall:
    name: str
    binding: Binding
    args: list[object]
    kwargs: dict[str, object]
    size: int
    limits: Limits

    async def run(self) -> str:
        """The binding's result, as JSON text."""
        value, limit = await self.binding(*self.args, **self.kwargs), self.limits.message_bytes
        if isinstance(value, JsonText):
            if value.text.isascii() and len(value.text) <= limit:
                return value.text
            value = json.loads(value.text)  # The size limit applies to compact JSON, so encode it again.
        result = json.dumps(value, separators=(",", ":"))
        if len(result) > limit:
            raise CallError(too_large(f"The result of {self.name}()", len(result), limit))
        return result


def prepare_call(
    bindings: Mapping[str, Binding], name: str, args: object, kwargs: object, limits: Limits
) -> PreparedCall:
    """A checked call: the only way from a sandbox to the host, whether or not the code awaits it."""
    if name not in bindings:
        raise UnboundName(f"{name[:80]!r} is not a function that this code may call.")
    try:
        positional, named = to_json(args), to_json(kwargs)
    except NotJson as problem:
        raise CallError(f"{name}(): {problem}.") from None
    assert isinstance(positional, list) and isinstance(named, dict)
    if (size := len(json.dumps([positional, named], separators=(",", ":")))) > limits.message_bytes:
        raise CallError(too_large(f"The arguments of {name}()", size, limits.message_bytes))
    return PreparedCall(name, bindings[name], positional, named, size, limits)


@dataclass(frozen=True)
class Settled:
    number: int
    result: str | CallError
    """JSON text, or the failure that the code is to see."""


class Overlap:
    """A block's awaited calls. Leaving waits for those that have begun, so no write is cut in half."""

    def __init__(self, bindings: Mapping[str, Binding], limits: Limits, block: Block) -> None:
        self._bindings, self._limits, self._block = bindings, limits, block
        self._running: dict[asyncio.Task[Settled], int] = {}
        """The calls in the order in which they began, with the size of their arguments."""
        self._settled: asyncio.Queue[Settled] = asyncio.Queue()
        self._held_bytes = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._running:
            return
        is_cancelled = kind is not None and not issubclass(kind, Exception)
        for task in self._running if is_cancelled else ():
            task.cancel()
        with self._block.in_bindings():
            ends = await asyncio.gather(*self._running, return_exceptions=True)
        for end in () if is_cancelled else ends:
            # A binding's own fault matters more than whatever else ended the block.
            if isinstance(end, Exception) and not isinstance(end, StopBlock):
                raise end
        if kind is None:
            self._collect()

    @property
    def is_busy(self) -> bool:
        return bool(self._running) or not self._settled.empty()

    async def start(self, number: int, name: str, args: object, kwargs: object) -> None:
        """Starts a call. It returns once the binding has begun, so calls begin in the code's order."""
        try:
            call = prepare_call(self._bindings, name, args, kwargs, self._limits)
        except CallError as failure:
            self._hold(Settled(number, failure))
            return
        room = self._limits.message_bytes - call.size
        while len(self._running) >= MOST_AT_ONCE or sum(self._running.values()) > room:
            await self._wait(None)

        async def settle() -> Settled:
            try:
                return Settled(number, await call.run())
            except CallError as failure:
                return Settled(number, failure)

        self._running[asyncio.create_task(settle())] = call.size
        with self._block.in_bindings():
            await asyncio.sleep(0)
        self._collect()

    async def next_settled(self, seconds: float | None) -> Settled | None:
        """The next call to end, or None if none does within that time."""
        if self._settled.empty():
            await self._wait(seconds)
        if self._settled.empty():
            return None
        settled = self._settled.get_nowait()
        self._held_bytes -= _size(settled)
        return settled

    async def _wait(self, seconds: float | None) -> None:
        with self._block.in_bindings():
            await asyncio.wait(self._running, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        self._collect()

    def _collect(self) -> None:
        """Holds the results of the calls that have ended. Raises a binding's fault, but no `CallError`."""
        for task in [task for task in self._running if task.done()]:
            del self._running[task]
            self._hold(task.result())

    def _hold(self, settled: Settled) -> None:
        self._settled.put_nowait(settled)
        self._held_bytes += _size(settled)
        if self._held_bytes > self._limits.memory_mb * 2**20:
            raise OutOfMemory


def _size(settled: Settled) -> int:
    return len(str(settled.result)) + _BYTES_A_RESULT
