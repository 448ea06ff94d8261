"""`--gateway`: real processes, which stand between a stand-in model and the real listener."""

import asyncio
import json
import shutil
import sys
import time
from pathlib import Path

import pytest

import plain_gateway
from codemode_harness.errors import UsageError
from codemode_harness.log.storage import read_run
from codemode_harness.modes.gateway.mode import _has_crashed
from codemode_harness.modes.gateway.protocol import Answer
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.calls import Result
from fakes import call, calls, decisions, results, say
from harness.results.test_doubts import advice, changed, tied
from processes import alive

TOOLS = '''
import time

notes = []

def amounts(copies: int = 1, wait: float = 0) -> list[int]:
    """List the amounts."""
    time.sleep(wait)
    return [4, 7, 9] * copies

def add_note(text: str) -> int:
    """Add a note."""
    notes.append(text)
    return len(notes)
'''
WRITING = {"writes": {"tools": ["add_note"]}, "allow": ["amounts", "add_note"]}
DONE = say("ANSWER: 20")
TASKS = [{"id": f"t{n}", "question": f"What is total {n}?", "answer": 20} for n in range(8)]
STARTS = "open('starts', 'a').write('.')\nstarts = os.path.getsize('starts') - 1\n"
"""Counts the earlier starts, the first of which came before the run."""


@pytest.fixture
def gateway():
    def write(before="", last="main()"):
        shutil.copy(plain_gateway.__file__, "plain_gateway.py")
        Path("gateway.py").write_text(f"import time\nfrom plain_gateway import *\n{before}\n{last}\n")
        return f"gw={sys.executable} -S gateway.py"

    return write


@pytest.fixture
def through(run, suite, gateway):
    """Run the gateway alone, with a model that sends it these blocks and then answers."""

    def through(*blocks, before="", last="main()", keys=None, **settings):
        script = [call("run", code=one) if isinstance(one, str) else one for one in (*blocks, DONE)]
        settings = {"modes": "gw", "examples": False, "code_format": "tool"} | settings
        return run(suite(TOOLS, **keys or {}), script, gateway=gateway(before, last), **settings)

    return through


def met(episode):
    return [one.kind for one in episode.interventions]


def test_a_gateway_is_set_against_the_list_and_counted_as_our_modes_are(run, suite, gateway):
    def adding_up(question, turn, tools):
        code = "print(sum(tool('amounts', copies=1000)) // 1000)"
        return DONE if turn else call("run", code=code) if tools[0].name == "run" else call("amounts")

    flag = gateway("INFO['instructions'] = 'Print your result.'")
    done = run(suite(TOOLS), adding_up, gateway=flag, examples=False, max_result_bytes=100)
    assert list(done.summary.modes) == ["tools", "gw"]
    for arm in done.summary.modes.values():
        assert (arm.correct, arm.round_trips, arm.tool_calls, arm.cut_results) == (1, 2, 1, 0)
    (episode,) = (one for one in done.log.episodes if one.arm == "gw")
    assert results(episode) == ["20"] and episode.calls[0].result_bytes > 6000
    assert not episode.blocks and not episode.interventions
    plain, logged = done.log.header.arms
    assert (logged.product.name, logged.product.version, logged.code_runs_in) == ("plain", "1.2", "program")
    assert [(one.name, one.parameters) for one in logged.definitions] == [("run", plain_gateway.CODE)]
    said = "\nAbout the tools of the server:\nPrint your result."
    assert said in logged.opening[0].content
    assert logged.opening[0].content.replace(said, "") == plain.opening[0].content


