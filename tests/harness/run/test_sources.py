"""A suite on a user's own stack: several sources, their prompt, their labels and their hooks."""

import json
import re
import sys
import venv
from pathlib import Path

import pytest

from codemode_tasks.errors import SuiteError
from fakes import call, code, decisions, results, say
from twin import WITH_TOOLS

SERVER = '''
import sys
from mcp import types
from mcp.server import MCPServer

server = MCPServer("notes", instructions="Count before you add.")
notes = []

@server.tool()
def count() -> int:
    """Count the notes."""
    return len(notes)

@server.tool()
def add(text: str) -> str:
    """Add a note."""
    notes.append(text)
    return "added"

@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def page(broken: bool = False) -> types.CallToolResult:
    """Read a page."""
    if broken:
        return types.CallToolResult(content=[], structured_content={"code": "QUOTA"}, is_error=True)
    text = types.TextContent(type="text", text="Only the first page.")
    return types.CallToolResult(content=[text], structured_content={"rows": 2})

server.run()
'''
NOTES = {"mcp": {"command": ["python", "notes.py"]}}
COUNT = 'def count() -> int:\n    """Count the days."""\n    return 7\n'


@pytest.fixture(autouse=True)
def server(in_a_scratch_folder):
    Path("notes.py").write_text(SERVER)


@pytest.fixture
def check(harness):
    def check(path, *flags):
        status, out, errors = harness("check", path, "--json", *flags)
        assert status == 0, errors
        return json.loads(out)

    return check


@pytest.mark.slow
def test_only_a_shared_name_gets_its_sources_name_in_front(run, suite):
    path = suite(COUNT, tools=[{"python": "tools.py", "name": "days"}, NOTES], reads=["notes_count"])
    done = run(path, [code("print(days_count(), notes_count(), page())"), say("ANSWER: 20")], modes="code")
    assert "7 0 [{'rows': 2}]" in results(done.episode)[0]


@pytest.mark.slow
def test_every_server_that_fails_to_start_is_named(run, suite):
    broken = {"command": sys.executable, "args": ["-c", "raise SystemExit('no licence')"]}
    good = {"command": sys.executable, "args": ["notes.py"]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"crm": broken, "notes": good, "erp": broken}}))
    with pytest.raises(
        SuiteError, match=r"(?s)crm of \.mcp\.json did not start.*no licence.*erp of"
    ) as caught:
        run(suite(tools={"config": ".mcp.json"}), [say("ANSWER: 20")])
    assert "notes of" not in str(caught.value)


@pytest.mark.slow
def test_a_configs_keys_reach_neither_the_suite_nor_the_run(harness, run, suite):
    notes = {"command": sys.executable, "args": ["notes.py", "--api-key", "sesame-1234"]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"notes": notes | {"env": {"A": "sesame-5678"}}}}))
    status, out, _ = harness("init", ".mcp.json")
    draft = Path("suite.yaml").read_text()
    assert status == 0 and "config: .mcp.json" in draft and '# reads: ["count", "add"]' in draft
    assert "No label says whether these write: count, add" in " ".join(out.split())
    done = run(suite(tools={"config": ".mcp.json"}), [say("ANSWER: 20")])
    assert "sesame" not in draft + out + "".join(file.read_text() for file in done.folder.iterdir())


@pytest.mark.slow
def test_init_keeps_every_server_that_it_is_given(harness):
    Path("more.py").write_text(SERVER)
    assert harness("init", "--mcp", "python notes.py", "--mcp", "python more.py")[0] == 0
    assert all(name in Path("suite.yaml").read_text() for name in ("notes_count", "more_count"))


@pytest.mark.slow
def test_the_users_prompt_and_a_servers_instructions_open_every_mode(run, suite):
    Path("prompt.md").write_text("You are the {clerk} of a shop.\n")
    path = suite(tools=NOTES, system={"file": "prompt.md"})
    done = run(path, [say("ANSWER: 20")], modes=",".join(WITH_TOOLS), max_steps=1)
    opening = "You are the {clerk} of a shop.\n\nAbout the tools of notes:\nCount before you add.\n\n"
    systems = {messages[0].content for messages, _ in done.model.requests}
    assert len(systems) >= len(WITH_TOOLS) - 1 and all(text.startswith(opening) for text in systems)


def test_a_prompt_that_looks_like_a_files_name_is_refused(run, suite):
    with pytest.raises(SuiteError, match=r"system: \{file: prompt.md\}"):
        run(suite(system="prompt.md"))


@pytest.mark.slow
@pytest.mark.parametrize(("broken", "words"), [(False, "Only the first page."), (True, "QUOTA")])
def test_all_that_a_server_says_reaches_both_modes(run, suite, broken, words):
    def script(question, turn, tools):
        if turn:
            return say("ANSWER: 20")
        return call("page", broken=broken) if tools else code(f"rows = page(broken={broken})")

    done = run(suite(tools=NOTES), script)
    assert [words in results(episode)[0] for episode in done.log.episodes] == [True, True]


