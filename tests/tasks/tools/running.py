"""Drive a toolset from plain tests, on a loop that outlives each of them."""

import asyncio
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from codemode_tasks.errors import SuiteError, ToolError
from processes import alive

FIXTURES = Path(__file__).parent / "fixtures"
PATIENCE = 60


class Running:
    def __init__(self, toolset, runner):
        self.toolset, self.run = toolset, runner.run
        self.tools = {tool.name: tool for tool in toolset.tools}

    def call(self, name, /, **arguments):
        async def episode():
            async with self.toolset.session("seed") as session:
                return await asyncio.wait_for(session.call(name, arguments), PATIENCE)

        return self.run(episode())

    def error(self, name, /, **arguments):
        with pytest.raises(ToolError) as caught:
            self.call(name, **arguments)
        return str(caught.value)


@contextmanager
def running(toolset):
    with asyncio.Runner() as runner:
        runner.run(toolset.__aenter__())
        try:
            yield Running(toolset, runner)
        finally:
            runner.run(toolset.__aexit__(None, None, None))


def refusal(toolset):
    with pytest.raises(SuiteError) as caught, running(toolset):
        pass
    message = str(caught.value)
    assert len(message.splitlines()) <= 2
    return message


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    return not alive(pid)
