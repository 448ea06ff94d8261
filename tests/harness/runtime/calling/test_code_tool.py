import asyncio
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from codemode_harness import CodeTool, UsageError
from fakes import call, results, say

GUIDE = Path(__file__).parents[4] / "docs/guides/shipping.md"
TOOLS = '''
import asyncio
from datetime import date, timedelta
from typing import Literal

notes = []

def due(start: date, terms: Literal["short", "long"] = "short") -> dict:
    """When a bill is due."""
    return {"day": start + timedelta(14), "late": False}

async def rate(currency: str) -> float:
    """A currency's rate."""
    return {"EUR": 1.25}[currency]

def blocking() -> int:
    """Runs a loop of its own."""
    return asyncio.run(asyncio.sleep(0, 3))

def add_note(text: str) -> int:
    """Add a note."""
    notes.append(text)
    return len(notes)

def wipe() -> None:
    """Not allowed."""
'''
NAMES = ["due", "rate", "blocking", "add_note", "wipe"]
BLOCKS = [
    "bill = due('2024-02-20'); bill",
    "len(bill), rate('EUR'), blocking()",
    "due('20 February')",
    "due('2024-02-20', terms='Short')",
    "rate('EUR', 2)",
    "rate('USD')",
    "wipe()",
    "```python\nimport os\n```",
    "print(add_note('a')); bill['amount']",
    "print(add_note('a'), add_note('b'))",
    "print('x' * 20_000)",
]


def outputs(*blocks, functions=None, **options):
    exec(TOOLS, names := {})

    async def converse():
        async with CodeTool(
            functions or [names[name] for name in NAMES], **{"reads": "all"} | options
        ) as tool:
            return [await tool.run(block) for block in blocks]

    return asyncio.run(converse())


@pytest.mark.slow
def test_a_model_reads_what_it_read_in_the_comparison(run, suite):
    path = suite(TOOLS, allow=NAMES[:4], writes={"tools": ["add_note"], "policy": "allow"})
    script = [*(call("run_python", code=block) for block in BLOCKS), say("ANSWER: 20")]
    done = run(path, script, modes="code", code_format="tool")
    shipped = outputs(*BLOCKS, allow=NAMES[:4], writes=["add_note"])
    assert shipped == results(done.episode)
    assert "'day': '2024-03-05'" in shipped[0]
    assert shipped[9].startswith("Success: add_note (write 1)") and shipped[9].endswith("\nOutput:\n1 2")
    exec(TOOLS, names := {})
    description = CodeTool([names[name] for name in NAMES], allow=NAMES[:4], reads="all").definition[
        "description"
    ]
    assert description.endswith(done.episode.transcript[0].defines.strip()) and "wipe" not in description


@pytest.mark.slow
def test_each_block_has_the_budgets_anew():
    many = "print(len([rate('EUR') for _ in range(200)]), [add_note(str(n)) for n in range(0)])"
    writes = "[add_note(str(n)) for n in range(11)]"
    said = outputs(many, many, writes, "add_note('z')", allow=NAMES, writes=["add_note"])
    assert said[:2] == ["Output:\n200 []"] * 2
    assert "limit of 10 changes" in said[2] and said[3] == "Output:\n11"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_write_is_put_to_the_approver(is_async):
    def approve(tool, arguments):
        answer = (tool, arguments) == ("add_note", {"text": "yes"}) or "no"
        return asyncio.sleep(0, answer) if is_async else answer

    said = outputs("add_note('no')", "add_note('yes')", allow=NAMES, writes=["add_note"], approve=approve)
    assert "declined" in said[0] and said[1] == "Output:\n1"


def test_a_secret_is_hidden():
    def connect() -> str:
        return "Connected with sesame-1234."

    said = outputs("print(connect())", functions=[connect], allow=["connect"], secrets=["sesame-1234"])
    assert said == ["Output:\nConnected with [hidden]."]


def test_a_block_that_is_cancelled_stops_its_call_and_the_next_is_told():
    async def converse():
        waiting, stopped = asyncio.Event(), asyncio.Event()

        async def wait() -> None:
            waiting.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

        async with CodeTool([wait], allow=["wait"], reads=["wait"]) as tool:
            block = asyncio.create_task(tool.run("x = 1; wait()"))
            await waiting.wait()
            block.cancel()
            await asyncio.wait_for(stopped.wait(), 30)
            return await tool.run("2"), await tool.run("3")

    told, later = asyncio.run(converse())
    assert "variables are lost" in told and later == "Output:\n3"


def test_a_connection_of_another_thread_is_the_programs_fault_and_not_the_models():
    database = sqlite3.connect(":memory:")

    def one() -> int:
        return database.execute("SELECT 1").fetchone()[0]

    with pytest.raises(UsageError, match="check_same_thread=False"):
        outputs("one()", functions=[one], allow=["one"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"allow": ["rat"]}, "unknown tool 'rat'"),
        ({"allow": "rate"}, "takes a list"),
        ({"allow": [print]}, "takes a list"),
        ({"allow": [], "writes": iter(["add_note"])}, "takes a list"),
        ({"allow": [], "functions": print}, "in a list"),
        ({"allow": None}, "takes a list"),
        ({"allow": [], "writes": ["add"]}, "unknown tool 'add'"),
        ({"allow": [], "approve": print}, "Name those functions in `writes`"),
        ({"allow": [], "reads": "rate"}, "takes a list"),
        ({"allow": [], "reads": ["rat"]}, "unknown tool 'rat'"),
        ({"allow": [], "reads": ["rate"], "writes": ["rate"]}, "in both"),
        ({"allow": [], "on_call": []}, "takes a function"),
        ({"allow": [], "max_session_writes": "5"}, "whole number"),
        ({"allow": [], "sandbox": "dokcer"}, "docker"),
        ({"allow": ["rate"], "secrets": ["currency's"]}, "docstring"),
        ({"allow": [], "functions": [lambda x: x]}, "has no type"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(UsageError, match=words):
        outputs(**options)


def test_the_guides_example_runs_and_loads_only_what_it_needs():
    program, printed = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", GUIDE.read_text(), re.S).groups()
    assert len(list(filter(None, program.splitlines()))) <= 15
    listing = "import sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", program + listing], capture_output=True, text=True, check=True
    )
    assert done.stdout == printed
    unwanted = r"duckdb|openpyxl|sqlglot|matplotlib|scipy|numpy|aiohttp|pydantic_ai|mcp|yaml|rich|typer"
    rooms = r"|codemode_tasks\.(tables|suites)|codemode_harness\.(models|log|results|report|run|modes)"
    assert [name for name in done.stderr.split() if re.match(rf"({unwanted}{rooms})\b", name)] == []
