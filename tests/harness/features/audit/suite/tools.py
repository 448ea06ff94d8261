"""Each tool leaves a mark beside this file, which shows whether an audit ran it."""

from pathlib import Path

_MARK = Path(__file__).with_name("a-tool-ran")


def find_order(order_id: int = 1) -> None:
    """Look up an order."""
    _MARK.touch()


def refund(order_id: int = 1) -> None:
    """Refund an order."""
    _MARK.touch()


def erase_customer(customer_id: int = 1) -> None:
    """Erase a customer."""
    _MARK.touch()
