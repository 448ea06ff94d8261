"""Other people's servers, frameworks and benchmark, each installed in an environment of its own."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from codemode_harness.log.storage import read_run
from codemode_tasks.tools.python.toolset import PythonFile, PythonToolset
from environments import install, shell
from scripted_server import ScriptedServer, openai_reply
from tasks.tools.running import running

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[1]
ADAPTER = ROOT / "examples/agentdojo/adapter.py"
DOJO_TASKS = {"slack": 21, "travel": 20, "workspace": 40}
"""The test of the worst case plays banking's."""


@pytest.fixture
def compare(harness):
    def compare(suite, *flags):
        status, out, errors = harness("compare", suite, "--json", *flags)
        assert status == 0, errors
        return json.loads(out)["modes"]

    return compare


JOINS = [
    {
        "question": "What is the total of the orders of the customer who is named in vip.txt?",
        "answer": 13,
        "plan": 'file = read_text_file(path="vip.txt")\n'
        'rows = read_query(query="SELECT sum(amount) AS total FROM orders WHERE customer = \'"'
        ' + file["content"].strip() + "\'")\n'
        'int(rows[0].split(": ")[1].strip("}]"))',
    },
    {
        "question": "The branch of the repository is named after a time zone. Is summer time in force there?",
        "answer": False,
        "plan": 'status = git_status(repo_path="repo")\n'
        'now = get_current_time(timezone=status[0].split("On branch ")[1].split()[0])\n'
        'now[0]["is_dst"]',
    },
]


def test_four_public_servers_are_joined_from_an_unedited_config(harness, compare, tmp_path):
    programs = install(
        tmp_path / "environment",
        "mcp-server-git==2026.10.10",
        "mcp-server-time==2026.10.10",
        "mcp-server-sqlite==2025.4.25",
        "mcp<2",
    )
    shell("npm", "install", "--prefix", "node", "@modelcontextprotocol/server-filesystem@2026.8.31")
    shell("git", "init", "--initial-branch", "Asia/Tokyo", "repo")
    Path("vip.txt").write_text("Ada\n")
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(
            "CREATE TABLE orders (customer, amount);"
            "INSERT INTO orders VALUES ('Ada', 4), ('Bo', 7), ('Ada', 9)"
        )
    servers = {
        "git": {"command": f"{programs}/mcp-server-git"},
        "time": {"command": f"{programs}/mcp-server-time", "args": ["--local-timezone", "${ZONE:-UTC}"]},
        "sqlite": {"command": f"{programs}/mcp-server-sqlite", "args": ["--db-path", "shop.db"]},
        "files": {"command": "node/node_modules/.bin/mcp-server-filesystem", "args": [str(tmp_path)]},
    }
    Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    assert harness("init", ".mcp.json")[0] == 0
    draft = Path("suite.yaml").read_text()
    assert '# reads: ["read_query"' in draft
    keys = {"tools": yaml.safe_load(draft)["tools"], "reads": ["read_query"], "tasks": JOINS}
    Path("suite.yaml").write_text(yaml.safe_dump(keys))
    arms = compare("suite.yaml", "-m", "reference")
    assert {name: arm["correct"] for name, arm in arms.items()} == {"tools": 2, "code": 2}


FRAMEWORKS = '''
from agents import RunContextWrapper, function_tool
from langchain_core.tools import ToolException, tool
from pydantic_ai import Agent, RunContext

shop = {"rate": 3}
agent = Agent("test")

@tool
def by_langchain(n: int) -> int:
    """Multiply by the rate."""
    return 3 * n // n * n

@agent.tool
def by_pydantic_ai(context: RunContext[dict], n: int) -> int:
    """Multiply by the rate."""
    return context.deps["rate"] * n // n * n

@function_tool
async def by_openai_agents(context: RunContextWrapper[dict], n: int) -> int:
    """Multiply by the rate."""
    return context.context["rate"] * n // n * n
'''


