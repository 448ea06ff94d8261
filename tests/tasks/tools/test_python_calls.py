import asyncio
import os
import signal
import subprocess
import sys

import pytest

from codemode_tasks.errors import SuiteError, ToolError
from codemode_tasks.tools.json_values import MAX_RESULT_BYTES
from codemode_tasks.tools.python.toolset import PythonToolset
from codemode_tasks.tools.restarting import STATE_LOST
from tasks.tools.running import FIXTURES, PATIENCE, is_gone, running, wait_until


@pytest.fixture(scope="module")
def tools():
    with running(PythonToolset(FIXTURES / "unruly.py")) as started:
        yield started


def test_arguments_arrive_as_annotated_and_results_leave_as_json(tools):
    load = {"boxes": [{"colour": "red", "sent": "2024-02-28"}]}
    assert tools.call("next_day", load=load) == [{"colour": "red", "sent": "2024-02-29"}]
    assert tools.call("cached", n=2) == {"x": 2}
    assert tools.tools["cached"].returns["properties"] == {"x": {"type": "integer"}}


def test_an_argument_that_only_its_type_can_judge_is_named(tools):
    error = tools.error("next_day", load={"boxes": [{"colour": "red", "sent": "Monday"}]})
    assert error.startswith("Invalid arguments. load.boxes.0.sent: Input should be a valid date")


def test_async_tools_share_a_loop_and_sync_tools_may_run_their_own(tools):
    first = tools.call("loop_id")
    assert tools.call("own_loop") == "ran"
    assert tools.call("loop_id") == first


def test_printing_and_reading_stdin_do_not_touch_the_replies(tools, capfd):
    assert [tools.call("chatter"), tools.call("chatter")] == ["real", "real"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("what", "value"),
    [
        ("rows", [{"id": 1}]),
        ("generator", [1, 2]),
        ("keys", ["a"]),
        ("null", None),
        ("nan", [{"x": None}]),
        ("nan in a model", {"boxes": [], "note": [None]}),
    ],
)
def test_common_results_become_json(tools, what, value):
    assert tools.call("give", what=what) == value


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("fail", {"how": "raise"}, "KeyError: 'missing'"),
        ("fail", {"how": "exit"}, "SystemExit: 3"),
        ("fail", {"how": "input"}, "EOFError"),
        ("fail", {"how": "long"}, "more characters]"),
        ("give", {"what": "object"}, "not JSON: it holds a value of type object"),
        ("give", {"what": "cycle"}, "not JSON"),
        pytest.param("text", {"size": MAX_RESULT_BYTES}, "the limit is 30,000,000", marks=pytest.mark.slow),
        ("nothing", {}, "There is no tool 'nothing'"),
    ],
)
def test_a_failure_costs_one_call_and_no_state(tools, name, arguments, cause):
    before = tools.call("count")
    error = tools.error(name, **arguments)
    assert cause in error and "Traceback" not in error
    assert tools.call("count") == before + 1


def test_a_large_result_arrives_whole(tools):
    assert len(tools.call("text", size=5_000_000)) == 5_000_000


def test_calls_made_at_once_each_get_their_own_result(tools):
    async def episode():
        async with tools.toolset.session("seed") as session:
            return await asyncio.gather(*(session.call("cached", {"n": n}) for n in range(20)))

    assert tools.run(episode()) == [{"x": n} for n in range(20)]


@pytest.mark.slow
def test_a_crash_costs_one_call_and_says_that_state_is_lost(tools):
    tools.call("count")
    restarts = tools.toolset.restarts
    assert tools.error("crash") == f"The tool's process ended during the call. {STATE_LOST}"
    assert (tools.call("count"), tools.toolset.restarts) == (1, restarts + 1)


def started_pids(file):
    return (
        [int(pid) for pid in file.read_text().split()] if file.exists() and "\n" in file.read_text() else []
    )


@pytest.mark.slow
def test_a_cancelled_call_is_killed_with_what_it_started(tools, tmp_path):
    async def episode():
        async with tools.toolset.session("seed") as session:
            call = asyncio.create_task(session.call("hang", {"pid_file": str(tmp_path / "pids")}))
            while not started_pids(tmp_path / "pids") and not call.done():
                await asyncio.sleep(0.02)
            call.cancel()
            # Calls that give up during the restart must not start it over.
            async with asyncio.timeout(PATIENCE):
                while True:
                    waiting = asyncio.create_task(session.call("fail", {"how": "raise"}))
                    if (await asyncio.wait([waiting], timeout=0.1))[0]:
                        return await waiting
                    waiting.cancel()

    with pytest.raises(ToolError, match=f"KeyError.*{STATE_LOST}"):
        tools.run(episode())
    first, second = started_pids(tmp_path / "pids")
    wait_until(lambda: is_gone(first) and is_gone(second))
    assert STATE_LOST not in tools.error("fail", how="raise")


@pytest.mark.slow
def test_tools_that_stay_down_stop_the_run_instead_of_failing_its_episodes(tmp_path):
    file = tmp_path / "tools.py"
    file.write_text("import os\ndef crash(): os._exit(1)")
    with running(PythonToolset(file)) as tools:
        file.write_text("1 / 0")
        tools.error("crash")
        with pytest.raises(SuiteError, match="ZeroDivisionError"):
            tools.call("crash")


HARNESS = """
import asyncio, pathlib, sys
from codemode_tasks.tools.python.toolset import PythonToolset

async def main():
    async with PythonToolset(pathlib.Path(sys.argv[1])) as toolset, toolset.session("seed") as session:
        await session.call("hang", {"pid_file": sys.argv[2]})

import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_no_child_outlives_the_harness_or_prints_a_traceback(tmp_path, how, status):
    command = [sys.executable, "-c", HARNESS, FIXTURES / "unruly.py", tmp_path / "pids"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as harness:
        try:
            wait_until(lambda: started_pids(tmp_path / "pids"))
        finally:
            os.killpg(harness.pid, how)  # The whole group, as a terminal does.
        assert (harness.communicate(timeout=PATIENCE)[1], harness.returncode) == (b"", status)
    first, second = started_pids(tmp_path / "pids")
    wait_until(lambda: is_gone(first) and is_gone(second))
