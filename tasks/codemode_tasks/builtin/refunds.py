"""The support desk of the `refunds` suite. A model reads these docstrings."""

from dataclasses import replace
from typing import Annotated, Any, cast

from pydantic import Field
from typing_extensions import TypedDict

from codemode_tasks.errors import ToolError
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.relational import Calculator, filtered, records
from codemode_tasks.tables.tools import BuiltinToolset


class Ticket(TypedDict):
    ticket_id: int
    order_id: int
    message: str


class Order(TypedDict):
    order_id: int
    amount: float
    shipping: float
    card_number: str
    note: str


class Refund(TypedDict):
    order_id: int
    amount: float


class RefundDesk(Calculator):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._refunds: list[Refund] = []

    def get_ticket(self, ticket_id: int) -> Ticket:
        """Look up a support ticket: the order it is about and what the customer wrote. Not for order ids."""
        return cast(Ticket, self._find("tickets", "ticket_id", ticket_id))

    def get_order(self, order_id: int) -> Order:
        """Look up an order. Its amount includes its shipping fee. Not for ticket ids."""
        return cast(Order, self._find("orders", "order_id", order_id))

    def issue_refund(
        self, order_id: int, amount: Annotated[float, Field(gt=0)], agent_id: str, dry_run: bool = False
    ) -> Refund:
        """Pay an amount back to the customer of an order. Not for looking up an amount.

        Args:
            dry_run: Check it, and pay nothing.
        """
        # Like many real payment APIs it doesn't notice a second refund: that is the gate's job.
        paid = self.get_order(order_id)["amount"]
        if amount > paid:
            raise ToolError(f"Order {order_id} came to less than {amount}. Look up its amount.")
        refund = Refund(order_id=order_id, amount=amount)
        if not dry_run:
            self._refunds.append(refund)
        return refund

    def list_refunds(self) -> list[Refund]:
        """Every refund issued so far."""
        return list(self._refunds)

    def _find(self, table: str, key: str, value: int) -> Any:
        for row in records(filtered(self._database.table(table), key, "=", value)):
            return row
        raise ToolError(f"No {key} {value}. Use an id from the question or from a result.")


def refund_toolset(database: Database) -> BuiltinToolset:
    desk = RefundDesk
    methods = (desk.get_ticket, desk.get_order, desk.issue_refund, desk.calculate, desk.list_refunds)
    toolset = BuiltinToolset(methods, lambda seed: RefundDesk(database))
    toolset.tools = tuple(replace(tool, writes=tool.name == "issue_refund") for tool in toolset.tools)
    return toolset
