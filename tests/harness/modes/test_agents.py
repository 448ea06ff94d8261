"""`--agent`: a real process, which reaches a stand-in model and the tools through the real listeners."""

import asyncio
import json
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

import plain_agent
from codemode_harness.errors import UsageError
from codemode_harness.log.storage import read_run
from codemode_harness.models.protocol import Outage
from codemode_harness.records import Usage
from fakes import call, decisions, results, say
from tasks.tools.running import is_gone, wait_until

TOOLS = '''
notes = []

def amounts(copies: int = 1) -> list[int]:
    """List the amounts."""
    return [4, 7, 9] * copies

def add_note(text: str) -> int:
    """Add a note."""
    notes.append(text)
    return len(notes)
'''
DONE = say("ANSWER: 20")
TASKS = [{"id": f"t{n}", "question": f"What is total {n}?", "answer": 20} for n in range(4)]


@pytest.fixture
def agent():
    def write(body="main()"):
        shutil.copy(plain_agent.__file__, "plain_agent.py")
        Path("agent.py").write_text(f"import subprocess, time\nfrom plain_agent import *\n{body}\n")
        return f"mine={sys.executable} -S agent.py"  # It needs no installed package, and starts sooner.

    return write


def adding_up(question, turn, tools):
    if turn:
        return DONE
    return call("run_python", code="print(sum(amounts()))") if len(tools) == 1 else call("amounts")


def test_an_agent_runs_both_ways_and_is_counted_as_our_modes_are(run, suite, agent):
    done = run(suite(TOOLS), adding_up, agent=agent())
    assert list(done.summary.modes) == ["mine", "mine-code"]
    for arm in done.summary.modes.values():
        assert (arm.correct, arm.round_trips, arm.tool_calls) == (1, 2, 1)
        assert (arm.input_tokens, arm.output_tokens) == (200, 20)
    by_arm = {episode.arm: episode for episode in done.log.episodes}
    assert results(by_arm["mine"]) == ["[4, 7, 9]"] and results(by_arm["mine-code"]) == ["Output:\n20"]
    causes = ["instructions", "question", "reply", "result", "reply"]
    assert [message.cause for message in by_arm["mine"].transcript] == causes
    assert by_arm["mine"].transcript[1].content.endswith("ANSWER: <the value alone>\n")
    (run_python,) = next(tools for _, tools in done.model.requests if len(tools) == 1)
    assert "def amounts(copies: int = 1) -> list[int]:" in run_python.description
    assert any("runs with your rights" in text and "isn't audited" in text for text in done.summary.warnings)


@pytest.mark.slow
def test_several_agents_are_set_against_each_other(run, suite, agent):
    other = agent().replace("mine", "other", 1)
    assert list(run(suite(TOOLS), [DONE], agent=[agent(), other]).summary.modes) == ["mine", "other"]


@pytest.mark.slow
@pytest.mark.parametrize("own", ["Be brief.", "You run a shop. Be brief."])
def test_the_suites_prompt_opens_the_agents_once(run, suite, agent, own):
    done = run(suite(TOOLS, system="You run a shop."), [DONE], agent=agent(f"main({own!r})"), modes="mine")
    assert done.model.requests[0][0][0].content.replace("\n\n", " ") == "You run a shop. Be brief."


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "ending"), [("max_steps", "step_limit"), ("max_stalls", "stalled")])
def test_the_limits_end_an_agent_that_would_go_on(run, suite, agent, limit, ending):
    def failing(question, turn, tools):
        return call("run_python", code=f"{turn} / 0") if len(tools) == 1 else call("amounts", n=turn)

    done = run(suite(TOOLS), failing, agent=agent(), **{limit: 3})
    assert [(one.ending, len(one.requests)) for one in done.log.episodes] == [(ending, 3)] * 2


@pytest.mark.slow
def test_the_gate_holds_for_an_agent(run, suite, agent):
    path = suite(TOOLS, writes={"tools": ["add_note"]})
    script = [call("add_note", text="x"), call("amounts", copies="many"), DONE]
    done = run(path, script, agent=agent(), modes="mine")
    assert decisions(done.episode) == ["not_allowed", "invalid_arguments"]


