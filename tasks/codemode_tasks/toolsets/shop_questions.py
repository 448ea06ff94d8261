"""`shop` as a few tools that are shaped like its questions, and do the joins themselves.

A model reads these docstrings.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from codemode_tasks.data.database import Database
from codemode_tasks.toolsets.arithmetic import Calculator, tidy
from codemode_tasks.toolsets.builtin import BuiltinToolset
from codemode_tasks.toolsets.relational import records
from codemode_tasks.toolsets.shop_endpoints import Category, Product, Segment, Status

Row = dict[str, Any]
Limit = Annotated[int, Field(ge=1, le=100)]

# An argument that isn't here must equal the column of its own name.
_TESTS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "customer_name": ("name", operator.eq),
    "month": ("date", str.startswith),
    "since": ("date", operator.ge),
    "amount_above": ("amount", operator.gt),
    "amount_below": ("amount", operator.lt),
    "min_quantity": ("quantity", operator.ge),
    "price_above": ("price", operator.gt),
    "stock_below": ("stock", operator.lt),
}


class OrderTotals(TypedDict):
    count: int
    amount: float
    quantity: int
    average_amount: float | None
    different_customers: int


class ProductTotals(TypedDict):
    count: int
    stock: int
    average_price: float | None


class OrderDetails(TypedDict):
    order_id: int
    quantity: int
    amount: float
    customer_id: int
    name: str
    product_id: int
    price: float


class Spender(TypedDict):
    name: str
    amount: float


class ShopQuestions(Calculator):
    def __init__(self, database: Database) -> None:
        self._database = database

    def summarize_orders(
        self,
        status: Status | None = None,
        month: str | None = None,
        since: str | None = None,
        amount_above: float | None = None,
        amount_below: float | None = None,
        min_quantity: int | None = None,
        customer_id: int | None = None,
        customer_name: str | None = None,
        city: str | None = None,
        segment: Segment | None = None,
        product_id: int | None = None,
        category: Category | None = None,
        price_above: float | None = None,
        country: str | None = None,
    ) -> OrderTotals:
        """Total the orders that match, by their own fields or by their customer, product or supplier.

        Not for one order.

        Args:
            month: YYYY-MM
            since: YYYY-MM-DD, that day included
        """
        rows = _matching(self._orders, locals())
        amount = _total(rows, "amount")
        return OrderTotals(
            count=len(rows),
            amount=amount,
            quantity=sum(row["quantity"] for row in rows),
            average_amount=tidy(amount / len(rows)) if rows else None,
            different_customers=len({row["customer_id"] for row in rows}),
        )

    def summarize_products(
        self,
        category: Category | None = None,
        stock_below: int | None = None,
        company: str | None = None,
        country: str | None = None,
    ) -> ProductTotals:
        """Total the products that match, by their own fields or by their supplier. Not for sales."""
        rows = _matching(self._products, locals())
        average = tidy(_total(rows, "price") / len(rows)) if rows else None
        return ProductTotals(count=len(rows), stock=sum(row["stock"] for row in rows), average_price=average)

    def count_customers(
        self, city: str | None = None, segment: Segment | None = None, with_no_order_in: Status | None = None
    ) -> int:
        """Count the customers that match. Not for orders."""
        rows = _matching(self._rows("customers"), {"city": city, "segment": segment})
        having = {row["customer_id"] for row in self._orders if row["status"] == with_no_order_in}
        return sum(row["customer_id"] not in having for row in rows)

    def find_orders(
        self, order_id: int | None = None, customer_id: int | None = None, limit: Limit = 20
    ) -> list[OrderDetails]:
        """List the first matching orders, with the customer's name and product's price. Not for totals."""
        return _shown(_matching(self._orders, locals())[: int(limit)], OrderDetails)

    def find_products(
        self,
        product_id: int | None = None,
        title: str | None = None,
        category: Category | None = None,
        limit: Limit = 5,
    ) -> list[Product]:
        """List the most expensive products that match, dearest first. Not for totals."""
        rows = _matching(self._products, locals())
        return _shown(sorted(rows, key=lambda row: -row["price"])[: int(limit)], Product)

    def top_customers(self, city: str | None = None, limit: Limit = 5) -> list[Spender]:
        """List the customers whose orders have the highest total amount, highest first. Not for counting."""
        orders: dict[str, list[Row]] = defaultdict(list)
        for row in _matching(self._orders, {"city": city}):
            orders[row["name"]].append(row)
        spenders = [Spender(name=name, amount=_total(rows, "amount")) for name, rows in orders.items()]
        return sorted(spenders, key=lambda spender: -spender["amount"])[: int(limit)]

    @cached_property
    def _products(self) -> list[Row]:
        return _joined(self._rows("products"), self._rows("suppliers"), "supplier_id")

    @cached_property
    def _orders(self) -> list[Row]:
        sold = _joined(self._rows("orders"), self._products, "product_id")
        return _joined(sold, self._rows("customers"), "customer_id")

    def _rows(self, name: str) -> list[Row]:
        return records(self._database.table(name))


def _joined(rows: Iterable[Row], others: Iterable[Row], key: str) -> list[Row]:
    by_key = {other[key]: other for other in others}
    return [row | by_key[row[key]] for row in rows]


def _matching(rows: list[Row], arguments: dict[str, Any]) -> list[Row]:
    for name, value in arguments.items():
        if value is not None and name not in ("self", "limit"):
            column, test = _TESTS.get(name, (name, operator.eq))
            rows = [row for row in rows if test(row[column], value)]
    return rows


def _total(rows: Iterable[Row], column: str) -> float:
    return tidy(math.fsum(row[column] for row in rows))


def _shown(rows: Iterable[Row], shape: type) -> list[Any]:
    return [{key: row[key] for key in shape.__annotations__} for row in rows]


def question_toolset(database: Database) -> BuiltinToolset:
    api = ShopQuestions
    totals = (api.summarize_orders, api.summarize_products, api.count_customers)
    lists = (api.find_orders, api.find_products, api.top_customers)
    # The tools only read, so episodes can share the joined rows.
    shared = ShopQuestions(database)
    return BuiltinToolset((*totals, *lists, api.calculate), lambda seed: shared)
