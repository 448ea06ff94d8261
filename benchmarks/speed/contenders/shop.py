"""The twelve tools and the questions that every contender gets. Each answer takes three calls in a row."""

import json
import sys
from typing import Literal

INSTRUCTIONS = "Answer with the tools. End with a line such as ANSWER: 42."


def question(case: int) -> str:
    return f"How many cents did the latest order of case-{case}@example.com come to?"


def answer(case: int) -> int:
    return order_total(latest_order(find_customer(f"case-{case}@example.com")["customer"])["order"])["cents"]


def orders() -> list[dict]:
    """The rows that a block of code sums."""
    states = ("paid", "open", "refunded")
    return [
        {"id": n, "customer": n % 977, "status": states[n % 3], "cents": 7 * n % 10_000}
        for n in range(10_000)
    ]


def job() -> tuple[str, int, int]:
    """A contender's arguments: the server's URL, the number of episodes, and how many run at once."""
    return sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def hand_in(replies: list) -> None:
    """The final replies, in the questions' order."""
    print(json.dumps([str(reply) for reply in replies]))


def find_customer(email: str) -> dict:
    """Find a customer by their email address.

    Args:
        email: The whole address.
    """
    return {"customer": 1000 + int(email.removeprefix("case-").partition("@")[0]), "city": "Oslo"}


def latest_order(customer: int, status: Literal["paid", "open", "any"] = "any") -> dict:
    """Get a customer's latest order.

    Args:
        customer: The customer's number.
        status: Look only at orders in this state.
    """
    return {"order": 7 * customer, "status": "paid"}


def order_total(order: int, with_tax: bool = True) -> dict:
    """Add up an order's lines.

    Args:
        order: The order's number.
        with_tax: Whether to include the tax.
    """
    return {"cents": 3 * order + 1, "currency": "EUR"}


def _search(name: str, things: str):
    def search(words: str, state: Literal["draft", "open", "closed"] = "open", limit: int = 20) -> dict:
        return {"found": []}

    search.__name__ = search.__qualname__ = name
    search.__doc__ = f"""Find the {things} whose title holds some words, newest first.

    Args:
        words: The words to look for.
        state: Look only at those in this state.
        limit: The most to return.
    """
    return search


_OTHER_THINGS = "invoices shipments coupons reviews tickets contracts parcels refunds suppliers"
TOOLS = [
    find_customer,
    latest_order,
    order_total,
    *(_search(f"search_{things}", things) for things in _OTHER_THINGS.split()),
]
