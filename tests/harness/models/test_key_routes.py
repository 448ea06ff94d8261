"""A key goes to the server that it is for, and to no proxy or other server on the way."""

import pytest

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Outage
from codemode_tasks.tools.mcp import McpToolset
from harness.models.support import PROVIDERS, answering, ask, scripted, using
from scripted_server import REPLY, Http, ScriptedServer
from tasks.tools.running import FIXTURES, refusal

KEY = "sk-0123456789abcdefghij"
REFUSED = b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n"
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture(autouse=True)
def keys(monkeypatch, no_keys_of_the_developer):
    for provider in PROVIDERS:
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)


def mcp(url):
    return McpToolset(url=url, cwd=FIXTURES, headers={"X-Api-Key": KEY})


def assert_a_bare_tunnel(heads):
    assert heads[0].startswith("CONNECT model.invalid:443 ")
    assert KEY not in heads[0] and "authorization" not in heads[0].lower()


@every_provider
@pytest.mark.parametrize("login", ["", "me:hunter2@"])
def test_an_https_proxy_sees_no_key(provider, login, monkeypatch):
    with answering(REFUSED) as (port, heads), pytest.raises((Outage, RunError)):
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        using(f"{provider}/m", ask, base_url=f"https://{login}model.invalid/{KEY}?key={KEY}")
    assert_a_bare_tunnel(heads)


def test_an_https_proxy_sees_no_key_of_an_mcp_server(monkeypatch):
    with answering(REFUSED) as (port, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        refusal(mcp(f"https://me:hunter2@model.invalid/{KEY}/mcp"))
    assert_a_bare_tunnel(heads)


@every_provider
def test_a_server_on_this_machine_is_reached_without_the_proxy(provider, monkeypatch):
    with answering(REFUSED) as (port, heads):
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        assert scripted(provider, [REPLY[provider]("4")], ask)[0].message.content == "4"
    assert not heads


def test_an_mcp_server_on_this_machine_is_reached_without_the_proxy(monkeypatch):
    with answering(REFUSED) as (port, heads), ScriptedServer() as server:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        assert "HTTP 404" in refusal(mcp(f"{server.url}/mcp"))
    assert not heads


@every_provider
def test_a_redirect_to_another_server_carries_no_key(provider):
    def redirect(_):
        return Http(307, "", {"location": other.url + first.requests[0].path})

    with ScriptedServer([REPLY[provider]("4")]) as other, ScriptedServer(redirect) as first:
        assert using(f"{provider}/m", ask, base_url=first.base_url(provider)).message.content == "4"
    sent, passed_on = (
        f"{server.requests[0].headers.get('authorization')} {server.requests[0].headers.get('x-api-key')}"
        for server in (first, other)
    )
    assert KEY in sent and KEY not in passed_on


@pytest.mark.slow
def test_an_mcp_servers_redirect_to_another_server_is_not_followed():
    with answering(REFUSED) as (other, heads):
        moved = f"HTTP/1.1 307 Moved\r\nLocation: http://127.0.0.1:{other}/{KEY}/mcp\r\n\r\n"
        with answering(moved.encode()) as (port, _):
            message = refusal(McpToolset(url=f"http://127.0.0.1:{port}/{KEY}", cwd=FIXTURES, start_seconds=1))
    assert not heads and KEY not in message
