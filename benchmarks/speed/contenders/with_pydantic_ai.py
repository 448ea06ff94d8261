"""One pydantic-ai Agent for all episodes, with no instrumentation."""

import asyncio

import shop
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

URL, EPISODES, AT_ONCE = shop.job()
MODEL = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=URL, api_key="unused"))
AGENT = Agent(MODEL, instructions=shop.INSTRUCTIONS, tools=shop.TOOLS)


async def main():
    turn = asyncio.Semaphore(AT_ONCE)

    async def episode(case):
        async with turn:
            return (await AGENT.run(shop.question(case))).output

    return await asyncio.gather(*map(episode, range(EPISODES)))


shop.hand_in(asyncio.run(main()))
