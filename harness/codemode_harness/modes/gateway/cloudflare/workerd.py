"""One workerd process, which runs `worker.js` before an MCP server."""

import asyncio
import json
import shutil
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
import psutil

from codemode_harness.modes.gateway.cloudflare.install import Install
from codemode_harness.modes.gateway.protocol import GatewayFailed
from codemode_harness.private_files import socket_folder
from codemode_sandbox import Limits
from codemode_tasks.tools.processes import Lifeline, last_lines, start_guarded

_WORKER, _LAUNCH = Path(__file__).with_name("worker.js"), Path(__file__).with_name("launch.py")
_START_SECONDS, _PING_SECONDS = 60, 0.25
_MOST_ISOLATE_MB = 3584
_CONFIG = """\
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "front", http = (), service = "main")],
  services = [
    (name = "internet", network = (allow = [])),
    (name = "tools", external = (address = {address}, http = ())),
    (name = "main", worker = (
      compatibilityDate = "2026-12-01",
      modules = [
        (name = "worker.js", esModule = embed "worker.js"),
        (name = "packages.js", esModule = embed "/packages.js"),
      ],
      bindings = [
        (name = "LOADER", workerLoader = (limits = (memoryMb = {memory_mb}))),
        (name = "TOOLS", service = "tools"),
        (name = "LIMITS", json = {limits}),
      ],
    )),
  ],
);
"""


class WorkerdEnded(GatewayFailed):
    """The process is gone, or no longer answers."""


class Workerd:
    """A running workerd, which speaks MCP over HTTP on a socket that only this user can reach."""

    def __init__(
        self, pid: int, socket: Path, kernel: str, client: httpx2.AsyncClient, stderr: Lifeline
    ) -> None:
        self.pid, self.socket, self._client, self._stderr = pid, socket, client, stderr
        self.layers = (
            "a V8 isolate with no network",
            "a process with no environment",
            *filter(None, [kernel]),
        )

    async def connect(self, tools_url: str) -> None:
        """Give it the tools' URL, whose token is thus in no file and on no command line."""
        await self.request("connect", {"url": tools_url})
        self.process = psutil.Process(self.pid)
        self.bytes_at_start = self.process.memory_info().rss

    @property
    def is_alive(self) -> bool:
        try:
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    async def frozen_for(self, seconds: float) -> None:
        """Return once it has left a ping unanswered for this long."""
        with suppress(TimeoutError):
            while True:
                await asyncio.sleep(_PING_SECONDS)
                with suppress(WorkerdEnded):  # The block's own request tells of that.
                    async with asyncio.timeout(seconds):
                        await self.request("ping", {})

    async def request(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        # `json.dumps` escapes a lone surrogate, which the client's own encoder would refuse.
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        try:
            reply = (await self._client.post("http://workerd/mcp", content=body)).json()
        except (httpx2.HTTPError, ValueError):
            raise WorkerdEnded(f"workerd ended: {last_lines(self._stderr.text())}") from None
        if "error" in reply:
            raise GatewayFailed(reply["error"]["message"])
        result: dict[str, Any] = reply["result"]
        return result


@asynccontextmanager
async def running(install: Install, tools_url: str, limits: Limits) -> AsyncIterator[Workerd]:
    """Start workerd before the MCP server at this URL. However this is left, the process is gone."""
    tools = urlsplit(tools_url)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(socket_folder("workerd-")))
        _write_config(folder, tools.netloc, limits)
        socket = folder / "socket"
        command = [
            *(sys.executable, "-I", "-S", str(_LAUNCH), str(socket), str(tools.port)),
            *(str(install.workerd), "serve", "--experimental", "--socket-fd", "front=0"),
            *("--import-path", str(install.folder), "config.capnp"),
        ]
        process, lifeline = await start_guarded(command, cwd=folder, env={})
        stack.push_async_callback(_end, process, lifeline)
        # A connection is never kept, since workerd may close an idle one just as a block is sent.
        transport = httpx2.AsyncHTTPTransport(
            uds=str(socket), verify=False, limits=httpx2.Limits(max_keepalive_connections=0)
        )
        client = httpx2.AsyncClient(transport=transport, timeout=None, trust_env=False)
        await stack.enter_async_context(client)
        try:
            async with asyncio.timeout(_START_SECONDS):
                assert process.stdout
                if not (said := await process.stdout.readline()):
                    raise GatewayFailed(f"workerd didn't start: {last_lines(lifeline.text())}")
                pid, _, kernel = said.decode().strip().partition(" ")
                workerd = Workerd(int(pid), socket, kernel, client, lifeline)
                await workerd.connect(tools_url)
        except TimeoutError:
            raise GatewayFailed(f"workerd didn't start within {_START_SECONDS} s.") from None
        yield workerd


def _write_config(folder: Path, address: str, limits: Limits) -> None:
    shutil.copyfile(_WORKER, folder / _WORKER.name)
    config = _CONFIG.format(
        address=json.dumps(address),
        memory_mb=min(limits.memory_mb, _MOST_ISOLATE_MB),
        limits=json.dumps(json.dumps(asdict(limits))),
    )
    (folder / "config.capnp").write_text(config)


async def _end(process: asyncio.subprocess.Process, lifeline: Lifeline) -> None:
    assert process.stdin
    lifeline.cut()
    process.stdin.close()
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            await process.wait()
