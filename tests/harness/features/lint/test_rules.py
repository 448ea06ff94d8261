"""Each rule, on the tools in cases.yaml."""

import inspect
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from codemode_harness.features.lint.run import RULES
from codemode_harness.features.lint.subject import LintedTool
from codemode_harness.models.ollama import chat_request
from codemode_harness.records import ToolDefinition
from codemode_tasks.tool import Tool
from codemode_tasks.tools.mcp_values import UNTYPED_RESULT
from codemode_tasks.tools.python.typed_functions import describe

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text(encoding="utf-8"))
IMPORTS = "import datetime\nfrom typing import Annotated, Any, Literal\nfrom pydantic import Field\n"


def from_python(case):
    signature, _, docstring = case.partition(" # ")
    names = {}
    exec(f"{IMPORTS}def {signature}: ...", names)
    function = names[signature.partition("(")[0]]
    function.__doc__ = "\n" + docstring.replace(" / ", "\n")
    for name, parameter in inspect.signature(function).parameters.items():
        function.__annotations__.setdefault(name, type(parameter.default))
    return LintedTool(describe(function), is_hinted=False)


def from_mcp(case):
    schema = {"type": "object", **case}
    tool = Tool(
        name=schema.pop("name"),
        description=schema.pop("description", ""),
        returns=schema.pop("returns", UNTYPED_RESULT),
        writes=schema.pop("writes", False),
        parameters=schema,
    )
    return LintedTool(tool, is_hinted=True)


def messages(rule, case):
    tools = case if isinstance(case, list) else [case]
    *others, judged = (from_python(one) if isinstance(one, str) else from_mcp(one) for one in tools)
    return list(RULES[rule](judged, others))


def cases(kind):
    return [
        pytest.param(rule, case, id=f"{rule}: {str(case)[:60]}")
        for rule in RULES
        for case in CASES[rule][kind]
    ]


@pytest.mark.parametrize(("rule", "case"), cases("trips"))
def test_a_faulty_tool_trips_the_rule(rule, case):
    assert messages(rule, case)


@pytest.mark.parametrize(("rule", "case"), cases("passes"))
def test_a_sound_tool_passes_the_rule(rule, case):
    assert messages(rule, case) == []


def test_a_finding_names_a_nested_key_by_its_path():
    line = {"type": "object", "properties": {"unit": {"type": "string"}}}
    (message,) = messages("free-string", {"name": "order", "properties": {"lines": {"items": line}}})
    assert "`lines[].unit`" in message
    assert "enum" in message


@pytest.mark.parametrize("keyword", ["default", "minimum", "maxLength", "maxItems", "multipleOf", "const"])
def test_what_is_called_dropped_is_what_the_ollama_client_must_mend(keyword):
    properties = {"size": {keyword: 7}}
    tool = ToolDefinition(name="ship", description="", parameters={"properties": properties})
    (sent,) = chat_request([], [tool])["tools"]
    assert keyword not in sent["function"]["parameters"]["properties"]["size"]
    (message,) = messages("dropped-keyword", {"name": "ship", "properties": properties})
    assert keyword in message


ODD_SCHEMAS = [
    True,
    False,
    {},
    {"$ref": "#"},
    {"$ref": "#/nowhere"},
    {"type": ["string", "null"], "default": {"a": []}},
    {"type": "array", "items": [{"type": "string"}, True]},
    {"anyOf": [True, {"enum": [None, 1, [2], {"a": 3}, ""]}]},
    {"type": "object", "additionalProperties": {"$ref": "#"}, "properties": {"": True}},
]


@settings(max_examples=60, deadline=None)
@given(
    st.text(min_size=1, max_size=12),
    st.text(max_size=40),
    st.dictionaries(
        st.sampled_from(["", "_", "(", "action", "limit", "params"]), st.sampled_from(ODD_SCHEMAS)
    ),
    st.sampled_from(ODD_SCHEMAS[2:]),
)
@pytest.mark.slow
def test_any_definition_gets_whole_sentences_or_none(name, description, properties, returns):
    tool = {"name": name, "description": description, "properties": properties, "returns": returns}
    assert all(message.endswith(".") for rule in RULES for message in messages(rule, [tool, tool]))
