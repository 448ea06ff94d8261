"""Run a blocking agent in a thread, while the episode's own task does all that the agent asks for.

So an outage, a limit, a timeout or Ctrl-C is raised in the episode, where the agent can't catch it and retry.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
_OVER = object()


class _Abandoned(BaseException):
    """Unwinds the agent's thread. It is no Exception, which the library would catch."""


class Bridge:
    """For one run of one agent, which asks for one thing at a time."""

    def __init__(self) -> None:
        self._asked: asyncio.Queue[Callable[[], Awaitable[Any]] | None] = asyncio.Queue()
        self._answers: SimpleQueue[object] = SimpleQueue()

    async def serve(self, agent: Callable[[], Value]) -> Value:
        """Run the agent, and do what it asks for. Its thread has ended by the time this returns or raises."""
        self._loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1, thread_name_prefix="smolagents") as thread:
            try:
                running = thread.submit(agent)
                running.add_done_callback(lambda _: self._post(None))
                while work := await self._asked.get():
                    self._answers.put(await work())
                return running.result()
            finally:
                self._answers.put(_OVER)

    def ask(self, work: Callable[[], Awaitable[Value]]) -> Value:
        """Called in the agent's thread: have the episode do `work`, and wait for its result."""
        self._post(work)
        answer = self._answers.get()
        if answer is _OVER:
            self._answers.put(_OVER)  # Put back, so that the reply's other calls don't wait for ever.
            raise _Abandoned
        return cast(Value, answer)

    def _post(self, work: Callable[[], Awaitable[Any]] | None) -> None:
        self._loop.call_soon_threadsafe(self._asked.put_nowait, work)
