"""Loopback servers for Anthropic's and OpenAI's programmatic tool calling, with a scripted model.

Each refuses what its vendor is reported to, and whatever doesn't fit its SDK's types. The model's programs
really run, and pause at each call. They are Python on both servers, and the token figures are made up.
"""

import ast
import json
import threading
import traceback
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import jsonschema

from codemode_harness import prompts
from scripted_server import ScriptedServer, error
from sdk_types import messages_misfits, responses_misfits

KEY = "sk-vendor-0123456789abcdef"
CALLER = "code_execution_20260120"
FEATURE_TOKENS, OUTPUT_TOKENS = 500, 20


@dataclass
class Code:
    source: str
    preface: str = ""
    pauses_first: bool = False
    """The request ends before the code has begun."""
    is_cut: bool = False


@dataclass
class Direct:
    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Say:
    text: str = "ANSWER: {}"
    """It may hold the last thing that the model read."""


@dataclass
class Event:
    """An item of a conversation, in neither vendor's form."""

    kind: str
    text: str = ""
    id: str = ""
    program: str | None = None
    """On a call, the program that made it."""
    name: str = ""
    failed: bool = False


class ToolFailed(Exception):
    pass


class _Calls(list):
    """What a program awaits: one call, or several that it gathered."""

    is_single = False

    def __await__(self):
        values = [decode(text) for (_, _, decode), text in zip(self, (yield self), strict=True)]
        return values[0] if self.is_single else values