@pytest.mark.slow
def test_a_result_reaches_the_agent_whole_and_the_model_cut(run, suite, agent):
    watching = "import plain_agent\nreal = mcp\n"
    watching += "plain_agent.mcp = lambda *a, **k: print(r := real(*a, **k), file=open('seen', 'a')) or r\n"
    script = [call("amounts", copies=100), DONE]
    done = run(suite(TOOLS), script, agent=agent(watching + "main()"), modes="mine", max_result_bytes=50)
    assert str([4, 7, 9] * 100) in Path("seen").read_text()
    assert "[Cut: 850 of 900 bytes" in done.model.requests[1][0][-1].content
    assert done.arm.cut_results == 1


@pytest.mark.slow
def test_a_block_that_is_sent_again_repeats_no_write(run, suite, agent):
    path = suite(TOOLS, allow=["add_note"], writes={"tools": ["add_note"], "policy": "allow"})
    script = [call("run_python", code=f"print(add_note('a')){end}") for end in ("; 1 / 0", "")]
    done = run(path, [*script, DONE], agent=agent(), modes="mine-code")
    assert decisions(done.episode) == ["ok", "replayed"]


@pytest.mark.slow
def test_a_replys_signature_goes_back_although_the_agent_never_saw_it(run, suite, agent):
    signed = call("amounts")
    signed = signed.model_copy(update={"message": signed.message.model_copy(update={"reasoning": "signed"})})
    done = run(suite(TOOLS), [signed, DONE], agent=agent(), modes="mine")
    assert done.model.requests[1][0][2].reasoning == "signed"


@pytest.mark.slow
def test_a_stream_holds_the_reply_and_its_usage(run, suite, agent):
    body = "print(chat(messages=[dict(role='user', content='?')], stream=True, "
    body += "stream_options={'include_usage': True}), file=open('stream', 'w'))"
    usage = Usage(input_tokens=9, cached_tokens=4, output_tokens=2)
    run(suite(TOOLS), [say("Hi.", usage)], agent=agent(body), modes="mine")
    *events, last = (line.removeprefix("data: ") for line in Path("stream").read_text().split("\n") if line)
    first, _, counts = map(json.loads, events)
    assert last == "[DONE]" and first["choices"][0]["delta"]["content"] == "Hi."
    assert counts["usage"]["prompt_tokens_details"] == {"cached_tokens": 4}


@pytest.mark.slow
def test_no_real_key_is_in_its_environment(run, suite, agent, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MY_COPY"):
        monkeypatch.setenv(name, "sk-open-sesame-0001")
    monkeypatch.setenv("SHOP_KEY", "sesame-of-the-shop")
    monkeypatch.setenv("MY_SETTING", "kept")
    body = "print(json.dumps(dict(os.environ)), file=open('seen', 'a')); main()"
    run(suite(TOOLS, secrets={"env": ["SHOP_KEY"]}), [DONE], agent=agent(body))
    first, second = map(json.loads, (seen := Path("seen").read_text()).splitlines())
    assert "sesame" not in seen and first["MY_SETTING"] == "kept"
    assert first["OPENAI_API_KEY"] != second["OPENAI_API_KEY"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        ("time.sleep(600)", "timeout", ""),
        ("print('ANSWER: 20'); raise KeyError('gone')", "bad_reply", "KeyError: 'gone'"),
        ("os.kill(os.getpid(), 9)", "bad_reply", "signal 9"),
        ("[print('ANSWER: 20 ' * 1000) for _ in iter(int, 1)]", "bad_reply", "printed over"),
    ],
    ids=["hangs", "crashes", "is killed", "floods"],
)
def test_a_fault_costs_one_episode_and_leaves_no_process(run, suite, agent, fault, outcome, words):
    body = f"""
if not os.path.exists("pids"):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(os.getpid(), child.pid, file=open("pids", "w"), flush=True)
    ask()
    {fault}
main()
"""
    timeout = 4 if outcome == "timeout" else 60
    done = run(suite(TOOLS, tasks=TASKS[:2]), [DONE], agent=agent(body), modes="mine", timeout=timeout)
    first, second = done.log.episodes
    assert (first.outcome, second.outcome) == (outcome, "correct") and words in (first.detail or "")
    wait_until(lambda: all(is_gone(int(pid)) for pid in Path("pids").read_text().split()))


NO_CORE_FILE = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"


