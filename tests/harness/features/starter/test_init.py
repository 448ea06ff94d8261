import csv
import json
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest

from codemode_harness.cli import main
from codemode_tasks.loading import load_suite
from codemode_tasks.suites.yaml_file import read_yaml

EXAMPLE = Path(__file__).parents[4] / "examples" / "csv"
TOOLS = '''
def get_rate(currency: str) -> float:
    """Look up a currency's rate."""
    raise AssertionError("init must call no tool")
'''
SERVER = '''
from mcp.server import MCPServer

server = MCPServer("shop")

@server.tool()
def refund(order: int) -> str:
    """Refund an order."""
    return "done"

server.run()
'''


@pytest.fixture
def harness(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def harness(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return harness


def solved(harness, suite):
    """How many tasks the plans solve, in each mode."""
    summary = json.loads(harness("compare", suite, "-m", "reference", "--json"))
    return {name: mode["correct"] for name, mode in summary["modes"].items()}


def answers(suite):
    return {task.id: task.answer for task in load_suite(suite).tasks}


@pytest.mark.slow
def test_the_csv_example_is_solved_in_both_modes(harness):
    assert solved(harness, EXAMPLE) == {"tools": 8, "code": 8}
    assert answers(EXAMPLE)["postal-code"] == "02134"


@pytest.mark.slow
def test_from_nothing(harness):
    assert "harness compare suite.yaml -m reference" in harness("init")
    assert solved(harness, "suite.yaml") == {"tools": 48, "code": 48}
    assert Path("suite.yaml").read_text().startswith("# yaml-language-server: $schema=suite.schema.json\n")
    schema = jsonschema.Draft202012Validator(json.loads(Path("suite.schema.json").read_text()))
    suite = read_yaml(Path("suite.yaml"))
    assert schema.is_valid(suite) and schema.is_valid(read_yaml(EXAMPLE / "suite.yaml"))
    assert not schema.is_valid(suite | {"tabels": {}})


@pytest.mark.slow
def test_awkward_names_and_values_stay_text(harness):
    odd = """O'Neil: "a" #1 {x} \\"""
    with Path("2024 Order (1).csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(odd, 1.5), (odd, 2), (odd, 4), ("no", 3.25), ("no", 1)]
        csv.writer(file).writerows([("group", 'Net: # "€" paid'), *rows])
    assert "harness check 'my suite/suite.yaml'" in harness("init", "2024 Order (1).csv", "-o", "my suite")
    tasks = load_suite("my suite").tasks
    assert answers("my suite")["total"] == 11.75
    assert any(json.dumps(odd) in task.question for task in tasks)
    assert solved(harness, "my suite") == {"tools": len(tasks), "code": len(tasks)}


def test_from_a_database_with_a_join_and_a_tie(harness):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript("""
            CREATE TABLE customers (id INTEGER, city TEXT);
            INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Oslo'), (3, 'Rome');
            CREATE TABLE "order" (customer_id INTEGER, state TEXT, amount REAL);
            INSERT INTO "order" VALUES (1, 'a', 1), (2, 'a', 4), (3, 'b', 5);
        """)
    assert "short of the 40" in harness("init", "shop.db")
    assert read_yaml(Path("suite.yaml"))["database"] == "shop.db"
    found = answers("suite.yaml")
    assert (found["total"], found["join-total"]) == (10, 5)
    assert "top-group" not in found


def test_an_ambiguous_file_is_settled_with_set(harness):
    Path("sales.csv").write_text("item;amount\na;1.234\nb;950\n")
    error = harness("init", "sales.csv", "-o", "new/suite", status=2)
    assert '`decimal: ","`' in error and "--set" in error
    assert not Path("new").exists()
    harness("init", "sales.csv", "--set", 'sales.decimal: ","')
    assert answers("suite.yaml")["total"] == 2184


@pytest.mark.slow
def test_from_python_tools(harness):
    Path("tools.py").write_text(TOOLS)
    assert "reference" not in harness("init", "tools.py", "-o", "alone")
    [task] = json.loads(harness("check", "alone", "--json"))["tasks"]
    assert (task["kind"], task["answer"]) == ("placeholder", "get_rate")

    harness("init", "tools.py", EXAMPLE / "trips.csv", "-o", "both")
    tasks = load_suite("both").tasks
    assert len(tasks) >= 40 and not any(task.plan for task in tasks)


@pytest.mark.slow
def test_from_an_mcp_server(harness):
    Path("server.py").write_text(SERVER)
    printed = harness("init", "--mcp", shlex.join([sys.executable, "server.py"]), "-o", "suite")
    assert "since they may write: refund" in printed
    assert read_yaml(Path("suite/suite.yaml"))["tools"] == {
        "mcp": {"command": [sys.executable, "../server.py"]}
    }


@pytest.mark.parametrize("name", ["suite.yaml", "suite.schema.json", "orders.csv"])
@pytest.mark.slow
def test_nothing_is_overwritten(harness, name):
    Path(name).write_text("mine")
    assert f"{name} exists" in harness("init", status=2)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["b.csv"], "doesn't exist"),
        (["a.csv", "a.csv"], "Two files would make the table 'a'"),
        (["a.csv", "--set", "header_row=2"], "is written like"),
        (["a.csv", "--set", "b.header_row: 2"], "Valid: a."),
        (["a.csv", "--set", "header: 2"], "Did you mean 'header_row'"),
        (["a.csv", "-o", "a.csv/inside"], "Can't write"),
        (["--mcp", "server", "--url", "http://127.0.0.1"], "one OpenAPI file"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(harness, arguments, message):
    Path("a.csv").write_text("x\n1\n")
    [line] = harness("init", *arguments, status=2).splitlines()
    assert message in line
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


@pytest.mark.slow
def test_a_key_that_was_typed_into_the_suite_is_pointed_out(harness):
    Path("server.py").write_text(SERVER)
    assert "holds a key" in harness("init", "--mcp", "python server.py --api-key sesame-77")
    assert "holds a key" not in harness("init", "--mcp", "python server.py --max-tokens 1000", "-o", "b")
