"""FastMCP's code mode, over stdio, before the MCP server at `HARNESS_MCP_URL`.

A script, which imports nothing of ours: `python proxy.py LIMITS`, where LIMITS is JSON that lowers Monty's.
"""

import asyncio
import json
import os
import sys
from importlib import import_module
from typing import Any

from fastmcp.experimental.transforms.code_mode import CodeMode, MontySandboxProvider
from fastmcp.server.providers.proxy import FastMCPProxy, StatefulProxyClient

_IMPORTED_ON_FIRST_USE = ("pydantic_monty", "anyio._backends._asyncio", "httpcore2", "jsonschema")


def code_mode(url: str, most: dict[str, float]) -> FastMCPProxy:
    """The proxy with FastMCP's own limits, each of which `most` may lower."""
    limits: Any = MontySandboxProvider().limits
    limits |= {name: min(value, limits.get(name, value)) for name, value in most.items()}
    # `create_proxy` would open two sessions for each call, and so take eight times as long.
    proxy = FastMCPProxy(client_factory=StatefulProxyClient(url).new_stateful, name="FastMCP")
    proxy.add_transform(CodeMode(sandbox_provider=MontySandboxProvider(limits=limits)))
    return proxy


def warm_up() -> None:
    """Do the part of a start that is the same for every proxy. It opens no connection and no thread."""
    code_mode("http://127.0.0.1/never-opened", {})
    asyncio.run(CodeMode().transform_tools([]))
    for name in _IMPORTED_ON_FIRST_USE:
        import_module(name)


def main(limits: str) -> None:
    # The banner is what checks for updates.
    code_mode(os.environ["HARNESS_MCP_URL"], json.loads(limits)).run("stdio", show_banner=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
