"""An invented help desk, as an MCP server on stdio."""

from typing import Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

Status = Literal["open", "closed"]
Priority = Literal["low", "high"]


class Ticket(BaseModel):
    id: int
    subject: str
    status: Status
    priority: Priority
    account_id: str


class Account(BaseModel):
    company: str
    seats: int


class WorkEntry(BaseModel):
    day: str
    minutes: int


class Email(BaseModel):
    ticket_id: int
    company: str
    text: str
    sent: bool


TICKETS = [
    Ticket(id=311, subject="Export times out", status="open", priority="high", account_id="A2"),
    Ticket(id=312, subject="Invoice shows old address", status="closed", priority="low", account_id="A1"),
    Ticket(id=315, subject="Cannot add a seat", status="open", priority="low", account_id="A3"),
    Ticket(id=318, subject="Login loop", status="closed", priority="high", account_id="A3"),
    Ticket(id=324, subject="Webhook sent twice", status="open", priority="high", account_id="A1"),
]
ACCOUNTS = {
    "A1": Account(company="Fernhollow", seats=38),
    "A2": Account(company="Brightquay", seats=215),
    "A3": Account(company="Tidemill", seats=12),
}
WORK = {
    311: [("2025-05-05", 45), ("2025-05-06", 82)],
    312: [("2025-05-05", 14)],
    318: [("2025-05-07", 63), ("2025-05-08", 29), ("2025-05-09", 11)],
    324: [("2025-05-12", 36)],
}
OUTBOX: list[Email] = []

server = MCPServer("help-desk")
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY)
def list_tickets(
    status: Status | None = None, priority: Priority | None = None, limit: int = 20, offset: int = 0
) -> list[Ticket]:
    """List a page of tickets, optionally of one status or priority. For a known id, use get_ticket."""
    found = [each for each in TICKETS if status in (None, each.status) and priority in (None, each.priority)]
    return found[offset : offset + limit]


@server.tool(annotations=READ_ONLY)
def get_ticket(ticket_id: int) -> Ticket:
    """Get one ticket. For the time spent on it, use list_work."""
    for ticket in TICKETS:
        if ticket.id == ticket_id:
            return ticket
    raise ToolError(f"There is no ticket {ticket_id}. list_tickets gives the ids.")


@server.tool(annotations=READ_ONLY)
def get_account(account_id: str) -> Account:
    """Get a customer's account. Not for a ticket's id."""
    if account_id not in ACCOUNTS:
        raise ToolError(f"There is no account {account_id!r}. Use a ticket's account_id.")
    return ACCOUNTS[account_id]


@server.tool(annotations=READ_ONLY)
def list_work(ticket_id: int, limit: int = 20, offset: int = 0) -> list[WorkEntry]:
    """List a page of the time that was logged on a ticket. For its status, use get_ticket."""
    logged = WORK.get(get_ticket(ticket_id).id, [])
    return [WorkEntry(day=day, minutes=minutes) for day, minutes in logged[offset : offset + limit]]


# Not marked read-only, so the harness leaves it out unless the suite's `allow` names it.
@server.tool()
def close_ticket(ticket_id: int, dry_run: bool = False) -> Ticket:
    """Close a ticket; a dry run only shows the result. To read its status, use get_ticket."""
    ticket: Ticket = get_ticket(ticket_id)
    if dry_run:
        ticket = ticket.model_copy()
    ticket.status = "closed"
    return ticket


# The write in traces.jsonl. No mail leaves and no tool reads the outbox, so a run needs no `reset`.
@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def email_customer(ticket_id: int, text: str, preview: bool = False) -> Email:
    """Email the customer of a ticket; a preview sends nothing. Not for notes to other staff."""
    account = ACCOUNTS[get_ticket(ticket_id).account_id]
    email = Email(ticket_id=ticket_id, company=account.company, text=text, sent=not preview)
    if email.sent:
        OUTBOX.append(email)
    return email


if __name__ == "__main__":
    server.run()
