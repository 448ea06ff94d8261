"""An outside agent on the standard library alone, which starts quickly. Tests add their own faults to it."""

import json
import os
import sys
from urllib.request import Request, urlopen

HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
session = {}


def chat(path="chat/completions", timeout=60, **body):
    headers = HEADERS | {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    request = Request(f"{os.environ['OPENAI_BASE_URL']}/{path}", json.dumps(body).encode(), headers)
    with urlopen(request, timeout=timeout) as response:
        return response.read().decode()


def mcp(method, **params):
    body = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if "notif" in method else {"id": 1})
    request = Request(os.environ["HARNESS_MCP_URL"], json.dumps(body).encode(), HEADERS | session)
    with urlopen(request) as response:
        session["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        return json.loads(response.read() or "{}").get("result")


def ask(messages=None, **more):
    messages = messages or [{"role": "user", "content": "Hello."}]
    return json.loads(chat(messages=messages, **more))["choices"][0]["message"]


def connect():
    """The tools, as a request offers them."""
    mcp("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "a", "version": "1"})
    mcp("notifications/initialized")
    return [
        {"type": "function", "function": one | {"parameters": one["inputSchema"]}}
        for one in mcp("tools/list")["tools"]
    ]


def answer(messages, said, **more):
    """Work on a user's turn, add all of it to the messages, and return the reply."""
    messages.append({"role": "user", "content": said})
    while (reply := ask(messages, **more)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            function = call["function"]
            result = mcp("tools/call", name=function["name"], arguments=json.loads(function["arguments"]))
            text = "\n".join(part["text"] for part in result["content"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    messages.append(reply)
    return reply["content"]


def main(system="Be brief.", **more):
    tools, messages = connect(), [{"role": "system", "content": system}]
    if os.environ.get("HARNESS_CONVERSATION"):
        for line in sys.stdin:
            print(json.dumps(answer(messages, json.loads(line), tools=tools, **more)), flush=True)
    else:
        print(answer(messages, sys.stdin.read(), tools=tools, **more))


if __name__ == "__main__":
    main()
