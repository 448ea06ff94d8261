"""Work that an error elsewhere cuts short."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

_Value = TypeVar("_Value")


async def unless(error: asyncio.Future[Exception], work: Coroutine[Any, Any, _Value]) -> _Value:
    """What the work gives. If the error comes first, the work is cancelled and that is raised."""
    running = asyncio.create_task(work)
    either: list[asyncio.Future[Any]] = [running, error]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
    if running.cancelled():
        raise error.result()
    return running.result()
