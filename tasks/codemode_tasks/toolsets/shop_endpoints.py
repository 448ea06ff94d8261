"""`shop` as a REST API would offer it: paged lists and lookups by id, so a model must read the rows.

A model reads these docstrings.
"""

import math
from functools import cache
from typing import Annotated, Any, Literal, cast

from pydantic import Field
from typing_extensions import TypedDict

from codemode_tasks.data.database import Database
from codemode_tasks.data.table import Cell, Table
from codemode_tasks.errors import ToolError
from codemode_tasks.toolsets.arithmetic import Calculator
from codemode_tasks.toolsets.builtin import BuiltinToolset
from codemode_tasks.toolsets.relational import filtered, records

LARGEST_PAGE = 100

Status = Literal["cancelled", "paid", "pending", "refunded"]
Segment = Literal["business", "consumer", "education"]
Category = Literal["books", "garden", "kitchen", "music", "sports", "toys"]
PageNumber = Annotated[int, Field(ge=1)]
PageSize = Annotated[int, Field(ge=1, le=LARGEST_PAGE)]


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