@pytest.mark.parametrize(
    ("given", "modes"),
    [
        ({"gateway": ["a=x", "b=y"]}, ("tools", "a", "b")),
        ({"gateway": "a=x", "agent": "mine=y"}, ("mine", "mine-code", "a")),
        ({"gateway": "a=x", "modes": "code,a:rows"}, ("code", "a:rows")),
    ],
)
def test_the_default_modes(given, modes):
    assert Settings.parse(given).modes == modes


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--gateway", "python gateway.py"], "Write --gateway NAME=COMMAND"),
        (["--gateway", "gw=python 'gateway.py"], "--gateway gw can't be read"),
        (["--gateway", "code=python"], "There is a mode 'code' already. Give --gateway another name."),
        (["--gateway", "gw=python", "--gateway", "gw=node"], "There is a mode 'gw' already"),
        (["--gateway", "gw=python", "--modes", "tools,code"], "--modes leaves out --gateway gw"),
        (["--gateway", "gw=no-such-gateway"], "--gateway gw: there is no program 'no-such-gateway'"),
    ],
)
def test_a_bad_flag_is_named(harness, suite, flags, said):
    status, _, errors = harness("compare", suite(), "-m", "reference", *flags)
    assert status == 2 and said in " ".join(errors.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "said"),
    [
        ("sys.exit('No licence.')", r"It exited\. Its last words: No licence\. \| exit status 1"),
        ("print('Listening!', flush=True)", "It printed 'Listening!', which isn't MCP"),
        ("TOOLS.clear()", "It lists no tools"),
        ("TOOLS.append(TOOLS[0] | {'description': 'Other.'})", "two tools named 'run'"),
        ("CODE['properties']['code']['type'] = 'text'", "input schema of 'run' is not valid"),
        ("del INFO['serverInfo']", "Its answer isn't MCP's: serverInfo"),
    ],
)
def test_one_that_cannot_start_is_refused_before_any_model_is_opened(through, before, said):
    with pytest.raises(UsageError, match=f"The gateway gw can't be used.*{said}"):
        through(before=before)
    assert not Path("run0").exists()


@pytest.mark.slow
def test_check_shows_its_offer_and_says_that_reference_cannot_play_it(harness, suite, gateway):
    status, printed, _ = harness("check", suite(), "--gateway", gateway(), "-m", "reference", "--json")
    found = json.loads(printed)
    assert status == 0 and [one["name"] for one in found["modes"]["gw"]["definitions"]] == ["run"]
    assert found["modes"]["gw"]["product"]["version"] == "1.2"
    assert any("`reference` can't play gw" in warning for warning in found["warnings"])
    assert not any("worked example" in warning for warning in found["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--examples"]])
def test_an_embedded_model_gets_examples_that_a_gateway_lacks_only_if_asked(harness, suite, gateway, flags):
    printed = harness("check", suite(), "--gateway", gateway(), "--modes", "code,gw", "--json", *flags)[1]
    causes = {one["cause"] for one in json.loads(printed)["modes"]["code"]["messages"]}
    assert ("example" in causes) == ("No worked example can be shown in `gw`" in printed) == bool(flags)


@pytest.mark.slow
def test_every_page_is_offered_under_names_that_vendors_take(through):
    before = (
        "TOOLS += [{'name': name, 'inputSchema': {'type': 'object', 'properties': {'$top': {}, 'a-b': {}}}}"
        " for name in ('fs.read', 'fs-list')]"
    )
    last = "main(lambda name, arguments: text(json.dumps([name, arguments])))"
    reply = calls(("fs_read", {"top": 1, "a-b": 2}), ("fs-list", {}), ("amounts", {}), ("run", "{"))
    done = through(reply, before=before, last=last)
    assert [one.name for one in done.model.requests[0][1]] == ["run", "fs_read", "fs-list"]
    first, second, past_it, malformed = results(done.episode)
    assert json.loads(first) == ["fs.read", {"$top": 1, "a-b": 2}] and json.loads(second) == ["fs-list", {}]
    assert "There is no tool 'amounts'" in past_it and "add_note" not in past_it
    assert "not a JSON object" in malformed and decisions(done.episode) == ["invalid_arguments"]


@pytest.mark.slow
def test_odd_arguments_and_answers_cost_no_episode(through):
    deep = call("run", code="", more=json.loads("[" * 600 + "]" * 600))
    image = "{'type': 'image', 'data': 'AAAA', 'mimeType': 'image/png'}"
    answers = f"iter([text('a\\ud83d'), {{'content': [{image}], 'structuredContent': {{'n': 1}}}}])"
    last = "main(lambda *_: next(answers))"
    episode = through(deep, "'\ud83d'", "", before=f"answers = {answers}", last=last).episode
    refused, half, shown = results(episode)
    assert "nested too deeply" in refused and half == "a?"
    assert shown == '{"n": 1}\n[image content, left out: image/png]' and met(episode) == ["unpassed"]


