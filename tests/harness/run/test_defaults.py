"""Each arm is sent as it is deployed. Only the embedded models are coached."""

import asyncio
import json
import threading
from pathlib import Path

import pytest

from codemode_harness.features.serve import ServerOptions, open_server
from codemode_harness.log.storage import read_run
from codemode_harness.run.preparation import prepare
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.calling.code_api import BARE_RUN_PYTHON
from fakes import call, say
from scripted_server import ScriptedServer, anthropic_reply

STATE_TOOLS = 'def get() -> int:\n    "Get it."\n    return 1\ndef final() -> int:\n    return 1\n'


def prepared(**given):
    async def look():
        settings = Settings.parse(given)
        async with prepare(settings, settings.load_suite()) as found:
            return found

    return asyncio.run(look())


def is_coached(modes):
    (tools,), (code,) = modes.values()
    is_fenced = not code.definitions and "```python" in code.opening[0].content
    assert (len(tools.opening) > 1) == (len(code.opening) > 1)
    return is_fenced, len(code.opening) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "coached", "limits", "jobs"),
    [
        ({"model": "local/granite"}, (True, True), (12, 200, 16_000), 1),
        ({"model": "reference"}, (False, False), (30, 1000, 100_000), 1),
        ({"model": "anthropic/m"}, (False, False), (30, 1000, 100_000), 8),
        ({"model": "openai/m"}, (False, False), (30, 1000, 100_000), 8),
        ({"model": "openai/m", "base_url": "http://127.0.0.1:1/v1"}, (False, False), (30, 1000, 100_000), 1),
        ({"model": "ollama/m"}, (False, False), (30, 1000, 24_576), 1),
        ({"model": "ollama/m", "context_window": 131_072}, (False, False), (30, 1000, 100_000), 1),
        ({"model": "azure/phi-4"}, (False, False), (30, 1000, 24_576), 8),
        ({"model": "anthropic/m", "examples": True, "jobs": 2}, (False, True), (30, 1000, 100_000), 2),
        (
            {"model": "local/granite", "examples": False, "code_format": "tool"},
            (False, False),
            (12, 200, 16_000),
            1,
        ),
    ],
)
def test_the_table_of_defaults(monkeypatch, given, coached, limits, jobs):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    found = prepared(**given)
    own = found.rules.limits
    assert (is_coached(found.modes), (own.steps, own.calls, own.result_bytes), found.jobs) == (
        coached,
        limits,
        jobs,
    )


def test_in_a_run_of_several_models_each_is_prompted_by_its_own_column():
    found = prepared(model=["anthropic/m", "local/granite"])
    assert [is_coached(found.modes_of(model)) for model in ("anthropic/m", "local/granite")] == [
        (False, False),
        (True, True),
    ]
    assert (found.rules.limits.steps, found.rules.limits.result_bytes, found.jobs) == (30, 16_000, 1)


def test_a_suites_own_examples_are_always_shown(suite):
    example = {"question": "How many?", "plan": "n = count()\nn", "results": {"n": 3}}
    assert is_coached(prepared(suite=suite(examples=[example]), model="anthropic/m").modes) == (False, True)


def many_tools(count):
    return "".join(
        f"def get_{n}(key: str) -> int:\n    'Get number {n}.'\n    return {n}\n" for n in range(count)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("tools", "offered"), [(1, 1), (None, 2), (41, 2)])
def test_code_sends_the_very_tools_that_serve_lists(suite, run, tools, offered):
    path = suite(many_tools(tools)) if tools else "shop"

    async def listed():
        async with open_server(Settings(suite=path), ServerOptions(log=Path("serve.jsonl"))) as served:
            return [(one.name, one.description, one.input_schema) for one in served.offer.tools]

    done = run(path, [say("?")], modes="code", tasks=1, code_format=None, examples=None)
    (_, sent), *_ = done.model.requests
    assert [(one.name, one.description, one.parameters) for one in sent] == asyncio.run(listed())
    assert len(sent) == offered
    assert BARE_RUN_PYTHON.characters < sent[0].characters == len(sent[0].model_dump_json())


@pytest.mark.slow
def test_code_finds_the_stubs_that_a_long_list_leaves_out(suite, run):
    task = {"question": "Seven?", "answer": 7, "plan": "n = get_7(key='a')\nn"}
    episode = run(suite(many_tools(41), tasks=[task]), modes="code").episode
    assert (episode.outcome, len(episode.requests), episode.searches[0].found) == ("correct", 3, ("get_7",))
    assert "def get_7(key: str)" in episode.transcript[3].content


def test_a_suites_system_prompt_gets_only_how_to_call(suite, run):
    path = suite(STATE_TOOLS, system="You are Ada.")
    done = run(path, [say("?")], modes="tools,code,none", phrasings=4, code_format=None, examples=None)
    for system, question, _ in (episode.transcript for episode in done.log.episodes):
        assert (
            system.content.startswith("You are Ada.\n\n") and question.content == "What is the total amount?"
        )
        assert not any(
            role in system.content for role in ("You answer", "assistant", "Task:", "Help the user")
        )


@pytest.mark.slow
def test_an_answer_line_is_asked_for_only_where_an_answer_is_compared(suite, run):
    def asked(*tasks):
        path = suite(STATE_TOOLS, state="final", tasks=[{"question": "Do it.", **task} for task in tasks])
        done = run(path, [call("get"), say("Done.")], modes="tools,code", code_format=None, examples=None)
        return [
            ("ANSWER" in one.transcript[0].content)
            for one in sorted(done.log.episodes, key=lambda one: one.task)
        ]

    assert asked({"state": 1}) == [False] * 2
    assert asked({"state": 1}, {"answer": 1}, {}) == [False] * 2 + [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize("parallel", [False, True])
def test_a_hosted_run_overlaps_or_first_says_what_parallel_would_save(harness, suite, parallel):
    together = threading.Barrier(8 if parallel else 1, timeout=60)

    def script(body):
        if "Job" in json.dumps(body):
            together.wait()
        return anthropic_reply("ANSWER: 1")

    path = suite(
        STATE_TOOLS, parallel=parallel, tasks=[{"question": f"Job {n}", "answer": 1} for n in range(8)]
    )
    with ScriptedServer(script) as server:
        status, _, errors = harness(
            "compare", path, "-m", "anthropic/m", "--base-url", server.url, "-o", "run"
        )
    assert status == 0 and ("`parallel`, 8 would run at once" in errors.splitlines()[0]) != parallel
    assert "up to 88% of the time" in errors or parallel
    assert not any("one at a time" in warning for warning in read_run(Path("run")).header.warnings)


@pytest.mark.slow
def test_an_outside_agent_is_offered_what_serve_lists(suite):
    modes = prepared(
        suite=suite(many_tools(41)), model="openai/m", agent="mine=python", modes="code,mine-code"
    ).modes
    assert modes["mine-code"][0].definitions == modes["code"][0].definitions
