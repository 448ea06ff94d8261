"""An agent on pydantic-ai, with that framework's own code mode over the tools."""

import json
import os
import sys

from pydantic_ai import Agent, ModelMessage, RunUsage
from pydantic_ai.mcp import MCPToolset
from pydantic_ai_harness import CodeMode

agent = Agent(
    "openai-chat:harness",
    instructions="Answer with the help of the tools.",
    toolsets=[MCPToolset(os.environ["HARNESS_MCP_URL"])],
    capabilities=[CodeMode()],
)
history: list[ModelMessage] = []
usage = RunUsage()


def answer(said: str) -> str:
    result = agent.run_sync(said, message_history=history)
    history.extend(result.new_messages())
    usage.incr(result.usage)
    return result.output


if os.environ.get("HARNESS_CONVERSATION"):
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
else:
    print(answer(sys.stdin.read()), flush=True)
print("counted", usage.requests, usage.input_tokens, usage.output_tokens, file=sys.stderr, flush=True)
# On a busy machine, a thread of the framework's sandbox can abort Python's own shutdown, so skip that.
os._exit(0)
