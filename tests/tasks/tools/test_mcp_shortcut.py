"""The quick ways of the MCP client. Whatever form a reply has, the call runs once and its value is right."""

import asyncio
import gzip
import json
import math
from pathlib import Path
from queue import SimpleQueue

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types

from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_tasks.errors import ResultLost, ToolsLost
from codemode_tasks.redaction import Redactor
from codemode_tasks.tools import mcp_shortcut
from codemode_tasks.tools.json_values import as_result
from codemode_tasks.tools.mcp import McpToolset
from codemode_tasks.tools.mcp_shortcut import _Body, _plain_result
from codemode_tasks.tools.mcp_values import result_value
from tasks.tools.running import PATIENCE, running

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
RESULT = '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"structuredContent":{"n":20}}}'
LOGGED = '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}'
PING = '{"jsonrpc":"2.0","id":ID,"method":"ping"}'
AN_ANSWER = None
"""Among a reply's parts, it waits for the client's next message."""


@pytest.fixture
def server(remote, monkeypatch):
    """The remote server, with a list of the replies to its calls. Each is a status, headers and parts."""
    remote.replies, remote.calls, remote.others, remote.handed_over = [], [], SimpleQueue(), []

    class Handler(remote.RequestHandlerClass):
        def do_POST(self):
            if not (remote.replies or remote.calls):
                return super().do_POST()
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if sent.get("method") != "tools/call":
                remote.others.put(sent)
                return self.reply(202)
            remote.calls.append((self.path, self.headers, sent))
            status, headers, *parts = remote.replies.pop(0)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for part in parts:
                if part is AN_ANSWER:
                    remote.heard = remote.others.get(timeout=PATIENCE)
                    continue
                text = part.replace("ID", str(sent["id"])).encode()
                self.wfile.write(gzip.compress(text) if "Content-Encoding" in headers else text)
            return None

    remote.RequestHandlerClass = Handler
    monkeypatch.setattr(
        "codemode_tasks.tools.mcp_shortcut._Body",
        lambda *parts: remote.handed_over.append(1) or _Body(*parts),
    )
    return remote


@pytest.mark.parametrize(
    ("reply", "is_plain"),
    [
        ((JSON, RESULT), True),
        ((EVENTS, "event: message\r\ndata: ", RESULT, "\r\n", "\r\n"), True),
        ((EVENTS, f"id: 7\ndata:{RESULT}\n\n"), True),
        ((EVENTS, f"data: {LOGGED}\n\ndata: {RESULT}\n\n"), False),
        ((EVENTS, f"data: {PING}\n\n", AN_ANSWER, f"data: {RESULT}\n\n"), False),
        ((EVENTS, f"event: other\ndata: {RESULT.replace('20', '1')}\n\ndata: {RESULT}\n\n"), False),
        ((EVENTS, "data: " + RESULT.replace(",", ",\ndata: ") + "\n\n"), False),
        ((EVENTS, f"data: {RESULT.replace('20', '1')}\nevent: other\n\ndata: {RESULT}\n\n"), False),
        ((JSON | {"Content-Encoding": "gzip"}, RESULT), False),
        ((JSON, RESULT.replace('"content"', '"_meta":{"x":NaN},"content"')), False),
    ],
)
def test_each_form_of_reply_gives_its_value_from_one_call(server, reply, is_plain):
    with running(server.toolset("mcp")) as tools:
        server.replies += [(200, *reply)] * 2
        assert [tools.call("pay"), tools.call("pay")] == [[{"n": 20}]] * 2
    assert len(server.calls) == 2
    assert bool(server.handed_over) != is_plain


@pytest.mark.parametrize(
    "reply", [(JSON | {"Content-Length": "999"}, RESULT), (EVENTS, f"data: {RESULT[:30]}")]
)
def test_a_reply_that_breaks_off_loses_the_call_and_it_is_not_sent_again(server, reply):
    with running(server.toolset("mcp")) as tools:
        server.replies.append((200, *reply))
        with pytest.raises(ToolsLost):
            tools.call("pay")
    assert len(server.calls) == 1


def test_a_number_that_json_lacks_is_null_wherever_it_stands(server):
    texts = [RESULT.replace("20", number) for number in ("null", "NaN", "-Infinity", "1e999")]
    as_text = '[{"type":"text","text":"{\\"n\\":1e999}"}]'
    texts.append(RESULT.replace('[],"structuredContent":{"n":20}', as_text))
    with running(server.toolset("mcp")) as tools:
        server.replies += [(200, JSON, text) for text in texts]
        assert [tools.call("pay") for _ in texts] == [[{"n": None}]] * 5


def test_a_call_that_is_only_accepted_may_have_run(server):
    with running(server.toolset("mcp")) as tools:
        server.replies.append((202, {}))
        with pytest.raises(ResultLost):
            tools.call("pay")
    assert len(server.calls) == 1


def test_a_call_that_waits_for_its_event_ends_with_the_connection(server):
    async def restart_meanwhile():
        waiting = asyncio.create_task(tools.toolset.call("total", {}))
        while not begun:
            await asyncio.sleep(0.01)
        server.replies.append((200, EVENTS))  # It breaks off, so the connection is replaced.
        return await asyncio.gather(waiting, tools.toolset.call("total", {}), return_exceptions=True)

    begun = []
    with running(server.toolset("mcp", overlaps=True)) as tools, pytest.MonkeyPatch.context() as patch:
        patch.setattr(mcp_shortcut, "_plain_result", lambda *parts: begun.append(1) or _plain_result(*parts))
        server.replies.append((200, EVENTS | {"Transfer-Encoding": "chunked"}, AN_ANSWER))
        lost = tools.run(asyncio.wait_for(restart_meanwhile(), PATIENCE / 4))
        server.others.put(None)
    assert list(map(type, lost)) == [ToolsLost] * 2


