"""Spares tests the start of the harness's child processes, which takes longer than most runs do."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from codemode_sandbox import create_sandbox
from codemode_sandbox._forked import ForkedSandbox
from codemode_sandbox._guards import ALL_GUARDS
from codemode_tasks.tools.processes import guarded
from preloaded import Preloaded, reads_like_ours

# Only other people's packages, so that our worker still imports its own modules as it does for a user.
_FOR_TOOLS = """
import asyncio, concurrent.futures.thread, dataclasses, pydantic, sysconfig
pydantic.TypeAdapter(pydantic.create_model("Any", x=(int, pydantic.Field(1)))).json_schema()
"""
_FOR_MCP_SERVERS = """
import anyio._backends._asyncio, mcp.server.stdio
from mcp.server import MCPServer
"""
_start_server, _popen = ForkedSandbox._start_server, subprocess.Popen.__init__


class QuickStarts(ExitStack):
    """Python tools and MCP servers are forked with their imports made, and sandboxes share a fork server.

    Each still gets a new process, the first two under the real guard and the last really confined.
    """

    def __init__(self):
        super().__init__()
        self._tools = self.enter_context(Preloaded(_FOR_TOOLS))
        self._mcp_servers = self.enter_context(Preloaded(_FOR_MCP_SERVERS))
        self._lenders, self._lending = {}, ExitStack()
        self.callback(self.stop_fork_servers)

    def install(self, monkeypatch):
        def popen(process, args, *more, **how):
            _popen(process, self._quicker(args, how.get("cwd"), how.get("env")), *more, **how)

        async def start_server(sandbox):
            if sandbox._guards != ALL_GUARDS or sandbox in self._lenders.values():
                await _start_server(sandbox)
            else:
                sandbox._control = self._lender(sandbox.name)._control.dup()

        monkeypatch.setattr(subprocess.Popen, "__init__", popen)
        monkeypatch.setattr(ForkedSandbox, "_start_server", start_server)

    def stop_fork_servers(self):
        self._lending.close()
        self._lenders.clear()

    def _lender(self, name):
        """A sandbox that stays open, in a loop of its own."""
        if name not in self._lenders:
            self._lenders[name] = create_sandbox(name)
            portal = self._lending.enter_context(start_blocking_portal())
            self._lending.enter_context(portal.wrap_async_context_manager(self._lenders[name]))
        return self._lenders[name]

    def _quicker(self, command, folder, env):
        start = guarded([sys.executable])
        if not isinstance(command, list | tuple) or list(command[: len(start)]) != start:
            return command
        words = command[len(start) :]
        if not words or not reads_like_ours(os.environ if env is None else env):
            return command
        if words[0] == "-c" and "codemode_tasks" in words[1]:
            return guarded(self._tools.command(words))
        script = Path(folder or "", words[0])
        if script.is_file() and re.search(rb"from mcp\.server\b", script.read_bytes()):
            return guarded(self._mcp_servers.command(words))
        return command
