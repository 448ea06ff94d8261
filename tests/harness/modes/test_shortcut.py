"""A call that the listener answers itself is answered as the MCP SDK would, and ends with its session."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import MCPError, types

from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import Offer, over_http, tool_result
from codemode_harness.modes.listeners.shortcut import Shortcut


class Tools:
    def __init__(self):
        self.events, self.began = [], asyncio.Event()

    async def call(self, name, arguments, request):
        self.events.append("direct" if request is None else "SDK")
        if name == "refuse":
            raise MCPError(code=types.INVALID_PARAMS, message="No.")
        if name == "crash":
            raise RuntimeError("sesame")
        if name == "wait":
            self.began.set()
            try:
                await asyncio.sleep(arguments.get("seconds", 60))
            finally:
                self.events.append("ended")
        return tool_result("é\ud800", is_error=name == "fail", structured=dict(arguments) or None)

    @asynccontextmanager
    async def open(self):
        try:
            yield self
        finally:
            self.events.append("closed")


def call(name, number=1, **params):
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": name, **params}}


@asynccontextmanager
async def session(tools, version="2025-11-25"):
    async with (
        over_http(Offer([], tools.open), token := Token()) as address,
        httpx2.AsyncClient(trust_env=False, verify=False, timeout=60) as http,
    ):
        url = f"{address}/{token.text}"

        async def send(message=None, method="POST", **headers):
            return await http.request(method, url, json=message, headers=headers)

        hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
        begun = await send({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
        http.headers.update({"mcp-session-id": begun.headers["mcp-session-id"]})
        http.headers["mcp-protocol-version"] = version
        await send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield send


@pytest.mark.parametrize("version", ["2025-03-26", "2025-11-25"])
def test_the_answers_are_the_sdks(monkeypatch, version):
    good = [call("echo", "a", arguments={"n": None, "m": [1.5]}), call("fail"), call("refuse"), call("crash")]
    bad = [call(7), call("echo", True), call("echo", arguments=[]), call("echo") | {"jsonrpc": "1"}, [1]]

    async def answers():
        async with session(tools := Tools(), version) as send:
            replies = [await send(message) for message in (*good, *bad)]
            replies += [await send(good[0], **{name: "text/plain"}) for name in ("accept", "content-type")]
        return tools.events, [
            (one.status_code, one.json() if one.status_code == 200 else one.text) for one in replies
        ]

    events, ours = asyncio.run(answers())
    assert events == ["direct"] * len(good) + ["closed"]
    monkeypatch.setattr(Shortcut, "reply", lambda *_: asyncio.sleep(0))
    assert asyncio.run(answers()) == (["SDK"] * len(good) + ["closed"], ours)


@pytest.mark.parametrize("how", ["cancel", "leave"])
def test_a_call_is_ended_when_its_client_cancels_or_leaves(how):
    async def main():
        async with session(tools := Tools()) as send:
            waiting = asyncio.create_task(send(call("wait", 5)))
            await tools.began.wait()
            cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}}
            await send(cancel | {"params": {"requestId": 6}})
            assert "ended" not in tools.events
            await (send(cancel) if how == "cancel" else send(method="DELETE"))
            assert (await waiting).json()["error"]["message"] == "Request cancelled"
        assert tools.events == ["direct", "ended", "closed"]

    asyncio.run(main())


@pytest.mark.slow
def test_a_session_ends_when_idle_but_not_during_a_call(monkeypatch):
    monkeypatch.setattr("codemode_harness.modes.listeners.mcp._IDLE_SECONDS", 1)

    async def main():
        async with session(tools := Tools()) as send:
            assert "result" in (await send(call("wait", arguments={"seconds": 1.5}))).json()
            await asyncio.sleep(1.5)
            assert "closed" in tools.events
            assert (await send(call("echo"))).status_code == 404

    asyncio.run(main())
