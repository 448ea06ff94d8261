"""FastMCP's code mode before an MCP server, given this server's port and that one's address.

It is set up for speed. `create_proxy(url)` would connect and list the tools anew for every call, and this
does each once. Like that proxy, it doesn't check a result against its schema.
"""

import asyncio
import sys

from fastmcp import FastMCP
from fastmcp.client.transports import StreamableHttpTransport
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server.providers.proxy import ProxyClient, ProxyTool


async def main(port, tools_url):
    # By default it refuses an event of over 1 MB.
    async with ProxyClient(StreamableHttpTransport(tools_url, max_sse_event_size=None)) as client:
        tools = [ProxyTool.from_mcp_tool(lambda: client, tool) for tool in await client.list_tools()]
        await FastMCP("gateway", tools=tools, transforms=[CodeMode()]).run_http_async(
            port=port,
            json_response=True,
            show_banner=False,
            log_level="error",
            uvicorn_config={"timeout_keep_alive": 3600},
        )


asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
