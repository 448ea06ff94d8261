"""One address with two tools as an API and as an MCP server, with the HTTP errors that a test names."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue

from codemode_tasks.tools.mcp import McpToolset
from codemode_tasks.tools.openapi import OpenApiToolset

KINDS = ["openapi", "mcp", "sse"]
_OK = {"responses": {"200": {"description": "Done."}}}
SPEC = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        "/total": {"get": {"operationId": "total", **_OK}},
        "/pay": {"post": {"operationId": "pay", **_OK}},
    },
}
_TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == "total"}}
    for name in ("total", "pay")
]


class Remote(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.errors = iter(())
        """For each call in turn: a status and its headers, or None."""
        self.errors_at_the_start = iter(())
        self.tools, self.body = deepcopy(_TOOLS), [20]
        self.result = {"content": [{"type": "text", "text": "[20]"}]}
        self.ran, self.tried, self.events = [], [], SimpleQueue()

    def source(self, kind, **more):
        """As a suite names it."""
        if kind == "openapi":
            Path("api.json").write_text(json.dumps(SPEC))
            return {"openapi": "api.json", "url": self.url, **more}
        return {"mcp": {"url": f"{self.url}/mcp", **more}}

    def toolset(self, kind, **more):
        if kind == "openapi":
            return OpenApiToolset(Path(self.source(kind)["openapi"]), self.url, "shop", {}, **more)
        return McpToolset(url=f"{self.url}/{kind}", cwd=Path(), is_sse=kind == "sse", **more)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/total":
            return self.run("total") and self.reply(200, self.server.body)
        if self.path not in ("/sse", "/events"):
            return self.reply(405)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        with suppress(OSError):
            while event := self.server.events.get():
                self.wfile.write(f"event: message\ndata: {json.dumps(event)}\n\n".encode())
        return None

    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if self.path == "/pay":
            return self.run("pay") and self.reply(200, self.server.body)
        if self.path in ("/sse", "/events"):
            return self.reply(405)
        if sent["method"] == "tools/call" and not self.run(sent["params"]["name"]):
            return None
        if error := next(self.server.errors_at_the_start, None):
            return self.reply(error[0], headers=error[1])
        if "id" not in sent:
            return self.reply(202)
        server = {"name": "shop", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server},
            "tools/list": {"tools": self.server.tools},
            "tools/call": self.server.result,
        }.get(sent["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        answer |= {"jsonrpc": "2.0", "id": sent["id"]}
        if self.path == "/mcp":
            return self.reply(200, answer)
        self.server.events.put(answer)
        return self.reply(202)

    def run(self, name):
        self.server.tried.append(time.monotonic())
        if error := next(self.server.errors, None):
            self.reply(error[0], {"message": "Not now"}, error[1])
        else:
            self.server.ran.append(name)
        return not error

    def reply(self, status, body=None, headers=None):
        text = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


@contextmanager
def remote_tools():
    with Remote() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.events.put(None)
            server.shutdown()
