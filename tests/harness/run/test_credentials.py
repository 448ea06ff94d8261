"""A key in a URL reaches its server, and no file or message."""

import sys
from pathlib import Path

import pytest

from codemode_tasks.redaction import Redactor, keys_in_url, shown_url
from fakes import say
from scripted_server import ScriptedServer, error
from steady_model import reply
from tasks.tools.running import FIXTURES

KEY = "abcdefghijklmnop"
PLACES = [
    f"http://HOST/{KEY}/v1",
    f"http://HOST/v1?key={KEY}",
    f"http://HOST/v1?{KEY}",
    f"http://me:{KEY}@HOST/v1",
    f"http://{KEY}:x@HOST/v1",
    f"http://{KEY}@HOST/v1",
]


def everything_written(folder):
    return "".join(path.read_text() for path in Path(folder).iterdir())


@pytest.mark.parametrize(
    ("url", "shown", "key"),
    [
        (f"https://host/{KEY}/v1", "https://host/[hidden]/v1", KEY),
        ("https://host/k9f3x2m8q1/mcp", "https://host/[hidden]/mcp", "k9f3x2m8q1"),
        ("https://host/v1?key=a%2Fb+cd", "https://host/v1?[hidden]", "a/b cd"),
        ("https://host/v1?key=a%2fb+cd", "https://host/v1?[hidden]", "a%2fb+cd"),
        ("https://host?to=a@b&key=sesame", "https://host?[hidden]", "sesame"),
        ("https://me:p%40ss@[::1]:80/v1", "https://[hidden]@[::1]:80/v1", "p@ss"),
        ("postgres://me:pa/s#s@host/shop", "postgres://[hidden]@host/shop", "pa/s#s"),
        ("me:hunter2@host:11434", "[hidden]@host:11434", "hunter2"),
        ("https://host/v1#sesame", "https://host/v1", "sesame"),
    ],
)
def test_one_rule_hides_a_key_in_a_url_and_in_a_message_that_quotes_it(url, shown, key):
    assert shown_url(url) == shown_url(shown) == shown
    assert Redactor.of_keys(keys_in_url(url)).hide(f"No: {key}") == "No: [hidden]"


@pytest.mark.parametrize(
    "url",
    ["http://[::1]:8000/v1", "https://host/v1beta/openai/", "https://host:1/@team/gpt-4o-mini/v1", ":11434"],
)
def test_an_ordinary_address_is_shown_whole(url):
    assert (shown_url(url), keys_in_url(url)) == (url, [])


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES[::2])
def test_a_key_in_the_base_url_is_in_no_file_or_message_and_resume_asks_for_it(harness, served, place):
    def script(body):
        return error(401, f"{KEY} has expired") if len(server.requests) == 15 else reply(body)

    with ScriptedServer(script) as server:
        url = place.replace("HOST", server.url.removeprefix("http://"))
        said = [
            harness(*served(), "--base-url", url),
            harness("resume", "run"),
            harness("resume", "run", "--base-url", url),
            harness("report", "run"),
        ]
    assert [status for status, _, _ in said] == [1, 2, 0, 0]
    assert "--base-url URL" in said[1][2] and shown_url(url) in said[1][2]
    assert KEY not in f"{said} {everything_written('run')}"


@pytest.mark.parametrize("place", PLACES)
def test_a_key_in_an_mcp_url_is_in_no_message(harness, suite, place):
    with ScriptedServer() as server:
        url = place.replace("HOST", server.url.removeprefix("http://"))
        said = [
            harness("check", suite(tools={"mcp": {"url": url}})),
            harness("init", "-o", "new", "--mcp", url),
        ]
    assert all(status == 2 and server.url[7:] in errors for status, _, errors in said)
    assert KEY not in str(said)


@pytest.mark.slow
def test_a_url_in_an_mcp_command_or_in_an_option_is_hidden_alike(harness, suite, run):
    url = f"https://host/{KEY}/sse"
    failing = ["python", "-c", "import sys; exit(sys.argv[1])", f"--remote={url}"]
    status, _, errors = harness("check", suite(tools={"mcp": {"command": failing}}))
    assert status == 2 and errors.count("https://host/[hidden]/sse") == 2

    command = ["env", f"REMOTE={url}", sys.executable, str(FIXTURES / "server.py")]
    source = suite(tools={"mcp": {"command": command}}, allow=["rows"])
    options = {"fallbacks": [{"api_base": url, "api_key": KEY}]}
    done = run(
        source, [say("20")], modes="tools", model="openai/m", base_url="http://host", provider_options=options
    )
    assert KEY not in everything_written(done.folder)
