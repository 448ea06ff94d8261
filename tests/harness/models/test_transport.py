"""What an SDK would see to: headers, proxies, certificates, and answers that are cut short."""

import asyncio
import socket
import ssl
import subprocess

import pytest

from codemode_harness.errors import UsageError
from codemode_harness.models.protocol import Outage
from harness.models.support import answering, ask, scripted, using
from scripted_server import ScriptedServer, openai_reply

BODY = b'{"choices": [{"message": {"content": "4"}}]}'
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


def test_the_organization_and_the_project_are_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-2")
    with ScriptedServer([openai_reply("4")]) as server:
        using("openai/m", ask, base_url=server.base_url("openai") + "/")
    headers = server.requests[0].headers
    assert (headers["openai-organization"], headers["openai-project"]) == ("org-1", "proj-2")
    assert headers["content-type"] == "application/json"


@pytest.mark.parametrize(
    "answer",
    [
        WHOLE.replace(b"Length: ", b"Length: 1"),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(BODY), BODY),
        b"HTTP/1.1 200 OK\r\nContent-Le",
        b"SSH-2.0\r\n\r\n",
    ],
)
def test_a_broken_answer_is_an_outage_that_shows_no_path(answer):
    with answering(answer) as (port, _), pytest.raises(Outage, match="No answer from") as outage:
        using("openai/m", ask, base_url=f"http://127.0.0.1:{port}/team/v1")
    assert "team" not in str(outage.value)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_the_environments_proxy_is_used(variable, monkeypatch):
    with answering(WHOLE) as (port, heads):
        monkeypatch.setenv(variable, f"http://me:hunter2@127.0.0.1:{port}")
        reply = using("openai/m", ask, base_url="http://model.invalid/v1")
    assert reply.message.content == "4"
    assert heads[0].startswith("POST http://model.invalid/v1/chat/completions ")
    assert "Proxy-Authorization: Basic bWU6aHVudGVyMg==" in heads[0]


def test_a_proxys_refusal_shows_no_password(monkeypatch):
    with answering(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n") as (port, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"me:hunter2@127.0.0.1:{port}")
        with pytest.raises(Outage, match="proxy answered HTTP 407") as outage:
            using("openai/m", ask, base_url="https://model.invalid/v1")
    assert heads[0].startswith("CONNECT model.invalid:443 ")
    assert "hunter2" not in str(outage.value)


def test_an_unusable_proxy_is_refused_unless_it_does_not_apply(monkeypatch):
    async def name(model):
        return model.info.name

    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(UsageError, match="ALL_PROXY"):
        using("openai/m", name, base_url="http://model.invalid/v1")
    assert scripted("openai", [openai_reply("4")], ask)[0].message.content == "4"
    monkeypatch.setenv("NO_PROXY", ".invalid")
    assert using("openai/m", name, base_url="http://model.invalid/v1") == "openai/m"


@pytest.mark.slow
def test_a_certificate_is_checked_against_the_environments_roots(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with answering(WHOLE, tls) as (port, _), pytest.raises(Outage, match="certificate"):
        using("openai/m", ask, base_url=f"https://127.0.0.1:{port}/v1")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with answering(WHOLE, tls) as (port, _):
        assert using("openai/m", ask, base_url=f"https://127.0.0.1:{port}/v1").message.content == "4"


@pytest.mark.slow
def test_256_requests_are_in_flight_at_once():
    async def ask_all(model):
        all_arrived = asyncio.Barrier(256)

        async def answer(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            await all_arrived.wait()
            writer.write(WHOLE)
            writer.close()

        async with await asyncio.start_server(answer, sock=listener, backlog=256):
            return await asyncio.gather(*(ask(model) for _ in range(256)))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        replies = using("openai/m", ask_all, base_url=url, request_seconds=60)
    assert [reply.message.content for reply in replies] == ["4"] * 256
