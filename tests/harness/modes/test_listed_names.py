"""A tool list keeps the names that only Python can't take. The gate, plans and logs keep Python's."""

import json
import shutil
import sys

import pytest

import plain_agent
from fakes import call, calls, decisions, results, say
from harness.runtime.schema.listed_server import command

DONE = say("ANSWER: 20")
TRIP = {"type": "object", "properties": {"from": {"type": "string"}}, "required": ["from"]}
TOOLS = [
    {"name": "get-trip", "description": "Get.", "inputSchema": TRIP, "annotations": {"readOnlyHint": True}},
    {"name": "book-trip", "description": "Book.", "inputSchema": TRIP},
]
PLAN = 'trip = get_trip(from_="Oslo")\nbooked = book_trip(from_=trip[0]["from"])\nbooked[0]["from"]'


@pytest.fixture
def source(suite, tmp_path):
    def write(policy="allow", **keys):
        tools = {"mcp": {"command": command(TOOLS, tmp_path)}}
        return suite(tools=tools, allow=["get-trip", "book-trip"], writes={"policy": policy}, **keys)

    return write


def test_a_plan_is_played_in_each_modes_names_and_logged_in_one(run, source):
    tasks = [{"question": "From where?", "answer": "Oslo", "plan": PLAN}]
    done = run(source(tasks=tasks), modes="tools,code,search,hybrid")
    said = {}
    for episode in done.log.episodes:
        assert episode.outcome == "correct"
        logged = [(made.tool, made.arguments) for made in episode.calls]
        assert logged == [("get_trip", {"from_": "Oslo"}), ("book_trip", {"from_": "Oslo"})]
        replies = [turn for turn in episode.transcript if turn.cause == "reply"]
        said[episode.arm] = [(one.name, one.arguments) for turn in replies for one in turn.calls]
    listed = [(name, '{"from": "Oslo"}') for name in ("get-trip", "book-trip")]
    assert (said["tools"], said["search"][1:], said["hybrid"][-1]) == (listed, listed, listed[1])


def test_errors_and_notes_use_the_names_that_the_model_was_shown(run, source):
    made = calls(
        ("get-trip", {}),
        ("get-trip", {"from": ["from_"]}),
        ("get-trip", {"from_": "Oslo"}),
        ("get_trip", {"from": "Oslo"}),
        ("trip", {}),
        ("book-trip", {"from": "book_trip"}),
    )
    episode = run(source("dry-run"), [made, DONE], modes="tools").episode
    *errors, booked = results(episode)
    assert errors == [
        "Error: get-trip needs 'from'.",
        'Error: get-trip: from must be a text, not ["from_"].',
        "Error: get-trip has no argument 'from_'. Valid: from.",
        "Error: There is no tool 'get_trip'. Valid: get-trip, book-trip.",
        "Error: There is no tool 'trip'. Valid: get-trip, book-trip.",
    ]
    assert "Dry run: book-trip was not run" in booked
    assert json.loads(booked.partition("\n")[0])[0]["from"] == "book_trip"


@pytest.mark.slow
def test_an_outside_agent_lists_and_calls_the_given_names(run, source):
    shutil.copy(plain_agent.__file__, "agent.py")
    script = [call("get-trip", **{"from": "Oslo"}), DONE]
    done = run(source(), script, agent=f"mine={sys.executable} agent.py", modes="mine")
    offered = [(tool.name, tool.description, tool.parameters) for tool in done.model.requests[0][1]]
    assert json.dumps(offered) == json.dumps([(one["name"], one["description"], TRIP) for one in TOOLS])
    assert (decisions(done.episode), results(done.episode)) == (["ok"], ['[{"from": "Oslo"}]'])
