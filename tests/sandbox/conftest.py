import asyncio
import sys
from contextlib import AsyncExitStack

import pytest

from codemode_sandbox import SANDBOX_NAMES, Limits, create_sandbox

ROOMY = Limits(seconds=60, memory_mb=64, output_bytes=10_000, message_bytes=200_000)


class Bench:
    """One event loop for all tests, so that each sandbox starts once."""

    def __init__(self, runner):
        self.wait = runner.run
        self.open = AsyncExitStack()
        self._started = {}

    def sandbox(self, name, limits=ROOMY):
        if name in ("restricted", "smolagents") and sys.platform != "linux":
            pytest.skip("needs Linux")
        if (name, limits) not in self._started:
            entering = self.open.enter_async_context(create_sandbox(name, limits))
            self._started[name, limits] = self.wait(entering)
        return self._started[name, limits]

    def blocks(self, name, *codes, bindings=None, limits=ROOMY):
        sandbox = self.sandbox(name, limits)

        async def run_all():
            async with sandbox.session(bindings or {}) as session:
                return [await session.run(code) for code in codes]

        return self.wait(run_all())


@pytest.fixture(scope="session")
def bench():
    with asyncio.Runner() as runner:
        bench = Bench(runner)
        yield bench
        runner.run(bench.open.aclose())


MARKS = {"docker": pytest.mark.live, "monty": pytest.mark.slow, "smolagents": pytest.mark.slow}


@pytest.fixture(params=[pytest.param(name, marks=MARKS.get(name, ())) for name in SANDBOX_NAMES])
def name(request):
    return request.param
