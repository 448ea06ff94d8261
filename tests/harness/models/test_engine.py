import asyncio
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from codemode_harness.models.failures import Server
from codemode_harness.models.local import engine
from codemode_harness.models.local.model import LlamaCpp
from codemode_harness.models.protocol import ModelInfo, ModelOptions, Request
from codemode_harness.models.transport import Endpoint, open_transport
from harness.models.support import FIND_ORDERS, question
from scripted_server import ScriptedServer, openai_reply


@pytest.mark.parametrize(
    ("quota", "threads"), [("200000 100000", 2), ("50000 100000", 1), ("max 100000", 64)]
)
def test_threads_keep_to_a_containers_share_of_the_cores(quota, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(engine, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert engine._cores() == threads


def on_a_scripted_engine(reply, *, is_smollm):
    """The reply to a request with a tool and a stop text, and the body that the engine was sent."""

    async def ask(url):
        address, server = Endpoint(urlsplit(url), None), Server("the engine", "", "", "")
        async with open_transport(address, server, 30) as transport:
            running = SimpleNamespace(slots=1)
            model = LlamaCpp(
                ModelInfo(name="local/m"), ModelOptions(), running, transport, is_smollm=is_smollm
            )
            return await model.complete(Request([question()], [FIND_ORDERS], ["END"]))

    with ScriptedServer([reply]) as scripted:
        return asyncio.run(ask(scripted.url)), *scripted.bodies


def test_the_engine_is_given_the_tools_and_parses_the_calls():
    reply, body = on_a_scripted_engine(openai_reply(calls=[("find_orders", {})]), is_smollm=False)
    assert (len(body["tools"]), body["max_tokens"], body["stop"]) == (1, 512, ["END"])
    assert [call.name for call in reply.message.calls] == ["find_orders"]


def test_smollms_tools_and_calls_pass_the_engine_as_text():
    written = openai_reply('<tool_call>[{"name": "find_orders"}]</tool_call>')
    reply, body = on_a_scripted_engine(written, is_smollm=True)
    assert ("tools" in body, body["max_tokens"], body["stop"]) == (False, 192, ["END"])
    assert "find_orders" in body["messages"][0]["content"]
    assert [call.name for call in reply.message.calls] == ["find_orders"]