@pytest.mark.slow
def test_a_list_that_it_says_has_changed_is_followed(through):
    code = "TOOLS.append(TOOLS[0] | {'name': 'more'}); send(method='notifications/tools/list_changed')"
    done = through(code, call("more", code="print(1)"))
    assert [[one.name for one in tools] for _, tools in done.model.requests[:2]] == [["run"], ["run", "more"]]
    assert results(done.episode) == ["(no output)", "1"] and done.episode.searches[0].found == ("more",)


@pytest.mark.slow
def test_it_gets_no_secret_and_reaches_no_tool_before_the_model_calls(through, monkeypatch):
    for name in ("OPENAI_API_KEY", "SHOP_SECRET", "GATEWAY_TOKEN"):
        monkeypatch.setenv(name, f"{name.lower()}-0123456789abcdef")
    before = "connect()\nopen('early', 'a').write(str(upstream('tools/call', name='amounts')['isError']))"
    code = "print([os.environ.get(one) for one in ('OPENAI_API_KEY', 'SHOP_SECRET', 'GATEWAY_TOKEN')])"
    done = through(code, before=before, keys={"secrets": {"env": ["SHOP_SECRET"]}})
    assert done.model.requests[1][0][-1].content == "[None, None, '[hidden]']"
    assert Path("early").read_text() == "TrueTrue" and not done.episode.calls


@pytest.mark.slow
def test_neither_its_start_and_end_nor_its_tool_calls_take_its_time(through, monkeypatch):
    monkeypatch.setattr("codemode_harness.modes.gateway.mode._GRACE_SECONDS", 0)
    started = time.perf_counter()
    done = through(
        "print(tool('amounts', wait=1.2))",
        before=f"{STARTS}time.sleep(starts * 3.5)",
        last="main(); time.sleep(60)",
        timeout=3.4,
        block_timeout=1,
    )
    assert done.episode.outcome == "correct" and results(done.episode) == ["[4, 7, 9]"]
    assert 1.2 < done.episode.seconds < 3.4 < time.perf_counter() - started - 1.2


@pytest.mark.slow
def test_one_that_stops_code_at_the_same_limit_has_time_to_say_so(through):
    episode = through(
        "import time; time.sleep(0.4); raise TimeoutError('Too long.')", block_timeout=0.2
    ).episode
    assert (episode.outcome, results(episode)) == ("correct", ["Error: TimeoutError: Too long."])


@pytest.mark.slow
def test_no_more_start_at_once_than_there_are_cores(through, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    before = "open('starting', 'x'); time.sleep(0.1); os.remove('starting')"
    done = through(before=before, keys={"tasks": TASKS[:3], "parallel": True}, jobs=3)
    assert [one.outcome for one in done.log.episodes] == ["correct"] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("time.sleep(600)", "It didn't answer in 2 s"),
        ("os.abort()", "It exited. Its last words: signal 6"),
        ("os.write(1, b'\\xff debug\\n')", "debug', which isn't MCP"),
        ("while True: os.write(1, bytes(2**20))", "It printed a line of over 32,000,000 bytes"),
        ("while True: send(method='notifications/x')", "It sent over 100 messages"),
        ("send(id=3, result={'content': 5})", "Its answer isn't MCP's"),
    ],
)
def test_a_failure_costs_its_episode_and_leaves_no_process(through, monkeypatch, fault, said):
    monkeypatch.setattr("codemode_harness.modes.gateway.stdio._MOST_MESSAGES", 100)
    monkeypatch.setattr("codemode_harness.modes.gateway.mode._GRACE_SECONDS", 1)
    forks = (
        "import subprocess, time\nkept = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "open('pids', 'w').write(f'{os.getpid()} {kept.pid}')\ntool('amounts')\n"
    )
    # With no answer to compare, an empty reply would count as an end like any other.
    done = through(
        forks + fault, block_timeout=1 if "sleep" in fault else 60, keys={"tasks": [{"question": "Q?"}]}
    )
    episode = done.episode
    assert (episode.outcome, episode.reason, met(episode)) == (
        "bad_reply",
        "gateway_failed",
        ["lost_gateway"],
    )
    assert said in episode.detail and decisions(episode) == ["ok"]
    assert not any(map(alive, map(int, Path("pids").read_text().split())))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["sys.exit()", "TOOLS[0]['description'] = 'Other.'"])
