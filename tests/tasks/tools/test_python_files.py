import pytest

from codemode_tasks.tools.json_values import MAX_TOOLS
from codemode_tasks.tools.python.toolset import PythonToolset
from tasks.tools.running import refusal, running


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


@pytest.mark.slow
def test_the_file_has_its_neighbours_and_its_folder_and_they_break_nothing(tmp_path, monkeypatch):
    breaks = "raise SystemExit('the wrong module')"
    source = """
import atexit, csv, json, pathlib, tasks
from sandbox import helper
def _private(x): ...
def read() -> list[str]:
    return [tasks.WHOSE, helper(), json.loads(pathlib.Path("data.json").read_text())]
atexit.register(pathlib.Path("ended").touch)
"""
    neighbours = {"tasks.py": "WHOSE = 'mine'", "sandbox/__init__.py": "def helper(): return 'too'"}
    standard = {"json.py": breaks, "csv.py": breaks, "pydantic.py": breaks, "select.py": breaks}
    file = write(tmp_path / "suite", {"tools.py": source, "data.json": '"here"', **neighbours, **standard})
    monkeypatch.chdir(write(tmp_path / "current", {"tasks.py": breaks, **standard}).parent)
    with running(PythonToolset(file)) as tools:
        assert list(tools.tools) == ["read"]
        assert tools.call("read") == ["mine", "too", "here"]
    assert (file.parent / "ended").exists()


@pytest.mark.slow
def test_all_chooses_the_tools_even_in_a_file_named_like_a_standard_module(tmp_path):
    source = "from other import double\nLIMIT = 1\ndef untyped(x): ...\n__all__ = ['double', 'LIMIT']"
    file = write(tmp_path, {"json.py": source, "other.py": "def double(n: int) -> int: return 2 * n"})
    with running(PythonToolset(file)) as tools:
        assert (list(tools.tools), tools.call("double", n=4)) == (["double"], 8)


SMOLAGENTS = '''
from typing import Literal
from smolagents import Tool, tool

@tool
def rate(code: str, side: Literal["buy", "sell"] = "buy", days: list[int] | None = None) -> float:
    """Get a rate.

    Args:
        code: The currency.
        side: Which rate.
        days: When.
    """
    return {"buy": 1.5, "sell": 2.5}[side]

class Echo(Tool):
    name, description, output_type = "echo", "Say it back.", "any"
    inputs = {"value": {"type": "any", "description": "Anything."}}

    def forward(self, value):
        return value

under_another_name = Echo()
'''


@pytest.mark.slow
def test_smolagents_tools_keep_their_names_defaults_and_enums(tmp_path):
    with running(PythonToolset(write(tmp_path, {"tools.py": SMOLAGENTS}))) as tools:
        rate = tools.tools["rate"]
        assert rate.parameters["properties"] == {
            "code": {"type": "string", "description": "The currency."},
            "side": {
                "type": "string",
                "enum": ["buy", "sell"],
                "description": "Which rate.",
                "default": "buy",
            },
            "days": {
                "type": ["array", "null"],
                "items": {"type": "integer"},
                "description": "When.",
                "default": None,
            },
        }
        assert (rate.parameters["required"], rate.returns) == (["code"], {"type": "number"})
        assert tools.tools["echo"].parameters["properties"] == {"value": {"description": "Anything."}}
        assert [tools.call("rate", code="X"), tools.call("rate", code="X", side="sell")] == [1.5, 2.5]
        assert tools.call("echo", value={"a": [1]}) == {"a": [1]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\nimport not_there", ["tools.py, line 2: ModuleNotFoundError", "'not_there'", "Install it"]),
        ("\n\ndef broken(:", ["tools.py, line 3: SyntaxError"]),
        ("import neighbour", ["neighbour.py, line 2: ZeroDivisionError"]),
        ("from calendar import mine", ["line 1: ImportError", "Your calendar has the name of a standard"]),
        ("\ndef find(city): ...", ["tools.py, line 2: Parameter city of find has no type. Annotate it"]),
        ("from os import getcwd\ndef _hidden(): ...", ["tools.py has no tools. Define"]),
        ("__all__ = ['gone']", ["__all__ names 'gone'"]),
        ("input()", ["line 1: EOFError", "__main__"]),
        ("import os\nprint('bye', flush=True)\nos._exit(4)", ["while it was imported (bye | exit status 4)"]),
    ],
)
def test_a_file_that_will_not_do_is_refused_with_place_cause_and_fix(tmp_path, source, expected):
    file = write(tmp_path, {"tools.py": source, "neighbour.py": "\n1 / 0", "calendar.py": "mine = 1"})
    message = refusal(PythonToolset(file))
    assert all(part in message for part in expected), message


@pytest.mark.slow
def test_a_missing_file_and_an_endless_import_are_refused(tmp_path):
    assert "is not a file" in refusal(PythonToolset(tmp_path / "tools.py"))
    file = write(tmp_path, {"tools.py": "while True: pass"})
    assert "still being imported after 0.3 s" in refusal(PythonToolset(file, start_seconds=0.3))


def many(count):
    return "\n".join(f"def t{n}(x: int) -> int: return x + {n}" for n in range(count))


@pytest.mark.slow
def test_500_tools_work_and_too_many_are_refused(tmp_path):
    with running(PythonToolset(write(tmp_path, {"tools.py": many(500)}))) as tools:
        assert (len(tools.tools), tools.call("t499", x=1)) == (500, 500)
    assert "more than 2,000 tools" in refusal(
        PythonToolset(write(tmp_path, {"more.py": many(MAX_TOOLS + 1)}))
    )
