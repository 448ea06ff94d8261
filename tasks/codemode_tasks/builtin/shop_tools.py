"""`shop` in two other shapes: a REST API's paged lists, and a few tools shaped like its questions.

A model reads these docstrings.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Annotated, Any, Literal, cast

from pydantic import Field
from typing_extensions import TypedDict

from codemode_tasks.errors import ToolError
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.relational import Calculator, filtered, records, tidy
from codemode_tasks.tables.table import Cell, Table
from codemode_tasks.tables.tools import BuiltinToolset

LARGEST_PAGE = 100

Status = Literal["cancelled", "paid", "pending", "refunded"]
Segment = Literal["business", "consumer", "education"]
Category = Literal["books", "garden", "kitchen", "music", "sports", "toys"]
PageNumber = Annotated[int, Field(ge=1)]
PageSize = Annotated[int, Field(ge=1, le=LARGEST_PAGE)]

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


class Order(TypedDict):
    order_id: int
    customer_id: int
    product_id: int
    quantity: int
    amount: float
    status: str
    date: str


class Customer(TypedDict):
    customer_id: int
    name: str
    city: str
    segment: str


class Product(TypedDict):
    product_id: int
    title: str
    category: str
    price: float
    stock: int
    supplier_id: int


class Supplier(TypedDict):
    supplier_id: int
    company: str
    country: str


class Orders(TypedDict):
    rows: list[Order]
    total: int
    pages: int


class Customers(TypedDict):
    rows: list[Customer]
    total: int
    pages: int


class Products(TypedDict):
    rows: list[Product]
    total: int
    pages: int


class Suppliers(TypedDict):
    rows: list[Supplier]
    total: int
    pages: int


class Endpoints(Calculator):
    def __init__(self, database: Database) -> None:
        self._database = database
        # Paging through a large table would otherwise filter it once a page.
        self._matching = cache(self._filter)

    def list_orders(
        self,
        status: Status | None = None,
        customer_id: int | None = None,
        product_id: int | None = None,
        page: PageNumber = 1,
        per_page: PageSize = 10,
    ) -> Orders:
        """Get one page of the orders that match. `total` counts all that match. Not for one id."""
        return cast(Orders, self._page("orders", locals()))

    def list_customers(
        self,
        city: str | None = None,
        segment: Segment | None = None,
        name: str | None = None,
        page: PageNumber = 1,
        per_page: PageSize = 10,
    ) -> Customers:
        """Get one page of the customers that match. `total` counts all that match. Not for one id."""
        return cast(Customers, self._page("customers", locals()))

    def list_products(
        self,
        category: Category | None = None,
        supplier_id: int | None = None,
        title: str | None = None,
        page: PageNumber = 1,
        per_page: PageSize = 10,
    ) -> Products:
        """Get one page of the products that match. `total` counts all that match. Not for one id."""
        return cast(Products, self._page("products", locals()))

    def list_suppliers(
        self,
        country: str | None = None,
        company: str | None = None,
        page: PageNumber = 1,
        per_page: PageSize = 10,
    ) -> Suppliers:
        """Get one page of the suppliers that match. `total` counts all that match. Not for products."""
        return cast(Suppliers, self._page("suppliers", locals()))

    def get_order(self, order_id: int) -> Order:
        """Get one order. Not for searching."""
        return cast(Order, self._one("orders", order_id=order_id))

    def get_customer(self, customer_id: int) -> Customer:
        """Get one customer. Not for searching."""
        return cast(Customer, self._one("customers", customer_id=customer_id))

    def get_product(self, product_id: int) -> Product:
        """Get one product. Not for searching."""
        return cast(Product, self._one("products", product_id=product_id))

    def _one(self, table: str, **key: int) -> Any:
        for row in records(self._matching(table, **key)):
            return row
        raise ToolError(f"None of the {table} has that id. Use an id from the question or from a result.")

    def _page(self, table: str, arguments: dict[str, Any]) -> Any:
        """Apart from the paging, each argument that is given must equal the column of its own name."""
        page, size = arguments["page"], arguments["per_page"]
        filters = {key: value for key, value in arguments.items() if key not in ("self", "page", "per_page")}
        found = self._matching(table, **filters)
        shown = records(found, slice(int((page - 1) * size), int(page * size)))
        return {"rows": shown, "total": len(found.rows), "pages": math.ceil(len(found.rows) / size)}

    def _filter(self, name: str, /, **filters: Cell) -> Table:
        table = self._database.table(name)
        for column, value in filters.items():
            if value is not None:
                table = filtered(table, column, "=", value)
        return table


def endpoint_toolset(database: Database) -> BuiltinToolset:
    api = Endpoints
    lists = (api.list_orders, api.list_customers, api.list_products, api.list_suppliers)
    gets = (api.get_order, api.get_customer, api.get_product)
    return BuiltinToolset((*lists, *gets, api.calculate), lambda seed: Endpoints(database))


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
