"""Start `harness serve` as a process."""

import json
import os
import signal
import sys
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import yaml

from harness_process import harness_process

HARNESS = str(Path(sys.executable).with_name("harness"))
TOOLS = '''
import os, time
notes = []

def rate(currency: str) -> float:
    """A currency's rate."""
    time.sleep(600 * (currency == "slow"))
    return {"EUR": 1.25}[currency]

def connect() -> str:
    """Say how it went."""
    return "Connected with " + os.environ["SHOP_KEY"]

def add_note(text: str) -> int:
    """Add a note."""
    notes.append(text)
    return len(notes)

def wipe() -> None:
    """Not allowed."""

def clear() -> None:
    """Start afresh."""
    open("cleared", "w")
'''
KEYS = {
    "tools": {"python": "tools.py"},
    "allow": ["rate", "connect", "add_note"],
    "reads": ["rate", "connect"],
    "writes": {"tools": ["add_note"], "policy": "ask"},
    "secrets": {"env": ["SHOP_KEY"]},
    "reset": "clear",
}
ENVIRONMENT = os.environ | {"SHOP_KEY": "sesame-1234"}


def command(folder, *flags, tools=TOOLS, source=KEYS["tools"], **keys):
    (folder / "tools.py").write_text(tools)
    (folder / "suite.yaml").write_text(yaml.safe_dump(KEYS | {"tools": source} | keys))
    return [HARNESS, "serve", str(folder / "suite.yaml"), "--log", str(folder / "log.jsonl"), *flags]


@contextmanager
def serving(folder, *flags, cold=False, **keys):
    """Gives the process, and the address with its token."""
    _, *words = command(folder, "--port", "0", *flags, **keys)
    with harness_process(words, ENVIRONMENT, cold=cold) as process:
        try:
            printed = "".join(takewhile(lambda line: line != "}\n", process.stdout))
            (entry,) = json.loads(printed + "}")["mcpServers"].values()
            yield process, f"{entry['url']}/{entry['headers']['Authorization'].split()[1]}"
        finally:
            process.terminate()
        assert process.wait(30) in (130, -signal.SIGKILL)


async def output(client, code):
    return (await client.call_tool("run_python", {"code": code})).content[0].text


def logged(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