def test_a_bad_start_is_left_out_and_the_run_goes_on(through, fault):
    done = through(before=f"{STARTS}if starts == 1: {fault}", keys={"tasks": TASKS[:2]})
    lost, fine = done.log.episodes
    assert (lost.outcome, lost.reason, lost.requests, met(lost)) == ("outage", "gateway_failed", (), [])
    assert fine.outcome == "correct"


@pytest.mark.slow
@pytest.mark.parametrize(("before", "count"), [(f"{STARTS}if starts: sys.exit('Broken.')", 3), ("", 5)])
def test_one_that_always_fails_stops_the_run_with_the_cause(through, before, count):
    done = through("sys.exit('Broken.')", before=before, keys={"tasks": TASKS})
    assert len(done.log.episodes) == count
    assert any("stopped early" in text and "Broken." in text for text in done.summary.warnings)


@pytest.mark.slow
def test_a_write_is_replayed_after_a_crash_and_the_model_is_told(through):
    write = "tool('add_note', text='x')"
    done = through(
        f"{write}; 1 / 0",
        f"print({write})",
        f"print({write})",
        keys=WRITING,
        writes="allow",
        max_result_bytes=50,
    )
    assert decisions(done.episode) == ["ok", "replayed", "ok"]
    crashed, replayed, anew = results(done.episode)
    assert crashed == "Error: ZeroDivisionError: division by zero" and anew == "2"
    assert replayed.startswith("Success: add_note (write 1) is done, once.") and replayed.endswith(
        "time.)\n1"
    )


@pytest.mark.parametrize(
    ("answer", "errors", "has_crashed"),
    [
        (Answer("", is_error=True), [], True),
        (Answer("", is_error=True), [None, "No such row."], True),
        (Answer("", is_error=True), ["No such row."], False),
        (Answer("", is_error=True, status="error"), ["No such row."], True),
        (Answer(""), ["No such row.", None], False),
    ],
)
def test_an_error_that_is_only_passed_on_is_no_crash(answer, errors, has_crashed):
    assert _has_crashed(answer, [one is not None for one in errors]) is has_crashed


@pytest.mark.slow
def test_what_code_hides_is_told_beside_a_cut_answer(through):
    code = """
for number in range(50):
    try: tool('add_note', text=str(number))
    except RuntimeError: pass
print('x' * 1000)
"""
    done = through(code, keys=WRITING, max_writes=1, max_calls=3, max_result_bytes=400)
    assert decisions(done.episode) == ["dry_run", "write_cap", "write_cap", "over_budget"]
    (told,) = results(done.episode)
    for words in ("[Cut: 600 of 1000", "Dry run: add_note", "limit of 1 changes", "limit of 3 tool calls"):
        assert told.count(words) == 1
    assert set(met(done.episode)) == {"dry_run", "writes", "calls", "cut"}


@pytest.mark.slow
def test_code_that_goes_on_past_its_calls_is_stopped_and_the_episode_is_not(through):
    code = "while True:\n    try: tool('amounts')\n    except RuntimeError: pass"
    episode = through(code, max_calls=2, block_timeout=60).episode
    assert (episode.outcome, decisions(episode)) == ("correct", ["ok", "ok", "over_budget"])
    assert results(episode) == ["Error: The limit of 2 tool calls is used up. Answer with what you have."]


@pytest.mark.slow
def test_one_that_only_passes_calls_on_is_the_twin_of_the_list(run, suite, gateway):
    passing = "main(lambda name, arguments: upstream('tools/call', name=name, arguments=arguments))"
    flag = gateway("TOOLS[:] = connect().values()\ndel HEADERS['Mcp-Session-Id']", passing)
    write = ("add_note", {"text": "x"})
    script = [calls(write, ("amounts", {"copies": "many"})), calls(write, ("amounts", {"copies": 99})), DONE]
    done = run(suite(TOOLS, **WRITING), script, gateway=flag, examples=False, max_result_bytes=200)
    one, other = done.log.episodes
    assert one.transcript == other.transcript and one.interventions == other.interventions
    assert decisions(one) == decisions(other) == ["dry_run", "invalid_arguments", "dry_run", "ok"]
    assert done.log.header.arms[0].definitions == done.log.header.arms[1].definitions


