import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
import yaml

import steady_model
from codemode_harness.log.storage import read_run
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.results.analysis import summarize
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings
from fakes import FakeModel
from scripted_server import ScriptedServer

ORDERS = "id,status,amount\n1,paid,4\n2,open,7\n3,paid,9\n"
TASK = {"question": "What is the total amount?", "answer": 20}


@dataclass
class Done:
    folder: Path
    summary: object
    log: object
    model: FakeModel

    @property
    def episode(self):
        (only,) = self.log.episodes
        return only

    @property
    def arm(self):
        (only,) = self.summary.modes.values()
        return only


@pytest.fixture(autouse=True)
def no_waits_between_retries(monkeypatch):
    monkeypatch.setattr("codemode_harness.models.retries.RETRY_WAITS", (0,) * 10)


@pytest.fixture
def suite(tmp_path):
    """Write a suite: by default, one task on three orders. `python` is the text of a tools file."""

    def write(python=None, rows=ORDERS, **keys):
        (tmp_path / "orders.csv").write_text(rows)
        source = {"tables": {"orders": "orders.csv"}}
        if python:
            (tmp_path / "tools.py").write_text(python)
            source = {"tools": {"python": "tools.py"}, "reads": "all"}
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump({**source, "tasks": [TASK], **keys}))
        return str(tmp_path / "suite.yaml")

    return write


@pytest.fixture
def fake(monkeypatch):
    """Make every model but `reference` follow a script."""

    def install(script):
        opened = []

        @asynccontextmanager
        async def open_model(name, options):
            opened.append(FakeModel(name, script))
            yield opened[-1]

        monkeypatch.setattr("codemode_harness.run.runner.open_model", open_model)
        return opened

    return install


@pytest.fixture
def run(fake, tmp_path):
    numbers = count()

    def run(source, script=None, approve=None, **settings):
        opened = fake(script)
        model = "reference" if script is None else "ollama/fake"
        # A script writes its code in fences, as the embedded models do, and is prompted like them.
        settings = ({"code_format": "fenced", "examples": True} if script else {}) | settings
        given = {"suite": source, "model": model, "out": tmp_path / f"run{next(numbers)}", **settings}
        folder = asyncio.run(runner.run(Settings.parse(given), ProgressDisplay(), approve))
        log = read_run(folder)
        return Done(folder, summarize(log), log, opened[0] if opened else None)

    return run


@pytest.fixture
def served(suite):
    """The flags of a comparison of eight tasks, for the stand-in of steady_model.py on these servers."""
    source = suite(python=steady_model.TOOLS, tasks=steady_model.TASKS)

    def flags(*servers, out="run"):
        urls = [word for server in servers for word in ("--base-url", server.base_url("openai"))]
        return ["compare", source, "-m", "openai/steady", *urls, "-o", out, "--json"]

    return flags


@pytest.fixture
def unbroken(harness, served):
    with ScriptedServer(steady_model.reply) as server:
        summary = json.loads(harness(*served(server, out="unbroken"))[1])
    assert [arm["correct"] for arm in summary["modes"].values()] == [6, 8]
    return summary
