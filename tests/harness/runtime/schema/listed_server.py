"""An MCP server over stdio that lists the tools in a JSON file. Each returns its arguments."""

import json
import sys
from pathlib import Path


def command(tools, folder):
    (folder / "listed.json").write_text(json.dumps(tools))
    return ["python", __file__, str(folder / "listed.json")]


def result_of(method, params):
    if method == "initialize":
        about = {"name": "listed", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": json.dumps(params["arguments"])}]}
    return {"tools": json.loads(Path(sys.argv[1]).read_text())} if method == "tools/list" else None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params"))
            body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
