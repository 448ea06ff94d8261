"""An agent on the OpenAI Agents SDK, which speaks Responses. It runs as `NAME` and as `NAME-code`."""

import asyncio
import json
import os
import sys

from agents import Agent, Runner, SQLiteSession, Usage, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

set_tracing_disabled(True)


async def main() -> None:
    address = {"url": os.environ["HARNESS_MCP_URL"], "timeout": 600}
    session, usage = SQLiteSession("conversation"), Usage()  # The session is in memory.
    async with MCPServerStreamableHttp(address, client_session_timeout_seconds=600) as tools:
        # Without a name, the SDK would send the settings of its own default model.
        agent = Agent(
            name="clerk",
            model="harness",
            instructions="Answer with the help of the tools.",
            mcp_servers=[tools],
        )

        async def answer(said: str) -> str:
            result = await Runner.run(agent, said, session=session, max_turns=100)
            usage.add(result.context_wrapper.usage)
            return str(result.final_output)

        if os.environ.get("HARNESS_CONVERSATION"):
            while line := await asyncio.to_thread(sys.stdin.readline):
                print(json.dumps(await answer(json.loads(line))), flush=True)
        else:
            print(await answer(sys.stdin.read()))
        print("counted", usage.requests, usage.input_tokens, usage.output_tokens, file=sys.stderr)


asyncio.run(main())
