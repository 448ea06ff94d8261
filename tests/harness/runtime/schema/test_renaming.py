import keyword
import re
from itertools import permutations

import pytest
from jsonschema import Draft202012Validator

from codemode_harness.runtime.schema import definition, rename, stubs
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Tool
from harness.runtime.schema.evaluated import evaluate


def tool(name, **parameters):
    return Tool(name=name, description="Does it.", parameters={"type": "object", **parameters})


def names(*given, **options):
    return {renamed.source.name: renamed.tool.name for renamed in rename([*map(tool, given)], **options)}


def test_awkward_names_become_distinct_and_valid():
    assert names("orders.list", "orders-list", "import", "sum") == {
        "orders-list": "orders_list",
        "orders.list": "orders_list_2",
        "import": "import_",
        "sum": "sum_",
    }


def test_a_keyword_parameter_is_renamed_and_restored():
    source = tool("trips", properties={"from": {"type": "string"}, "from_": {}, "to": {}}, required=["from"])
    [renamed] = rename([source])
    assert "def trips(from_2: str, from_: Any = ..., to: Any = ...)" in stubs([renamed.tool])
    assert definition(renamed.tool).parameters == source.parameters
    assert renamed.restore({"from_2": "a", "from_": "b", "to": "c"}) == {"from": "a", "from_": "b", "to": "c"}
    assert renamed.source is source


def test_good_names_never_change_and_the_order_has_no_effect():
    given = ["a.b", "a-b", "a_b", "a_b_2"]
    for order in permutations(given):
        assert names(*order) == {"a_b": "a_b", "a_b_2": "a_b_2", "a-b": "a_b_3", "a.b": "a_b_4"}


def test_any_name_becomes_one_that_python_and_providers_take():
    given = [
        "",
        "...",
        "2fa",
        "größe",
        "查询",
        "搜索",
        "x" * 128,
        "x" * 127,
        "x" * 64,
        "__import__",
        "_print_",
    ]
    given += ["ToolError", "Literal", "None", "run_python", "print", "list"]
    renamed = rename([*map(tool, given)], reserved=["run_python"])
    new = [each.tool.name for each in renamed]
    assert len(set(new)) == len(given) and set(new) & set(given) == {"x" * 64}
    assert all(
        re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) and not keyword.iskeyword(name) for name in new
    )
    assert set(new) <= evaluate(stubs([each.tool for each in renamed])).keys()


def test_a_name_in_another_script_stays_readable_in_the_description():
    [renamed] = rename([tool("查询", properties={"城市": {"type": "string"}})])
    for text in (stubs([renamed.tool]), definition(renamed.tool).model_dump_json()):
        assert "查询" in text and "城市" in text


def test_arguments_that_differ_only_in_signs_show_their_given_names():
    dates = {name: {"description": "The day."} for name in ("DateSent", "DateSent<", "DateSent>")}
    [renamed] = rename([tool("messages.list", title="Arguments", properties=dates)])
    shown = definition(renamed.tool)
    assert (shown.name, shown.description) == ("messages_list", "messages.list: Does it.")
    assert shown.parameters == {
        "type": "object",
        "title": "Arguments",
        "properties": {
            "DateSent": {"description": "The day."},
            "DateSent_2": {"description": "DateSent<: The day."},
            "DateSent_3": {"description": "DateSent>: The day."},
        },
    }
    for line in (
        "messages.list: Does it.",
        "DateSent_2: DateSent<: The day.",
        "DateSent_3: DateSent>: The day.",
    ):
        assert line in stubs([renamed.tool])


@pytest.mark.parametrize(
    "parameters",
    [
        {"required": ["a<"]},
        {"oneOf": [{"properties": {"a<": {"type": "string"}}}, {"properties": {"b": {}}}]},
        {"$ref": "#/$defs/All", "$defs": {"All": {"properties": {"a<": True}}}},
    ],
)
def test_a_given_name_is_shown_wherever_its_parameter_is_declared(parameters):
    [renamed] = rename([tool("find", **parameters)])
    assert "a<" in stubs([renamed.tool]) and "a<" in definition(renamed.tool).model_dump_json()


def test_a_tool_list_renames_only_what_a_provider_would_refuse():
    given = ["get-user", "import", "sum", "a.b", "2fa", "find_tools"]
    renamed = rename([*map(tool, given)], reserved=["find_tools"])
    listed = ["get-user", "import", "sum", "a_b", "tool_2fa", "find_tools_"]
    assert [definition(one.tool).name for one in renamed] == listed
    [mixed] = rename([tool("find", properties={name: {} for name in ("from", "page.size", "$top")})])
    assert list(definition(mixed.tool).parameters["properties"]) == ["from", "page.size", "top"]


def test_rules_between_parameters_follow_the_new_names_and_nested_keys_do_not():
    source = tool(
        "search",
        properties={"from": {"type": "string"}, "in": {}, "or": {"$ref": "#"}},
        anyOf=[{"required": ["from"]}, {"required": ["or"]}],
        dependentRequired={"in": ["from"]},
    )
    valid = Draft202012Validator(rename([source])[0].tool.parameters).is_valid
    assert valid({"from_": "a", "in_": 1}) and valid({"or_": {"from": "a"}})
    assert not valid({"or_": {"from_": "a"}}) and not valid({"or_": {"from": "a"}, "in_": 1})


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(SuiteError, match="Two tools are named 'a'"):
        names("a", "a")
