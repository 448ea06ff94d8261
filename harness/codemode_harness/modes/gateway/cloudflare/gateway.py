"""Cloudflare's Code Mode as a gateway, which holds each block to our limits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any

import psutil

from codemode_harness.modes.gateway.cloudflare.install import VERSIONS, installed
from codemode_harness.modes.gateway.cloudflare.workerd import Workerd, WorkerdEnded, running
from codemode_harness.modes.gateway.protocol import Answer
from codemode_harness.records import Fees, Product, ToolDefinition
from codemode_sandbox import Limits

_WATCH_SECONDS = 0.02
_SPARE_MB = 256
"""Room for the worker that fetches the tools' results, which is in the same process as the code."""


class Cloudflare:
    def __init__(self) -> None:
        """Install it, unless it is in the user's cache. Raises `RunError`."""
        self.install = installed()

    @asynccontextmanager
    async def start(self, tools_url: str, limits: Limits) -> AsyncIterator["CloudflareSession"]:
        start_workerd = partial(running, self.install, tools_url, limits)
        async with aclosing(CloudflareSession(start_workerd, limits)) as session:
            await session.open()
            yield session


class CloudflareSession:
    """Runs one block at a time. Blocks share no state, so a process that is killed is simply replaced."""

    product = Product(
        name="Cloudflare Code Mode",
        version=f"{VERSIONS['@cloudflare/codemode']} on workerd {VERSIONS['workerd']}",
        needs="a Cloudflare Worker with a Worker Loader binding, on the Workers Paid plan",
        uncounted="Cloudflare's Dynamic Workers, requests and CPU time",
        # A new Dynamic Worker is $0.002, a million requests $0.30, and a million milliseconds of CPU $0.02.
        fees=Fees(block=0.002 + 0.30 / 1e6, call=0.30 / 1e6, second=0.02 / 1e3),
    )
    instructions = ""
    definitions: Sequence[ToolDefinition] = ()
    layers: tuple[str, ...] = ()
    """What confines the code, in a few words each."""

    def __init__(self, start: Callable[[], AbstractAsyncContextManager[Workerd]], limits: Limits) -> None:
        self._start, self._limits = start, limits
        self._stack, self._one_at_a_time = AsyncExitStack(), asyncio.Lock()
        self.workerd: Workerd | None = None

    async def open(self) -> None:
        workerd = await self._running()
        self.layers = workerd.layers
        self.definitions = tuple(
            ToolDefinition(name=tool["name"], description=tool["description"], parameters=tool["inputSchema"])
            for tool in (await workerd.request("tools/list", {}))["tools"]
        )

    async def aclose(self) -> None:
        self.workerd = None
        await self._stack.aclose()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        async with self._one_at_a_time:
            workerd, answer = await self._running(), None
            try:
                answer = await self._watched(workerd, {"name": name, "arguments": dict(arguments)})
            except (WorkerdEnded, psutil.NoSuchProcess):
                answer = Answer("Error: The code crashed its worker.", True, "crashed")
            finally:
                if answer is None or answer.status in ("timeout", "memory", "crashed"):
                    await self.aclose()
            return answer

    async def _running(self) -> Workerd:
        if self.workerd is None or not self.workerd.is_alive:
            await self.aclose()
            self.workerd = await self._stack.enter_async_context(self._start())
        return self.workerd

    async def _watched(self, workerd: Workerd, call: Mapping[str, Any]) -> Answer:
        """The block's answer. A busy loop freezes workerd's own clock, so it is also watched from here."""
        limits, process = self._limits, workerd.process
        out_of_time = f"Error: The code ran for more than {limits.seconds:g} s and was stopped."
        most_seconds = sum(process.cpu_times()[:2]) + limits.seconds
        # workerd checks an isolate's memory only now and then, and keeps its garbage until it does.
        most_bytes = workerd.bytes_at_start + (2 * limits.memory_mb + _SPARE_MB) * 2**20
        process.resume()
        request = asyncio.create_task(workerd.request("tools/call", call))
        frozen = asyncio.create_task(workerd.frozen_for(limits.seconds))  # A busy machine gives it less CPU.
        try:
            while not (await asyncio.wait([request], timeout=_WATCH_SECONDS))[0]:
                if sum(process.cpu_times()[:2]) > most_seconds or frozen.done():
                    return Answer(out_of_time, True, "timeout")
                if process.memory_info().rss > most_bytes:
                    return Answer("Error: Worker has exceeded memory limit.", True, "memory")
        finally:
            request.cancel()
            frozen.cancel()
            await asyncio.gather(request, frozen, return_exceptions=True)
        result = request.result()
        with suppress(psutil.NoSuchProcess):
            process.suspend()  # Code can leave work behind, which nothing would watch between blocks.
        status, dropped = result["_meta"]["status"], result["_meta"]["dropped"]
        text = out_of_time if status == "timeout" else result["content"][0]["text"]
        return Answer(text, result["isError"], status, dropped_bytes=dropped)
