"""FastMCP's code mode: their proxy, on Monty, with their tools, prompts and limits."""

import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from mcp import types

from codemode_harness.errors import UsageError
from codemode_harness.install import require
from codemode_harness.modes.gateway.protocol import Answer, GatewayFailed, GatewaySession
from codemode_harness.modes.gateway.stdio import StdioGateway, answer_of
from codemode_harness.private_files import socket_folder
from codemode_harness.records import Product
from codemode_sandbox import Limits, Status

_EXECUTE = "execute_*"
"""Matches the name of the one of its tools that runs code."""
_PROXY, _FORKING = (str(Path(__file__).with_name(name)) for name in ("proxy.py", "forking.py"))
_SETTINGS = {
    "FASTMCP_ENV_FILE": os.devnull,
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_LOG_ENABLED": "false",  # It would draw a traceback for each of the model's mistakes.
    "NO_PROXY": "*",  # macOS has proxies that aren't in the environment.
}
_RAN = f"Error calling tool '{_EXECUTE}': "
# Monty's words. A tool's error that code didn't catch begins otherwise, with "Exception:".
_ENDINGS: dict[Status, str] = {
    "timeout": r"TimeoutError: (feed time|sleep) limit exceeded|monty worker (killed after|exceeded CPU)",
    "memory": r"MemoryError: (memory limit exceeded|the worker exceeded)",
    "crashed": r"monty worker crashed",
}
_BAD_ARGUMENTS = r"\d+ validation errors? for"


class FastMCP:
    """The gateway. Imports are nearly all of a start, so while this is open its proxies share them."""

    def __init__(self) -> None:
        require("fastmcp")
        from pydantic_monty._binary import find_monty_binary

        try:
            self._environment = _SETTINGS | {"MONTY_BIN": find_monty_binary()}
        except FileNotFoundError:
            raise UsageError("Monty's program wasn't found. Reinstall pydantic-monty.") from None
        self.product = Product(
            name="FastMCP's code mode",
            version=f"{version('fastmcp-slim')} on Monty {version('pydantic-monty')}",
            needs="a Python process with fastmcp[code-mode], before or around your MCP server",
        )
        self._users = 0
        self._server: tuple[subprocess.Popen[bytes], str] | None = None
        self._servers = ExitStack()

    async def __aenter__(self) -> Self:
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        if not self._users:
            self._server = None
            self._servers.close()

    @asynccontextmanager
    async def start(self, tools_url: str, limits: Limits) -> AsyncIterator[GatewaySession]:
        most = {
            "max_feed_duration_secs": limits.seconds,
            "max_total_sleep_secs": limits.seconds,
            "max_memory": limits.memory_mb * 2**20,
        }
        async with self:
            command = [sys.executable, "-I", "-S", _FORKING, "run", self._address(), json.dumps(most)]
            async with StdioGateway(command, {}, self.product, _answer).start(tools_url, limits) as session:
                yield session

    def _address(self) -> str:
        """That of the fork server, which is started if it isn't running."""
        if self._server is None or self._server[0].poll() is not None:
            try:
                self._server = self._servers.enter_context(_fork_server(self._environment))
            except OSError as error:
                raise GatewayFailed(f"FastMCP's process can't be started: {error}.") from None
        return self._server[1]


@contextmanager
def _fork_server(environment: dict[str, str]) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """Start it, and give the address of its socket, which only this user can reach and which waits for it."""
    python = (sys.executable, "-I", "-X", "utf8")
    with socket_folder("fastmcp-") as folder:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address := str(Path(folder, "socket")))
            listener.listen()
            process = subprocess.Popen(
                [*python, _FORKING, "serve", str(listener.fileno()), _PROXY, *_package_folders()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                env=environment,
                cwd="/",
                start_new_session=True,  # Ctrl-C is the host's to handle.
            )
        with process:
            try:
                yield process, address
            finally:
                process.kill()


def _package_folders() -> list[str]:
    """Where FastMCP and its parts are installed, which an isolated Python may not look in."""
    specs = map(find_spec, ("fastmcp", "pydantic_monty", "mcp", "pydantic"))
    return [str(Path(spec.origin).parent.parent) for spec in specs if spec and spec.origin]


def _answer(name: str, result: types.CallToolResult) -> Answer:
    answer = answer_of(name, result)
    return replace(answer, status=_status(answer)) if re.fullmatch(_EXECUTE, name) else answer


def _status(answer: Answer) -> Status | None:
    """How the code ended. None: FastMCP refused the call's arguments, and ran nothing."""
    if not answer.is_error:
        return "ok"
    if re.match(_BAD_ARGUMENTS, answer.text):
        return None
    endings = (status for status, words in _ENDINGS.items() if re.match(f"{_RAN}({words})", answer.text))
    return next(endings, "error")
