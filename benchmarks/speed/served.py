"""The CPU that a server and all its processes spend on one call from the official MCP client."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from children import CONTENDERS, ENVIRONMENT, cpu_seconds
from mcp import Client, StdioServerParameters, stdio_client

CALLS = 500
ORDER, CENTS = 7, "22"


def served_ms(how, peers_python):
    """`how` is `stdio` or `http` for a block through `harness serve`, or `plain` for the tool alone."""
    call = ("run_python", {"code": f"order_total({ORDER})"})
    with tempfile.TemporaryDirectory() as folder:
        keys = {"tools": {"python": str(CONTENDERS / "shop.py")}, "allow": ["order_total"], "reads": "all"}
        Path(folder, "suite.yaml").write_text(json.dumps(keys))
        words = [str(Path(sys.executable).with_name("harness")), "serve", folder, "--log", f"{folder}/log"]
        if how == "http":
            with _listening(words) as url:
                return asyncio.run(_measure(url, call))
        if how == "plain":
            words, call = (
                [sys.executable, str(CONTENDERS / "shop_server.py")],
                ("order_total", {"order": ORDER}),
            )
        server = StdioServerParameters(command=words[0], args=words[1:], env=ENVIRONMENT)
        return asyncio.run(_measure(stdio_client(server, errlog=subprocess.DEVNULL), call))


@contextmanager
def _listening(words):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*words, "--port", "0"], env=ENVIRONMENT, text=True, **streams) as server:
        try:
            printed = "".join(takewhile(lambda line: line != "}\n", server.stdout))
            (entry,) = json.loads(printed + "}")["mcpServers"].values()
            yield f"{entry['url']}/{entry['headers']['Authorization'].split()[1]}"
        finally:
            server.terminate()


async def _measure(address, call):
    async def spent_after(calls):
        for _ in range(calls):
            if CENTS not in (said := (await client.call_tool(*call)).content[0].text):
                raise SystemExit(f"The server said {said}")
        lists = [file.read_text() for file in Path(f"/proc/{os.getpid()}/task").glob("*/children")]
        return sum(cpu_seconds(int(child)) for children in lists for child in children.split())

    async with Client(address) as client:
        warmed = await spent_after(50)
        return 1000 * (await spent_after(CALLS) - warmed) / CALLS
