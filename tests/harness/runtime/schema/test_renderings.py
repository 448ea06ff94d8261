import dataclasses
import enum
import inspect
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from codemode_harness.runtime.schema import definition, parameter_order, rename, stubs, type_names
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Tool
from codemode_tasks.tools.python.typed_functions import describe
from harness.runtime.schema.evaluated import accepts, evaluate
from harness.runtime.schema.random_schemas import TEXTS


class Status(enum.Enum):
    PAID = "paid"
    OPEN = "open"


class Where(BaseModel):
    status: Status
    min_total: int = Field(0, ge=0)


class Order(TypedDict):
    id: int
    total: Annotated[float, Field(description="In euros.")]


def find_orders(where: Where, city: str | None = None) -> list[Order]:
    """Find orders.

    Args:
        city: Where they went.
    """


def save_order(order: Order, speed: Literal["slow", "fast"] = "slow") -> Order:
    """Save an order.

    Returns:
        The order as saved.
    """


def tool(name="tool", description="", returns=None, **parameters):
    return Tool(
        name=name, description=description, parameters={"type": "object", **parameters}, returns=returns
    )


def test_the_stub_shows_nested_fields_and_their_values():
    assert stubs([describe(find_orders)]) == inspect.cleandoc('''
        Status = Literal["paid", "open"]

        class Where(TypedDict):
            status: Status
            min_total: NotRequired[int]  # default 0; minimum 0

        class Order(TypedDict):
            id: int
            total: float  # In euros.

        def find_orders(where: Where, city: str | None = None) -> list[Order]:
            """Find orders.
            city: Where they went."""
            ...
        ''')


def test_the_tool_list_shows_what_the_source_gave():
    given = describe(find_orders)
    shown = definition(rename([given])[0].tool)
    assert (shown.description, json.dumps(shown.parameters)) == ("Find orders.", json.dumps(given.parameters))


def test_a_type_is_declared_once_for_arguments_and_results_of_all_tools():
    tools = [describe(find_orders), describe(save_order)]
    assert type_names(tools) == ["Where", "Order"]
    assert 'def save_order(order: Order, speed: Literal["slow", "fast"] = "slow") -> Order:' in stubs(tools)
    assert "Returns: The order as saved." in stubs(tools)


def test_types_give_way_to_tools_and_to_each_other():
    def row(key):
        return {"title": "Row", "type": "object", "properties": {key: {"type": "integer"}}}

    namespace = evaluate(stubs([tool("Row", returns=row("a")), tool("other", returns=row("b"))]))
    assert list(namespace["Row"].__annotations__["return"].__annotations__) == ["a"]
    assert list(namespace["other"].__annotations__["return"].__annotations__) == ["b"]


def test_required_parameters_come_first_and_no_default_is_invented():
    shown = tool(properties={"limit": {"type": "integer"}, "query": {"type": "string"}}, required=["query"])
    assert parameter_order(shown) == ["query", "limit"]
    assert stubs([shown]) == "def tool(query: str, limit: int = ...) -> Any: ..."


@pytest.mark.parametrize(
    "text", [*(text for text in TEXTS if text.isprintable()), '""""', '\\"', 'a""', "\\N{x"]
)
def test_a_description_stays_text(text):
    assert evaluate(stubs([tool(description=text)]))["tool"].__doc__ == text


def test_a_stub_drops_the_titles_that_repeat_a_name_and_shows_the_others():
    properties = {"min_total": {"title": "Min Total"}, "n": {"title": "Page size"}}
    shown = tool(title="toolArguments", properties=properties)
    text = stubs([shown])
    assert "Page size" in text and "Min Total" not in text and "Arguments" not in text


def test_a_recursive_type_checks_values_at_any_depth():
    shown = tool(properties={"n": {"type": "integer"}, "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}})
    namespace = evaluate(stubs([shown]))
    hint = namespace["tool"].__annotations__["next"]
    assert accepts(hint, {"next": {"n": 1, "next": None}}, namespace)
    assert not accepts(hint, {"next": {"n": "1"}}, namespace)


def test_an_intersection_of_recursive_types_ends():
    both = {"allOf": [{"$ref": "#/$defs/Node"}, {"$ref": "#/$defs/Node", "description": "Twice."}]}
    shown = tool(returns={"$ref": "#/$defs/Node", "$defs": {"Node": {"properties": {"next": both}}}})
    assert "Node" in evaluate(stubs([shown]))
    assert "Twice." in stubs([shown])


def test_types_that_double_at_each_level_stay_small():
    defs = {f"L{n}": {"properties": {key: {"$ref": f"#/$defs/L{n + 1}"} for key in "ab"}} for n in range(30)}
    schema = {"type": "object", "properties": {"top": {"$ref": "#/$defs/L0"}}, "$defs": defs | {"L30": {}}}
    shown = dataclasses.replace(tool(), parameters=schema, returns=schema)
    assert len(stubs([shown])) < 5_000 and len(definition(shown).model_dump_json()) < 10_000


def test_types_too_deep_to_show_are_refused_before_any_mode():
    schema = {}
    for _ in range(2_000):
        schema = {"type": "array", "items": schema}
    with pytest.raises(SuiteError, match="'deep' nest too deeply"):
        rename([tool("deep", returns=schema)])


@pytest.mark.parametrize(
    ("schema", "annotation"),
    [
        ({"type": "array", "items": [{"type": "integer"}], "minItems": 1, "maxItems": 1}, "tuple[int]"),
        (
            {"type": "array", "items": {"type": "string", "format": "date"}},
            'list[Annotated[str, "format \\"date\\""]]',
        ),
        ({"type": "object", "additionalProperties": {"type": "number"}}, "dict[str, float]"),
        ({"anyOf": [{"const": "a"}, {"const": 1}, {"type": "null"}]}, 'Literal["a", 1] | None'),
        ({"$ref": "other.json"}, "Any"),
        (False, "Never"),
    ],
)
def test_forms_of_schema(schema, annotation):
    assert stubs([tool(properties={"x": schema}, required=["x"])]).startswith(f"def tool(x: {annotation}) ->")
