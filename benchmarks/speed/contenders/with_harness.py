"""What `harness compare -m openai/NAME` runs: the gate, the sandbox, scoring, the log and the progress lines.

With `file` or `mcp`, the tools run as a user's do: in a child process, under `parallel: true`. With `here`,
they run in this process, as the peers' and our built-in ones do.
"""

import asyncio
import json
import sys
import tempfile
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import shop

from codemode_harness.log.storage import read_run
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.run.runner import Runner
from codemode_harness.run.settings import Settings
from codemode_tasks.tables.tools import BuiltinToolset

URL, EPISODES, AT_ONCE = shop.job()
MODE, TOOLS_IN = sys.argv[4:]
TOOLS_FILE = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import shop
for _tool in shop.TOOLS:
    _tool.__module__ = __name__
    globals()[_tool.__name__] = _tool
"""


async def run(folder):
    tasks = [{"question": shop.question(case), "answer": shop.answer(case)} for case in range(EPISODES)]
    (folder / "tools.py").write_text(TOOLS_FILE)
    server = {"mcp": {"command": ["python", str(Path(__file__).with_name("shop_server.py"))]}}
    source = server if TOOLS_IN == "mcp" else {"python": "tools.py"}
    keys = {"tools": source, "reads": "all", "parallel": True, "tasks": tasks}
    (folder / "suite.yaml").write_text(json.dumps(keys))
    given = {"model": "openai/scripted", "base_url": URL, "modes": MODE, "jobs": AT_ONCE}
    settings = Settings.parse(given | {"suite": str(folder / "suite.yaml")})
    suite = settings.load_suite()
    if TOOLS_IN == "here":
        functions = SimpleNamespace(**{tool.__name__: tool for tool in shop.TOOLS})
        suite = replace(suite, toolset=BuiltinToolset(shop.TOOLS, lambda seed: functions))
    with ProgressDisplay() as progress:
        async with AsyncExitStack() as stack:
            logged = read_run(await Runner(settings, progress, stack).run(suite, folder / "run"))
    scored = {episode.task: episode.answer for episode in logged.episodes if episode.outcome == "correct"}
    return [scored.get(task.id) for task in suite.tasks]


with tempfile.TemporaryDirectory() as temporary:
    shop.hand_in(asyncio.run(run(Path(temporary))))
