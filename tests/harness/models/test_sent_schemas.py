"""Nested schemas, `anyOf` and `$ref` reach each provider with their meaning."""

import json

import pytest
from jsonschema import Draft202012Validator

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Refusal, Request
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.schema.portable import inline_refs
from harness.models.support import FIND_ORDERS, ask, question, scripted
from scripted_server import REPLY, error, openai_reply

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
    _, [body] = scripted(
        provider, script, lambda model: model.complete(Request([question()], [tool])), **options
    )
    [entry] = body["tools"]
    assert entry.get("function", entry).get("strict", False) == options.get("strict_tools", False)
    return entry["input_schema"] if provider == "anthropic" else entry["function"]["parameters"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_hosted_apis_get_the_schema_as_it_is(provider):
    assert sent_schema(provider, FIND_ORDERS) == FIND_ORDERS.parameters


ODD = ToolDefinition(
    name="find_user",
    description="Find a user.",
    parameters={
        "type": "object",
        "title": "Arguments",
        "properties": {"id": {"type": "integer"}, "tags": {"type": "array"}},
        "oneOf": [{"required": ["id"]}, {"required": ["tags"]}],
    },
)
FORMS = "Find a user.\nGive the arguments in exactly one of these forms: (id) or (tags)."
NO_ITEMS = "Invalid schema for function 'find_user': array schema missing items."
AT_THE_TOP = "tools.0.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"


def asked_twice(refusal):
    """The functions of each request, and the notes. `refusal` gives the server's error for a schema."""

    async def act(model):
        for _ in range(2):
            await model.complete(Request([question()], [ODD, FIND_ORDERS]))
        return model.info.notes

    def answer(body):
        return refusal(body["tools"][0]["function"]["parameters"]) or openai_reply("4")

    notes, bodies = scripted("openai", answer, act)
    return [[entry["function"] for entry in body["tools"]] for body in bodies], notes


def test_an_odd_schema_is_sent_as_it_is_to_a_server_that_takes_it():
    assert asked_twice(lambda schema: None) == ([[ODD.model_dump(), FIND_ORDERS.model_dump()]] * 2, ())


@pytest.mark.parametrize("status", [400, 500])
def test_only_the_form_that_was_refused_is_adapted_and_it_is_refused_once(status):
    sent, [note] = asked_twice(
        lambda one: "items" not in one["properties"]["tags"] and error(status, NO_ITEMS)
    )
    assert sent[0] != sent[-2] == sent[-1]
    odd, usual = sent[-1]
    assert odd["parameters"].keys() == ODD.parameters.keys() and usual == FIND_ORDERS.model_dump()
    assert "find_user went in another form (an array with no `items`)" in note


def test_refused_alternatives_are_told_in_the_description():
    sent, _ = asked_twice(lambda schema: "oneOf" in schema and error(400, AT_THE_TOP))
    assert sent[-1][0]["description"] == FORMS
    assert sent[-1][0]["parameters"]["properties"] == ODD.parameters["properties"]


def test_a_schema_refused_in_unknown_words_is_adapted_until_it_is_taken():
    sent, _ = asked_twice(lambda schema: "title" in schema and error(400, "Bad schema."))
    assert "title" not in sent[-1][0]["parameters"]


@pytest.mark.parametrize("said", ["Bad schema.", "Flagged."])
def test_a_refusal_that_no_adaptation_mends_is_passed_on(said):
    with pytest.raises(Refusal, match=said):
        asked_twice(lambda schema: error(400, said))


@pytest.mark.parametrize(("provider", "options"), [("ollama", {}), ("openai", {"strict_tools": True})])
def test_alternatives_that_would_be_dropped_are_told_without_a_refusal(provider, options):
    tags = {"type": "array", "items": {"type": "string"}}
    parameters = ODD.parameters | {"properties": ODD.parameters["properties"] | {"tags": tags}}
    tool = ODD.model_copy(update={"parameters": parameters})
    script = [REPLY[provider]("4")]
    _, [body] = scripted(
        provider, script, lambda model: model.complete(Request([question()], [tool])), **options
    )
    assert body["tools"][0]["function"]["description"] == FORMS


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
        "openai", script, lambda model: model.complete(Request([question()], [TREE])), strict_tools=True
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
