"""Work that an error elsewhere cuts short."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

_Value = TypeVar("_Value")


async def raced(
    errors: Sequence[asyncio.Future[Exception]], work: Coroutine[Any, Any, _Value]
) -> asyncio.Task[_Value]:
    """The work's task, once it has ended. If an error comes first, it is cancelled."""
    running = asyncio.create_task(work)
    either: list[asyncio.Future[Any]] = [running, *errors]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
    return running


async def unless(errors: Sequence[asyncio.Future[Exception]], work: Coroutine[Any, Any, _Value]) -> _Value:
    """What the work gives. If an error comes first, the work is cancelled and that is raised."""
    running = await raced(errors, work)
    if running.cancelled():
        raise next(error.result() for error in errors if error.done())
    return running.result()
