"""What `serve` makes of a remote server's images and refusals."""

import asyncio
import json
from itertools import count, repeat
from pathlib import Path

import pytest

from codemode_harness.features.serve import ServerOptions, open_server
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.calls import MOST_BLOCKS
from tasks.tools.remote import remote_tools

IMAGE = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
TOKEN = "token-5ecret-1234"


@pytest.fixture
def remote():
    with remote_tools() as server:
        yield server


def in_a_session(remote, talk):
    tools = remote.source("mcp", headers={"Authorization": f"Bearer {TOKEN}"})
    Path("suite.yaml").write_text(json.dumps({"tools": tools}))

    async def session():
        settings, options = Settings.parse({"suite": "suite.yaml"}), ServerOptions(log=Path("log.jsonl"))
        async with open_server(settings, options) as served, served.offer.open() as client:
            await talk(lambda code: client.call("run_python", {"code": code}, None))

    asyncio.run(session())
    return [
        line for line in map(json.loads, Path("log.jsonl").read_text().splitlines()) if "decision" in line
    ]


def test_images_and_resources_reach_the_client_with_their_block(remote):
    page = {"type": "resource", "resource": {"uri": "file:///a.txt", "text": f"Signed with {TOKEN}"}}

    async def talk(run):
        remote.result = {"content": [IMAGE, page], "structuredContent": {"total": 20}}
        _, image, resource = (await run("total()")).content
        assert image.data == IMAGE["data"] and resource.resource.text == "Signed with [hidden]"
        assert len((await run("1")).content) == 1
        remote.result = {"content": [IMAGE]}
        assert [block.type for block in (await run("total()")).content] == ["text", "image"]

    assert [call["unpassed"] for call in in_a_session(remote, talk)] == [False, False]


def test_a_loop_cannot_flood_the_client_with_images(remote):
    def next_image():
        for number in count():
            remote.result = {"content": [IMAGE | {"data": f"{number:04}"}]}
            yield None

    async def talk(run):
        remote.errors = next_image()
        text, *images = (await run(f"for _ in range({MOST_BLOCKS + 2}): total()")).content
        assert len(images) == MOST_BLOCKS and "to attach: 2" in text.text

    assert sum(call["unpassed"] for call in in_a_session(remote, talk)) == 2


@pytest.mark.parametrize(("status", "tries"), [(401, 3), (429, 4)])
def test_a_refusal_is_told_though_code_catches_it_and_the_session_goes_on(remote, monkeypatch, status, tries):
    monkeypatch.setattr("codemode_tasks.tools.remote.RATE_WAITS", (0,))

    async def talk(run):
        remote.errors = repeat((status, {}))
        catching = "kept = 1\nfor _ in range(3):\n    try: total()\n    except Exception: pass"
        assert (await run(catching)).content[0].text.count(f"HTTP {status}") == 1
        assert len(remote.tried) == tries
        remote.errors = iter(())
        assert (await run("kept + total()[0]")).content[0].text == "Output:\n21"

    in_a_session(remote, talk)
