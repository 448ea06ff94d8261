"""A loop with no framework: no validation, scoring or log. It posts with `http.client`, or OpenAI's SDK.

With `mcp`, it calls its tools on shop_server.py through the official client.
"""

import http.client
import inspect
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

import shop

URL, EPISODES, AT_ONCE = shop.job()
FUNCTIONS = {tool.__name__: tool for tool in shop.TOOLS}
TYPES = {int: "integer", bool: "boolean"}
THREAD = threading.local()


def definition(tool):
    description, _, arguments = inspect.getdoc(tool).partition("\n\nArgs:\n")
    about = dict(line.strip().split(": ") for line in arguments.splitlines())
    parameters = inspect.signature(tool).parameters.values()
    properties = {
        one.name: {"type": TYPES.get(one.annotation, "string"), "description": about[one.name]}
        | ({"enum": get_args(one.annotation)} if get_args(one.annotation) else {})
        for one in parameters
    }
    required = [one.name for one in parameters if one.default is one.empty]
    schema = {"type": "object", "properties": properties, "required": required}
    function = {"name": tool.__name__, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


DEFINITIONS = [definition(tool) for tool in shop.TOOLS]


def post_plainly(**body):
    if not hasattr(THREAD, "connection"):
        THREAD.connection = http.client.HTTPConnection(urlsplit(URL).netloc)
    headers = {"Content-Type": "application/json"}
    THREAD.connection.request("POST", "/v1/chat/completions", json.dumps(body).encode(), headers)
    return json.load(THREAD.connection.getresponse())["choices"][0]["message"]


def sdk_poster():
    import openai

    create = openai.OpenAI(base_url=URL, api_key="unused").chat.completions.create
    return lambda **body: create(**body).choices[0].message.to_dict()


def call_here(name, arguments):
    return json.dumps(FUNCTIONS[name](**arguments))


@contextmanager
def mcp_caller():
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters, stdio_client

    server = StdioServerParameters(
        command=sys.executable, args=[str(Path(__file__).with_name("shop_server.py"))]
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server))) as client,
    ):
        yield lambda name, arguments: portal.call(client.call_tool, name, arguments).content[0].text


post = sdk_poster() if sys.argv[4] == "sdk" else post_plainly


def episode(case):
    messages = [
        {"role": "system", "content": shop.INSTRUCTIONS},
        {"role": "user", "content": shop.question(case)},
    ]
    while (reply := post(model="scripted", messages=messages, tools=DEFINITIONS)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = call_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return reply["content"]


with (
    mcp_caller() if sys.argv[4] == "mcp" else nullcontext(call_here) as call_tool,
    ThreadPoolExecutor(AT_ONCE) as threads,
):
    shop.hand_in(list(threads.map(episode, range(EPISODES))))
