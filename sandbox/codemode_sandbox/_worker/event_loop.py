"""An event loop for asyncio's own tasks and futures that needs no socket, epoll or thread.

All that it can wait for is a timer or a call's result. The host does that waiting, and answers with whichever
comes first. Code can read this loop's attributes, so it holds the host's functions and never the wire itself.
"""

import asyncio
import contextlib
import heapq
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from codemode_sandbox._stopping import Stopped
from codemode_sandbox._wire import LONGEST_WAIT_SECONDS, Message

_NESTED = "The code is already running in an event loop. Write `await main()`, not `asyncio.run(main())`."
_STUCK = "The code awaits something that no task, call or timer is left to bring about."


if TYPE_CHECKING:
    # The stubs call every method abstract, sockets' and processes' too. At run time those just refuse.
    _BareLoop = Any
else:
    _BareLoop = asyncio.AbstractEventLoop


class Loop(_BareLoop):  # type: ignore[misc]
    def __init__(self, wait: Callable[[float], Message]) -> None:
        self._wait = wait
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._order = itertools.count()
        self._replies: dict[int, asyncio.Future[Message]] = {}
        self._is_running = False

    def reply_to(self, number: int) -> asyncio.Future[Message]:
        self._replies[number] = self.create_future()
        return self._replies[number]

    def run(self, main: Awaitable[object], *, debug: object = None) -> object:
        """As `asyncio.run`. If `main` succeeds, tasks that it left behind may first finish their calls."""
        if self._is_running:
            raise RuntimeError(_NESTED)
        future = asyncio.ensure_future(main, loop=self)
        try:
            self._run_while(lambda: not future.done())
            result = future.result()
            self._run_while(self._is_busy)
            return result
        finally:
            self.cancel_tasks()

    def run_until_complete(self, future: Any) -> Any:
        return self.run(future)

    def cancel_tasks(self) -> None:
        """Cancels all tasks. Calls that were sent run to their end, so no reply is left for a later block."""
        while True:
            for task in asyncio.all_tasks(self):
                task.cancel()
            with contextlib.suppress(Stopped):  # A task may meet the stop again as it ends.
                self._run_while(self._is_busy)
                break
        self._timers.clear()

    @property
    def has_work(self) -> bool:
        return bool(self._ready)

    def _is_busy(self) -> bool:
        return bool(self._ready or self._replies)

    def _run_while(self, goes_on: Callable[[], bool]) -> None:
        self._is_running = True
        asyncio._set_running_loop(self)
        try:
            while goes_on():
                self._wait_for_work()
                for _ in range(len(self._ready)):
                    if not (handle := self._ready.popleft()).cancelled():
                        handle._run()
        except Stopped:
            while self._replies:  # The host will answer none of the calls that were sent.
                self._replies.popitem()[1].cancel()
            raise
        finally:
            self._is_running = False
            asyncio._set_running_loop(None)

    def _wait_for_work(self) -> None:
        while self._timers and self._timers[0][2].cancelled():
            heapq.heappop(self._timers)
        if not (self._is_busy() or self._timers):
            raise RuntimeError(_STUCK)
        due = self._timers[0][0] - self.time() if self._timers else LONGEST_WAIT_SECONDS
        seconds = 0.0 if self._ready else max(0.0, min(due, LONGEST_WAIT_SECONDS))
        if not self._replies:
            if seconds:
                time.sleep(seconds)
        elif (reply := self._wait(seconds))["type"] == "stop":
            raise Stopped
        elif reply["type"] != "none_yet":
            waiting = self._replies.pop(reply["number"])
            if not waiting.cancelled():
                waiting.set_result(reply)
        while self._timers and self._timers[0][0] <= self.time():
            self._ready.append(heapq.heappop(self._timers)[2])

    # What asyncio's tasks, futures and locks ask of a loop.

    def time(self) -> float:
        return time.monotonic()

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        """Do nothing, since a cancelled timer is dropped when it is due."""

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        return asyncio.Task(coro, loop=self, **options)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:
        """Run the function in its turn, since there are no threads for `asyncio.to_thread`."""

        async def in_turn() -> Any:
            return func(*args)

        return self.create_task(in_turn())

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if (error := context.get("exception")) and not isinstance(error, Stopped):
            print(f"A task that nothing awaited failed with {type(error).__name__}: {error}")

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return self._is_running

    def is_closed(self) -> bool:
        return False

    def close(self) -> None:
        """Later blocks use it too."""


def make_default(loop: Loop, module: Any) -> None:
    """Have code that asks `module`, its `asyncio`, for a loop get this one."""
    asyncio.set_event_loop(loop)
    module.run, module.new_event_loop = loop.run, lambda: loop
