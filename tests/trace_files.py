"""Writes small traces, in the shapes that real logs have."""

import json
from pathlib import Path

from codemode_harness.models.chat_format import chat_request

SYSTEM = "You are the support agent of a bicycle shop."


def tool(name, description="Look it up."):
    parameters = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [tool("get_order"), tool("refund_order")]


def said(role, content):
    return {"role": role, "content": content}


def calling(name, key, call_id="c1"):
    function = {"name": name, "arguments": json.dumps({"key": key})}
    return said("assistant", None) | {
        "tool_calls": [{"id": call_id, "type": "function", "function": function}]
    }


def chat(
    question="Where is order 7?", results=("shipped",), answer="It has shipped.", key="7", system=SYSTEM
):
    messages = [said("system", system), said("user", question)]
    for number, result in enumerate(results):
        messages += [
            calling("get_order", key, f"c{number}"),
            said("tool", result) | {"tool_call_id": f"c{number}"},
        ]
    return [*messages, said("assistant", answer)]


def whole(messages, tools=TOOLS):
    return {"messages": messages, "tools": tools}


def exchanges(messages, usages=None, model="gpt-4o", tools=TOOLS):
    """A line for each request. By default the first reads 100 tokens, the next 200, and each writes 10."""
    places = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    usages = usages or [
        {"prompt_tokens": 100 * n, "completion_tokens": 10} for n in range(1, len(places) + 1)
    ]
    return [
        {
            "request": {"model": model, "messages": messages[:at], "tools": tools},
            "response": {"choices": [{"message": messages[at]}], "usage": usage},
        }
        for at, usage in zip(places, usages, strict=True)
    ]


def write_lines(records, name="traces.jsonl"):
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return Path(name)


def exchanges_of(episode, arm):
    """An episode of one of our own runs, as a gateway would have logged its requests."""
    places = [at for at, message in enumerate(episode.transcript) if message.cause == "reply"]
    for at, request in zip(places, episode.requests, strict=False):
        body = chat_request(episode.transcript[: at + 1], arm.definitions, {"model": "own"})
        usage = {
            "prompt_tokens": request.usage.input_tokens,
            "completion_tokens": request.usage.output_tokens,
        }
        yield {
            "request": body,
            "response": {"choices": [{"message": body["messages"].pop()}], "usage": usage},
        }
