"""An invented help desk, with tools as they are often first written: `harness lint` finds fault with them."""

_TICKETS = [
    {"id": 1, "status": "open", "priority": "p1", "team": "net"},
    {"id": 2, "status": "on_hold", "priority": "p3", "team": "hw"},
    {"id": 3, "status": "resolved", "priority": "p2", "team": "net"},
    {"id": 4, "status": "open", "priority": "p3", "team": "iam"},
]
_ON_CALL = {"net": "extension 410", "hw": "extension 225", "iam": "extension 318"}


def count_tickets(status: str) -> int:
    """Count the tickets that have a status."""
    return sum(ticket["status"] == status for ticket in _TICKETS)


def list_tickets(priority: str) -> list[dict[str, object]]:
    """List the tickets that have a priority."""
    return [ticket for ticket in _TICKETS if ticket["priority"] == priority]


def get_on_call(team: str) -> str:
    """Get the phone number at which a team is on call."""
    return _ON_CALL[team]
