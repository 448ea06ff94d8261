import datetime
import sqlite3
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from codemode_tasks.errors import SuiteError
from codemode_tasks.tools.python.typed_functions import TypedFunction, describe


def google(n: int):
    """Count.

    Args:
        n: How many,
            at most.

    Returns:
        The count.

    Raises:
        ValueError: If negative.
    """


def numpy_style(n: int):
    """Count.

    Parameters
    ----------
    n : int
        How many, at most.

    Returns
    -------
    int
        The count.

    Raises
    ------
    ValueError
        If negative.
    """


def sphinx(n: int):
    """Count.

    :param n: How many, at most.
    :returns: The count.
    :raises ValueError: If negative.
    """


@pytest.mark.parametrize("function", [google, numpy_style, sphinx])
def test_a_docstring_is_split_and_nothing_of_it_is_lost(function):
    tool = describe(function)
    assert tool.description == "Count.\nRaises ValueError: If negative."
    assert tool.parameters["properties"]["n"]["description"] == "How many, at most."
    assert tool.returns == {"description": "The count."}


def test_a_method_shows_its_enums_defaults_and_limits_without_self():
    class Tables:
        async def read(
            self, order: Literal["asc", "desc"], schema: Annotated[int, Field(le=9)] = 3
        ) -> float: ...

    tool = describe(Tables.read)
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "order": {"enum": ["asc", "desc"], "type": "string"},
            "schema": {"default": 3, "maximum": 9, "type": "integer"},
        },
        "required": ["order"],
        "additionalProperties": False,
    }
    assert (tool.name, tool.returns) == ("read", {"type": "number"})


def test_arguments_become_the_annotated_types_and_defaults_are_the_functions_own():
    class Span(BaseModel):
        model_config = ConfigDict(strict=True)
        start: datetime.date

    sentinel = object()

    def find(span: Span, /, city: str = None, page: int = Field(2), _mark: object = sentinel): ...  # noqa: RUF013

    bound = TypedFunction(find).bind({"span": {"start": "2024-02-29"}, "city": None})
    assert bound == ([Span(start=datetime.date(2024, 2, 29))], {"city": None, "page": 2, "_mark": sentinel})


def untyped(x): ...
def starred(*rows: int): ...
def open_ended(**filters: str): ...
def connected(database: sqlite3.Connection): ...
def unimported(x: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (untyped, "Parameter x of untyped has no type"),
        (starred, r"takes \*rows"),
        (open_ended, r"takes \*\*filters"),
        (connected, "JSON can't carry: sqlite3.Connection"),
        (unimported, "'Missing' is not defined"),
    ],
)
def test_a_signature_that_cannot_be_shown_is_refused(function, cause):
    with pytest.raises(SuiteError, match=cause):
        describe(function)


def test_text_after_the_known_sections_is_kept():
    def price(sku: str):
        """Get a price.

        Args:
            sku: The part.

        Note:
            Amounts are in cents.

        Never call it twice.
        """

    assert describe(price).description == "Get a price.\nNote:\nAmounts are in cents.\nNever call it twice."
