"""The CPU that `serve` and other code modes add to a call. All stand before one server, and have one client.

A reading is the CPU, for one block, of all that is behind the client: every process and thread of the
contender, and the server. A contender adds that, less the server's CPU for the bare call in that round.
"""

import asyncio
import itertools
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from children import CONTENDERS, ENVIRONMENT, cpu_seconds
from contenders import shop
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from codemode_harness.modes.gateway.cloudflare import install, workerd
from codemode_sandbox import Limits

BARE = "the bare call"
SECONDS_TO_START = 120
TURNS_A_ROUND = 6
"""A shared core's speed changes from second to second, so each turn is short."""
SECONDS_TO_SETTLE = 0.1
"""What a contender does after its last answer, such as collecting garbage, is counted too."""
ALL_CENTS = sum(order["cents"] for order in shop.orders())


@dataclass(frozen=True)
class Block:
    """Each block has a number of its own in place of N, so that no cache of code can answer it."""

    code: dict[str, str]
    expected: Callable[[int], int]
    warm_up: int
    a_turn: int


BLOCKS = {
    "call": Block(
        {
            "ours": 'order_total(order=N)["cents"]',
            "FastMCP": 'return (await call_tool("order_total", {"order": N}))["cents"]',
            "Cloudflare": "async () => (await codemode.order_total({order: N})).cents",
        },
        lambda number: shop.order_total(number)["cents"],
        warm_up=200,
        a_turn=30,
    ),
    "sum": Block(
        {
            "ours": 'N + sum(order["cents"] for order in list_orders()["orders"])',
            "FastMCP": 'found = await call_tool("list_orders", {})\n'
            'return N + sum(order["cents"] for order in found["orders"])',
            "Cloudflare": "async () => (await codemode.list_orders({})).orders"
            ".reduce((sum, order) => sum + order.cents, N)",
        },
        lambda number: number + ALL_CENTS,
        warm_up=10,
        a_turn=5,
    ),
}


@dataclass(frozen=True)
class Running:
    pid: int
    url: str
    tool: str = ""
    """The one that takes code."""
    socket: str | None = None
    """A Unix socket that stands for the address's host."""


@asynccontextmanager
async def process(words, port, **variables):
    """Start a command, and give its id once it listens on the port."""
    with tempfile.TemporaryFile("w+") as said:
        options = {"stdout": said, "stderr": said, "env": ENVIRONMENT | variables, "start_new_session": True}
        with subprocess.Popen(list(map(str, words)), **options) as child:
            try:
                for _ in range(10 * SECONDS_TO_START):
                    with socket.socket() as probe:
                        if child.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                            break
                    await asyncio.sleep(0.1)
                if child.poll() is not None:
                    said.seek(0)
                    raise SystemExit(f"{words[0]} {words[1]} failed:\n{said.read()[-3000:]}")
                yield child.pid
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        return bound.getsockname()[1]


@asynccontextmanager
async def orders_server(setup):
    words = [sys.executable, CONTENDERS / "orders_server.py", port := free_port(), setup]
    async with process(words, port) as pid:
        yield Running(pid, f"http://127.0.0.1:{port}/mcp")


@asynccontextmanager
async def ours(tools_url, peers_python):
    port, token = free_port(), secrets.token_urlsafe()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.yaml").write_text(json.dumps({"tools": {"mcp": {"url": tools_url}}}))
        words = [Path(sys.executable).with_name("harness"), "serve", folder, "--log", f"{folder}/log"]
        async with process([*words, "--port", port], port, HARNESS_SERVE_TOKEN=token) as pid:
            yield Running(pid, f"http://127.0.0.1:{port}/mcp/{token}", "run_python")


@asynccontextmanager
async def fastmcp(tools_url, peers_python):
    port = free_port()
    async with process([peers_python, CONTENDERS / "gateway_fastmcp.py", port, tools_url], port) as pid:
        yield Running(pid, f"http://127.0.0.1:{port}/mcp", "execute")


@asynccontextmanager
async def cloudflare(tools_url, peers_python):
    """Only workerd is counted. Our Python starts it, and is then out of the way."""
    async with workerd.running(install.installed(), tools_url, Limits()) as one:
        yield Running(one.pid, "http://workerd/mcp", "codemode", str(one.socket))


GATEWAYS = {"ours": ours, "FastMCP": fastmcp, "Cloudflare": cloudflare}


@asynccontextmanager
async def client_of(one):
    transport = httpx2.AsyncHTTPTransport(uds=one.socket)
    async with (
        httpx2.AsyncClient(transport=transport, timeout=SECONDS_TO_START, trust_env=False) as http,
        Client(
            streamable_http_client(one.url, http_client=http, max_sse_event_size=None),
            validate_tool_results=False,
        ) as client,
    ):
        yield client


async def added_ms(which, setup, names, rounds, peers_python):
    """For each contender and round, the milliseconds that it adds. For the bare call, its own."""
    block, numbers = BLOCKS[which], itertools.count(1000)

    async def answer(name, number):
        if name != BARE:
            code = block.code[name].replace("N", str(number))
            result = await clients[name].call_tool(running[name].tool, {"code": code})
            return None if result.is_error else re.findall(r"\d+", result.content[0].text), result
        if which == "call":
            result = await clients[name].call_tool("order_total", {"order": number})
            return [str(result.structured_content["cents"])], result
        result = await clients[name].call_tool("list_orders", {})
        return [str(number + sum(order["cents"] for order in result.structured_content["orders"]))], result

    async def turn(name, times):
        pids = {running[name].pid, server.pid}
        before = {pid: cpu_seconds(pid) for pid in pids}
        for number in itertools.islice(numbers, times):
            found, result = await answer(name, number)
            if found != [str(block.expected(number))]:
                await stack.aclose()  # Or the clients' task groups would bury the message.
                raise SystemExit(f"{name} didn't answer {block.expected(number)}: {str(result)[:1000]}")
        await asyncio.sleep(SECONDS_TO_SETTLE)
        return 1000 * (sum(map(cpu_seconds, pids)) - sum(before.values())) / times

    async with AsyncExitStack() as stack:
        running = {BARE: (server := await stack.enter_async_context(orders_server(setup)))}
        for name in names:
            running[name] = await stack.enter_async_context(GATEWAYS[name](server.url, peers_python))
        clients = {name: await stack.enter_async_context(client_of(one)) for name, one in running.items()}
        for name in running:
            await turn(name, block.warm_up)
        spent = [dict.fromkeys(running, 0.0) for _ in range(rounds)]
        for one, _, name in itertools.product(spent, range(TURNS_A_ROUND), running):
            one[name] += await turn(name, block.a_turn) / TURNS_A_ROUND
    return {name: [one[name] - one[BARE] * (name != BARE) for one in spent] for name in running}
