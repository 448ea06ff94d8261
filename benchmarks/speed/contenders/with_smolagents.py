"""smolagents' ToolCallingAgent, silent. An agent holds one run at a time, so each thread reuses its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import shop
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

URL, EPISODES, AT_ONCE = shop.job()
MODEL = OpenAIModel("scripted", api_base=URL, api_key="unused")
TOOLS = [tool(function) for function in shop.TOOLS]
THREAD = threading.local()


def episode(case):
    if not hasattr(THREAD, "agent"):
        THREAD.agent = ToolCallingAgent(
            TOOLS, MODEL, instructions=shop.INSTRUCTIONS, verbosity_level=LogLevel.OFF
        )
    return THREAD.agent.run(shop.question(case))


with ThreadPoolExecutor(AT_ONCE) as threads:
    shop.hand_in(list(threads.map(episode, range(EPISODES))))
