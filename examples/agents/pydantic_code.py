"""An agent on pydantic-ai, with that framework's own code mode over the tools."""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai_harness import CodeMode

agent = Agent(
    "openai-chat:harness",
    instructions="Answer with the help of the tools.",
    toolsets=[MCPToolset(os.environ["HARNESS_MCP_URL"])],
    capabilities=[CodeMode()],
)
result = agent.run_sync(sys.stdin.read())
print(result.output, flush=True)
usage = result.usage
print("counted", usage.requests, usage.input_tokens, usage.output_tokens, file=sys.stderr, flush=True)
# On a busy machine, a thread of the framework's sandbox can abort Python's own shutdown, so skip that.
os._exit(0)
