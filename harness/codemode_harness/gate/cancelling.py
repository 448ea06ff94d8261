"""Work that a cancel must not cut in half."""

import asyncio
from collections.abc import Callable
from typing import Any

import anyio


async def outlast(
    task: asyncio.Future[Any], *, may_cancel: Callable[[], bool] = lambda: False
) -> asyncio.CancelledError | None:
    """Wait until the task has ended. A cancel that came meanwhile is returned, for the caller to raise."""
    caught = None
    while not task.done():
        try:
            # Unshielded, anyio would cancel again at every turn of the loop.
            with anyio.CancelScope(shield=caught is not None):
                await asyncio.wait([task])
        except asyncio.CancelledError as cancel:
            if caught is None and may_cancel():
                task.cancel()
            caught = cancel
    return caught
