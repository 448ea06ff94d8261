import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager

import jsonschema
import pytest

from codemode_harness.runtime.schema import definition, rename, stubs
from codemode_tasks.errors import SuiteError
from codemode_tasks.tools import json_values
from codemode_tasks.tools.mcp import McpToolset
from codemode_tasks.tools.restarting import STATE_LOST
from tasks.tools.running import FIXTURES, is_gone, refusal, running, wait_until

KEY = "k-5ecret-value"
HEADERS = {"Authorization": "Bearer open-sesame"}


@contextmanager
def http_server():
    # The socket listens before the server starts, so the first request just waits for it.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, FIXTURES / "server.py", str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    try:
        yield address
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def url():
    with http_server() as address:
        yield address


@pytest.fixture(scope="module")
def http(url):
    with running(McpToolset(url=url, cwd=FIXTURES, headers=HEADERS)) as started:
        yield started


@pytest.fixture(scope="module")
def stdio():
    toolset = McpToolset(command=["python", "server.py"], cwd=FIXTURES, env={"SERVICE_KEY": KEY})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        patch.setenv("OPENAI_API_KEY", "the harness's own")
        with running(toolset) as started:
            patch.undo()
            yield started


@pytest.fixture(params=["stdio", "http"])
def server(request):
    return request.getfixturevalue(request.param)


def plain(paging, count):
    return McpToolset(command=["python", "plain_server.py", paging, str(count)], cwd=FIXTURES)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rows", "untyped_rows"])
def test_rows_are_a_list_however_many_there_are(server, name):
    results = [server.call(name, count=count) for count in (3, 1, 0)]
    assert [sum(row["amount"] for row in rows) for rows in results] == [20, 4, 0]
    assert server.tools[name].returns["type"] == "array"
    for rows in results:
        jsonschema.validate(rows, server.tools[name].returns)


@pytest.mark.slow
def test_an_mcp_tools_nested_fields_show_in_both_renderings(stdio):
    tool = stdio.tools["find_orders"]
    assert stubs([tool]).splitlines() == [
        "class Where(TypedDict):",
        '    status: Literal["paid", "open"]',
        "    min_total: int",
        "",
        "def find_orders(where: Where, city: str | None = None) -> int: ...",
    ]
    shown = definition(tool).parameters
    assert shown["$defs"]["Where"]["properties"].keys() == {"status", "min_total"}
    assert shown["properties"]["city"]["anyOf"] == [{"type": "string"}, {"type": "null"}]


@pytest.mark.slow
def test_each_renamed_tool_reaches_its_own(server):
    renamed = rename([server.tools[name] for name in ("orders.list", "orders-list", "import", "sum")])
    results = [server.call(each.source.name, **each.restore({"from_": 1})) for each in renamed]
    assert results == [11, 101, 1001, 10001]


@pytest.mark.slow
def test_a_value_that_only_looks_wrapped_stays_whole(stdio):
    for name, value in (("verdict", {"result": "fine"}), ("totals", {"result": 1})):
        assert stdio.call(name) == value
        jsonschema.validate(value, stdio.tools[name].returns)


@pytest.mark.slow
def test_untyped_text_stays_text_and_an_image_is_not_dropped_in_silence(stdio):
    *texts, image = stdio.call("texts").value
    assert texts == ["1.10", "02134", "NaN", '"quoted"', 12]
    assert "image content, left out" in image


@pytest.mark.slow
def test_only_a_tool_marked_read_only_counts_as_not_writing(server):
    assert [name for name, tool in server.tools.items() if tool.writes] == ["refuse"]


@pytest.mark.slow
def test_the_server_gets_its_folder_and_its_env_but_not_the_harnesss_keys(stdio):
    seen = stdio.call("surroundings")
    assert (seen["cwd"], seen["SERVICE_KEY"]) == (str(FIXTURES), KEY)
    assert "OPENAI_API_KEY" not in seen


@pytest.mark.slow
def test_an_error_result_is_a_tool_error_without_secrets(stdio, http):
    assert stdio.error("refuse").endswith("No, [hidden]")
    assert http.error("refuse", quote="open-sesame").endswith("No, [hidden]")


@pytest.mark.slow
def test_a_large_result_arrives_whole_and_one_past_the_limit_is_refused(server, monkeypatch):
    assert len(server.call("text", size=2_000_000)) == 2_000_000
    monkeypatch.setattr(json_values, "MAX_RESULT_BYTES", 1_000)
    assert "The result is 1,002 bytes, and the limit is 1,000" in server.error("text", size=1_000)


