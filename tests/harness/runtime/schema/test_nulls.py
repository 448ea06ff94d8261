"""Null for an optional key that can't be null leaves the key out."""

import pytest

from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_tasks.tool import Tool
from fakes import call, calls, decisions, results, say

TEXT, NULL = {"type": "string"}, {"type": "null"}
TOOLS = '''
sent = []

def issues(query: str, cursor: str = "start") -> str:
    """Search."""
    return cursor

def send(to: str, note: str = "none") -> int:
    """Send."""
    sent.append(to)
    return len(sent)
'''


def object_of(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def entry_of(parameters):
    return build_catalog([Tool(name="tool", description="", parameters=parameters)]).allowed["tool"]


ROW = object_of("id", id=TEXT, note=TEXT, due={"anyOf": [TEXT, NULL]})
ROWS = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Row"}}, NULL]}
CLEARS = object_of("kind", kind={"const": "clear"}, value={"type": ["string", "null"]}, note=TEXT)
SETS = object_of("kind", kind={"const": "set"}, value=TEXT, note=TEXT)
LEFT_OUT = {
    "at the top": (object_of(cursor=TEXT), {"cursor": None}, {}),
    "an enum": (object_of(order={"enum": ["up", "down"]}), {"order": None}, {}),
    "a union": (object_of(id={"anyOf": [TEXT, {"type": "integer"}]}), {"id": None}, {}),
    "in a list of a named type": (
        object_of(rows=ROWS) | {"$defs": {"Row": ROW}},
        {"rows": [{"id": "a", "note": None, "due": None}]},
        {"rows": [{"id": "a", "due": None}]},
    ),
    "by the form that was meant": (
        object_of(edits={"type": "array", "items": {"oneOf": [SETS, CLEARS]}}),
        {"edits": [{"kind": kind, "value": None, "note": None} for kind in ("clear", "set")]},
        {"edits": [{"kind": "clear", "value": None}, {"kind": "set"}]},
    ),
    "one or the other": (
        object_of(id=TEXT, mail=TEXT) | {"oneOf": [{"required": ["id"]}, {"required": ["mail"]}]},
        {"id": "a", "mail": None},
        {"id": "a"},
    ),
    "not where null is taken": (object_of(a={}, b=NULL), {"a": None, "b": None}, {"a": None, "b": None}),
}


@pytest.mark.parametrize(("parameters", "given", "passed"), LEFT_OUT.values(), ids=LEFT_OUT)
def test_an_optional_null_is_left_out_where_the_schema_refuses_it(parameters, given, passed):
    entry = entry_of(parameters)
    assert entry.checker.problem(given) is None
    assert entry.source_arguments(given) == passed


@pytest.mark.parametrize(
    ("parameters", "given", "said"),
    [
        (object_of("query", query=TEXT), {"query": None}, "query must be a text, not null"),
        (object_of(row=ROW), {"row": {"id": None, "note": None}}, "row.id must be a text, not null"),
        (object_of(tags={"type": "array", "items": TEXT}), {"tags": [None]}, "tags.0 must be a text"),
        (object_of(a=TEXT, b=TEXT), {"a": None, "b": 1}, "b must be a text, not 1"),
        (object_of(a=TEXT), {"typo": None}, "no argument 'typo'"),
        (object_of(a=TEXT | {"nullable": True}), {"a": None}, "not null"),
    ],
)
def test_any_other_null_is_still_an_error(parameters, given, said):
    assert said in entry_of(parameters).checker.problem(given)


@pytest.mark.slow
def test_a_cursor_of_none_gets_the_tools_default_in_a_list_and_in_code(run, suite):
    def script(question, turn, tools):
        if turn:
            return say("ANSWER: 20")
        if tools[0].name == "run_python":
            return call("run_python", code='cursor = None\nprint(issues(query="x", cursor=cursor))')
        return call("issues", query="x", cursor=None)

    done = run(suite(TOOLS), script, modes="tools,code", code_format="tool")
    for episode in done.log.episodes:
        assert decisions(episode) == ["ok"] and "start" in results(episode)[0]


@pytest.mark.slow
def test_a_write_that_comes_again_with_a_null_is_the_same_write(run, suite):
    source = suite(TOOLS, writes={"tools": ["send"], "policy": "allow"}, allow=["send"])
    script = [calls(("send", {"to": "a"}), ("send", {})), call("send", to="a", note=None), say("ANSWER: 20")]
    assert decisions(run(source, script, modes="tools").episode) == ["ok", "invalid_arguments", "replayed"]
