"""A new interpreter at its quickest: isolated, without `site`, and not confined."""

import asyncio
import subprocess
import sys

import blocks


async def run():
    return subprocess.check_output([sys.executable, "-I", "-S", "-c", f"print({blocks.CODE})"])


asyncio.run(blocks.hand_in_time(run))