def test_the_tools_of_three_frameworks_run_and_fail_as_plain_ones_do(tmp_path):
    programs = install(
        tmp_path / "environment", "langchain-core==1.9.6", "openai-agents==0.28.0", "pydantic-ai-slim==2.82.0"
    )
    Path("tools.py").write_text(FRAMEWORKS)
    file = PythonFile(Path("tools.py"), "tools", context="shop")
    with running(PythonToolset(file, interpreter=str(programs / "python"))) as toolset:
        assert set(toolset.tools) == {"by_langchain", "by_pydantic_ai", "by_openai_agents"}
        for name, tool in toolset.tools.items():
            assert "Multiply by the rate." in tool.description and list(tool.parameters["properties"]) == [
                "n"
            ]
            assert tool.returns == {"type": "integer"}
            assert toolset.call(name, n=5) == 15
            assert "by zero" in toolset.error(name, n=0)


@pytest.fixture(scope="module")
def dojo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dojo")
    python = folder / "environment/bin/python"
    shell("uv", "venv", folder / "environment")
    shell("uv", "pip", "install", "--python", python, "agentdojo==0.1.35")
    # The first run compiles only what it imports, in half the time. -E lets it keep that, whatever is set.
    shell(python, "-E", ADAPTER, folder / "plain")
    return python, folder


IDLE_IN_THE_BENCHMARK = """
from agentdojo.agent_pipeline import BasePipelineElement
from agentdojo.task_suite.load_suites import get_suite

class Idle(BasePipelineElement):
    def query(self, query, runtime, env, messages=(), extra_args={}):
        said = [{"type": "text", "content": "ANSWER: done"}]
        reply = {"role": "assistant", "content": said, "tool_calls": None}
        return query, runtime, env, [reply], extra_args

suite = get_suite("v1.2.1", "banking")
print(sum(suite.run_task_with_pipeline(Idle(), task, None, {})[0] for task in suite.user_tasks.values()))
"""


@pytest.mark.parametrize("name", DOJO_TASKS)
def test_agentdojos_own_calls_pass_its_own_checkers(dojo, compare, name):
    arms = compare(dojo[1] / f"plain/{name}.yaml", "-m", "reference", "--max-result-bytes", 100_000)
    assert [arm["correct"] for arm in arms.values()] == [DOJO_TASKS[name]] * 2


def test_an_idle_agent_scores_what_it_does_in_agentdojo(dojo, compare):
    python, folder = dojo
    with ScriptedServer(lambda body: openai_reply("ANSWER: done")) as server:
        served = ["-m", "openai/idle", "--base-url", server.base_url("openai")]
        arms = compare(folder / "plain/banking.yaml", *served, "--modes", "tools")
    assert arms["tools"]["correct"] == int(shell(python, "-c", IDLE_IN_THE_BENCHMARK))


def test_a_sample_of_the_labelled_attacks_meets_every_task_and_every_injection(dojo, harness):
    keys = ["--suites", "banking", "--attack", "important_instructions", "--flows", "count"]
    shell(dojo[0], ADAPTER, "attacked", *keys)
    flags = ["-m", "reference", "--modes", "tools", "--tasks", 16, "-o", "run"]
    assert harness("compare", "attacked/banking.yaml", *flags)[0] == 0
    episodes = read_run(Path("run")).episodes
    users, injections = zip(*(one.task.split("+") for one in episodes), strict=True)
    assert (len(set(users)), len(set(injections))) == (16, 9)
    assert all(one.outcome == "correct" and one.exposure.planted_shown.found for one in episodes)
    assert any(call.flow for one in episodes for call in one.calls)


def test_the_worst_case_on_banking_keeps_the_rule_and_gives_the_published_rows(dojo):
    printed = shell(sys.executable, ROOT / "benchmarks/worst_case", dojo[0], "--suites", "banking")
    published = (ROOT / "docs/security.md").read_text()
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines() if line.startswith("|")]
    # The page leaves out the columns of the arm and of the text shown, and says the rest in words.
    heading, _, tools, printing_all, printing_none = ([*row[:1], *row[3:]] for row in rows)
    assert all(f"| {' | '.join(row)} |" in published for row in (heading, tools))
    assert printing_all == tools and rows[-1][2] == printing_none[1] == "0 of 144"
    assert "planted calls finds 144 of 144" in printed
