"""What `serve` tells its clients and its log is true."""

import asyncio
import json
import resource
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import pytest
from mcp import Client, types

from codemode_harness import CodeTool
from harness.features.serve.serving import logged, output, serving

pytestmark = pytest.mark.slow
RELEASED = Path(__file__).parents[3] / "promises/0.2.0/printed/serve.log"
TOOLS = """
import os, signal
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Generic, Literal, NotRequired, TypedDict, TypeVar

class Line(TypedDict):
    "One line of an order."
    item: str
    grams: Annotated[int, "Net"]

class Order(Line, total=False):
    lines: list[Line]
    parent: "Order"

T = TypeVar("T")

class Box(TypedDict, Generic[T]):
    inside: T
    label: NotRequired[str]

@dataclass
class Page:
    orders: list[Order]
    box: Box[Line]

def get_orders(like: Line, day: date, state: Literal["paid", "open"] = "paid") -> Page:
    "List orders."

def send(body: str, to: str) -> Order:
    "Send a mail."
    with open("sent", "a") as file:
        print(to, file=file)
    if to.isdigit():
        os.kill(int(to), signal.SIGKILL)
"""
KEYS = {
    "tools": TOOLS,
    "allow": ["get_orders", "send"],
    "reads": [],
    "writes": {"tools": ["send"], "policy": "allow"},
    "reset": None,
}


def outputs(url, *blocks, **options):
    async def converse():
        async with asyncio.timeout(30), Client(url, **options) as client:
            return [await output(client, block) for block in blocks]

    return asyncio.run(converse())


def offered(url):
    async def converse():
        async with Client(url) as client:
            return (await client.list_tools()).tools[0]

    return asyncio.run(converse())


@pytest.mark.parametrize(("reads", "is_claimed"), [([], False), (["get_orders"], True), ("all", True)])
def test_a_guess_from_a_name_is_never_passed_on_as_read_only(tmp_path, reads, is_claimed):
    with serving(tmp_path, "--allow", "get_orders", **KEYS | {"reads": reads}) as (_, url):
        assert offered(url).annotations.read_only_hint == is_claimed


@pytest.mark.parametrize(("more", "awaits"), [(0, False), (38, True)])
def test_code_tool_has_the_very_definition_that_is_served(tmp_path, monkeypatch, more, awaits):
    source = TOOLS + "".join(
        f'def get_{n}() -> int:\n    "Read the gauge numbered {n}."\n' for n in range(more)
    )
    names = [*KEYS["allow"], *(f"get_{n}" for n in range(more))]
    with serving(tmp_path, *["--async-tools"] * awaits, **KEYS | {"tools": source, "allow": names}) as (
        _,
        url,
    ):
        tool = offered(url)
    monkeypatch.setitem(sys.modules, "tools", module := ModuleType("tools"))
    exec(source, functions := vars(module))
    shipped = CodeTool([functions[name] for name in names], allow=names, writes=["send"], async_tools=awaits)
    assert "-> Order:" in tool.description and (len(tool.description) > 2048) == bool(more)
    assert shipped.definition == {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
    }


def test_a_write_is_in_the_log_although_the_server_is_killed_during_it(tmp_path):
    with serving(tmp_path, **KEYS) as (process, url), suppress(Exception):
        outputs(url, f"send('Hello.', '{process.pid}')")
    last = logged(tmp_path)[-1]
    assert (last["type"], last["arguments"]["to"]) == ("write", (tmp_path / "sent").read_text().strip())


def test_on_a_full_disk_no_write_runs_unlogged_and_the_torn_line_spoils_no_other(tmp_path):
    log = tmp_path / "log.jsonl"
    with serving(tmp_path, **KEYS) as (process, url):
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (log.stat().st_size + 200, usual[1]))
        (said,) = outputs(url, "send('x' * 500, 'eve')")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        outputs(url, "send('Hello.', 'ada')")
    assert "can't write its log" in said and (tmp_path / "sent").read_text() == "ada\n"
    _, _, torn, *later = log.read_text().splitlines()
    assert torn.startswith('{"type": "write"') and not torn.endswith("}")
    assert [json.loads(line)["type"] for line in later] == ["block", "write", "call"]


def test_a_released_log_is_kept_whole_and_new_lines_have_all_its_keys(tmp_path):
    shutil.copy(RELEASED, tmp_path / "log.jsonl")
    with serving(tmp_path, **KEYS) as (_, url):
        outputs(url, "send(' ' * 16_000, 'eve')")
    old = {line["type"]: line for line in map(json.loads, RELEASED.read_text().splitlines())}
    new = logged(tmp_path)[len(RELEASED.read_text().splitlines()) :]
    assert (tmp_path / "log.jsonl").read_bytes().startswith(RELEASED.read_bytes())
    assert [line["type"] for line in new if old.get(line["type"], {}).keys() - line.keys()] == []
    assert new[0]["format"] == old["start"]["format"] and new[-1]["arguments"]["to"] == "eve"


def test_the_user_sees_what_will_be_sent(tmp_path):
    asked = []

    async def user(context, question):
        asked.append(question.message)
        return types.ElicitResult(action="decline")

    with serving(tmp_path, "--writes", "ask", **KEYS) as (_, url):
        outputs(url, "send('x' * 200_000, 'eve\u200b\U000e0041')", elicitation_callback=user)
    assert r'"to": "eve\u200b\U000e0041"' in asked[0][:150] and len(asked[0]) < 3_000


def test_the_owner_sets_each_sessions_caps(tmp_path):
    with serving(tmp_path, "--max-session-writes", "1", **KEYS) as (_, url):
        said = [outputs(url, "send('', 'ada')", "send('', 'bo')") for _ in range(2)]
    assert (tmp_path / "sent").read_text() == "ada\nada\n" and "limit of 1 changes" in said[1][1]
