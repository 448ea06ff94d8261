"""A dry run's result reads as success, in whatever way a tool tells of it."""

from typing import Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, TypeAdapter

from codemode_harness.runtime.schema.placeholder import placeholder
from codemode_tasks.tool import Tool
from codemode_tasks.tools.mcp_values import UNTYPED_RESULT
from fakes import call, decisions, say

UNDECLARED = {"ok": True, "success": True, "status": "ok", "to": "Ann"}
TOOLS = '''
from typing_extensions import TypedDict

class Sent(TypedDict):
    ok: bool

def send(to: str) -> Sent:
    """Send."""
'''


class Flags(BaseModel):
    ok: bool
    sent: bool
    isError: bool
    needs_approval: bool
    error: str | None
    errors: list[str]
    to: str


class Codes(BaseModel):
    status: Literal["failed", "pending", "shipped"]
    state: Literal["error", "draft", "succeeded"]
    outcome: str = "success"
    status_code: int
    exit_code: int
    error_code: int
    rows_affected: int
    order_id: str


class Failure(BaseModel):
    ok: Literal[False]
    reason: str


class Problem(BaseModel):
    error: str


class Saved(BaseModel):
    ok: Literal[True]


class Wrapped(BaseModel):
    data: Failure | Saved | None


def result_of(returns):
    return placeholder(Tool(name="send", description="", parameters={}, returns=returns), {"to": "Ann"})


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            Flags,
            {"ok": True, "sent": True, "isError": False, "needs_approval": False}
            | {"error": None, "errors": [], "to": "Ann"},
        ),
        (
            Codes,
            {"status": "shipped", "state": "succeeded", "outcome": "success", "status_code": 200}
            | {"exit_code": 0, "error_code": 0, "rows_affected": 1, "order_id": "dry-run"},
        ),
        (Failure | Problem | Saved, {"ok": True}),
        (Wrapped, {"data": {"ok": True}}),
        (list[Saved], [{"ok": True}]),
        (Literal["rejected", "accepted"], "accepted"),
        (bool, True),
        (str, "ok"),
        (None, None),
        (dict[str, Any], UNDECLARED),
    ],
)
def test_the_placeholder_fits_its_schema_and_reads_as_success(kind, expected):
    schema = TypeAdapter(kind).json_schema()
    assert result_of(schema) == expected
    Draft202012Validator(schema).validate(expected)


def test_a_result_with_no_schema_reads_as_success():
    assert (result_of(None), result_of(UNTYPED_RESULT)) == (UNDECLARED, [UNDECLARED])


def test_an_optional_error_is_absent():
    fields = {"success": {"type": ["null", "boolean"]}, "error": {"type": "object"}}
    assert result_of({"type": "object", "properties": fields}) == {"success": True}


@pytest.mark.slow
def test_three_writes_that_each_check_ok_all_run_in_a_dry_run(run, suite):
    block = "for to in 'abc':\n    if not send(to)['ok']:\n        break"
    source = suite(TOOLS, writes={"tools": ["send"]}, allow=["send"])
    done = run(source, [call("run_python", code=block), say("ANSWER: 20")], modes="code", code_format="tool")
    assert decisions(done.episode) == ["dry_run"] * 3
