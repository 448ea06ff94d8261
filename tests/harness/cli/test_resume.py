"""However a run ends, `harness resume` finishes it, and nothing that was finished is asked again."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from codemode_harness.log.format import OUTCOMES
from codemode_harness.log.storage import has_header, read_run
from fakes import say
from harness_process import harness_process
from processes import alive, descendants, eventually
from scripted_server import NEVER_ANSWER, ScriptedServer, error, openai_reply
from steady_model import episode_of, figures, reply

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
MCP_EXAMPLE = Path(__file__).parents[3] / "examples" / "mcp"


@contextmanager
def started(flags, setup=""):
    with harness_process(flags, setup=setup, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


class Holding:
    """Leaves one request unanswered, so that a run can be caught at that very point."""

    def __init__(self, is_held, script=reply):
        self.is_held, self.script, self.count, self.reached = is_held, script, 0, threading.Event()

    def __call__(self, body):
        self.count += 1
        if not self.reached.is_set() and self.is_held(self.count, body):
            self.reached.set()
            return NEVER_ANSWER
        return self.script(body)

    def wait(self):
        assert self.reached.wait(120)


def finished():
    episodes = read_run(Path("run")).episodes if has_header(Path("run")) else ()
    return {(episode.task, episode.arm) for episode in episodes if episode.outcome in OUTCOMES}


def assert_resumes(harness, server, unbroken):
    done = finished()
    server.requests.clear()
    status, out, errors = harness("resume", "run", "--json")
    assert status == 0, errors
    assert figures(json.loads(out)) == figures(unbroken)
    asked = [episode for episode in map(episode_of, server.bodies) if episode]
    assert not done & set(asked) and len(asked) == 2 * (16 - len(done))
    return json.loads(out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "request_number"),
    [
        (signal.SIGKILL, 1),
        (signal.SIGKILL, 14),
        (signal.SIGKILL, 25),
        (signal.SIGINT, 17),
        (signal.SIGTERM, 18),
    ],
)
def test_a_run_that_is_ended_leaves_no_process_and_resumes_to_the_same_summary(
    harness, served, unbroken, ending, request_number
):
    script = Holding(lambda count, _: count == request_number)
    with ScriptedServer(script) as server:
        with started(served(server)) as process:
            script.wait()
            children = descendants(process.pid)
            process.send_signal(ending)
            errors = process.communicate()[1]
        assert len(children) >= 2 and eventually(lambda: not any(map(alive, children)))
        if ending != signal.SIGKILL:
            assert process.returncode == 130 and "harness resume run" in errors and "Traceback" not in errors
        assert bool(finished()) == (request_number > 1)
        assert assert_resumes(harness, server, unbroken)["warnings"] == unbroken["warnings"]


@pytest.mark.slow
def test_a_log_that_ends_at_any_byte_resumes_to_the_same_summary(harness, served):
    with ScriptedServer(reply) as server:
        unbroken = json.loads(harness(*served(server))[1])
        log = Path("run/log.jsonl")
        whole = log.read_bytes()
        header = whole.index(b"\n")
        for size in (0, 40, header, *random.Random(0).sample(range(header, len(whole)), 3), len(whole) - 1):
            log.write_bytes(whole[:size])
            assert_resumes(harness, server, unbroken)
            assert all(json.loads(line) for line in log.read_bytes().splitlines())


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_the_way_on(harness, served, unbroken):
    room = Path("unbroken/log.jsonl").stat().st_size // 2
    setup = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    with ScriptedServer(reply) as server:
        with started(served(server), setup) as process:
            errors = process.communicate()[1]
        assert process.returncode == 1 and "Traceback" not in errors
        assert "Can't write" in errors and "harness resume run" in errors
        assert (
            0 < len(finished()) < 16
            and len(set(map(episode_of, server.bodies)) - {None}) == len(finished()) + 1
        )
        assert_resumes(harness, server, unbroken)


@pytest.mark.slow
def test_an_mcp_server_does_not_outlive_a_killed_run():
    script = Holding(lambda count, _: True)
    with ScriptedServer(script) as server:
        flags = ["compare", MCP_EXAMPLE, "-m", "openai/m", "--base-url", server.base_url("openai")]
        with started(flags) as process:
            script.wait()
            children = descendants(process.pid)
            assert descendants(process.pid, "server.py")
        assert eventually(lambda: not any(map(alive, children)))


@pytest.mark.slow
def test_a_second_writer_is_refused_and_a_new_run_overwrites_nothing(harness, served):
    script = Holding(lambda count, _: count == 12)
    with ScriptedServer(script) as server, started(served(server)):
        script.wait()
        before = Path("run/log.jsonl").read_bytes()
        status, _, errors = harness("resume", "run")
        assert status == 2 and "Another process is running" in errors
        status, _, errors = harness(*served(server))
        assert status == 2 and "already holds a run" in errors
        assert Path("run/log.jsonl").read_bytes() == before


@pytest.mark.slow
def test_runs_that_start_in_the_same_second_get_folders_of_their_own(harness):
    for _ in range(3):
        assert harness("compare", "-m", "reference", "--tasks", "1", "--modes", "tools")[0] == 0
    assert [len(read_run(folder).episodes) for folder in Path("runs").iterdir()] == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new"), [("suite.yaml", "answer: 16", "answer: 17"), ("tools.py", "2 *", "3 *")]
)
def test_a_changed_suite_is_refused_until_it_is_put_back(harness, served, unbroken, file, old, new):
    with ScriptedServer(reply) as server:
        assert harness(*served(server), "--max-tokens", "2000")[0] == 1
        text, log = Path(file).read_text(), Path("run/log.jsonl").read_bytes()
        Path(file).write_text(text.replace(old, new))
        status, _, errors = harness("resume", "run", "--max-tokens", "9999")
        assert status == 2 and "the suite" in errors and Path("run/log.jsonl").read_bytes() == log
        Path(file).write_text(text)
        assert harness("resume", "run")[0] == 1, "what was spent still counts"
        assert figures(json.loads(harness("resume", "run", "--max-tokens", "9999", "--json")[1])) == figures(
            unbroken
        )


@pytest.mark.slow
def test_changed_data_is_refused(harness, suite, fake):
    fake([say("20")])
    assert (
        harness("compare", suite(), "-m", "ollama/x", "-o", "run", "--repeats", "9", "--max-tokens", "1000")[
            0
        ]
        == 1
    )
    Path("orders.csv").write_text("id,status,amount\n1,paid,20\n")
    status, _, errors = harness("resume", "run", "--max-tokens", "9999")
    assert status == 2 and "the suite" in errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changed", "status"), [("parts/rates.py", 2), ("helper.py", 2), ("unrelated.py", 0)]
)
def test_code_that_the_tools_import_is_part_of_the_suite(harness, suite, fake, changed, status):
    fake([say("20")])
    Path("parts").mkdir()
    Path("parts/rates.py").write_text("RATE = 1\n")
    Path("helper.py").write_text("from parts import rates\n")
    source = suite(python="import helper\ndef get_rate() -> int:\n    return helper.rates.RATE\n")
    assert (
        harness("compare", source, "-m", "ollama/x", "-o", "run", "--repeats", "9", "--max-tokens", "1000")[0]
        == 1
    )
    with Path(changed).open("a") as file:
        file.write("RATE = 2\n")
    assert harness("resume", "run", "--max-tokens", "9999")[0] == status


@pytest.mark.slow
def test_a_task_that_the_server_always_refuses_holds_up_no_other(harness, served):
    def script(body):
        return error(400, "filtered") if episode_of(body) == ("t2", "tools") else reply(body)

    with ScriptedServer(script) as server:
        assert harness(*served(server))[0] == 1
        status, out, _ = harness("resume", "run", "--json")
    assert (status, json.loads(out)["tasks"]) == (1, 7)


def test_a_complete_run_asks_nothing_and_a_moved_one_resumes_from_anywhere(harness, served, monkeypatch):
    with ScriptedServer(reply) as server:
        harness(*served(server), "--max-tokens", "2000")
        Path("elsewhere").mkdir()
        shutil.move("run", "elsewhere/moved")
        monkeypatch.chdir("elsewhere")
        first = harness("resume", "moved", "--max-tokens", "9999", "--json")
    assert first[0] == 0 and harness("resume", "moved", "--json")[:2] == first[:2]


@pytest.mark.slow
def test_a_key_in_the_address_is_not_stored_and_is_asked_for_again(harness, served):
    with ScriptedServer(reply) as server:
        url = server.base_url("openai") + "?key=hush-hush"
        assert harness(*served(), "--base-url", url, "--max-tokens", "2000")[0] == 1
        assert not any(b"hush" in file.read_bytes() for file in Path("run").iterdir())
        status, _, errors = harness("resume", "run", "--max-tokens", "9999")
        assert status == 2 and "--base-url URL" in errors
        assert harness("resume", "run", "--max-tokens", "9999", "--base-url", url)[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["sweep", "--vary", "rows=10,20", "--tasks", "4"], ["lab", "schemas", "--tasks", "3"]]
)
def test_a_sweep_and_a_lab_run_resume_too(harness, command):
    with ScriptedServer(lambda _: openai_reply("ANSWER: 1")) as server:
        flags = [*command, "-m", "openai/m", "--base-url", server.base_url("openai"), "-o", "run"]
        assert harness(*flags, "--max-tokens", "1800")[0] == 1
        status, out, _ = harness("resume", "run", "--max-tokens", "99999", "--json")
    assert status == 0 and json.loads(out)["complete"]
    again = [episode.outcome for log in Path("run").rglob("log.jsonl") for episode in read_run(log).replaced]
    assert again == ["stopped"]


@pytest.mark.slow
@pytest.mark.parametrize("victims", [slice(1, None), slice(None)], ids=["workers", "fork server too"])
@pytest.mark.cold_starts
def test_killed_workers_cost_no_more_than_the_episode_in_flight(harness, served, unbroken, victims):
    killed = []

    def script(body):
        if episode_of(body) == ("t4", "code") and not killed:
            killed.extend(descendants(os.getpid(), "fork_server")[victims])
            for pid in reversed(killed):
                os.kill(pid, signal.SIGKILL)
        return reply(body)

    with ScriptedServer(script) as server:
        status, out, errors = harness(*served(server))
    assert killed and status == 0, errors
    assert figures(json.loads(out)) == figures(unbroken)
    assert {episode.task for episode in read_run(Path("run")).replaced} <= {"t4"}