@pytest.mark.slow
def test_an_unlabelled_read_runs_every_time_once_it_is_named(run, suite):
    keys = {"allow": ["count", "add"], "reads": ["count"], "writes": {"policy": "allow", "max": 1}}
    script = [call("count"), call("add", text="a"), call("count"), say("ANSWER: 20")]
    done = run(suite(tools=NOTES, **keys), script, modes="tools")
    assert results(done.episode)[::2] == ["0", "1"] and decisions(done.episode) == ["ok"] * 3


@pytest.mark.slow
def test_check_says_what_each_call_will_do_and_how_to_mark_a_read(check, suite):
    found = check(suite(tools=NOTES, allow=["count", "page"]))
    assert {tool["name"]: (tool["known_by"], tool["effect"][:17]) for tool in found["tools"]} == {
        "count": ("no label", "It doesn't run, a"),
        "page": ("readOnlyHint", "It runs every tim"),
        "add": ("no label", "It is left out."),
    }
    assert any("count as writing: count" in text and "`reads`" in text for text in found["warnings"])


def test_an_annotations_text_reaches_both_modes(check, suite):
    tools = 'from typing import Annotated\ndef weigh(n: Annotated[int, "In whole grams"]) -> int:\n'
    modes = check(suite(tools + '    """Weigh."""\n    return n\n'))["modes"]
    assert ["In whole grams" in json.dumps(sent) for sent in modes.values()] == [True, True]


@pytest.mark.slow
def test_tools_run_in_an_environment_that_holds_nothing_of_ours(run, suite):
    venv.create("own", symlinks=True)
    tools = '''
import datetime, importlib.util, sys
from dataclasses import dataclass

@dataclass
class Seen:
    prefix: str
    day: datetime.date
    ours: list[str]

def look(day: datetime.date) -> Seen:
    """Look around."""
    ours = [*filter(importlib.util.find_spec, ["pydantic", "codemode_tasks", "docstring_parser"])]
    return Seen(sys.prefix, day + datetime.timedelta(1), ours)
'''
    path = suite(tools, tools={"python": "tools.py", "interpreter": "own/bin/python"})
    done = run(path, [call("look", day="2024-02-28"), say("ANSWER: 20")], modes="tools")
    seen = {"prefix": str(Path("own").absolute()), "day": "2024-02-29", "ours": []}
    assert json.loads(results(done.episode)[0]) == seen


def test_an_interpreter_that_is_missing_is_named(run, suite):
    with pytest.raises(SuiteError, match=r"`interpreter` \.venv/bin/python isn't there"):
        run(suite(COUNT, tools={"python": "tools.py", "interpreter": ".venv/bin/python"}))


IN_MEMORY = '''
notes = []

def add(text: str) -> list[str]:
    """Add a note."""
    notes.append(text)
    return notes
'''
ON_DISK = 'def add(text: str) -> None:\n    """Add a note."""\n    print(text, file=open("notes", "a"))\n'
HOOKS = "import tools\ndef reset(task):\n    tools.notes[:] = [task]\ndef state():\n    return tools.notes\n"
PRINT_NOTES = "import json; print(json.dumps(open('notes').read().split()))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tools", "reset", "state"),
    [
        (IN_MEMORY, {"python": "hooks.py:reset"}, {"python": "hooks.py:state"}),
        (ON_DISK, {"command": ["sh", "-c", "echo $HARNESS_TASK > notes"]},
         {"command": ["python", "-c", PRINT_NOTES]}),
    ],
    ids=["functions", "commands"],
)  # fmt: skip
def test_hooks_need_be_no_tools_and_know_their_task(run, suite, tools, reset, state):
    Path("hooks.py").write_text(HOOKS)
    tasks = [{"id": id, "question": f"Note {id}.", "state": [id, "rain"]} for id in ("a", "b")]
    path = suite(tools, tasks=tasks, reset=reset, state=state)
    done = run(path, [call("add", text="rain"), say("Done.")], modes="tools")
    assert done.arm.correct == 2
    assert [tool.name for tool in done.model.requests[0][1]] == ["add"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["sh", "-c", "echo no database >&2; exit 3"], "exit status 3 .no database"),
        (["echo", "all good"], "one JSON value"),
        (["./state.sh --json"], "each argument as an item"),
    ],
)
def test_a_hook_that_fails_stops_the_run_and_is_no_wrong_answer(harness, fake, suite, command, words):
    fake([say("Done.")])
    path = suite(COUNT, tasks=[{"question": "Do it.", "state": 1}], state={"command": command})
    status, out, errors = harness("compare", path, "-m", "ollama/fake")
    assert status != 0 and re.search(words, " ".join((out + errors).split()))
