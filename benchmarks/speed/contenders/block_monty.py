"""Monty by itself, with no gate, and a pool that reuses its process."""

import asyncio

import blocks
from pydantic_monty import Monty


async def run():
    with pool.checkout() as session:
        return session.feed_run(blocks.CODE, external_lookup={"list_orders": blocks.list_orders})


with Monty() as pool:
    asyncio.run(blocks.hand_in_time(run))
