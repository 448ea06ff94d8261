"""Real workerd, before a small MCP server."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import psutil
import pytest
from mcp import types

from codemode_harness.modes.gateway.cloudflare import gateway as gateway_module
from codemode_harness.modes.gateway.cloudflare.gateway import Cloudflare
from codemode_harness.modes.gateway.protocol import Answer, GatewayFailed
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import Offer, over_http, tool_result
from codemode_sandbox import Limits
from processes import alive, busy, eventually

pytestmark = [pytest.mark.live, pytest.mark.anyio, pytest.mark.usefixtures("shared_cache")]

ROW = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
ROWS = {
    "type": "object",
    "x-fastmcp-wrap-result": True,
    "properties": {"result": {"type": "array", "items": {"$ref": "#/$defs/Row"}}},
    "$defs": {"Row": ROW},
}
OWN_RESULT = {"type": "object", "properties": {"result": {"type": "string"}}}
TOOLS = {"list-rows": ROWS, "delete": None, "verdict": OWN_RESULT, "wait": None}
BUSY = "async () => { while (true) {} }"
NO_MEMORY = "Worker has exceeded memory limit."


class Tools:
    def __init__(self):
        self.finished, self.running, self.most_at_once = [], 0, 0

    async def call(self, name, arguments, request):
        self.running += 1
        self.most_at_once = max(self.most_at_once, self.running)
        await asyncio.sleep(arguments.get("seconds", 0))
        self.running -= 1
        self.finished.append((name, arguments))
        if name == "delete":
            return tool_result(arguments.get("why"), is_error=True)
        values = {"list-rows": [{"id": 1}, {"id": 2}], "verdict": "guilty"}
        return tool_result("done", structured={"result": values[name]} if name in values else None)


@asynccontextmanager
async def session_with(listed=TOOLS, **limits):
    tools, token = Tools(), Token()
    offered = [
        types.Tool(name=name, input_schema={"type": "object"}, output_schema=schema)
        for name, schema in listed.items()
    ]
    async with (
        over_http(Offer(offered, lambda: nullcontext(tools)), token) as url,
        Cloudflare().start(f"{url}/{token.text}", Limits(**limits)) as session,
    ):
        session.tools, session.token = tools, token.text
        session.run = lambda code: session.call("codemode", {"code": code})
        yield session


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_code_is_handed_the_type_that_it_was_told():
    async with session_with() as session:
        (tool,) = session.definitions
        assert (tool.name, tool.parameters["required"]) == ("codemode", ["code"])
        assert tool.description.startswith("Execute code to achieve a goal.")
        assert "type ListRowsOutput = {\n    id: number;\n}[]" in tool.description
        assert "type VerdictOutput = {\n    result?: string;\n}" in tool.description
        code = "async () => [await codemode.list_rows(), await codemode.verdict({}), await codemode.wait()]"
        answer = await session.run(code)
        assert json.loads(answer.text) == {"result": [[{"id": 1}, {"id": 2}], {"result": "guilty"}, "done"]}
        assert [name for name, _ in session.tools.finished] == ["list-rows", "verdict", "wait"]


async def test_results_logs_and_errors_read_as_the_ai_sdk_gives_them():
    failed = "Error: Code execution failed:"
    expected = {
        "async () => { console.log('é', 1); return 2 }": ('{"result":2,"logs":["é 1"]}', "ok"),
        "async () => { globalThis.kept = 1 }": ("{}", "ok"),
        "typeof kept": ('{"result":"undefined"}', "ok"),
        "console.log(1); codemode.delete_({why: 'No'})": (f"{failed} No\n\nConsole output:\n1", "error"),
        "codemode.delete_()": (f"{failed} The tool failed.", "error"),
        "codemode.delete_({why: 'No.'}).catch((error) => error.message)": ('{"result":"No."}', "ok"),
        "codemode.wait(3)": (f"{failed} Invalid input: expected object, received number", "error"),
        "codemode.other()": (f'{failed} Tool "other" not found', "error"),
        "1n": ("TypeError: Do not know how to serialize a BigInt", "error"),
        f"throw Error('{NO_MEMORY}')": (f"{failed} {NO_MEMORY}", "error"),
    }
    async with session_with() as session:
        for code, (text, status) in expected.items():
            assert await session.run(code) == Answer(text, status != "ok", status)
        # The model reads their success, and the crash is known, so that its writes aren't made twice.
        for thrown in ("'No'", "Error()", "{code: 1}"):
            assert await session.run(f"async () => {{ throw {thrown} }}") == Answer("{}", False, "error")
        assert "SyntaxError" in (await session.run("async () => { let n: number }")).text
        assert not (await session.run("'\ud83d'")).is_error
        for name, arguments, words in [("codemode", {}, "expected string"), ("wait", {}, "unavailable tool")]:
            answer = await session.call(name, arguments)
            assert (answer.is_error, answer.status) == (True, None)
            assert words in answer.text


async def test_tools_that_would_share_a_name_stop_the_start():
    with pytest.raises(GatewayFailed, match=r"a-b and a\.b by one name, a_b"):
        async with session_with({"a-b": None, "a.b": None}):
            pass


async def test_calls_overlap_as_in_production_and_end_before_the_block_does():
    async with session_with() as session:
        code = "async () => { for (let n = 0; n < 20; n++) codemode.wait({seconds: 0.1, n}) }"
        assert (await session.run(code)).status == "ok"
        assert sorted(arguments["n"] for _, arguments in session.tools.finished) == list(range(20))
        assert session.tools.most_at_once == 6


async def test_time_counts_loops_and_sleeps_but_no_waits_for_tools():
    async with session_with(seconds=0.5) as session:
        assert (await session.run("codemode.wait({seconds: 0.8})")).status == "ok"
        naps = "while (true) { await new Promise((go) => setTimeout(go, 200)); await codemode.wait() }"
        for code in (BUSY, f"codemode.wait({{seconds: 60}}); await 0; ({BUSY})()", naps):
            pid = session.workerd.pid
            text = "Error: The code ran for more than 0.5 s and was stopped."
            assert await session.run(code) == Answer(text, True, "timeout")
            assert eventually(lambda: not alive(pid))  # noqa: B023
            assert (await session.run("1")).text == '{"result":1}'


async def test_time_passes_for_a_process_that_gets_no_cpu():
    async with session_with(seconds=0.5) as session:
        asyncio.get_running_loop().call_later(0.1, session.workerd.process.suspend)
        assert (await asyncio.wait_for(session.run(BUSY), 30)).status == "timeout"


async def test_memory_counts_buffers_but_no_garbage(monkeypatch):
    hoard = "const kept = []; for (let n = 0; n < 20; n++) kept.push(new {}.fill(1.5)); kept.length"
    async with session_with(memory_mb=32) as session:
        garbage = "let sum = 0; for (let n = 0; n < 40; n++) sum += new Uint8Array(4e6).fill(1).length; sum"
        assert (await session.run(garbage)).status == "ok"
        out_of_memory = Answer(f"Error: {NO_MEMORY}", True, "memory")
        for kind in ("Uint8Array(1e7)", "Array(1e6)"):
            assert await session.run(hoard.format(kind)) == out_of_memory
        # The watch on the whole process, which this code would pass if only its isolate were limited.
        monkeypatch.setattr(gateway_module, "_SPARE_MB", -60)
        assert await session.run(f"const kept = new Uint8Array(2e7).fill(1); ({BUSY})()") == out_of_memory


async def test_a_process_that_dies_or_is_given_up_on_is_replaced():
    async with session_with() as session:
        os.kill(pid := session.workerd.pid, signal.SIGKILL)
        assert eventually(lambda: not alive(pid))
        assert (await session.run("1")).status == "ok"

        asyncio.get_running_loop().call_later(0.1, os.kill, session.workerd.pid, signal.SIGKILL)
        assert (await session.run(BUSY)).status == "crashed"
        assert (await session.run("1")).status == "ok"

        pid = session.workerd.pid
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.run(BUSY), 0.1)
        assert eventually(lambda: not alive(pid))


async def test_the_process_is_private_and_ends_with_the_session(monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    async with session_with() as session:
        process, folder = session.workerd.process, session.workerd.socket.parent
        assert process.environ().keys() - {"GLIBC_TUNABLES"} == {"TZ"}  # workerd sets that one itself.
        assert [one for one in process.net_connections("inet") if one.status == psutil.CONN_LISTEN] == []
        assert folder.stat().st_mode & 0o777 == 0o700
        written = [file.read_text() for file in folder.iterdir() if file.is_file()]
        assert session.token not in "".join([*written, *process.cmdline(), *process.parent().cmdline()])

        with socket.create_server(("127.0.0.1", 0)) as ours:
            answer = await session.run(f"fetch('http://127.0.0.1:{ours.getsockname()[1]}')")
        assert "not permitted to access the internet" in answer.text
        assert eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    assert eventually(lambda: not alive(process.pid))
    assert not folder.exists()


HARNESS = """
import asyncio, sys
from codemode_harness.modes.gateway.cloudflare.gateway import Cloudflare
from codemode_sandbox import Limits

async def main():
    async with Cloudflare().start(sys.argv[1], Limits(seconds=60)) as session:
        print(session.workerd.pid, flush=True)
        await session.call("codemode", {"code": sys.argv[2]})

asyncio.run(main())
"""


async def test_a_busy_process_ends_when_the_harness_is_killed():
    token = Token()
    async with over_http(Offer([], lambda: nullcontext(Tools())), token) as url:
        command = [sys.executable, "-c", HARNESS, f"{url}/{token.text}", BUSY]
        harness = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
        try:
            pid = int(await harness.stdout.readline())
            folder = Path(psutil.Process(pid).cwd())
            assert eventually(lambda: busy(pid))
        finally:
            harness.kill()
            await harness.wait()
    assert eventually(lambda: not alive(pid))
    shutil.rmtree(folder)
