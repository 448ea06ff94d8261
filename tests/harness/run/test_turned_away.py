"""A remote tool's expired token or rate limit is never the model's miss."""

import json
import sys
from itertools import chain, repeat

import pytest

import plain_agent
from codemode_harness.log.storage import read_run
from fakes import call, say
from tasks.tools.remote import remote_tools

CATCHING = "try:\n    print(total())\nexcept Exception:\n    print('none')"
GATHERING = "import asyncio\nprint(await asyncio.gather(total(), total(), return_exceptions=True))"
AGENT = ["--agent", f"mine={sys.executable} {plain_agent.__file__}", "--modes"]
CODE = ["--modes", "code", "--code-format", "tool"]
WAYS = {
    "tools": (["--modes", "tools"], call("total")),
    "code that catches": (CODE, call("run_python", code=CATCHING)),
    "monty": ([*CODE, "--sandbox", "monty"], call("run_python", code=CATCHING)),
    "gathered": ([*CODE, "--async-tools"], call("run_python", code=GATHERING)),
    "smolagents-tools": (["--modes", "smolagents-tools"], call("total")),
    "smolagents-code": (["--modes", "smolagents-code"], say(f"<code>\n{CATCHING}\n</code>")),
    "agent": ([*AGENT, "mine"], call("total")),
    "agent's code": ([*AGENT, "mine-code"], call("run_python", code=CATCHING)),
}


@pytest.fixture
def remote():
    with remote_tools() as server:
        yield server


def suite_on(remote, tmp_path):
    tasks = [{"question": f"What is total {number}?", "answer": 20} for number in range(2)]
    tools = remote.source("mcp", headers={"Authorization": "Bearer ${SHOP_TOKEN}"})
    (tmp_path / "suite.yaml").write_text(json.dumps({"tools": tools, "tasks": tasks}))
    return ["compare", "suite.yaml", "-m", "ollama/fake", "-o", "run"]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_an_expired_token_stops_the_run_in_every_mode(harness, fake, remote, tmp_path, monkeypatch, way):
    monkeypatch.setenv("SHOP_TOKEN", "old-token-1234")
    flags, reply = WAYS[way]
    fake([reply, say("ANSWER: none")])
    remote.errors = repeat((401, {}))
    status, _, errors = harness(*suite_on(remote, tmp_path), *flags)
    assert status == 1 and "HTTP 401" in errors and "harness resume" in errors
    assert [episode.outcome for episode in read_run(tmp_path / "run").episodes] == ["stopped"]


@pytest.mark.slow
def test_resume_goes_on_with_a_new_token_and_past_a_rate_limit(harness, fake, remote, tmp_path):
    fake([call("total"), say("ANSWER: 20")])
    remote.errors = chain([None], repeat((401, {})))
    command, suite = suite_on(remote, tmp_path), tmp_path / "suite.yaml"
    suite.write_text(suite.read_text().replace("${SHOP_TOKEN}", "old-token-1234"))
    assert harness(*command, "--modes", "tools")[0] == 1
    suite.write_text(suite.read_text().replace("old-token-1234", "new-token-5678"))
    remote.errors = iter([(429, {})])
    status, printed, _ = harness("resume", "run", "--json")
    arm = json.loads(printed)["modes"]["tools"]
    assert (status, arm["correct"], arm["episodes"], remote.ran) == (0, 2, 2, ["total"] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_rate_limits_wait_is_not_the_sandboxs_time(harness, fake, remote, tmp_path, monkeypatch, way):
    monkeypatch.setenv("SHOP_TOKEN", "token-1234")
    flags, reply = WAYS[way]
    fake([reply, say("ANSWER: 20")])
    remote.errors = iter([(429, {"Retry-After": "1"})])
    harness(*suite_on(remote, tmp_path), *flags, "--tasks", "1")
    (episode,) = read_run(tmp_path / "run").episodes
    parts = episode.model_seconds + episode.tool_seconds + episode.sandbox_seconds
    assert "total" in remote.ran and episode.seconds - parts > 0.7
