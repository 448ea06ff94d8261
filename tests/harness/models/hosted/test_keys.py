"""A key goes to its own server, in that vendor's header, and nowhere else."""

import json
import logging
from dataclasses import replace

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from codemode_harness.errors import RunError, UsageError
from codemode_harness.models.hosted.vendors import VENDORS
from codemode_harness.models.protocol import Outage
from harness.models.hosted.serving import every_vendor, served
from harness.models.support import answering, ask, using
from scripted_server import Http, error
from vendor_server import DIALECTS, KEY, Say, VendorServer


@every_vendor
def test_a_key_is_sent_in_one_header_and_never_shown_or_logged(vendor, caplog):
    caplog.set_level(logging.DEBUG)

    async def act(model):
        reply = await ask(model)
        with pytest.raises(RunError) as refusal:
            await ask(model)
        return f"{reply} {refusal.getrepr()} {model.info}"

    shown, server = served(vendor, [Say(f"I got {KEY}"), error(401, f"{KEY} is wrong")], act)
    headers = server.requests[0].headers
    assert [name for name in headers if KEY in headers[name]] == [server.dialect.key_header]
    assert "is wrong" in shown and KEY not in shown + caplog.text


@every_vendor
def test_a_proxy_sees_no_key(vendor, monkeypatch):
    with answering(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n") as (port, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        with pytest.raises(Outage) as outage:
            url = f"https://me:hunter2@model.invalid/{KEY}?key={KEY}"
            using(f"{vendor}/{DIALECTS[vendor].model}", ask, base_url=url)
    assert heads[0].startswith("CONNECT model.invalid:443 ")
    assert not [word for word in (KEY, "hunter2", "uthorization") if word in f"{heads[0]} {outage.value}"]


@every_vendor
def test_a_redirect_to_another_server_carries_no_key(vendor):
    def redirect(_):
        return Http(307, "", {"location": other.url + first.requests[0].path})

    with VendorServer(vendor, [Say("4")]) as other, VendorServer(vendor, redirect) as first:
        assert using(first.spec, ask, base_url=first.address, temperature=None).message.content == "4"
    assert KEY in str(first.requests[0].headers) and KEY not in str(other.requests[0].headers)


@pytest.mark.parametrize("vendor", ["openai-responses", "deepseek", "openrouter", "azure"])
def test_an_openai_account_is_named_only_to_openai(vendor, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-mine")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    headers = str(served(vendor, [Say("4")], ask)[1].requests[0].headers)
    assert {"org-mine" in headers, "sk-for-openai" in headers} == {vendor == "openai-responses"}


@pytest.mark.parametrize("vendor", ["openai-responses", "deepseek", "openrouter"])
def test_so_are_the_headers_of_its_gateway(vendor, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ours\nX-Gateway-Key: usual-gateway")
    headers = str(served(vendor, [Say("4")], ask)[1].requests[0].headers)
    assert ("usual-gateway" in headers) == (vendor == "openai-responses")


@every_vendor
def test_a_server_with_a_key_of_its_own_gets_nothing_of_the_usual_account(vendor, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GROQ"):
        monkeypatch.setenv(f"{name}_CUSTOM_HEADERS", "X-Gateway-Key: usual-gateway")
    for name in ("OPENAI_ORG_ID", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "usual-account")
    monkeypatch.setenv("USER_MODEL_API_KEY", KEY)
    with VendorServer(vendor, [Say("4")]) as server:
        using(server.spec, ask, base_url=server.address, temperature=None, key_variable="USER_MODEL_API_KEY")
    headers = server.requests[0].headers
    assert KEY in headers[server.dialect.key_header] and "usual" not in str(headers)


@pytest.mark.slow
def test_bedrock_signs_what_is_sent_with_an_aws_login_and_hides_its_token(monkeypatch):
    login = {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": "secret",
        "SESSION_TOKEN": "token-0123456789abcdef",
    }
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    for name, value in (login | {"REGION": "eu-west-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    echo = error(403, f"The canonical string was x-amz-security-token:{login['SESSION_TOKEN']}")
    with VendorServer("bedrock", [echo]) as server, pytest.raises(RunError, match="canonical") as refusal:
        using(
            "bedrock/amazon.nova-pro-v1:0", ask, base_url=server.url, provider_options={"requestMetadata": {}}
        )
    assert login["SESSION_TOKEN"] not in str(refusal.value)
    [got] = server.requests
    signed = got.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    request = AWSRequest(
        "POST", server.url + got.path, {name: got.headers[name] for name in signed}, json.dumps(got.body)
    )
    request.context["timestamp"] = got.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*login.values()), "bedrock", "eu-west-1")
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert got.headers["authorization"].endswith(f"Signature={expected}")


@pytest.mark.slow
def test_bedrock_with_no_login_says_how_to_give_one(monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with VendorServer("bedrock", []) as server:
        monkeypatch.setitem(VENDORS, "bedrock", replace(VENDORS["bedrock"], official=server.url))
        with pytest.raises(UsageError, match="export AWS_BEARER_TOKEN_BEDROCK="):
            using("bedrock/m", ask)
    assert not server.requests