@pytest.mark.slow
@pytest.mark.parametrize("crash", ["os.abort()", "os.kill(os.getpid(), 11)", "os._exit(134)"])
def test_an_answer_counts_if_the_agent_crashes_only_as_it_shuts_down(run, suite, agent, crash):
    body = f"{NO_CORE_FILE}\nmain(); sys.stdout.flush(); {crash}"
    done = run(suite(TOOLS), adding_up, agent=agent(body), modes="mine")
    assert (done.episode.outcome, done.episode.crashed_after_answer) == ("correct", True)
    assert any("crash after the agent had printed" in text for text in done.summary.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (DONE, "print(ask()['content'], flush=True); sys.exit(6)"),
        (DONE, "print(ask()['content'][:-1], flush=True); os.abort()"),
        (DONE, "ask(); os.abort()"),
        (call("amounts"), "ask(); print('ANSWER: 20', flush=True); os.abort()"),
    ],
    ids=["it says that it failed", "half is printed", "nothing is printed", "a call is pending"],
)
def test_any_other_crash_fails_the_episode(run, suite, agent, reply, body):
    done = run(suite(TOOLS), [reply], agent=agent(f"{NO_CORE_FILE}\n{body}"), modes="mine")
    assert (done.episode.reason, done.episode.crashed_after_answer) == ("agent_failed", False)


@pytest.mark.slow
def test_a_crash_is_no_success_on_a_task_with_no_answer(run, suite, agent):
    Path("checks.py").write_text("def judge(episode):\n    return True\n")
    path = suite(TOOLS, tasks=[{"question": "Do nothing.", "check": "checks.py:judge"}])
    assert run(path, [DONE], agent=agent("ask(); sys.exit(3)"), modes="mine").arm.correct == 0


@pytest.mark.slow
def test_an_agent_that_never_asks_our_model_is_not_scored(run, suite, agent):
    done = run(suite(TOOLS, tasks=TASKS), [DONE], agent=agent("print('ANSWER: 20')"), modes="mine")
    assert [one.reason for one in done.log.episodes] == ["unmeasured"] * 3
    assert (done.arm.correct, done.summary.complete) == (0, False)
    assert any("made no request through the meter" in text for text in done.summary.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("ask(n=2)", "`n` to 2"),
        ("ask(tool_choice='required')", "`tool_choice`"),
        ("ask(response_format={'type': 'json_object'})", "`response_format`"),
        ("ask([{'role': 'user', 'content': [{'type': 'image_url'}]}])", "`image_url`"),
        ("ask(tools=[{'type': 'web_search'}])", "`tools.0.type`"),
        ("chat('responses/compact')", "only Chat Completions, Messages and Responses"),
    ],
)
def test_a_request_that_cannot_be_carried_is_told_so_and_is_not_the_models_miss(
    run, suite, agent, request_, words
):
    body = f"ask()\ntry: {request_}\nexcept OSError as e: open('said', 'wb').write(e.read()); raise"
    done = run(suite(TOOLS), [DONE], agent=agent(body), modes="mine")
    said = json.loads(Path("said").read_text())["error"]["message"]
    assert "can't carry" in said and words in said and words in done.episode.detail
    assert done.summary.excluded == 1


@pytest.mark.slow
def test_an_outage_is_out_of_the_agents_sight(run, suite, agent, monkeypatch):
    monkeypatch.setattr("codemode_harness.models.retries.RETRY_WAITS", (2,) * 10)
    tries = count()

    def flaky(question, turn, tools):
        return Outage("overloaded") if next(tries) < 2 else DONE

    done = run(suite(TOOLS), flaky, agent=agent("main(timeout=3)"), modes="mine")
    assert (done.arm.correct, done.arm.round_trips, done.arm.retries) == (1, 1, 2)


@pytest.mark.slow
def test_a_request_that_it_sends_again_after_its_own_timeout_is_counted_and_noted(run, suite, agent):
    async def slow_once():
        while not Path("gave-up").exists():
            await asyncio.sleep(0.02)
        return DONE

    body = "try: ask(timeout=0.3)\nexcept TimeoutError: time.sleep(0.3); open('gave-up', 'w')\n"
    done = run(
        suite(TOOLS), lambda *_: slow_once(), agent=agent(body + "print(ask()['content'])"), modes="mine"
    )
    assert (done.arm.correct, done.arm.round_trips, done.arm.input_tokens) == (1, 2, 200)
    assert any("1 request came again after the agent's own timeout" in one for one in done.summary.warnings)


