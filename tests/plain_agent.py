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


def anthropic(path="messages", headers=None, **body):
    headers = HEADERS | {"x-api-key": os.environ["ANTHROPIC_API_KEY"]} | (headers or {})
    request = Request(f"{os.environ['ANTHROPIC_BASE_URL']}/v1/{path}", json.dumps(body).encode(), headers)
    with urlopen(request, timeout=60) as response:
        return json.loads(response.read())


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


def run(name, arguments):
    return "\n".join(part["text"] for part in mcp("tools/call", name=name, arguments=arguments)["content"])


def answer(messages, said, **more):
    """Work on a user's turn, add all of it to the messages, and return the reply."""
    messages.append({"role": "user", "content": said})
    while (reply := ask(messages, **more)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            text = run(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    messages.append(reply)
    return reply["content"]


def main(system="Be brief.", **more):
    tools, messages = connect(), [{"role": "system", "content": system}]
    talk(lambda said: answer(messages, said, tools=tools, **more))


def on_messages(system="Be brief.", built_in=(), each_tool=None, **more):
    """The same agent on Anthropic's API. It marks each result for the cache."""
    tools = [
        {"name": one["name"], "description": one["description"], "input_schema": one["parameters"]}
        | (each_tool or {})
        for one in (tool["function"] for tool in connect())
    ]
    messages, body = [], {"model": "its-own", "max_tokens": 9, "system": system, "tools": [*tools, *built_in]}

    def answer(said):
        messages.append({"role": "user", "content": [{"type": "text", "text": said}]})
        while True:
            reply = anthropic(messages=messages, **body | more)
            messages.append({"role": "assistant", "content": reply["content"]})
            body.update({"container": reply["container"]["id"]} if reply.get("container") else {})
            if calls := [block for block in reply["content"] if block["type"] == "tool_use"]:
                mark = {"cache_control": {"type": "ephemeral"}} if len(messages) == 2 else {}
                texts = ([{"type": "text", "text": run(one["name"], one["input"]), **mark}] for one in calls)
                results = [
                    {"type": "tool_result", "tool_use_id": one["id"], "content": text}
                    for one, text in zip(calls, texts, strict=True)
                ]
                messages.append({"role": "user", "content": results})
            elif reply["stop_reason"] != "pause_turn":
                return "".join(block.get("text", "") for block in reply["content"])

    talk(answer)


def on_responses(system="Be brief.", built_in=(), each_tool=None, **more):
    """The same agent on Responses. It leaves its history to the server."""
    tools = [
        {
            "type": "function",
            "strict": False,
            **{key: one[key] for key in ("name", "description", "parameters")},
        }
        | (each_tool or {})
        for one in (tool["function"] for tool in connect())
    ]
    body = {"model": "its-own", "instructions": system, "tools": [*tools, *built_in]}

    def answer(news):
        while True:
            reply = json.loads(chat("responses", input=news, **body | more))
            body["previous_response_id"] = reply["id"]
            news = [
                {"type": "function_call_output", "output": run(one["name"], json.loads(one["arguments"]))}
                | {key: one[key] for key in ("call_id", "caller") if key in one}
                for one in reply["output"]
                if one["type"] == "function_call"
            ]
            if not news and reply["output"][-1]["type"] == "message":
                return reply["output"][-1]["content"][0]["text"]

    talk(answer)


def talk(answer):
    if os.environ.get("HARNESS_CONVERSATION"):
        for line in sys.stdin:
            print(json.dumps(answer(json.loads(line))), flush=True)
    else:
        print(answer(sys.stdin.read()))


if __name__ == "__main__":
    main()
