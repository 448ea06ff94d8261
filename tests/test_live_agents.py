"""The agents of examples/agents, on their real frameworks. Each also counts for itself, and must agree."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal

from codemode_harness.log.storage import read_run
from codemode_harness.models.local.engine import gguf_path, start_engine
from environments import install, shell
from harness.models.support import TINY
from scripted_server import ScriptedServer, openai_reply

pytestmark = pytest.mark.live

EXAMPLES = Path(__file__).parents[1] / "examples/agents"
TOOLS = 'def amounts() -> list[int]:\n    """List the amounts."""\n    return [4, 7, 9]\n'
QUESTION = "What is the total of the amounts?"
AGAIN = "Are you sure?\u2028Check the café's again."
CALLS = {
    "amounts": {},
    "run_python": {"code": "print(sum(amounts()))"},
    "run_code": {"code": "found = await amounts()\nprint(sum(found))"},
    "code_mode": {"js": "return await tools.amounts({});"},
}


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    python = install(folder / "environment", "-r", EXAMPLES / "requirements.txt") / "python"
    shutil.copytree(EXAMPLES / "ai_sdk", folder / "ai_sdk", ignore=shutil.ignore_patterns("node_modules"))
    shell("npm", "install", "--engine-strict", cwd=folder / "ai_sdk")
    return {
        "sdk": f"{python} {EXAMPLES}/openai_agents.py",
        "claude": f"{python} {EXAMPLES}/anthropic_sdk.py",
        "pydantic": f"{python} {EXAMPLES}/pydantic_code.py",
        "vercel": f"node {folder}/ai_sdk/agent.mjs",
    }


@pytest.fixture
def episode(harness, commands):
    """Runs one mode on one task, and checks our counts against the framework's."""

    def episode(mode, *flags, turns=None, beside=(), tools=TOOLS, **keys):
        Path("tools.py").write_text(tools)
        task = ({"turns": turns} if turns else {"question": QUESTION}) | {"answer": 20}
        Path("suite.yaml").write_text(
            json.dumps({"tools": {"python": "tools.py"}, "reads": "all", "tasks": [task]} | keys)
        )
        name = mode.removesuffix("-code")
        agent = f"{name}=sh -c {shlex.quote(commands[name] + ' 2>errors')}"
        modes = ",".join([*beside, mode])
        status, out, errors = harness(
            "compare", "suite.yaml", "--agent", agent, "--modes", modes, "-o", "run", "--json", *flags
        )
        assert status == 0, errors + Path("errors").read_text()
        arm = json.loads(out)["modes"][mode]
        ours = [str(round(arm[key])) for key in ("round_trips", "input_tokens", "output_tokens")]
        assert Path("errors").read_text().splitlines()[-1].split() == ["counted", *ours]
        episodes = {one.arm: one for one in read_run(Path("run")).episodes}
        assert episodes.keys() == {*beside, mode} and not json.loads(out)["excluded"]
        return episodes[mode]

    return episode


def adding_up(body):
    offered = {tool["function"]["name"] for tool in body.get("tools", ())} & CALLS.keys()
    last, tokens = body["messages"][-1], (len(json.dumps(body)) // 4, len(body["messages"]))
    if not offered:
        return openai_reply("OK")
    if last["role"] != "tool":
        (name,) = offered
        return openai_reply(None, [(name, CALLS[name])], tokens=tokens)
    has_data = "20" in last["content"] or "[4,7,9]" in "".join(last["content"].split())
    return openai_reply("ANSWER: 20" if has_data else f"ANSWER: {last['content']}", tokens=tokens)


def test_an_example_agent_solves_a_task_through_the_meter_and_the_gate(episode):
    """The other agents get single questions in the tests below."""
    with ScriptedServer(adding_up) as server:
        done = episode("vercel", "-m", "openai/scripted", "--base-url", server.base_url("openai"))
    assert done.outcome == "correct", done.transcript[-2:]
    assert [call.name for message in done.transcript for call in message.calls] == ["code_mode"]
    assert [(call.tool, call.decision) for call in done.calls] == [("amounts", "ok")]


@pytest.mark.parametrize(
    ("mode", "tool"),
    [("sdk-code", "run_python"), ("claude", "amounts"), ("pydantic", "run_code"), ("vercel", "code_mode")],
)
def test_an_example_agent_holds_a_conversation(episode, mode, tool):
    with ScriptedServer(adding_up) as server:
        flags = ["-m", "openai/scripted", "--base-url", server.base_url("openai")]
        done = episode(mode, *flags, turns=[QUESTION, AGAIN])
    assert (done.outcome, done.replies) == ("correct", ("ANSWER: 20", "ANSWER: 20"))
    turn = ["question", "reply", "result", "reply"]
    assert [message.cause for message in done.transcript] == ["instructions", *turn, *turn]
    assert [call.name for message in done.transcript for call in message.calls] == [tool, tool]
    sent = server.bodies[-1]["messages"]
    assert len(sent) == 8 and sent[5]["content"] == AGAIN
    assert [call.reply for call in done.calls] == [1, 3] and not done.crashed_after_answer


TICKETS = '''
from typing import TypedDict

class Ticket(TypedDict):
    id: int

def list_tickets() -> list[Ticket]:
    """List the tickets."""
    return [{"id": 4}, {"id": 16}]

def close(id: int) -> Ticket:
    """Close a ticket."""
    return {"id": id}
'''


def test_an_agents_own_code_gets_the_types_that_it_was_told_and_its_model_a_dry_runs_note(episode):
    code = "rows = await list_tickets()\nprint(sum(row['id'] for row in rows), (await close(id=1))['id'])"

    def closing(body):
        is_first = "run_code" in str(body.get("tools")) and body["messages"][-1]["role"] != "tool"
        return openai_reply(None, [("run_code", {"code": code})]) if is_first else openai_reply("ANSWER: 20")

    with ScriptedServer(closing) as server:
        flags = ["-m", "openai/scripted", "--base-url", server.base_url("openai")]
        writes = {"tools": ["close"], "policy": "dry-run"}
        episode("pydantic", *flags, tools=TICKETS, allow=["list_tickets", "close"], writes=writes)
    last = server.bodies[-1]
    assert "-> list[Ticket]" in last["tools"][0]["function"]["description"]
    assert "20 1" in last["messages"][-1]["content"] and "Dry run: close" in last["messages"][-1]["content"]


@pytest.fixture(scope="module")
def engine():
    """llama.cpp's server on the smallest model."""
    with start_blocking_portal() as portal:
        path = portal.call(gguf_path, TINY.removeprefix("local/"))
        with portal.wrap_async_context_manager(start_engine(path, 2048)) as started:
            yield started


@pytest.mark.parametrize(("mode", "provider"), [("sdk", "openai-responses"), ("claude", "anthropic")])
def test_an_example_agent_completes_a_comparison_on_llama_cpp(episode, engine, monkeypatch, mode, provider):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, engine.key)
    url = engine.url if provider == "anthropic" else f"{engine.url}/v1"
    done = episode(
        mode, "-m", f"{provider}/tiny", "--base-url", url, "--max-output-tokens", 16, beside=["tools"]
    )
    (request,) = done.requests
    assert (request.passed_through, done.uncarried) == (True, 0)
    assert request.usage.input_tokens > 20 and 0 < request.usage.output_tokens <= 16
    assert done.given == done.transcript[-1].content.strip() != ""