@pytest.mark.slow
def test_a_run_resumes_with_the_same_agent_and_no_other(harness, fake, suite, agent):
    fake([DONE])
    flags = ["-m", "ollama/fake", "--agent", agent(), "-o", "run", "--max-tokens", 600]
    assert harness("compare", suite(TOOLS, tasks=TASKS), *flags)[0] == 1
    agent("main('Be thorough.')")
    status, _, errors = harness("resume", "run", "--max-tokens", 10_000)
    assert status == 2 and "an agent's script" in errors
    agent()
    assert harness("resume", "run", "--max-tokens", 10_000)[0] == 0
    assert [one.outcome for one in read_run(Path("run")).episodes] == ["correct"] * 8
    assert "ANSWER: 20" in harness("show", "run", "t0")[1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"agent": "python agent.py"}, "NAME=COMMAND"),
        ({"agent": "mine=python 'agent.py"}, "quotes"),
        ({"agent": "code=sh"}, "a mode 'code' already"),
        ({"agent": "mine=./absent"}, "no program './absent'"),
        ({"agent": "mine=sh absent.sh"}, "no program 'absent.sh'"),
        ({"agent": "mine=./suite.yaml"}, "its interpreter"),
        ({"agent": "mine=sh --api-key sesame"}, "holds a key"),
        ({"agent": "mine=sh", "modes": "tools,code"}, "leaves out --agent mine"),
        ({"agent": "mine=sh https://me:sesame@localhost"}, "holds a key"),
        ({"agent": "mine=sh", "model": "reference"}, "can't play mine"),
    ],
)
def test_a_bad_agent_is_refused_before_the_run(run, suite, settings, words):
    with pytest.raises(UsageError, match=words):
        run(suite(), [DONE], **settings)


REJECTING = """
mcp("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "a", "version": "1"})
tools = [{"type": "function", "function": {"name": name}} for name in ("amounts", "own")]
messages = [{"role": "user", "content": "?"}]
while (reply := ask(messages, tools=tools)).get("tool_calls"):
    messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "No."}]
"""


@pytest.mark.slow
def test_a_call_that_the_agent_rejects_itself_counts_and_stalls_as_in_our_modes(run, suite, agent):
    script = [call("own"), call("amount"), call("amounts", copies="x"), call("other"), DONE]
    done = run(suite(TOOLS), script, agent=agent(REJECTING), modes="mine", max_stalls=3)
    assert decisions(done.episode) == ["unknown_tool", "invalid_arguments", "unknown_tool"]
    assert done.episode.ending == "stalled"


@pytest.mark.slow
def test_a_refusal_that_the_agent_got_over_does_not_excuse_its_crash(run, suite, agent):
    body = "try: chat('embeddings')\nexcept OSError: ask(); raise KeyError('later')"
    done = run(suite(TOOLS), [DONE], agent=agent(body), modes="mine")
    assert done.episode.outcome == "bad_reply" and "later" in done.episode.detail
    assert any("never connected to HARNESS_MCP_URL" in text for text in done.summary.warnings)


@pytest.mark.slow
def test_a_result_in_the_users_turn_is_cut_too(run, suite, agent):
    body = "long = dict(role='user', content='x' * 900); print(ask([long, ask([long]), long])['content'])"
    done = run(suite(TOOLS), [say("Look it up."), DONE], agent=agent(body), modes="mine", max_result_bytes=50)
    question, _, result = done.model.requests[1][0]
    assert (question.cut_bytes, result.cut_bytes) == (0, 850)


@pytest.mark.slow
def test_diff_says_that_an_agents_module_changed(harness, fake, suite, agent):
    fake([DONE])
    for folder, body in (("before", "main()"), ("after", "main('Be thorough.')")):
        command = agent(body).replace("agent.py", "-m agent")
        harness(
            "compare", suite(TOOLS), "-m", "ollama/fake", "--agent", command, "--modes", "mine", "-o", folder
        )
    assert "an agent's command or scripts changed" in harness("diff", "before", "after")[1]


@pytest.mark.slow
def test_it_gets_the_vendors_settings_and_its_own_keys_but_no_vendors_key(run, suite, agent, monkeypatch):
    kept = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "shop", "MY_TRACING_TOKEN": "its-own-key-4711"}
    dropped = ("XAI_API_KEY", "HF_TOKEN", "CO_API_KEY", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_AUTH_TOKEN")
    dropped += ("USER_MODEL_API_KEY", "JUDGE_MODEL_API_KEY", "ANTHROPIC_CUSTOM_HEADERS")
    for name, value in (kept | dict.fromkeys(dropped, "sesame")).items():
        monkeypatch.setenv(name, value)
    body = "print(json.dumps(dict(os.environ)), file=open('seen', 'w')); main()"
    run(suite(TOOLS), [DONE], agent=agent(body), modes="mine")
    seen = json.loads(Path("seen").read_text())
    assert kept.items() <= seen.items() and seen.keys().isdisjoint(dropped)