def test_a_login_headers_a_cookie_and_a_redirect_all_hold(server):
    url = server.url.replace("//", "//ann:s%40me@") + "/mcp"
    with running(McpToolset(url=url, cwd=Path(), headers={"X-Shop": "7"})) as tools:
        plain, sticky = (200, JSON, RESULT), (200, JSON | {"Set-Cookie": "node=b"}, RESULT)
        server.replies += [plain, (307, {"Location": "/moved"}), plain, plain, sticky, plain]
        assert [tools.call("pay") for _ in range(5)] == [[{"n": 20}]] * 5
    assert [path for path, _, _ in server.calls] == ["/mcp", "/mcp", "/moved", "/mcp", "/mcp", "/mcp"]
    assert [headers["Cookie"] for _, headers, _ in server.calls] == [None] * 5 + ["node=b"]
    for _, headers, _ in server.calls:
        assert (headers["Authorization"], headers["X-Shop"]) == ("Basic YW5uOnNAbWU=", "7")
        assert headers.get_all("MCP-Protocol-Version") == ["2025-06-18"]


def test_the_server_is_told_of_a_call_that_is_given_up(server):
    async def give_up():
        async with tools.toolset.session("seed") as session:
            call = asyncio.create_task(session.call("total", {}))
            while not server.calls:
                await asyncio.sleep(0.01)
            call.cancel()
            while not hasattr(server, "heard"):
                await asyncio.sleep(0.01)

    with running(server.toolset("mcp", overlaps=True)) as tools, pytest.MonkeyPatch.context() as patch:
        patch.setattr("codemode_tasks.tools.restarting.SECONDS_TO_FINISH", 0.01)
        patch.setattr("codemode_tasks.tools.restarting._answers", lambda _: asyncio.sleep(0, True))
        server.replies.append((200, EVENTS, AN_ANSWER))
        tools.run(asyncio.wait_for(give_up(), PATIENCE))
    assert server.heard["method"] == "notifications/cancelled"
    assert server.heard["params"]["requestId"] == server.calls[0][2]["id"]


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_calls_go_through_the_environments_proxy(remote, monkeypatch, variable):
    paths = []

    class Proxy(remote.RequestHandlerClass):
        def do_POST(self):
            paths.append(self.path)
            self.path = "/mcp"
            super().do_POST()

    remote.RequestHandlerClass = Proxy
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)
    monkeypatch.setenv(variable, remote.url)
    monkeypatch.setattr("codemode_tasks.tools.mcp.direct_mounts", lambda _: {})  # As for another host.
    with running(remote.toolset("mcp")) as tools:
        assert tools.call("total") == [20]
    assert set(paths) == {f"{remote.url}/mcp"}


def checked(value, schema):
    return result_value(types.CallToolResult(content=[], structured_content=value), schema)


def test_a_reference_in_an_output_schema_is_never_fetched(remote, tmp_path):
    remote.body = {}
    (tmp_path / "schema.json").write_text("{}")
    for address in (f"{remote.url}/total", (tmp_path / "schema.json").as_uri()):
        with pytest.raises(Exception, match="Unresolvable"):
            checked({"n": 1}, {"$ref": address})
    assert remote.ran == []


@pytest.mark.parametrize(
    ("rule", "fits", "breaks"),
    [
        ({"type": "integer"}, 10**30, True),
        ({"type": "number"}, None, "1"),  # A null stands for NaN.
        ({"type": "string", "format": "date"}, "soon", 1),
        ({"pattern": r"^\w+$"}, "Zoë", "a b"),
        ({"items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
    ],
)
def test_a_result_is_held_to_its_schema_in_whichever_draft(rule, fits, breaks):
    schema = {"type": "object", "properties": {"n": rule}}
    assert checked({"n": fits}, schema) == {"n": fits}
    with pytest.raises(ResultLost, match="doesn't fit its output schema"):
        checked({"n": breaks}, schema)


def test_a_long_result_that_fits_is_not_walked_in_python(monkeypatch):
    monkeypatch.setattr("codemode_tasks.tools.mcp_values.best_match", None)
    assert checked({"rows": [1] * 9}, {"properties": {"rows": {"items": {"type": "integer"}}}})


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(math.inf)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_a_value_is_passed_on_as_any_other_sources_is(value):
    assert repr(checked({"n": value}, {})) == repr(as_result({"n": value})[0])


def test_a_result_too_deep_to_hide_a_secret_in_is_an_error_of_that_call(server):
    with running(server.toolset("mcp")) as tools:
        server.replies.append((200, JSON, RESULT.replace("20", "[" * 600 + '"sesame-1234"' + "]" * 600)))
        rules = Rules(catalog=build_catalog(tools.toolset.tools), redactor=Redactor.of_keys(["sesame-1234"]))
        result = tools.run(Gate(rules, tools.toolset).call("total", {}))
    assert (result.value, result.unpassed) == (None, True)
    assert "nested too deeply" in result.error
