"""The tools that the corpus's blocks call, with fixed data."""

NAMES = [
    "Ana Núñez",
    "Bo Li",
    "Chloé Martin",
    "Dev Patel",
    "Eve O'Neil",
    "Finn Berg",
    "Gus Adams",
    "Hana Ito",
]
CUSTOMERS = [
    {
        "id": n,
        "name": name,
        "email": f"{name[:2].lower()}{n}@{['acme.example', 'Globex.example', 'mail.example'][n % 3]}",
        "country": ["US", "DE", "JP"][n % 3],
        "tier": ["gold", "basic"][n % 2],
        "signup_date": f"202{n % 4}-{n + 2:02}-{3 * n:02}",
        "phone": f"+1 (555) 01{n}-22{n}0" if n % 3 else None,
        "tags": ["vip", "b2b", "late"][: n % 4],
    }
    for n, name in enumerate(NAMES, start=1)
]
PRODUCTS = [
    {"sku": f"SKU-{n * 3}", "name": name, "category": ["home", "tech"][n % 2], "price": 4.95 + 11.1 * n, "stock": n * 7 % 11}
    for n, name in enumerate(["Desk Lamp", "USB Cable", "Tea Kettle", "Keyboard", "Floor Lamp", "Monitor"])
]  # fmt: skip
ORDERS = [
    {
        "id": 1000 + n,
        "customer_id": n * n % 7 + 1,
        "status": ["delivered", "shipped", "delivered", "cancelled", "pending"][n % 5],
        "total": round(19.99 + n * 37.13 % 310, 2),
        "currency": ["USD", "EUR", "USD"][n % 3],
        "created_at": f"2024-{n % 6 + 1:02}-{n * 5 % 28 + 1:02}T{n * 7 % 24:02}:15:00Z",
        "items": [{"sku": f"SKU-{(n + k) % 6 * 3}", "qty": k + n % 2 + 1} for k in range(n % 3 + 1)],
        "shipping": {"city": ["Austin", "Berlin", "Osaka"][n % 3]} if n % 4 else None,
    }
    for n in range(24)
]
ISSUES = [
    {
        "number": n,
        "title": ["Login fails on Safari", "Crash on export", "Login fail in safari", "Slow search"][n % 4],
        "state": "closed" if n % 3 == 0 else "open",
        "labels": [{"name": label} for label in ["bug", "p1", "ui"][n % 2 : n % 4 + 1]],
        "assignee": {"login": ["kim", "raj"][n % 2]} if n % 5 else None,
        "body": f"See #{n + 1} and https://docs.example/a%20b/{n}?ref=mail&id={n}. Since v1.{n}.0.",
        "created_at": f"2024-03-{n:02}T09:00:00Z",
        "closed_at": f"2024-03-{2 * n:02}T17:30:00Z" if n % 3 == 0 else None,
        "blocked_by": [n // 2] if n > 1 else [],
    }
    for n in range(1, 13)
]
EVENTS = [
    {"title": title, "start": f"2024-03-11T{start}:00-04:00", "end": f"2024-03-11T{end}:00-04:00", "attendees": who}
    for title, start, end, who in [
        ("Review", "13:00", "14:30", ["kim", "raj", "lee"]),
        ("Standup", "09:00", "09:15", ["kim", "raj"]),
        ("1:1", "14:00", "15:00", ["kim", "lee"]),
        ("Planning", "10:00", "11:30", ["raj", "kim"]),
    ]
]  # fmt: skip
EMPLOYEES = [
    {"id": n, "name": name, "manager_id": n // 2 or None, "dept": ["eng", "ops", "sales"][n % 3], "salary": 150_000 - 9_250 * n}
    for n, name in enumerate(NAMES, start=1)
]  # fmt: skip
FILES = {
    "sales.csv": 'region,rep,amount,date\nEast,"Li, Bo","1,200.50",03/04/2024\nWest,Ito,830.00,03/18/2024\n'
    "East,Berg,,04/02/2024\nWest,Patel,99.95,04/29/2024\n",
    "app.log": "2024-03-11 09:00:01 INFO 10.0.0.5 GET /home 120ms\n2024-03-11 09:00:07 ERROR 8.8.4.4 POST /pay 950ms\n"
    "2024-03-11 09:01:30 WARN 10.0.1.9 GET /home 480ms\n2024-03-11 10:12:00 ERROR 10.0.0.5 POST /pay 1200ms\n",
    "config.json": '{"db": {"host": "db1", "pool": {"min": 1, "max": 8}}, "debug": false, "regions": ["eu", "us"]}',
    "page.html": '<h1>Q&amp;A</h1><p>Tea &lt; coffee. <a href="/faq">FAQ</a> <a href="https://x.example/b">B</a></p>',
    "feed.xml": '<feed><item id="1"><title>One</title></item><item id="2"><title>Two</title></item></feed>',
    "project.toml": '[project]\nname = "shop"\ndependencies = ["a>=1", "b"]\n',
    "notes.md": "# Plan\n\n- [x] Draft the plan\n- [ ] Review the budget\n\n## Risks\n\n- [ ] The vendor is late\n",
    "mail.eml": "From: Bo Li <bo@acme.example>\nDate: Mon, 11 Mar 2024 09:30:00 +0100\nSubject: Invoice 77\n\nPlease pay.\n",
}  # fmt: skip


def _one(rows, wanted):
    for row in rows:
        if row["id"] == wanted:
            return row
    raise LookupError(f"{wanted} was not found")


def list_customers():
    return CUSTOMERS


def get_customer(customer_id):
    return _one(CUSTOMERS, customer_id)


def list_orders(customer_id=None, status=None):
    return [o for o in ORDERS if customer_id in (None, o["customer_id"]) and status in (None, o["status"])]


def get_order(order_id):
    return _one(ORDERS, order_id)


def list_products():
    return PRODUCTS


def search_issues(query="", cursor=None):
    """Search issues by title, five at a time."""
    found, start = [i for i in ISSUES if query.lower() in i["title"].lower()], int(cursor or 0)
    return {"items": found[start : start + 5], "next_cursor": str(start + 5) if found[start + 5 :] else None}


def list_events(date):
    return [event for event in EVENTS if event["start"].startswith(date)]


def list_employees():
    return EMPLOYEES


def list_files():
    return list(FILES)


def read_file(path):
    return FILES[path]


def get_rate(base, quote):
    return {"rate": 1.0 if base == quote else 1.0843}


def send_email(to, subject, body):
    return {"ok": True, "to": to, "subject": subject, "chars": len(body)}


def refund_order(order_id, amount):
    if get_order(order_id)["status"] != "delivered":
        raise LookupError(f"order {order_id} isn't delivered")
    return {"ok": True, "refunded": amount}


TOOLS = [
    *(list_customers, get_customer, list_orders, get_order, list_products, search_issues, list_events),
    *(list_employees, list_files, read_file, get_rate, send_email, refund_order),
]
