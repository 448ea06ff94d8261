"""smolagents' local executor, in this process and so with no isolation."""

import asyncio

import blocks
from smolagents import LocalPythonExecutor


async def run():
    executor = LocalPythonExecutor([])
    executor.send_tools({"list_orders": blocks.list_orders})
    return executor(blocks.CODE).output


asyncio.run(blocks.hand_in_time(run))
