"""The scripted model. It takes each step from the last tool result, so only real calls lead to the answer."""

import asyncio
import json
import re
import time
from collections import Counter

from contenders import shop

_CASE = re.compile(rb"case-(\d+)@")
_RESULT = re.compile(r"\b(customer|order|cents)\W+: ?(\d+)")
_NEXT_TOOL = {"customer": "latest_order", "order": "order_total"}


class Script:
    def __init__(self, delay, on_start):
        self.requests = Counter()
        self.starts = []
        """When each episode's first request came."""
        self.faults = set()
        self._delay, self._on_start = delay, on_start

    async def serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                request = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                due = time.perf_counter() + self._delay
                body = json.dumps(_completion(self._reply(request), len(request) // 4)).encode()
                await asyncio.sleep(due - time.perf_counter())
                head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
                writer.write(head % len(body) + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def _reply(self, request):
        if not (named := _CASE.search(request)):
            return _text("Ready.")  # Our preflight, which is part of start-up.
        case, body = int(named[1]), json.loads(request)
        if not self.requests[case]:
            self.starts.append(time.perf_counter())
            self._on_start(len(self.starts))
        self.requests[case] += 1
        offered = {tool["function"]["name"] for tool in body.get("tools", ())}
        shown = body["tools"][0]["function"]["description"] if "run_python" in offered else offered
        self.faults |= {f"left out {tool.__name__}" for tool in shop.TOOLS if tool.__name__ not in shown}
        if self.requests[case] == 1:
            name, arguments = "find_customer", {"email": f"case-{case}@example.com"}
        elif not (results := _RESULT.findall(json.dumps(body["messages"][-1]))):
            self.faults.add(f"sent no result: {body['messages'][-1]}")
            return _text("ANSWER: none")
        elif (field := results[-1][0]) in _NEXT_TOOL:
            name, arguments = _NEXT_TOOL[field], {field: int(results[-1][1])}
        elif "final_answer" in offered:
            name, arguments = "final_answer", {"answer": f"ANSWER: {results[-1][1]}"}
        else:
            return _text(f"ANSWER: {results[-1][1]}")
        if "run_python" in offered:
            written = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
            name, arguments = "run_python", {"code": f"print({name}({written}))"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{self.requests[case]}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}


def _text(content):
    return {"role": "assistant", "content": content}


def _completion(message, tokens):
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
    }
