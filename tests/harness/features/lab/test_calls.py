"""The lab on a user's own tools."""

import json
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_run
from fakes import call, say

EXAMPLE = Path(__file__).parents[4] / "examples" / "lab"
TOOLS = '''
from pathlib import Path
from typing import Literal

def count_tickets(status: Literal["open", "done"], limit: int = 5, tags: list[str] | None = None) -> int:
    """Count tickets.

    Args:
        status: done means closed.
    """
    Path(__file__).with_name("ran").touch()
    return 1

def find_tickets(words: str) -> int:
    """Search tickets."""
    return 1
'''


def request(question, tool="count_tickets", **keys):
    return {"id": question, "question": question, "tool": tool, "arguments": {"status": "done"}, **keys}


@pytest.fixture
def lab(harness, fake, suite):
    def lab(experiment, requests, script, *flags, tools=TOOLS, out="run"):
        fake(script)
        source = suite(python=tools, tasks=[], requests=requests)
        status, output, errors = harness(
            "lab", experiment, source, "-m", "ollama/x", "-o", out, "--json", *flags
        )
        assert status == 0, errors
        return json.loads(output)

    return lab


def test_each_request_ends_in_one_way_and_mistaken_tools_are_tabled(lab):
    right, wrong = call("count_tickets", status="done"), call("count_tickets", status="closed")
    replies = {
        "at-once": [right],
        "recovers": [wrong, right],
        "memory": [say("3")],
        "neighbour": [call("find_tickets", words="closed")],
        "valid-but-wrong": [call("count_tickets", status="open")],
        "stuck": [wrong, wrong],
        "failing-neighbour": [call("find_tickets"), say("3")],
    }
    summary = lab(
        "calls",
        [request(name) for name in replies],
        lambda question, turn, tools: replies[question.split()[-1]][turn],
        *("--variants", "current"),
    )
    found = summary["variants"]["current"]
    assert found["results"] == {
        "right_at_once": 1, "recovered": 1, "not_called": 3, "called_wrong": 1, "not_recovered": 1,
        "failed": 0,
    }  # fmt: skip
    assert found["taken_for"] == {"count_tickets": {"count_tickets": 4, "(no call)": 1, "find_tickets": 2}}
    assert Path("ran").exists()


@pytest.mark.slow
def test_the_variants_come_from_the_users_schema_and_each_is_set_against_the_baseline(lab):
    def script(question, turn, tools):
        knows = "enum" in tools[0].parameters["properties"]["status"]
        return call("count_tickets", status="done" if knows else "closed")

    summary = lab("calls", [request("shown", example=True), *(request(f"q{n}") for n in range(10))], script)
    bought = {one["b"]: (one["a"], one["difference"], one["verdict"]) for one in summary["comparisons"]}
    assert bought["enums"] == ("baseline", 1, "enums") and summary["requests"] == 10
    assert bought["descriptions"] == bought["error-text"] == ("baseline", 0, "inconclusive")
    run = read_run(Path("run"))
    shown = {arm.label: arm.definitions[0].model_dump_json() for arm in run.header.arms}
    assert [label for label in shown if "means closed" in shown[label]] == ["descriptions", "current", "all"]
    assert [label for label in shown if "Example: for" in shown[label]] == ["examples", "all"]
    errors = {episode.arm: episode.calls[0].error for episode in run.episodes}
    assert (
        "done" not in errors["baseline"]
        and "closed" in errors["error-text"]
        and "done" in errors["error-text"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["schemas", "errors"])
def test_the_published_experiments_run_no_tool_and_come_with_and_without_examples(lab, experiment):
    requests = [request("shown", example=True), request("asked")]
    summary = lab(experiment, requests, [call("count_tickets", status="shut")], "--modes", "tools")
    plain = [label for label in summary["variants"] if "+" not in label]
    assert len(plain) >= 4 and all(f"{label}+examples" in summary["variants"] for label in plain)
    assert not Path("ran").exists()
    if experiment == "errors":
        told = next(one.calls[0].error for one in read_run(Path("run")).episodes if one.arm == "helpful")
        assert told == "invalid status 'shut'. Valid: open, done."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expected", "keys", "sent", "is_right"),
    [
        ({}, {}, {"limit": 5}, True),
        ({}, {}, {"limit": 6}, False),
        ({}, {"ignore": ["limit"]}, {"limit": 6}, True),
        ({"limit": 1}, {}, {"limit": 1.0}, True),
        ({"limit": 1}, {}, {"limit": True}, False),
        ({"limit": 1}, {}, {"limit": "1"}, False),
        ({"tags": ["a", "b"]}, {}, {"tags": ["b", "a"]}, True),
        ({"tags": ["a", "b"]}, {"ordered": True}, {"tags": ["b", "a"]}, False),
        ({}, {}, {"invented": None}, False),
        ({}, {}, {"status": "Done"}, False),
    ],
)
def test_a_call_is_right_if_the_tool_would_get_the_same(lab, expected, keys, sent, is_right):
    asked = request("q", arguments={"status": "done", **expected}, **keys)
    summary = lab(
        "schemas", [asked], [call("count_tickets", **{"status": "done", **sent})], "--variants", "D"
    )
    assert summary["variants"]["D"]["right"]["count"] == is_right