def give_up_on_hang(server, **arguments):
    async def episode():
        async with server.toolset.session("seed") as session:
            await asyncio.wait_for(session.call("hang", arguments), 0.3)

    with pytest.raises(TimeoutError):
        server.run(episode())


@pytest.mark.slow
def test_a_stuck_server_is_killed_and_started_again(stdio):
    pid = int(stdio.call("surroundings")["pid"])
    give_up_on_hang(stdio)
    assert stdio.call("rows", count=1) == [{"amount": 4}]
    wait_until(lambda: is_gone(pid))


@pytest.mark.slow
def test_a_slow_call_over_http_costs_only_itself(http):
    give_up_on_hang(http, seconds=1)
    assert http.call("rows", count=1) == [{"amount": 4}]


@pytest.mark.slow
def test_a_server_that_dies_costs_one_call_and_shows_its_last_words(stdio):
    error = stdio.error("crash")
    assert "out of disk with [hidden] | exit status 7" in error and STATE_LOST in error
    assert stdio.call("rows", count=1) == [{"amount": 4}]


@pytest.mark.slow
def test_an_http_server_that_stays_down_stops_the_run():
    with http_server() as url, running(McpToolset(url=url, cwd=FIXTURES, headers=HEADERS)) as server:
        assert "went away" in server.error("crash")
        with pytest.raises(SuiteError, match="Check that it is running"):
            server.call("rows", count=1)


@pytest.mark.slow
def test_a_refused_key_and_a_wrong_path_are_explained_without_secrets(url):
    message = refusal(McpToolset(url=f"{url}?key={KEY}", cwd=FIXTURES, headers={"Authorization": KEY}))
    assert "HTTP 401. Check the credentials" in message and KEY not in message
    assert "HTTP 404" in refusal(McpToolset(url=f"{url}/other", cwd=FIXTURES, headers=HEADERS))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "either a `command` or a `url`"),
        ({"url": "localhost:8000"}, "must start with http"),
        ({"url": "http://127.0.0.1/", "headers": {"Key": f"{KEY}\n"}}, "The header Key must be plain"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(settings, cause):
    with pytest.raises(SuiteError, match=cause):
        McpToolset(cwd=FIXTURES, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "seconds", "cause"),
    [
        (["./no-such-program"], 60, "./no-such-program: No such file or directory"),
        (["python", "-c", "import os; exit('bad ' + os.environ['K'])"], 60, "bad [hidden] | exit status 1"),
        (["python", "-c", "import time; time.sleep(300)"], 0.3, "no answer in 0.3 s"),
    ],
)
def test_a_server_that_cannot_start_is_explained(command, seconds, cause):
    message = refusal(McpToolset(command=command, cwd=FIXTURES, env={"K": KEY}, start_seconds=seconds))
    assert cause in message and KEY not in message


@pytest.mark.slow
@pytest.mark.parametrize(("paging", "expected"), [("plain", 500), ("one cursor", 500), ("stuck", 100)])
def test_every_page_is_read_once(paging, expected):
    with running(plain(paging, 500)) as server:
        assert list(server.tools) == [f"t{n}" for n in range(expected)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("paging", "count", "cause"),
    [
        ("plain", 0, "offers no tools"),
        ("plain", json_values.MAX_TOOLS + 1, "more than 2,000 tools"),
        ("endless", 1, "never ends its list"),
        ("invalid", 1, "The input schema of 't0' is not valid JSON Schema at $.properties.x.type"),
    ],
)
def test_a_list_that_will_not_do_is_refused(paging, count, cause):
    assert cause in refusal(plain(paging, count))


def test_replies_of_servers_in_other_languages():
    def text(content):
        return {"result": {"content": [{"type": "text", "text": content}]}}

    with running(plain("plain", 1)) as server:
        for rows in ("[4, 7, 9]", "[4]", "[]"):
            assert str(server.call("t0", reply=text(rows))) == rows
        assert server.call("t0", reply={"result": {"content": [], "structuredContent": {"a": 1}}}) == [
            {"a": 1}
        ]
        assert server.error("t0", reply={"error": {"code": -32602, "message": "Bad id"}}) == "Bad id"
        assert "gave no reason" in server.error("t0", reply={"result": {"content": [], "isError": True}})
        assert server.toolset.restarts == 0
