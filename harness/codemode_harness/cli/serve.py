"""`harness serve`."""

import asyncio
import json
import os
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from codemode_harness.cli.finish import until_terminated
from codemode_harness.cli.options import takes_settings
from codemode_harness.errors import UsageError
from codemode_harness.features.serve import Served, ServerOptions, open_server
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import over_http, over_stdio
from codemode_harness.run.settings import FLAGS, Settings
from codemode_harness.words import printable

TOKEN_VARIABLE = "HARNESS_SERVE_TOKEN"
Port = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, metavar="N", help="Serve HTTP on this port of loopback. 0 takes a free one."
    ),
]
Log = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Append the gate's decisions here.", show_default=False)
]
SessionCalls = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="Calls in one client's session. Default: 10,000, or 10 blocks' worth."
    ),
]
SessionWrites = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="Writes in one client's session. Default: 100, or 10 blocks' worth."
    ),
]


@takes_settings("serve", None)
def serve(
    settings: Settings,
    port: Port = None,
    log: Log = None,
    max_session_calls: SessionCalls = None,
    max_session_writes: SessionWrites = None,
) -> None:
    """It speaks over stdio, or HTTP with --port. --max-calls and --max-writes hold for each block.

    In a terminal and with no --port, it prints the lines for a client's config, and ends.
    """
    if "suite" not in settings.model_fields_set:
        raise UsageError("Name the suite whose tools to serve, as in `harness serve suite.yaml`.")
    options = ServerOptions(log and log.absolute(), max_session_calls, max_session_writes)
    serving = (
        _over_stdio(settings, options) if port is None else _over_http(settings, options, port, _token())
    )
    try:
        asyncio.run(until_terminated(serving))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


async def _over_stdio(settings: Settings, options: ServerOptions) -> None:
    async with open_server(settings, options) as served:
        config = _config(
            served, {"command": str(Path(sys.argv[0]).absolute()), "args": _words(settings, options)}
        )
        # A client owns standard output, and keeps standard error in its own log.
        print(config, file=sys.stdout if sys.stdin.isatty() else sys.stderr, flush=True)
        if not sys.stdin.isatty():
            await over_stdio(served.offer)


async def _over_http(settings: Settings, options: ServerOptions, port: int, token: Token) -> None:
    async with open_server(settings, options) as served, over_http(served.offer, token, port) as url:
        shown = f"${{{TOKEN_VARIABLE}}}" if TOKEN_VARIABLE in os.environ else token.text
        headers = {"Authorization": f"Bearer {shown}"}
        print(_config(served, {"type": "http", "url": url, "headers": headers}), flush=True)
        await asyncio.Event().wait()


def _token() -> Token:
    if (text := os.environ.get(TOKEN_VARIABLE)) is None:
        return Token()
    if not re.fullmatch(r"[\w.~+=-]{20,}", text, re.ASCII):
        raise UsageError(f"{TOKEN_VARIABLE} needs 20 or more letters and digits. Unset it for a random one.")
    return Token(text)


def _config(served: Served, entry: dict[str, Any]) -> str:
    for note in served.notes:
        print(printable(note), file=sys.stderr)
    print("Add this to your MCP client's config:", file=sys.stderr)
    return json.dumps({"mcpServers": {served.name: entry}}, indent=2)


def _words(settings: Settings, options: ServerOptions) -> list[str]:
    """The same command, for a client that starts it in another folder."""
    given, suite = settings.model_dump(mode="json", exclude_unset=True), Path(settings.suite)
    flags = [word for name, value in given.items() if name in FLAGS for word in FLAGS[name].words(value)]
    for name, value in asdict(options).items():
        flags += [] if value is None else [f"--{name.replace('_', '-')}", str(value)]
    return ["serve", str(suite.absolute()) if suite.exists() else settings.suite, *flags]