NESTED = """
from typing import Literal
from pydantic import BaseModel

class Where(BaseModel):
    field: Literal["status", "team"]
    limit: int = 5

class Sort(BaseModel):
    field: Literal["date", "status"]

def count_tickets(
    status: Literal["open", "done"], team: Literal["hw", "net"], where: Where, sort: Sort | None = None
) -> int:
    return 1
"""
DEEP = {"status": "done", "team": "hw", "where": {"field": "team"}}


@pytest.mark.slow
def test_nested_namesakes_keep_their_own_enums_and_a_nested_default_may_be_spelled_out(lab):
    sent = call("count_tickets", **DEEP | {"where": {"field": "team", "limit": 5}})
    summary = lab("schemas", [request("q", arguments=DEEP)], [sent], "--variants", "C", tools=NESTED)
    assert summary["variants"]["C"]["right"]["count"] == 1
    (shown,) = read_run(Path("run")).header.arms[0].definitions
    assert shown.parameters["properties"]["where"]["properties"]["field"]["enum"] == ["status", "team"]
    assert any("several arguments named field" in text for text in summary["warnings"])


@pytest.mark.slow
def test_the_error_text_blames_the_argument_that_is_wrong(lab):
    script = [call("count_tickets", **DEEP | {"team": "net"}), call("count_tickets", **DEEP)]
    flags = ["--variants", "helpful", "--modes", "tools"]
    summary = lab("errors", [request("q", arguments=DEEP)], script, *flags, tools=NESTED)
    assert read_run(Path("run")).episodes[0].calls[0].error == "invalid team 'net'. Valid: hw, net."
    assert (
        summary["variants"]["helpful"]["mended"]["count"],
        summary["variants"]["helpful"]["first_right"],
    ) == (1, 0)


@pytest.mark.slow
def test_a_choice_among_constants_is_an_enum(lab):
    tools = """
from typing import Annotated, Literal
from pydantic import Field

def count_tickets(status: Literal["open"] | Annotated[Literal["done"], Field(description="Closed.")]) -> int:
    return 1
"""
    lab("schemas", [request("q")], [say("No.")], "--variants", "B,C,E", tools=tools)
    shown = [
        arm.definitions[0].parameters["properties"]["status"] for arm in read_run(Path("run")).header.arms
    ]
    free = {"type": "string"}
    assert shown == [free, free | {"enum": ["open", "done"]}, free | {"description": "done: Closed."}]


@pytest.mark.slow
def test_all_leaves_out_the_experiment_that_does_not_apply(harness, fake, suite):
    fake([say("No.")])
    source = suite(python=TOOLS, requests=[request("q", tool="find_tickets", arguments={"words": "x"})])
    status, _, errors = harness("lab", "all", source, "-m", "ollama/x", "-o", "all")
    assert status == 0 and "`errors` is left out" in errors
    assert {run.name for run in Path("all").iterdir()} == {"schemas", "calls"}


@pytest.mark.slow
def test_diff_fails_when_a_change_to_the_tools_loses_requests(lab, harness):
    def script(question, turn, tools):
        return call(
            "count_tickets", status="done" if "means closed" in tools[0].model_dump_json() else "open"
        )

    requests = [request(f"q{n}") for n in range(8)]
    lab("calls", requests, script, "--variants", "current", out="before")
    lab(
        "calls", requests, script, "--variants", "current", tools=TOOLS.replace("closed", "shut"), out="after"
    )
    lab("schemas", requests, script, "--variants", "D", out="other")
    status, out, _ = harness("diff", "before", "after")
    assert status == 1 and "Regression in current" in out and "done means shut" in out
    assert harness("diff", "after", "before")[0] == 0
    status, _, errors = harness("diff", "before", "other")
    assert status == 2 and "`lab calls` and the other of `lab schemas`" in errors


@pytest.mark.slow
@pytest.mark.parametrize("command", [["lab", "calls"], ["check"]])
@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (request("q", tool="count_ticket"), "Did you mean 'count_tickets'"),
        (request("q", arguments={"status": "closed"}), "would be refused"),
        (request("q", arguments={}), "would be refused"),
        (request("q", ignore=["limt"]), "Did you mean 'limit'"),
        (request("q", example=True), "no `requests` to score"),
    ],
)
def test_a_request_that_could_never_be_right_is_refused(harness, suite, command, asked, cause):
    status, _, errors = harness(*command, suite(python=TOOLS, requests=[asked]))
    assert status == 2 and cause in errors


@pytest.mark.slow
def test_a_suite_with_requests_alone_can_be_checked_and_linted_and_not_compared(harness):
    found = json.loads(harness("check", EXAMPLE, "--json")[1])
    assert (found["tasks"], len(found["requests"])) == ([], 12)
    assert found["requests"][2]["answer"] == 'count_tickets(status="on_hold")'
    assert "[free-string] `status`" in harness("lint", EXAMPLE)[1]
    status, _, errors = harness("compare", EXAMPLE)
    assert status == 2 and "are for `harness lab`" in errors
