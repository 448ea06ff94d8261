"""Thirty reading calls of 200 ms in one reply or one block. It prints how long the episode took, in ms."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from codemode_harness.log.storage import read_run
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.run.runner import run
from codemode_harness.run.settings import Settings

MODE, TOOLS_IN, *SERIAL = sys.argv[1:]
TOOLS = """
import asyncio

async def slow(n: int) -> int:
    await asyncio.sleep(0.2)
    return n

if __name__ == "__main__":
    from mcp.server import MCPServer

    server = MCPServer("slow")
    server.add_tool(slow)
    server.run()
"""
SOURCES = {"file": {"python": "tools.py"}, "mcp": {"mcp": {"command": ["python", "tools.py"]}}}
TASK = {"question": "Add them up.", "answer": 435, "plan": "got = [slow(n=n) for n in range(30)]\nsum(got)"}

with tempfile.TemporaryDirectory() as temporary, ProgressDisplay() as progress:
    folder = Path(temporary)
    keys = {"tools": SOURCES[TOOLS_IN], "reads": ["slow"], "parallel": not SERIAL, "tasks": [TASK]}
    (folder / "tools.py").write_text(TOOLS)
    (folder / "suite.yaml").write_text(json.dumps(keys))
    given = {"suite": temporary, "model": "reference", "modes": MODE, "async_tools": True, "repeats": 3}
    episodes = read_run(asyncio.run(run(Settings.parse(given | {"out": folder / "run"}), progress))).episodes
if any(episode.outcome != "correct" or len(episode.calls) != 30 for episode in episodes):
    sys.exit("An episode went wrong.")
print(1000 * median(episode.seconds for episode in episodes))
