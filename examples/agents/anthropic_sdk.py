"""An agent on Anthropic's SDK, which speaks Messages. It runs as `NAME` and as `NAME-code`."""

import asyncio
import json
import os
import sys

from anthropic import AsyncAnthropic
from anthropic.lib.tools.mcp import async_mcp_tool
from anthropic.types.beta import BetaUsage
from mcp import Client


async def main() -> None:
    usages: list[BetaUsage] = []
    async with Client(os.environ["HARNESS_MCP_URL"]) as tools:
        thread = AsyncAnthropic().beta.messages.thread(
            model="harness",
            max_tokens=4096,
            system="Answer with the help of the tools.",
            tools=[async_mcp_tool(tool, tools.session) for tool in (await tools.list_tools()).tools],
            cache_control={"type": "ephemeral"},
        )

        async def answer(said: str) -> str:
            thread.append({"role": "user", "content": said})
            async for reply in thread.tool_runner():
                usages.append(reply.usage)
            return "".join(block.text for block in reply.content if block.type == "text")

        if os.environ.get("HARNESS_CONVERSATION"):
            while line := await asyncio.to_thread(sys.stdin.readline):
                print(json.dumps(await answer(json.loads(line))), flush=True)
        else:
            print(await answer(sys.stdin.read()))
    # This API's count of input leaves out what was read from the cache or written to it.
    cached = sum(
        (one.cache_read_input_tokens or 0) + (one.cache_creation_input_tokens or 0) for one in usages
    )
    sent, written = sum(one.input_tokens for one in usages), sum(one.output_tokens for one in usages)
    print("counted", len(usages), sent + cached, written, file=sys.stderr)


asyncio.run(main())
