"""Schemas as servers give them are shown in forms that providers take, and checked as they were given."""

import inspect
import json
import re

import pytest
from jsonschema import Draft202012Validator

from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.schema import definition, stubs
from codemode_harness.runtime.schema.portable import portable
from codemode_harness.runtime.schema.schemas import descend, types_of
from codemode_tasks.tool import Tool
from harness.runtime.schema.evaluated import evaluate

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
CARD = {"properties": {"kind": {"const": "card"}, "last_4": TEXT}, "required": ["kind", "last_4"]}
BANK = {"properties": {"kind": {"const": "bank"}, "iban": TEXT, "days": WHOLE}, "required": ["kind", "iban"]}
PAY = {"oneOf": [{"$ref": "#/$defs/Card"}, {"$ref": "#/$defs/Bank"}], "$defs": {"Card": CARD, "Bank": BANK}}
EITHER = {"properties": {"id": WHOLE, "mail": TEXT}, "oneOf": [{"required": ["id"]}, {"required": ["mail"]}]}


def one(schema, good, bad, **top):
    parameters = {"type": "object", "properties": {"x": schema}, "required": ["x"], **top}
    return parameters, [{"x": value} for value in good], [{"x": value} for value in bad]


CASES = {
    "no items": one({"type": "array"}, [[], [1, "a", [None]]], ["a"]),
    "no items, nested": one({"anyOf": [{"type": ["array", "null"], "items": True}, TEXT]}, [[1], None], [1]),
    "tuple": one({"type": "array", "items": [TEXT, WHOLE]}, [["a", 1], ["a", 1, None]], [[1, "a"]]),
    "closed tuple": one(
        {"type": "array", "items": [TEXT, WHOLE], "additionalItems": False},
        [["a", 1]],
        [["a", 1, 2], ["a", "b"]],
        **DRAFT_7,
    ),
    "pydantic's tuple": one(
        {"type": "array", "prefixItems": [TEXT, WHOLE], "maxItems": 2}, [["a", 1]], [[1]]
    ),
    "letter class": one(
        TEXT | {"pattern": r"^\p{Lu}\p{Ll}+$"}, ["Zoë"], ["zoë", "Zoë\n", "\ud800"], **DRAFT_7
    ),
    "named group": one(TEXT | {"pattern": r"^(?<y>\d{4})-\k<y>$"}, ["2024-2024"], ["2024-2025"]),
    "lookahead": one(TEXT | {"pattern": r"^(?!\.)[\w.]+$"}, ["a.b", "Zoë"], [".a", "a\n"]),
    "keys by pattern": one(
        {"type": "object", "patternProperties": {r"^\p{L}+$": WHOLE}, "additionalProperties": False},
        [{"é": 1}],
        [{"é": "a"}, {"1": 1}],
    ),
    "old bound": one({"type": "number", "minimum": 0, "exclusiveMinimum": True}, [0.5], [0]),
    "tagged forms": (
        PAY,
        [{"kind": "card", "last_4": "1234"}, {"kind": "bank", "iban": "DE1", "days": 2}],
        [{"kind": "card", "iban": "DE1"}, {"kind": "cash"}, {"kind": "bank", "iban": "DE1", "typo": 1}],
    ),
    "one or the other": (EITHER, [{"id": 1}, {"mail": "a"}], [{}, {"id": 1, "mail": "a"}]),
    "one name, two types": (
        {"anyOf": [{"properties": {"x": kind}, "required": ["x"]} for kind in (TEXT, WHOLE)]},
        [{"x": 1}, {"x": "a"}],
        [{"x": None}],
    ),
    "condition": (
        {"properties": {"a": WHOLE}, "if": {"required": ["a"]}, "then": {"required": ["b"]}},
        [{}, {"a": 1, "b": 2}],
        [{"a": 1}],
    ),
}


def entry_of(parameters, **more):
    return build_catalog([Tool(name="tool", description="", parameters=parameters)], **more).allowed["tool"]


@pytest.mark.parametrize(("parameters", "good", "bad"), CASES.values(), ids=CASES)
def test_every_mode_can_make_the_right_calls_and_the_gate_refuses_the_wrong_ones(parameters, good, bad):
    entry = entry_of(parameters)
    shown = portable(definition(entry.tool)).parameters
    Draft202012Validator.check_schema(shown)
    assert shown["type"] == "object" and shown.keys().isdisjoint({"oneOf", "anyOf", "allOf", "not", "if"})
    for node in descend(shown):
        assert "array" not in types_of(node) or (isinstance(node["items"], dict) and node["items"])
        assert "(?" not in re.compile(node.get("pattern", "")).pattern
    signature = inspect.signature(evaluate(stubs([entry.tool]))["tool"])
    assert signature.parameters.keys() == shown["properties"].keys()
    for call in good:
        signature.bind(**call)
        assert Draft202012Validator(shown).is_valid(call)
        assert entry.checker.problem(call) is None
    assert all(map(entry.checker.problem, bad))


def test_both_renderings_say_how_the_forms_go_together():
    tool = entry_of(PAY).tool
    forms = '(kind: {"const": "card"}, last_4) or (kind: {"const": "bank"}, iban, days?)'
    assert forms in portable(definition(tool)).description
    assert forms in evaluate(stubs([tool]))["tool"].__doc__
    assert portable(definition(tool)).parameters["required"] == ["kind"]


def test_a_pattern_that_is_taken_out_is_still_told():
    tool = entry_of(CASES["letter class"][0]).tool
    assert r"^\p{Lu}\p{Ll}+$" in portable(definition(tool)).parameters["properties"]["x"]["description"]


def test_an_error_is_about_the_form_that_was_meant():
    assert entry_of(PAY).checker.problem({"kind": "bank"}).startswith("tool needs 'iban'. Give the arguments")
    assert "more than one" in entry_of(EITHER).checker.problem({"id": 1, "mail": "a"})


def test_an_argument_that_the_host_fills_is_hidden_within_a_form_too():
    entry = entry_of(PAY, caller={"iban": "DE1"})
    assert "iban" not in stubs([entry.tool]) + definition(entry.tool).model_dump_json()
    assert entry.checker.problem({"kind": "bank", "iban": "FR2"})
    assert entry.checker.problem({"kind": "bank"}) is None
    assert entry.source_arguments({"kind": "bank"}) == {"kind": "bank", "iban": "DE1"}


def test_hiding_an_argument_changes_nothing_else_and_hides_its_type_too():
    where = {"title": "Where", "$ref": "#/$defs/Where"}
    kept = {"title": "Arguments", "properties": {"where": where}, "$defs": {"Where": TEXT}, "type": "object"}
    given = kept | {
        "properties": {"user": {"$ref": "#/$defs/User"}, "where": where},
        "$defs": {"User": {"enum": ["root"]}, "Where": TEXT},
    }
    shown = definition(entry_of(given, caller={"user": "root"}).tool)
    assert json.dumps(shown.parameters) == json.dumps(kept)


def test_a_usual_schema_is_left_alone():
    parameters, *_ = one({"type": "array", "items": TEXT | {"pattern": "^[a-z]+$"}}, [], [])
    tool = entry_of(parameters).tool
    assert portable(definition(tool)).parameters == parameters
