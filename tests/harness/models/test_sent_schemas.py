"""Nested schemas, `anyOf` and `$ref` reach each provider with their meaning."""

import json

import pytest
from jsonschema import Draft202012Validator

from codemode_harness.errors import RunError
from codemode_harness.records import ToolDefinition
from codemode_harness.schema.restricting import inline_refs
from harness.models.support import FIND_ORDERS, ask, question, scripted
from scripted_server import REPLY, openai_reply

TREE = ToolDefinition(
    name="count_nodes",
    description="Count a tree's nodes.",
    parameters={
        "type": "object",
        "properties": {"tree": {"$ref": "#/$defs/Node"}},
        "required": ["tree"],
        "$defs": {
            "Node": {
                "type": "object",
                "properties": {
                    "title": {"oneOf": [{"const": "leaf"}, {"type": "integer"}]},
                    "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
                    "next": {"$ref": "#/$defs/Node", "description": "The next one."},
                },
            }
        },
    },
)


def sent_schema(provider, tool, **options):
    script = [REPLY[provider]("4")]
    _, [body] = scripted(provider, script, lambda model: model.complete([question()], [tool]), **options)
    [entry] = body["tools"]
    assert entry.get("function", entry).get("strict", False) == options.get("strict_tools", False)
    return entry["input_schema"] if provider == "anthropic" else entry["function"]["parameters"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_hosted_apis_get_the_schema_as_it_is(provider):
    assert sent_schema(provider, FIND_ORDERS) == FIND_ORDERS.parameters


def test_ollama_is_told_in_words_what_it_would_drop():
    assert sent_schema("ollama", FIND_ORDERS) == {
        "type": "object",
        "properties": {
            "where": {
                "type": "object",
                "description": 'The filter. Say "which" orders, e.g. in Zürich.',
                "properties": {
                    "status": {"type": "string", "enum": ["paid", "open"]},
                    "min_total": {"type": "integer", "description": "(minimum: 0)"},
                },
                "required": ["status"],
            },
            "city": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "(default: null)"},
            "limit": {"type": "integer", "description": "(default: 10, maximum: 50)"},
        },
        "required": ["where"],
    }


def test_ollama_gets_a_recursive_schema_with_its_definitions():
    schema = sent_schema("ollama", TREE)
    node = schema["properties"]["tree"]["properties"]
    assert node["title"] == {"anyOf": [{"enum": ["leaf"]}, {"type": "integer"}]}
    assert node["next"] == {"description": 'The next one. ($ref: "#/$defs/Node")'}
    assert schema["$defs"] == TREE.parameters["$defs"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_strict_schemas_take_and_refuse_the_same_calls(provider):
    accepts = Draft202012Validator(sent_schema(provider, FIND_ORDERS, strict_tools=True)).is_valid
    call = {"where": {"status": "paid", "min_total": 3}, "city": None, "limit": 5}
    assert accepts(call)
    assert accepts(call | {"city": "Oslo"})
    assert not accepts(call | {"city": 3})
    assert not accepts(call | {"where": {"status": "lost", "min_total": 3}})
    assert not accepts(call | {"where": None})


def test_strict_nulls_for_left_out_arguments_do_not_reach_the_tool():
    written = {"where": {"status": "paid", "min_total": None}, "city": None, "limit": None}
    reply, [body] = scripted(
        "openai", [openai_reply(calls=[("find_orders", written)])], ask, strict_tools=True
    )
    assert Draft202012Validator(body["tools"][0]["function"]["parameters"]).is_valid(written)
    assert json.loads(reply.message.calls[0].arguments) == {"where": {"status": "paid"}, "city": None}


def test_strict_nulls_are_removed_at_any_depth():
    leaf = {"title": "leaf", "children": None, "next": None}
    written = {"tree": {"title": None, "children": [leaf], "next": leaf}}
    script = [openai_reply(calls=[("count_nodes", written)])]
    reply, [body] = scripted(
        "openai", script, lambda model: model.complete([question()], [TREE]), strict_tools=True
    )
    assert Draft202012Validator(body["tools"][0]["function"]["parameters"]).is_valid(written)
    meant = {"tree": {"children": [{"title": "leaf"}], "next": {"title": "leaf"}}}
    assert json.loads(reply.message.calls[0].arguments) == meant


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "value", [{"type": "object"}, {"type": "object", "additionalProperties": {}}, {}, True]
)
def test_strict_refuses_a_tool_whose_meaning_it_would_change(provider, value):
    tool = ToolDefinition(
        name="tag", description="", parameters={"type": "object", "properties": {"x": value}}
    )
    with pytest.raises(RunError, match=r"The tool tag .* drop --strict-tools"):
        sent_schema(provider, tool, strict_tools=True)


def test_inlining_is_bounded_and_keeps_what_it_leaves():
    definitions = {
        str(level): {"type": "object", "properties": dict.fromkeys("ab", {"$ref": f"#/$defs/{level + 1}"})}  # noqa: RUF024
        for level in range(40)
    }
    flat = inline_refs({"$ref": "#/$defs/0", "$defs": definitions | {"40": {"type": "integer"}}})
    assert len(json.dumps(flat)) < 50_000
    assert Draft202012Validator(flat).is_valid({"b": {"b": {}}})
    assert not Draft202012Validator(flat).is_valid({"b": {"b": 1}})
