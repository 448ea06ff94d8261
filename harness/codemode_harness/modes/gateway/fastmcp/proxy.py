"""FastMCP's code mode, over stdio, before the MCP server at `HARNESS_MCP_URL`.

A script, which imports nothing of ours: `python proxy.py LIMITS`, where LIMITS is JSON that lowers Monty's.
"""

import asyncio
import json
import os
import sys
from collections.abc import Container
from importlib import import_module
from typing import Any

from fastmcp import Client
from fastmcp.experimental.transforms.code_mode import CodeMode, GetSchemas, MontySandboxProvider, Search
from fastmcp.server.providers.proxy import FastMCPProxy, StatefulProxyClient

_IMPORTED_ON_FIRST_USE = ("pydantic_monty", "anyio._backends._asyncio", "httpcore2", "jsonschema")


def code_mode(url: str, most: dict[str, float], taken: Container[str]) -> FastMCPProxy:
    """The proxy with FastMCP's own limits, each of which `most` may lower, and none of the `taken` names."""

    def free(name: str) -> str:
        # Code can't call a tool that has the name of one of theirs. Their error advises this remedy.
        return free(f"{name}_") if name in taken else name

    limits: Any = MontySandboxProvider().limits
    limits |= {name: min(value, limits.get(name, value)) for name, value in most.items()}
    # `create_proxy` would open two sessions for each call, and so take eight times as long.
    proxy = FastMCPProxy(client_factory=StatefulProxyClient(url).new_stateful, name="FastMCP")
    transform = CodeMode(
        sandbox_provider=MontySandboxProvider(limits=limits),
        discovery_tools=[Search(name=free("search")), GetSchemas(name=free("get_schema"))],
        execute_tool_name=free("execute"),
    )
    proxy.add_transform(transform)
    return proxy


async def _names_at(url: str) -> set[str]:
    async with Client(url) as client:
        return {tool.name for tool in await client.list_tools()}


def warm_up() -> None:
    """Do the part of a start that is the same for every proxy. It opens no connection and no thread."""
    code_mode("http://127.0.0.1/never-opened", {}, ())
    asyncio.run(CodeMode().transform_tools([]))
    for name in _IMPORTED_ON_FIRST_USE:
        import_module(name)


def main(limits: str) -> None:
    url = os.environ["HARNESS_MCP_URL"]
    # The banner is what checks for updates.
    code_mode(url, json.loads(limits), asyncio.run(_names_at(url))).run("stdio", show_banner=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
