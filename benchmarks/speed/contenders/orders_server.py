"""The MCP server behind every gateway. It is on the protocol's own SDK, at the port that it is given.

The second argument is its setup. With `events` it replies in event streams, and with `mixed` the rows hold a
null and a letter that isn't ASCII. With `plain` it does neither.

A result comes as the specification asks: as structured content under an output schema, and again as text.
The long one is built once, so that the server's own time adds little noise to what the gateways add.
"""

import json
import sys
from typing import Literal

import shop
import uvicorn
from mcp import types
from mcp.server import Server
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import BaseModel
from starlette.responses import Response


class Total(BaseModel):
    cents: int
    currency: str


class Order(BaseModel):
    id: int
    customer: int
    status: Literal["paid", "open", "refunded"]
    cents: int


class Orders(BaseModel):
    orders: list[Order]


def tool(name, description, parameters, returns):
    return types.Tool(
        name=name,
        description=description,
        input_schema={"type": "object", "properties": parameters, "required": list(parameters)},
        output_schema=returns.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    )


def result(value):
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(value))], structured_content=value)


async def list_tools(*_):
    return types.ListToolsResult(tools=TOOLS)


async def call_tool(_, asked):
    if asked.name == "list_orders":
        return ALL_ORDERS
    return result(shop.order_total(asked.arguments["order"]))


TOOLS = [
    tool("order_total", "Add up an order's lines.", {"order": {"type": "integer"}}, Total),
    tool("list_orders", "List every order.", {}, Orders),
]
PORT, SETUP = sys.argv[1:]
ROWS = shop.orders()
if SETUP == "mixed":
    ROWS[0] |= {"name": "Zoë", "note": None}
ALL_ORDERS = result({"orders": ROWS})


async def one_version(scope, receive, send):
    """Refuse the versions without sessions. They cost the server more, and not every gateway speaks them."""
    version = dict(scope.get("headers", ())).get(b"mcp-protocol-version")
    is_spoken = version is None or version.decode() in HANDSHAKE_PROTOCOL_VERSIONS
    await (app if is_spoken else Response(status_code=400))(scope, receive, send)


server = Server("orders", on_list_tools=list_tools, on_call_tool=call_tool)
app = server.streamable_http_app(json_response=SETUP != "events")
uvicorn.run(one_version, port=int(PORT), log_level="error", timeout_keep_alive=3600)
