"""What the listener lists and sends, held against the SDK's own client, which checks every result."""

import asyncio

import pytest
from mcp import Client

from codemode_harness.modes.listeners.gated import GatedTools, ToolList, serving
from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_tasks.redaction import Redactor
from codemode_tasks.tool import Tool

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


TICKETS = {"type": "array", "items": {"$ref": "#/$defs/Ticket"}, "$defs": {"Ticket": record(id=NUMBER)}}
TREE = {"type": "array", "items": {"$ref": "#"}}
STRICT = record(day=TEXT | {"format": "date", "minLength": 10}, count=NUMBER | {"minimum": 5})
AS_THEY_ARE = {
    "object": (record(id=NUMBER), {"id": 1}),
    "referred": ({"$ref": "#/$defs/Row", "$defs": {"Row": record(id=NUMBER)}}, {"id": 1}),
    "against_rules": (STRICT | {"additionalProperties": False}, {"day": "today", "count": 1, "more": 2}),
    "nullable": (record(id=NUMBER | {"nullable": True}), {"id": None}),
    "named_as_keywords": (record(format=TEXT, items=NUMBER), {"format": "a", "items": 1}),
}
WRAPPED = {
    "tickets": (TICKETS, [{"id": 1}]),
    "tree": (TREE, [[], [[]]]),
    "text": (TEXT, "5"),
    "nothing": ({"type": "null"}, None),
    "optional": ({"anyOf": [record(id=NUMBER), {"type": "null"}]}, {"id": 1}),
    "both_forms": ({"oneOf": [record(id=NUMBER), record(name=TEXT)]}, {"id": 1, "name": "a"}),
    "pair": ({"type": "array", "prefixItems": [NUMBER, TEXT], "items": False}, [1, "a"]),
    "old_pair": ({"type": "array", "items": [NUMBER, TEXT]}, [1, "a"]),
    "own_result": (record(result=NUMBER), {"result": 1}),
    "untyped": (None, {"id": 1}),
    "invalid": ({"type": "any"}, 5),
}


class Returning:
    def __init__(self, cases):
        self.cases = cases

    async def call(self, name, arguments):
        return self.cases[name][1]


def served(cases, *, writes=False, fields=(), version="legacy", **arguments):
    """Each tool's listed schema and its result, or the client's refusal, and the interventions."""
    parameters = {"type": "object", "properties": dict.fromkeys(arguments, TEXT)}
    tools = [
        Tool(name=name, description="", parameters=parameters, returns=returns, writes=writes)
        for name, (returns, _) in cases.items()
    ]
    rules = Rules(catalog=build_catalog(tools, allow=cases), redactor=Redactor(fields=fields))
    listed = ToolList(rules.catalog.tools, rules.redactor)
    gated = GatedTools(listed, Gate(rules, Returning(cases)))

    async def call_each():
        async with serving(listed, gated) as url, Client(url, mode=version) as client:
            schemas = {one.name: one.output_schema for one in (await client.list_tools()).tools}
            calls = (client.call_tool(name, arguments) for name in cases)
            return schemas, await asyncio.gather(*calls, return_exceptions=True)

    schemas, results = asyncio.run(call_each())
    sent = {name: getattr(one, "structured_content", one) for name, one in zip(cases, results, strict=True)}
    return schemas, sent, [one.kind for one in gated.interventions]


@pytest.mark.parametrize("version", ["legacy", "2026-07-28"])
def test_code_is_handed_the_shape_that_it_is_told(version):
    schemas, sent, met = served(AS_THEY_ARE | WRAPPED, version=version)
    assert sent == {name: value for name, (_, value) in AS_THEY_ARE.items()} | {
        name: {"result": value} for name, (_, value) in WRAPPED.items()
    }
    assert {name for name, schema in schemas.items() if "x-fastmcp-wrap-result" in schema} == set(WRAPPED)
    ticket = {"title": "Ticket", **record(id=NUMBER)}
    assert schemas["tickets"]["properties"]["result"] == {"type": "array", "items": ticket}
    assert schemas["against_rules"] == record(day=TEXT, count=NUMBER)
    assert schemas["named_as_keywords"] == AS_THEY_ARE["named_as_keywords"][0]
    assert schemas["untyped"]["properties"] == {"result": {}} and not met


def test_a_hidden_field_is_listed_as_the_text_that_stands_for_it():
    schemas, sent, met = served({"person": (record(salary=NUMBER), {"salary": 5})}, fields=["Salary"])
    assert (schemas["person"], sent["person"], met) == (record(salary=TEXT), {"salary": "[hidden]"}, [])


def test_a_placeholder_fits_and_keeps_what_it_can_echo():
    returns = {
        "echoing": record(id=NUMBER, name=TEXT, state={"enum": ["open", "shut"]}),
        "listing": {"type": "array", "items": record(id={"anyOf": [NUMBER, {"type": "null"}]})},
        "counting": {"type": "object", "additionalProperties": NUMBER},
        "failing": record(error=record(code=NUMBER)),
        "strict": STRICT,
        "tree": TREE,
    }
    cases = {name: (schema, None) for name, schema in returns.items()}
    _, sent, met = served(cases, writes=True, id="T-1", name="Ada", state="gone")
    assert all(isinstance(one, dict) for one in sent.values()) and not met
    assert sent["echoing"] == {"id": 1, "name": "Ada", "state": "open"}


@pytest.mark.parametrize("value", [{"id": None}, [1]])
def test_a_result_of_another_type_than_its_tool_declares_is_an_intervention(value):
    assert served({"stray": (record(id=NUMBER), value)})[2] == ["off_schema"]
