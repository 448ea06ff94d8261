"""Users' tools through the real loop, gate and sandbox, in both modes."""

import json
from pathlib import Path

import pytest

from codemode_harness import compare
from scripted_server import ScriptedServer, openai_reply
from tasks.tools.running import FIXTURES

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples"


def scores(summary):
    return {label: (arm.correct, arm.episodes) for label, arm in summary.modes.items()}


def write_suite(folder, **keys):
    (folder / "suite.yaml").write_text(json.dumps(keys))
    return folder / "suite.yaml"


@pytest.mark.parametrize("name", ["python", "mcp"])
def test_every_task_of_an_example_is_solved_in_both_modes(name, tmp_path):
    summary = compare(EXAMPLES / name / "suite.yaml", model="reference", out=tmp_path / "run")
    assert scores(summary) == {"tools": (6, 6), "code": (6, 6)}


def test_cases_05_11_and_12_in_both_modes(tmp_path):
    plans = {
        "found = find_orders(where={'status': 'paid', 'min_total': 35})\nfound": 35,
        "a = orders_list_2(from_=1)\nb = orders_list(from_=2)\nc = import_(from_=3)\nd = sum_(from_=4)\n"
        "[a, b, c, d, sum([a, b])]": [11, 102, 1003, 10004, 113],
    }
    for name in ("rows", "untyped_rows"):
        calls = f"results = [{name}(count=count) for count in (3, 1, 0)]"
        plans[f"{calls}\n[sum(row['amount'] for row in result) for result in results]"] = [20, 4, 0]
    tasks = [
        {"question": f"Question {number}?", "plan": plan, "answer": answer, "ordered": True}
        for number, (plan, answer) in enumerate(plans.items())
    ]
    tools = {"mcp": {"command": ["python", str(FIXTURES / "server.py")]}}
    summary = compare(
        write_suite(tmp_path, tools=tools, tasks=tasks), model="reference", out=tmp_path / "run"
    )
    assert scores(summary) == {"tools": (4, 4), "code": (4, 4)}


def test_a_hanging_tool_costs_one_call_in_both_modes(tmp_path):
    (tmp_path / "tools.py").write_text(
        "import time\ndef hang(): time.sleep(300)\ndef get() -> int: return 41 + 1"
    )

    def model(body):
        """Calls the tool that the question names, and repeats the last word that it gets back."""
        last = body["messages"][-1]["content"]
        name = next((name for name in ("hang", "get") if f"Use {name}." in last), None)
        if name is None:
            return openai_reply(f"ANSWER: {last.split()[-1]}")
        is_code = "run_python" in str(body["tools"])
        return openai_reply(calls=[("run_python", {"code": f"{name}()"}) if is_code else (name, {})])

    tasks = [{"question": f"Use {name}.", "answer": 42} for name in ("hang", "get")]
    suite = write_suite(tmp_path, tools={"python": "tools.py"}, reads=["hang"], tasks=tasks)
    with ScriptedServer(model) as server:
        url = server.base_url("openai")
        summary = compare(suite, model="openai/m", base_url=url, call_timeout=1, out=tmp_path / "run")
    assert scores(summary) == {"tools": (1, 2), "code": (1, 2)}
    for arm in summary.modes.values():
        assert {decision: count for decision, count in arm.calls.items() if count} == {"timeout": 1, "ok": 1}
