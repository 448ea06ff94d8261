"""Both distributions as users install them, run from a folder whose files share names with modules."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters
from openpyxl import Workbook

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "Dockerfile", "harness", "sandbox", "tasks", "slim")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
GROWTH_BY_BYTECODE = 649 / 496  # The whole install, in megabytes, with bytecode and without.
TOOLS = "from tasks import TWO\n\ndef double(n: int) -> int:\n    'Double it.'\n    return TWO * n\n"
MORE_TOOLS = "".join(f"\ndef get_{n}() -> int:\n    'Return {n}.'\n    return {n}\n" for n in range(45))
SUITE = """
tools: {python: tools.py}
reads: all
tasks: [{question: Twice 4, answer: 8, plan: "n = double(n=4)\\nn"}]
"""


def run(*command, cwd=None, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["ANTHROPIC_API_KEY"] = "no-key"
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, input="")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


class Install:
    """A new environment with one distribution, whose sources are gone once it is installed."""

    def __init__(self, folder, form, project):
        source, self.environment, self.work = folder / "source", folder / "venv", folder / "work"
        self.python, self.command = self.environment / "bin/python", self.environment / "bin/harness"
        source.mkdir()
        for name in SOURCES:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
        if form == "wheel":
            run("uv", "build", "--wheel", "--out-dir", folder, source / project)
            (package,) = folder.glob("*.whl")
        else:
            author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
            for words in (["init"], ["add", "."], [*author, "commit", "-m", "x"]):
                run("git", *words, cwd=source)
            package = f"git+{source.as_uri()}" + (f"#subdirectory={project}" if project else "")
        # One has pip and one hasn't, since the command that adds an extra differs.
        run("uv", "venv", "--python", sys.executable, *["--seed"] * (form == "git"), self.environment)
        self._empty_megabytes = self._du()
        # pip writes bytecode, so the slim one's size counts it. The whole one would take a minute over it.
        run("uv", "pip", "install", "--python", self.python, *["--compile-bytecode"] * bool(project), package)
        shutil.rmtree(source)

        (self.work / "sandbox").mkdir(parents=True)
        for name in ("json.py", "sandbox/__init__.py"):
            (self.work / name).write_text("raise SystemExit('the wrong module was imported')")
        for name, text in {"tasks.py": "TWO = 2", "tools.py": TOOLS, "suite.yaml": SUITE}.items():
            (self.work / name).write_text(text)

    def harness(self, *words, status=0):
        return run(self.command, *words, cwd=self.work, status=status)

    @property
    def megabytes(self):
        return self._du() - self._empty_megabytes

    def _du(self):
        return int(run("du", "-sm", self.environment).split()[0])


def named_extra(error):
    assert "Traceback" not in error
    return re.search(r"Add it: .* 'codemode-harness-slim\[(\w+)\]'$", error)[1]


def follow(error):
    """Run the command that an error names, as it is printed."""
    assert named_extra(error)
    run(*shlex.split(error.rpartition("Add it: ")[2]))


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(form, tmp_path):
    whole = Install(tmp_path, form, "")
    assert whole.megabytes * GROWTH_BY_BYTECODE < 700
    for suite in ("shop", "suite.yaml"):
        summary = json.loads(whole.harness("compare", suite, "-m", "reference", "--json"))
        assert (whole.work / summary["run"] / "report.html").is_file()
        for arm in summary["modes"].values():
            assert arm["accuracy"] == 1
            assert "SmolLM2" in arm["server"] and arm["input_tokens"] > 100 * arm["round_trips"]


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_slim_one_runs_code_tool_and_with_its_extra_serves(form, tmp_path):
    slim = Install(tmp_path, form, "slim")
    assert slim.megabytes < 40
    guide = (ROOT / "docs/guides/shipping.md").read_text()
    program, printed = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", guide, re.S).groups()
    assert run(slim.python, "-c", program, cwd=tmp_path) == printed

    follow(slim.harness("serve", "suite.yaml", status=2))
    # The one that pip installed has its bytecode.
    assert slim.megabytes < 145
    assert slim.harness("--version").strip() == VERSION
    (slim.work / "tools.py").write_text(TOOLS + MORE_TOOLS)
    found, result = anyio.run(search_and_run, slim)
    assert "def double(n: int)" in found and result == "Output:\n42"
    assert "def double(n: int)" in slim.harness("check", "suite.yaml")
    assert "def filter_rows(" in slim.harness("check", ROOT / "examples/csv")
    assert json.loads(slim.harness("estimate", ROOT / "examples/mcp/traces.jsonl", "--json"))["conversations"]
    if form == "wheel":
        audit = json.loads(slim.harness("audit", "suite.yaml", "--json"))
        assert audit["passed"] and (slim.work / audit["page"]).is_file()
        names_each_missing_extra(slim)


async def search_and_run(slim):
    server = StdioServerParameters(
        command=str(slim.command), args=["serve", "suite.yaml", "--log", "serve.jsonl"], cwd=slim.work
    )
    async with Client(server) as client:
        found = await client.call_tool("find_tools", {"query": "how to double a number"})
        result = await client.call_tool("run_python", {"code": "double(n=21)"})
    return found.content[0].text, result.content[0].text


def names_each_missing_extra(slim):
    def extra_for(*words):
        return named_extra(slim.harness(*words, status=2))

    (slim.work / "api.yaml").write_text("tools: {openapi: spec.json, url: 'http://127.0.0.1:9'}")
    (slim.work / "book.yaml").write_text("tables: {orders: orders.xlsx}")
    (slim.work / "spec.json").write_text("{}")
    Workbook().save(slim.work / "orders.xlsx")
    assert extra_for("check", "shop") == "shop"
    assert extra_for("serve", "api.yaml") == "openapi"
    assert extra_for("serve", "book.yaml") == "tables"
    for sandbox in ("docker", "monty", "smolagents"):
        assert extra_for("serve", "suite.yaml", "--sandbox", sandbox) == sandbox
    program = "import codemode_harness as h; h.CodeTool([], allow=[], sandbox='monty')"
    assert "slim[monty]" in run(slim.python, "-c", program, cwd=slim.environment, status=1)

    follow(slim.harness("compare", "suite.yaml", status=2))
    summary = json.loads(slim.harness("compare", "suite.yaml", "-m", "reference", "--json"))
    assert [arm["accuracy"] for arm in summary["modes"].values()] == [1, 1]
    assert extra_for("compare", "suite.yaml") == "local"
    hosted = ("-m", "anthropic/claude-sonnet-4-5", "--base-url", "http://127.0.0.1:9")
    assert extra_for("compare", "suite.yaml", *hosted) == "hosted"
    assert (
        extra_for("compare", "suite.yaml", "-m", "reference", "--modes", "smolagents-tools") == "smolagents"
    )
