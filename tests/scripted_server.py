"""A loopback model server for faults and hosted APIs. Its token figures are made up by the tests.

It speaks OpenAI's, Anthropic's and ollama's chat APIs, and refuses what their documents say they refuse.
"""

import json
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()
NEVER_ANSWER = object()


@dataclass
class Http:
    status: int
    body: object
    headers: dict = field(default_factory=dict)
    cut: bool = False
    """Send half of the body, and hang up."""


@dataclass
class Request:
    path: str
    headers: dict
    body: dict


class ScriptedServer:
    """Answers chats from a list, or by a function of the request's body. An answer is a body or an `Http`."""

    def __init__(self, script=(), *, ollama_version="0.24.0", capabilities=("completion", "tools")):
        self.requests = []
        self._script = script if callable(script) else lambda _, answers=iter(script): next(answers)  # noqa: B008
        self._about_ollama = {
            "/api/version": {"version": ollama_version},
            "/api/show": {
                "capabilities": capabilities,
                "model_info": {"general.architecture": "llama", "llama.context_length": 32768},
            },
        }
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def base_url(self, provider):
        return f"{self.url}/v1" if provider == "openai" else self.url

    def answer(self, request):
        # A gateway may have a path of its own in front.
        route = re.sub(r"^.*?(?=/v1/|/api/)", "", request.path.partition("?")[0])
        if route in self._about_ollama:
            return self._about_ollama[route]
        if route not in _RULES:
            return error(404, f"no route {route}")
        self.requests.append(request)
        if broken := next(_RULES[route](request.body), None):
            return error(400, broken)
        answer = self._script(request.body)
        if answer is NEVER_ANSWER:
            self._closing.wait()
            return HANG_UP
        return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.owner.answer(Request(self.path, headers, body))
        if answer is HANG_UP:
            return
        answer = answer if isinstance(answer, Http) else Http(200, answer)
        content = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        for name, value in {"content-type": "application/json", **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if answer.cut else content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def error(status, message, headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


def openai_reply(text=None, calls=(), *, tokens=(100, 10), cut=False, **usage):
    """Each call is a name and its arguments: an object, or text as the model wrote it."""
    entries = [
        {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": name, "arguments": value if isinstance(value, str) else json.dumps(value)},
        }
        for index, (name, value) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": entries or None}
    finish = "length" if cut else "tool_calls" if calls else "stop"
    counts = tokens and {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], **usage}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": counts}


def anthropic_reply(text=None, calls=(), *, tokens=(100, 10), cut=False, **usage):
    blocks = [{"type": "text", "text": text}] if text else []
    for index, (name, value) in enumerate(calls):
        blocks.append({"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": value})
    stop = "max_tokens" if cut else "tool_use" if calls else "end_turn"
    counts = tokens and {"input_tokens": tokens[0], "output_tokens": tokens[1], **usage}
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop, "usage": counts}


def ollama_reply(text=None, calls=(), *, tokens=(100, 10), cut=False):
    entries = [{"function": {"name": name, "arguments": value}} for name, value in calls]
    message = {"role": "assistant", "content": text or "", "tool_calls": entries}
    counts = {"prompt_eval_count": tokens[0], "eval_count": tokens[1]} if tokens else {}
    return {"message": message, "done": True, "done_reason": "length" if cut else "stop", **counts}


REPLY = {"openai": openai_reply, "anthropic": anthropic_reply, "ollama": ollama_reply}


def _openai_refusals(body):
    if body.get("tools") == [] or ("parallel_tool_calls" in body and "tools" not in body):
        yield "'parallel_tool_calls' and an empty 'tools' are only allowed when there are tools"
    if "max_tokens" in body and "max_completion_tokens" in body:
        yield "two output limits"
    for tool in body.get("tools", ()):
        yield from _bad_name(tool["function"]["name"])
        if tool["function"].get("strict"):
            yield from _not_strict(tool["function"]["parameters"], all_required=True)
    seen, waiting = set(), []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "a tool message must answer a call of the preceding reply"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        for call in message.get("tool_calls", ()):
            yield from _bad_name(call["function"]["name"])
            yield from _reused(call["id"], seen)
            if not _is_json_object(call["function"]["arguments"]):
                yield "the history holds arguments that are no JSON object"
            waiting.append(call["id"])
    if waiting:
        yield "each tool call must be followed by a tool message"


def _anthropic_refusals(body):
    if "max_tokens" not in body:
        yield "max_tokens: Field required"
    if unknown := body.keys() & {"seed", "parallel_tool_calls"}:
        yield f"{unknown}: Extra inputs are not permitted"
    if body.get("thinking", {}).get("type") in ("enabled", "adaptive") and body.get("temperature", 1) != 1:
        yield "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode"
    if json.dumps(body).count('"cache_control"') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    for tool in body.get("tools", ()):
        yield from _bad_name(tool["name"])
        if tool.get("strict"):
            yield from _not_strict(tool["input_schema"], all_required=False)
    seen, waiting = set(), []
    for message in body["messages"]:
        blocks = message["content"]
        if message["role"] not in ("user", "assistant") or not blocks:
            yield "a message needs content, and the role user or assistant"
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "text content blocks must contain non-whitespace text"
        if [block.get("tool_use_id") for block in blocks[: len(waiting)]] != waiting:
            yield "each tool_use needs its tool_result at the start of the next message"
        calls = [block for block in blocks if block["type"] == "tool_use"]
        for call in calls:
            yield from _bad_name(call["name"])
            yield from _reused(call["id"], seen)
            if not re.fullmatch(r"[A-Za-z0-9_-]+", call["id"]):
                yield "tool_use.id must match the pattern"
            if not isinstance(call["input"], dict):
                yield "tool_use.input must be an object"
        waiting = [call["id"] for call in calls]


def _ollama_refusals(body):
    for message in body["messages"]:
        if any(not isinstance(call["function"]["arguments"], dict) for call in message.get("tool_calls", ())):
            yield "arguments must be an object"


_RULES = {
    "/v1/chat/completions": _openai_refusals,
    "/v1/messages": _anthropic_refusals,
    "/api/chat": _ollama_refusals,
}


def _bad_name(name):
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        yield f"the tool name {name!r} doesn't match the pattern"


def _reused(call_id, seen):
    if call_id in seen or not call_id:
        yield "call ids must be unique"
    seen.add(call_id)


def _is_json_object(text):
    def refuse(constant):
        raise ValueError(constant)

    try:
        return isinstance(json.loads(text, parse_constant=refuse), dict)
    except ValueError:
        return False


def _not_strict(schema, *, all_required):
    if schema.keys() & {"oneOf", "default"}:
        yield "oneOf and default are not permitted"
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            yield "'additionalProperties' is required to be supplied and to be false"
        if all_required and set(schema.get("required", ())) != set(properties):
            yield "'required' must include every key in properties"
    children = [*properties.values(), *schema.get("anyOf", ()), *schema.get("$defs", {}).values()]
    for child in children + ([schema["items"]] if "items" in schema else []):
        yield from _not_strict(child, all_required=all_required)
