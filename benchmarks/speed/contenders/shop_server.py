"""The twelve tools as an MCP server on stdio, written with the protocol's own SDK."""

import shop
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")
for tool in shop.TOOLS:
    server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True))
server.run()
