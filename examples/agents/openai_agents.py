"""An agent on the OpenAI Agents SDK. The same file runs as `NAME` and as `NAME-code`."""

import asyncio
import os
import sys

from agents import Agent, Runner, set_default_openai_api, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

set_default_openai_api("chat_completions")
set_tracing_disabled(True)


async def main() -> None:
    address = {"url": os.environ["HARNESS_MCP_URL"], "timeout": 600}
    async with MCPServerStreamableHttp(address, client_session_timeout_seconds=600) as tools:
        agent = Agent(name="clerk", instructions="Answer with the help of the tools.", mcp_servers=[tools])
        result = await Runner.run(agent, sys.stdin.read(), max_turns=100)
    print(result.final_output)
    usage = result.context_wrapper.usage
    print("counted", usage.requests, usage.input_tokens, usage.output_tokens, file=sys.stderr)


asyncio.run(main())
