# harness compare examples/mcp/suite.yaml -m reference
name: help-desk
tools:
  mcp:
    command: [python, server.py]
tasks:
  - id: subject
    kind: lookup
    question: What is the subject of ticket 318?
    answer: Login loop
    plan: |
      ticket = get_ticket(ticket_id=318)
      ticket["subject"]

  - id: urgent
    kind: lookup
    question: What are the ids of the open tickets with high priority?
    answer: [311, 324]
    plan: |
      tickets = list_tickets(status="open", priority="high")
      [ticket["id"] for ticket in tickets]

  - id: minutes
    kind: lookup
    question: How many minutes were logged on ticket 318?
    answer: 103
    plan: |
      work = list_work(ticket_id=318)
      sum(entry["minutes"] for entry in work)

  - id: company
    kind: chain
    question: Which company opened ticket 324?
    answer: Fernhollow
    plan: |
      ticket = get_ticket(ticket_id=324)
      account = get_account(account_id=ticket["account_id"])
      account["company"]

  - id: open-minutes
    kind: fan-out
    question: How many minutes were logged on all the open tickets together?
    answer: 163
    plan: |
      tickets = list_tickets(status="open")
      logs = [list_work(ticket_id=ticket["id"]) for ticket in tickets]
      sum(entry["minutes"] for work in logs for entry in work)

  - id: seats-affected
    kind: fan-out
    question: How many seats do the accounts with an open, high-priority ticket have in total?
    answer: 253
    plan: |
      tickets = list_tickets(status="open", priority="high")
      accounts = [get_account(account_id=ticket["account_id"]) for ticket in tickets]
      sum(account["seats"] for account in accounts)