class Program:
    def __init__(self, source, decoders, variables):
        def function(name):
            def call(**arguments):
                calls = _Calls([(name, arguments, decoders[name])])
                calls.is_single = True
                return calls

            return call

        self.printed, self.crash, self.waits_for = [], None, []
        variables |= {name: function(name) for name in decoders}
        variables |= {"gather": lambda *calls: _Calls(one for (one,) in calls), "ToolFailed": ToolFailed}
        variables["print"] = lambda value: self.printed.append(str(value))

        async def run():
            if running := eval(compile(source, "<code>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), variables):
                await running

        self._running = run()

    def go_on(self, results=None):
        """The next calls, or none once it has ended."""
        try:
            return self._running.send(results)
        except StopIteration:
            return []
        except Exception as crash:
            self.crash = traceback.format_exception_only(crash)[-1].strip()
            return []


class ProgrammaticServer(ScriptedServer):
    """`plays` has the model's steps for each question, and `listed` those where it has a plain tool list.

    `meddle` gets each request's body and a function that answers it, and returns what to send.
    """

    def __init__(self, plays, listed=None, *, meddle=lambda body, answer: answer(), has_feature=True):
        super().__init__()
        self.plays, self.listed, self.meddle, self.has_feature = plays, listed or {}, meddle, has_feature
        self.refused, self.billed, self.pauses = [], Counter(), 0
        self.read = []
        """All that the model read for its last reply."""
        self._issued, self._numbers, self._lock = {}, count(1), threading.Lock()

    def answer(self, request):
        if not request.path.partition("?")[0].endswith(self.route):
            return error(404, f"no route {request.path}")
        with self._lock:
            self.requests.append(request)
            if broken := next(self.refusals(request.body), None):
                self.refused.append(broken)
                return error(404 if "not found" in broken else 400, broken)
            return self.meddle(request.body, lambda: self._reply(request.body))

    def bodies_of(self, question):
        return [body for body in self.bodies if question in json.dumps(body)]

    def refusals(self, body):
        yield from self.misfits(body)
        yield from self.own_refusals(body, events := self.events(body))
        calls, results = ([one.id for one in events if one.kind == kind] for kind in ("call", "result"))
        if calls != results:
            yield "each call needs its one result, in order"
        sent = {self._key(item): item for item in self.items(body)}
        for key in sent.keys() & self._issued.keys():
            item, beside = self._issued[key]
            if {name: value for name, value in sent[key].items() if name != "cache_control"} != item:
                yield f"the item {key} must come back unchanged"
            if not beside <= sent.keys():
                yield f"the item {key} came back without the others of its reply"

    def _key(self, item):
        return item.get("signature") or item.get("id")

    def _id(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def _reply(self, body):
        events, made, prompts_read = self.events(body), [], []
        uses_code = self.has_feature and any(
            tool.get("type") == self.code_tool for tool in body.get("tools", ())
        )
        question, steps = self._steps(body, events, uses_code)
        ended = {one.id for one in events if one.kind == "output"}
        running = next((one for one in events if one.kind == "code" and one.id not in ended), None)
        state, stop = self.state(body), None
        while not stop:
            if running:
                made += self.run(running, events + made, body, state)
                stop = "calls" if made[-1].kind == "call" else self.after_an_output(made)
                running = None
                continue
            since = (events + made)[question:]
            step = steps[sum(one.kind == "thought" or one.text == prompts.SILENCE for one in since)]
            hidden = {one.id for one in events if one.kind == "call" and one.program}
            self.read = [one for one in events + made if one.id not in hidden]
            size = len(json.dumps(body.get("tools", [])))
            prompts_read.append(
                (size + sum(len(one.text) for one in self.read)) // 4 + FEATURE_TOKENS * uses_code
            )
            made.append(Event("thought", id=self._id("rs")))
            if isinstance(step, Code):
                made += [Event("say", step.preface, self._id("msg"))] * bool(step.preface)
                made.append(running := Event("code", step.source, self._id("program")))
                stop = "cut" if step.is_cut else "pause" if step.pauses_first else None
            elif isinstance(step, Direct):
                made.append(Event("call", json.dumps(step.arguments), self._id("call"), name=step.name))
                stop = "calls"
            else:
                last = next((one.text for one in self.read[::-1] if one.kind in ("output", "result")), "")
                made.append(Event("say", step.text.format(last), self._id("msg")))
                stop = "end"
        tokens = self.input_tokens(prompts_read), OUTPUT_TOKENS * len(prompts_read)
        if steps in (*self.plays.values(), *self.listed.values()):
            self.billed += {(uses_code, "input"): tokens[0], (uses_code, "output"): tokens[1]}
            self.pauses += not prompts_read
        items = [self.item(one) for one in made]
        keys = {self._key(item) for item in items} - {None}
        if uses_code and stop != "cut":
            self._issued |= {self._key(one): (one, keys) for one in items if self._key(one)}
        return self.response(body, items, stop, tokens, state)

    def _steps(self, body, events, uses_code):
        """The place of the last question, and the model's steps for it."""
        first = next((tool["name"] for tool in body.get("tools", ()) if self.is_ours(tool)), None)
        probe = [Code(f"await {first}()") if uses_code else Direct(first)] if first else []
        known = (self.plays if uses_code else self.listed) | {prompts.PREFLIGHT_QUESTION: [*probe, Say("OK")]}
        asked = [
            (place, steps)
            for place, event in enumerate(events)
            for question, steps in known.items()
            if event.kind == "user" and event.text.endswith(question)
        ]
        return asked[-1] if asked else (0, [Say("OK")])

    def _calls_or_output(self, program, calls, block):
        if not calls:
            text = "\n".join(filter(None, [*program.printed, program.crash]))
            return [Event("output", text, block.id, failed=bool(program.crash))]
        return [
            Event("call", json.dumps(given), self._id("call"), block.id, name) for name, given, _ in calls
        ]


class Anthropic(ProgrammaticServer):
    spec, route, code_tool = "anthropic/claude-opus-5-5", "/v1/messages", CALLER

    def __init__(self, *given, **named):
        super().__init__(*given, **named)
        self.address, self.containers = self.url, {}

    def misfits(self, body):
        return messages_misfits(body, beta=True)

    def is_ours(self, tool):
        return "input_schema" in tool

    def items(self, body):
        return [block for message in body["messages"] for block in message["content"]]

    def events(self, body):
        found = []
        for message in body["messages"]:
            for block in message["content"]:
                match block:
                    case {"type": "text", "text": text}:
                        found.append(Event("user" if message["role"] == "user" else "say", text))
                    case {"type": "thinking"}:
                        found.append(Event("thought"))
                    case {"type": "server_tool_use"}:
                        found.append(Event("code", block["input"]["code"], block["id"]))
                    case {"type": "tool_use"}:
                        program = block.get("caller", {}).get("tool_id")
                        found.append(Event("call", json.dumps(block["input"]), block["id"], program))
                    case {"type": "tool_result", "content": content}:
                        text = content if isinstance(content, str) else content[0]["text"]
                        found.append(Event("result", text, block["tool_use_id"]))
                    case {"type": "code_execution_tool_result", "content": content}:
                        text = content.get("stdout", "") + content.get("stderr", "")
                        found.append(Event("output", text.strip(), block["tool_use_id"]))
        return found

    def own_refusals(self, body, events):
        tools = body.get("tools", ())
        has_code = {"type": CALLER, "name": "code_execution"} in tools
        for tool in filter(self.is_ours, tools):
            if has_code != (tool.get("allowed_callers") == [CALLER]):
                yield "allowed_callers and the code execution tool go together"
            if has_code and tool.get("strict"):
                yield "strict tools can't be called from code"
            if has_code and any(f'"#/$defs/{name}"' in json.dumps(part) for name, part in _defs(tool)):
                yield "Circular $ref detected"
        from_code = {one.id for one in events if one.kind == "call" and one.program}
        marked = [block for block in self.items(body) if "cache_control" in block]
        if any({block.get("id"), block.get("tool_use_id")} & from_code for block in marked):
            yield "a call from code, and its result, can't have cache_control"
        if json.dumps(body).count('"cache_control"') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided"
        running = set()
        for event in events:
            running = (running | {event.id}) if event.kind == "code" else running - {event.id}
            if running and event.kind == "user":
                yield "while code runs, a user's message holds tool_result blocks alone"
            if event.kind in ("user", "say") and not event.text.strip():
                yield "text content blocks must contain non-whitespace text"
        if running and "container" not in body:
            yield "container_id is required when there are pending tool uses generated by code execution"
        if "container" in body and body["container"] not in self.containers:
            yield f"container {body['container']} not found"

    def state(self, body):
        return {"id": body.get("container")}

    def _container(self, state):
        state["id"] = state["id"] or self._id("container")
        return self.containers.setdefault(state["id"], {"variables": {}, "programs": {}})

    def run(self, block, events, body, state):
        def decode(text):
            if text.startswith("Error"):
                raise ToolFailed(text)
            return json.loads(text)

        container, results = self._container(state), None
        if not (program := container["programs"].get(block.id)):
            decoders = {tool["name"]: decode for tool in filter(self.is_ours, body["tools"])}
            program = container["programs"][block.id] = Program(block.text, decoders, container["variables"])
        else:
            given = {one.id: one.text for one in events if one.kind == "result"}
            if not (program.waits_for and given.keys() >= set(program.waits_for)):
                return [Event("output", "TimeoutError: Calling tool timed out.", block.id, failed=True)]
            results = [given[call] for call in program.waits_for]
        made = self._calls_or_output(program, program.go_on(results), block)
        program.waits_for = [one.id for one in made if one.kind == "call"]
        return made

    def after_an_output(self, made):
        return None

    def input_tokens(self, prompts_read):
        return sum(prompts_read)

    def item(self, event):
        caller = {"type": CALLER, "tool_id": event.program} if event.program else {"type": "direct"}
        match event.kind:
            case "thought":
                return {"type": "thinking", "thinking": "Hm.", "signature": event.id}
            case "say":
                return {"type": "text", "text": event.text}
            case "code":
                about = {"id": event.id, "name": "code_execution", "caller": caller}
                return {"type": "server_tool_use", "input": {"code": event.text}, **about}
            case "call":
                about = {"id": event.id, "name": event.name, "caller": caller}
                return {"type": "tool_use", "input": json.loads(event.text), **about}
        printed, _, crash = event.text.rpartition("\n") if event.failed else (event.text, "", "")
        code = int(event.failed and not crash.startswith("TimeoutError"))
        result = {"stdout": printed and f"{printed}\n", "stderr": crash, "return_code": code, "content": []}
        content = {"type": "code_execution_result", **result}
        return {"type": "code_execution_tool_result", "tool_use_id": event.id, "content": content}

    def response(self, body, items, stop, tokens, state):
        if stop == "pause":
            self._container(state)
        reason = {"calls": "tool_use", "end": "end_turn", "pause": "pause_turn", "cut": "max_tokens"}[stop]
        container = state["id"] and {"id": state["id"], "expires_at": "2030-01-01T00:00:00Z"}
        usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
        about = {"id": self._id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        return about | {"content": items, "stop_reason": reason, "container": container, "usage": usage}


def _defs(tool):
    return tool["input_schema"].get("$defs", {}).items()


class OpenAI(ProgrammaticServer):
    spec, route, code_tool = "openai-responses/gpt-5.6-sol", "/v1/responses", "programmatic_tool_calling"
    stops_at_an_output = False

    def __init__(self, *given, **named):
        super().__init__(*given, **named)
        self.address = f"{self.url}/v1"

    def misfits(self, body):
        return responses_misfits(body)

    def is_ours(self, tool):
        return tool["type"] == "function"

    def items(self, body):
        return body["input"]

    def events(self, body):
        found = []
        for item in body["input"]:
            match item:
                case {"role": role, "content": content}:
                    text = content if isinstance(content, str) else "".join(one["text"] for one in content)
                    found.append(Event("say" if role == "assistant" else "user", text))
                case {"type": "reasoning"}:
                    found.append(Event("thought"))
                case {"type": "program"}:
                    found.append(Event("code", item["code"], item["call_id"]))
                case {"type": "function_call"}:
                    program = item.get("caller", {}).get("caller_id")
                    found.append(Event("call", item["arguments"], item["call_id"], program, item["name"]))
                case {"type": "function_call_output", "output": output}:
                    text = output if isinstance(output, str) else output[0]["text"]
                    found.append(
                        Event("result", text, item["call_id"], item.get("caller", {}).get("caller_id"))
                    )
                case {"type": "program_output"}:
                    found.append(Event("output", item["result"], item["call_id"]))
        return found

    def own_refusals(self, body, events):
        has_code = {"type": self.code_tool} in body.get("tools", ())
        tools = {tool["name"]: tool for tool in filter(self.is_ours, body.get("tools", ()))}
        if body.get("store") is not False:
            yield "nothing may be stored"
        for tool in tools.values():
            if has_code != (tool.get("allowed_callers") == ["programmatic"]):
                yield "allowed_callers and the programmatic tool go together"
            if tool.get("output_schema", {"type": "object"}).get("type") != "object":
                yield "an output_schema must describe an object"
        calls = {one.id: one for one in events if one.kind == "call"}
        programs = {one.id for one in events if one.kind == "code"}
        for result in (one for one in events if one.kind == "result" and one.id in calls):
            call = calls[result.id]
            if result.program != call.program:
                yield "a result must copy its call's caller"
            if call.program and call.program not in programs:
                yield "a call came back without its program"
            if "output_schema" in tools.get(call.name, ()) and not _is_json(result.text):
                yield "the output of a function with a schema must be JSON"

    def state(self, body):
        return None

    def run(self, block, events, body, state):
        """It keeps nothing, so it runs the program from the start, on the results in the request."""
        decoders = {tool["name"]: _decoder(tool) for tool in filter(self.is_ours, body["tools"])}
        program = Program(block.text, decoders, {})
        results = [one.text for one in events if one.kind == "result" and one.program == block.id]
        calls = program.go_on()
        while calls and results:
            calls, results = program.go_on(results[: len(calls)]), results[len(calls) :]
        return self._calls_or_output(program, calls, block)

    def after_an_output(self, made):
        return "pause" if self.stops_at_an_output else None

    def input_tokens(self, prompts_read):
        return max(prompts_read, default=0)

    def item(self, event):
        match event.kind:
            case "thought":
                return {"type": "reasoning", "id": event.id, "summary": [], "encrypted_content": "gAAA"}
            case "say":
                text = {"type": "output_text", "text": event.text, "annotations": [], "logprobs": []}
                about = {"id": event.id, "role": "assistant", "status": "completed"}
                return {"type": "message", "content": [text], **about}
            case "code":
                about = {"id": f"cm_{event.id}", "call_id": event.id, "fingerprint": f"print of {event.id}"}
                return {"type": "program", "code": event.text, **about}
            case "call":
                caller = {"caller": {"type": "program", "caller_id": event.program}} if event.program else {}
                about = {"id": f"fc_{event.id}", "call_id": event.id, "name": event.name, **caller}
                return {"type": "function_call", "arguments": event.text, **about}
        about = {"id": self._id("cmo"), "status": "incomplete" if event.failed else "completed"}
        return {"type": "program_output", "call_id": event.id, "result": event.text, **about}

    def response(self, body, items, stop, tokens, state):
        usage = {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
        about = {"id": self._id("resp"), "object": "response", "created_at": 1, "model": body["model"]}
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return (
            about | {"status": "completed", "output": items, "usage": usage} | (cut if stop == "cut" else {})
        )


def _decoder(tool):
    """Reads a result as a program would that trusts what it was told."""
    schema = tool.get("output_schema", {})

    def decode(text):
        if isinstance(value := json.loads(text), dict) and value.keys() == {"error"}:
            raise ToolFailed(value["error"])
        jsonschema.validate(value, schema)
        return value["result"] if schema.get("required") == ["result"] else value

    return decode


def _is_json(text):
    try:
        json.dumps(json.loads(text), allow_nan=False)
    except ValueError:
        return False
    return True
