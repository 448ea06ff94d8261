"""A gateway on the standard library alone, which starts quickly. Its one tool runs Python, unconfined.

A test's own script may change `TOOLS`, `INFO` and the rest before it calls `main`.
"""

import json
import os
import sys
from contextlib import redirect_stdout
from http.client import HTTPConnection
from io import StringIO
from itertools import count
from urllib.parse import urlsplit

HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
INFO = {"serverInfo": {"name": "plain", "version": "1.2"}, "capabilities": {"tools": {}}}
CODE = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
TOOLS = [{"name": "run", "description": "Run Python, in which `tool(name, ...)` calls.", "inputSchema": CODE}]
numbers, variables, OUT = count(), {}, sys.stdout


def upstream(method, **params):
    url = urlsplit(os.environ["HARNESS_MCP_URL"])
    body = {"jsonrpc": "2.0", "method": method, "params": params}
    body |= {} if "notif" in method else {"id": next(numbers)}
    connection = HTTPConnection(url.netloc)
    connection.request("POST", url.path, json.dumps(body), HEADERS)
    response = connection.getresponse()
    HEADERS.setdefault("Mcp-Session-Id", response.headers["Mcp-Session-Id"])
    return json.loads(response.read() or "{}").get("result")


def connect():
    client = {"name": "plain", "version": "1"}
    upstream("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    upstream("notifications/initialized")
    return {one["name"]: one for one in upstream("tools/list")["tools"]}


def tool(name, /, **arguments):
    result = upstream("tools/call", name=name, arguments=arguments)
    if result.get("isError"):
        raise RuntimeError(result["content"][0]["text"])
    value = result["structuredContent"]
    return (
        value["result"] if variables["behind"][name]["outputSchema"].get("x-fastmcp-wrap-result") else value
    )


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=OUT, flush=True)


def text(said, **more):
    return {"content": [{"type": "text", "text": said}], **more}


def run(name, arguments):
    try:
        with redirect_stdout(printed := StringIO()):
            exec(arguments["code"], variables)
    except Exception as error:
        return text(f"{type(error).__name__}: {error}", isError=True)
    return text(printed.getvalue().strip())


def main(call=run):
    variables.update(globals(), behind=connect())
    for request in map(json.loads, sys.stdin):
        method, params = request.get("method"), request.get("params", {})
        if method == "initialize":
            send(id=request["id"], result={"protocolVersion": "2025-06-18", **INFO})
        elif method == "tools/list":
            page = int(params.get("cursor", 0))
            more = {"nextCursor": str(page + 1)} if TOOLS[page + 1 :] else {}
            send(id=request["id"], result={"tools": TOOLS[page : page + 1], **more})
        elif method == "tools/call":
            send(id=request["id"], result=call(params["name"], params["arguments"]))


if __name__ == "__main__":
    main()
