"""The default sandbox, whose calls pass the gate: checked, and hashed for the log."""

import asyncio
from types import SimpleNamespace

import blocks

from codemode_harness.runtime.calling.block_runner import bindings
from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_sandbox import create_sandbox
from codemode_tasks.tables.tools import BuiltinToolset


async def main():
    toolset = BuiltinToolset(
        [blocks.list_orders], lambda seed: SimpleNamespace(list_orders=blocks.list_orders)
    )
    rules = Rules(catalog=build_catalog(toolset.tools))

    async def run():
        async with toolset.session("") as tools, sandbox.session(bindings(Gate(rules, tools))) as session:
            return (await session.run(blocks.CODE)).value

    async with create_sandbox() as sandbox:
        await blocks.hand_in_time(run)


asyncio.run(main())
