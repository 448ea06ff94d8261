"""One scripted brain that plays every mode equally well, so that any gap between arms is the harness's.

A question lists the calls to make. A tool list gets one a reply, and code gets them all in one block.
After an error the brain tries again, as often in every mode, and then gives up.
"""

import json
import re
from dataclasses import dataclass, field

from scripted_server import openai_reply

WITH_TOOLS = ("tools", "code", "search", "code-search", "hybrid", "smolagents-code", "smolagents-tools")
WRITING = ("set_status", "add_one")
TOOLS = '''
import os
import time
from pathlib import Path

HERE = Path(__file__).parent
kept = {"status": "new", "count": 0}


def _receipt(key):
    with (HERE / "calls").open("a") as calls:
        calls.write(".")
    number = (HERE / "calls").stat().st_size
    TROUBLE
    return "receipt"


def look_up(key: str) -> str:
    """Look something up."""
    return _receipt(key)


def set_status(key: str) -> str:
    """Set the status."""
    receipt = _receipt(key)
    kept["status"] = key
    return receipt


def add_one(key: str) -> str:
    """Add one."""
    receipt = _receipt(key)
    kept["count"] += 1
    return receipt


def clear() -> None:
    """Start afresh."""
    kept.update(status="new", count=0, tried=None)


def final() -> dict:
    """The state."""
    return {"status": kept["status"], "count": kept["count"]}
'''
AS_A_SERVER = """
from mcp.server import MCPServer

server = MCPServer("twin")
for tool in (look_up, set_status, add_one, clear, final):
    server.add_tool(tool)
server.run()
"""
_QUESTION = re.compile(r"Job (\d+): (\[.*?\]\])")


def tools(trouble="pass"):
    """`trouble` is a line that runs in each call, and sees its `key` and its `number` in the run."""
    return TOOLS.replace("TROUBLE", trouble)


def tasks(count, steps=(("look_up", "a"),), **keys):
    return [{"question": f"Job {n}: {json.dumps(steps)}", "answer": 7, **keys} for n in range(count)]


def mode_of(body):
    offered = {tool["function"]["name"]: tool["function"]["description"] for tool in body.get("tools", ())}
    system = body["messages"][0]["content"]
    if "Be brief." in system:  # The prompt of plain_agent.py.
        return "agent-code" if "run_python" in offered else "agent"
    if "final_answer" in offered or "final_answer" in system:
        return "smolagents-tools" if offered else "smolagents-code"
    stubs = offered.get("run_python", system)
    if "def find_tools" in stubs:
        return "code-search"
    if "def look_up" in stubs:
        return "hybrid" if offered.keys() & {*WRITING} else "code"
    return "search" if "find_tools" in offered else "tools" if "look_up" in offered else "no tools"


@dataclass
class _Progress:
    heard: str = ""
    done: int = 0
    failures: int = 0
    has_searched: bool = False


@dataclass
class Brain:
    """A script for `ScriptedServer`."""

    retries: int = 0
    spell: object = lambda mode: "7"
    """How it writes the answer in each mode."""
    thinking: str = ""
    awaits: bool = False
    in_fences: bool = False
    _episodes: dict = field(default_factory=dict)

    def __call__(self, body):
        told = "\n".join(one["content"] or "" for one in body["messages"] if one["role"] != "assistant")
        if not (asked := _QUESTION.search(told)):
            return openai_reply("OK")
        mode, steps = mode_of(body), json.loads(asked[2])
        progress = self._episodes.get((mode, asked[1]))
        if progress is None or len(told) <= len(progress.heard):
            progress = self._episodes[mode, asked[1]] = _Progress(told)
        news, progress.heard = told[len(progress.heard) :], told
        in_one_block = "code" in mode
        if "Error" in news:
            progress.failures += 1
        elif "receipt" in news:
            progress.done = len(steps) if in_one_block else progress.done + 1
        if progress.failures > self.retries:
            return self.answer(mode, "I could not do it.")
        if progress.done == len(steps) or mode == "no tools":
            return self.answer(mode, self.spell(mode))
        if "search" in mode and not progress.has_searched:
            progress.has_searched = True
            return self._act(mode, [("find_tools", " ".join({name: 0 for name, _ in steps}))], "query")
        return self._act(mode, steps if in_one_block else [steps[progress.done]])

    def _act(self, mode, steps, argument="key"):
        if "code" in mode or (mode == "hybrid" and steps[0][0] not in WRITING):
            made = [f"{name}({argument}={key!r})" for name, key in steps]
            if self.awaits:
                return self.code(mode, f"import asyncio\nprint(await asyncio.gather({', '.join(made)}))")
            return self.code(mode, "\n".join(f"print({one})" for one in made))
        return openai_reply(self.thinking or None, [(name, {argument: key}) for name, key in steps])

    def code(self, mode, code):
        if mode != "smolagents-code" and not self.in_fences:
            return openai_reply(self.thinking or None, [("run_python", {"code": code})])
        block = f"<code>\n{code}\n</code>" if mode == "smolagents-code" else f"```python\n{code}\n```"
        return openai_reply(self.thinking + block)

    def answer(self, mode, text):
        if mode == "smolagents-code":
            return self.code(mode, f"final_answer({text!r})")
        if mode == "smolagents-tools":
            return openai_reply(self.thinking or None, [("final_answer", {"answer": text})])
        return openai_reply(f"{self.thinking}ANSWER: {text}")