@pytest.mark.slow
def test_a_source_that_turns_calls_away_stops_the_run_though_code_catches_that(through, monkeypatch):
    async def turned_away(*_):
        return Result("abandoned", error="The token has expired.", turned_away=True)

    monkeypatch.setattr("codemode_harness.runtime.gate.gate.Gate._run", turned_away)
    episode = through("try: tool('amounts')\nexcept RuntimeError: pass").episode
    assert (episode.outcome, episode.detail) == ("stopped", "The token has expired.")


@pytest.mark.slow
def test_a_block_is_logged_where_its_end_is_known_and_no_sandbox_of_ours_is_blamed(through, monkeypatch):
    async def out_of_memory(*_):
        return Answer("Out of memory.", is_error=True, status="memory")

    monkeypatch.setattr("codemode_harness.modes.gateway.stdio.StdioSession.call", out_of_memory)
    episode = through("").episode
    assert [block.status for block in episode.blocks] == ["memory"] and met(episode) == ["gateway_worker"]


@pytest.mark.parametrize("outcome", ["bad_reply", "outage"])
def test_lost_episodes_decide_nothing_against_a_gateway_or_for_it(outcome):
    lost = {"outcome": outcome, "reason": "gateway_failed"}
    # `code` stands for the gateway. It is the cheaper arm, and as good wherever it wasn't lost.
    assert advice(tied(60)).choice == "code"
    assert advice(changed(tied(60), "code", range(25), **lost)).choice is None
    assert advice(changed(tied(60), "code", range(25), outcome="bad_reply")).choice == "tools"


@pytest.mark.slow
def test_a_call_in_flight_is_awaited_and_a_later_one_refused(run, suite, gateway):
    code = """
import threading, time
def later():
    tool('amounts', wait=1.5)
    try: tool('add_note', text='x')
    finally: open('late', 'w')
threading.Thread(target=later).start()
time.sleep(0.7)
"""

    async def model(question, turn, tools):
        while turn and not Path("late").exists():
            await asyncio.sleep(0.02)
        return [call("run", code=code), call("run", code="print(tool('add_note', text='y'))"), DONE][turn]

    done = run(suite(TOOLS, **WRITING), model, gateway=gateway(), modes="gw", writes="allow")
    assert decisions(done.episode) == ["ok", "invalid_arguments", "ok"]
    assert "came after the gateway's answer" in "".join(results(done.episode))
    assert results(done.episode)[1].startswith("1") and met(done.episode) == ["late_call"]


@pytest.mark.slow
def test_one_process_holds_a_conversation_and_none_is_shared(run, suite, gateway):
    def model(question, turn, tools):
        blocks = {0: "seen = globals().get('seen', 0) + 10", 2: "print(seen * 2)"}
        return call("run", code=blocks[turn]) if turn in blocks else say("Noted.") if turn == 1 else DONE

    tasks = [{"turns": [f"Note {n}.", "And twice that?"], "answer": 20} for n in range(3)]
    done = run(suite(tasks=tasks), model, gateway=gateway(), modes="gw", jobs=3)
    assert [(one.outcome, results(one)[1]) for one in done.log.episodes] == [("correct", "20")] * 3


@pytest.mark.slow
def test_a_resume_refuses_another_version_and_takes_any_name(through, harness, monkeypatch):
    before = (
        "INFO['instructions'] = 'Print.'\n"
        "INFO['serverInfo'] = {'name': f'Proxy-{os.getpid()}', 'version': os.environ['GATEWAY_VERSION']}"
    )
    monkeypatch.setenv("GATEWAY_VERSION", "1")
    done = through(before=before, keys={"tasks": TASKS[:2]}, max_tokens=500)
    assert not done.summary.complete
    monkeypatch.setenv("GATEWAY_VERSION", "2")
    status, _, errors = harness("resume", done.folder, "--max-tokens", "100000")
    assert status == 2 and "or a gateway changed" in " ".join(errors.split())
    monkeypatch.setenv("GATEWAY_VERSION", "1")
    assert harness("resume", done.folder, "--max-tokens", "100000")[0] == 0
    assert [one.outcome for one in read_run(done.folder).episodes].count("correct") == 2
