"""A loopback server for each hosted vendor, which refuses what that vendor is reported to refuse.

Each class's `refusals` are its rules. They come from pydantic-ai 2.82's model profiles and from public bug
reports, such as https://github.com/UKGovernmentBEIS/inspect_ai/issues/2838 for OpenRouter's.
Its token figures are made up.
"""

import hashlib
import json
import re
from base64 import b64encode, urlsafe_b64decode
from dataclasses import dataclass
from itertools import count

from scripted_server import (
    HANG_UP,
    NEVER_ANSWER,
    Http,
    ScriptedServer,
    _anthropic_refusals,
    _not_strict,
    _openai_refusals,
    anthropic_reply,
    error,
    openai_reply,
)

KEY = "sk-vendor-0123456789abcdef"
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
INPUT, CACHED, OUTPUT, THOUGHT = 1000, 900, 50, 30
"""Every reply's usage. The input includes the cached, and the output the thought."""


@dataclass
class Say:
    text: str | None = None
    calls: tuple = ()


def _signed(*things):
    return b64encode(hashlib.sha256(json.dumps(things, sort_keys=True).encode()).digest()).decode()


def _sampling_refusals(body, *names):
    return (
        f"Unsupported parameter: '{name}' is not supported with this model." for name in names if name in body
    )


class Chat:
    """Groq, and the base of the others that speak Chat Completions."""

    key_variable, key_header = "GROQ_API_KEY", "authorization"
    model, base, route = "llama-3.3-70b-versatile", "", "/openai/v1/chat/completions"

    def __init__(self):
        self.numbers = count(1)

    def refusals(self, body):
        yield from _openai_refusals(body)

    def calls_in(self, body):
        return [message for message in body["messages"] if message.get("tool_calls")]

    def reply(self, say, body):
        details = {
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens_details": {"reasoning_tokens": THOUGHT},
        }
        reply = openai_reply(
            say.text, say.calls, tokens=(INPUT, OUTPUT), total_tokens=INPUT + OUTPUT, **details
        )
        for call in reply["choices"][0]["message"]["tool_calls"] or ():
            call["id"] = f"Ab{next(self.numbers):07}"
        return reply | {"id": "chat1", "object": "chat.completion", "created": 1, "model": body["model"]}


class Azure(Chat):
    key_variable, key_header = "AZURE_OPENAI_API_KEY", "api-key"
    model, route = "my-deployment", "/openai/(v1|deployments/[^/]+)/chat/completions"

    def refusals(self, body):
        yield from super().refusals(body)
        yield from _sampling_refusals(body, "max_tokens", "temperature")


class DeepSeek(Chat):
    key_variable, model, route = "DEEPSEEK_API_KEY", "deepseek-v4-pro", "/chat/completions"

    def refusals(self, body):
        yield from super().refusals(body)
        if any("reasoning_content" not in message for message in self.calls_in(body)):
            yield "The reasoning_content in the thinking mode must be passed back to the API."

    def reply(self, say, body):
        reply = super().reply(say, body)
        reply["choices"][0]["message"]["reasoning_content"] = "ANSWER: a thought"
        del reply["usage"]["prompt_tokens_details"]
        reply["usage"] |= {"prompt_cache_hit_tokens": CACHED, "prompt_cache_miss_tokens": INPUT - CACHED}
        return reply


class Mistral(Chat):
    key_variable, model, route = "MISTRAL_API_KEY", "mistral-small-latest", "/v1/chat/completions"

    def refusals(self, body):
        yield from super().refusals(body)
        yield from (
            f"{name}: Extra inputs are not permitted"
            for name in body.keys() & {"seed", "max_completion_tokens"}
        )
        for call in (call for message in self.calls_in(body) for call in message["tool_calls"]):
            if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
                yield f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
        roles = [message["role"] for message in body["messages"]]
        if ("tool", "user") in zip(roles, roles[1:], strict=False):  # noqa: RUF007
            yield "Unexpected role 'user' after role 'tool'"


class OpenRouter(Chat):
    key_variable, model = "OPENROUTER_API_KEY", "google/gemini-3.8-flash"
    base, route = "/api/v1", "/api/v1/chat/completions"

    def refusals(self, body):
        yield from super().refusals(body)
        for message in self.calls_in(body):
            first = message["tool_calls"][0]["id"]
            details = [one.get("data") for one in message.get("reasoning_details", ())]
            if first.startswith("Ab") and _signed(first) not in details:
                yield "Gemini models require OpenRouter reasoning details to be preserved in each request."

    def reply(self, say, body):
        reply = super().reply(say, body) | {"provider": "Google"}
        choice = reply["choices"][0]
        choice["native_finish_reason"] = "STOP"
        for call in (choice["message"]["tool_calls"] or ())[:1]:
            detail = {
                "type": "reasoning.encrypted",
                "data": _signed(call["id"]),
                "format": "google-gemini-v1",
            }
            choice["message"]["reasoning_details"] = [detail | {"id": call["id"], "index": 0}]
        return reply


class Responses(Chat):
    key_variable, model, base, route = "OPENAI_API_KEY", "gpt-6.2-sol", "/v1", "/v1/responses"

    def refusals(self, body):
        yield from _sampling_refusals(body, "temperature", "top_p")
        chat_only = {
            "seed",
            "stop",
            "max_tokens",
            "max_completion_tokens",
            "reasoning_effort",
            "verbosity",
            "response_format",
        }
        yield from (f"Unknown parameter: '{name}'." for name in body.keys() & chat_only)
        for tool in body.get("tools", ()):
            # Responses takes a tool as strict unless told otherwise.
            if tool["type"] == "function" and tool.get("strict", True):
                yield from _not_strict(tool["parameters"], all_required=True)
        items = body["input"]
        thoughts = {
            one["id"]: one.get("encrypted_content") for one in items if one.get("type") == "reasoning"
        }
        calls = [one["call_id"] for one in items if one.get("type") == "function_call"]
        if sorted(calls) != sorted(
            {one["call_id"] for one in items if one.get("type") == "function_call_output"}
        ):
            yield "No tool output found for a function call."
        for thought in {f"rs_{call.split('_')[1]}" for call in calls if call.startswith("own_")}:
            if thoughts.get(thought) != _signed(thought):
                yield f"A 'function_call' was provided without its required 'reasoning' item: {thought}."

    def reply(self, say, body):
        turn = next(self.numbers)
        output = [{"type": "reasoning", "id": f"rs_{turn}", "summary": []}]
        if "reasoning.encrypted_content" in body.get("include", ()):
            output[0]["encrypted_content"] = _signed(f"rs_{turn}")
        if say.text:
            text = {"type": "output_text", "text": say.text, "annotations": []}
            output.append({"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": [text]})
        for index, (name, value) in enumerate(say.calls):
            ids = {"id": f"fc_{turn}_{index}", "call_id": f"own_{turn}_{index}"}
            arguments = value if isinstance(value, str) else json.dumps(value)
            output.append({"type": "function_call", "name": name, "arguments": arguments, **ids})
        usage = {
            "input_tokens": INPUT,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT,
            "output_tokens_details": {"reasoning_tokens": THOUGHT},
            "total_tokens": INPUT + OUTPUT,
        }
        about = {"id": f"resp_{turn}", "object": "response", "created_at": 1, "model": body["model"]}
        return about | {"status": "completed", "output": output, "usage": usage}


class AzureResponses(Responses):
    key_variable, key_header, base, route = "AZURE_OPENAI_API_KEY", "api-key", "", "/openai/v1/responses"


class Anthropic(Chat):
    key_variable, key_header = "ANTHROPIC_API_KEY", "x-api-key"
    model, route = "claude-opus-5-5", "/v1/messages"

    def refusals(self, body):
        yield from _anthropic_refusals(body)
        yield from _sampling_refusals(body, "temperature")
        for block in (block for message in body["messages"] for block in message["content"]):
            if block["type"] == "thinking" and block["signature"] != _signed(body.get("tools")):
                yield STALE

    def reply(self, say, body):
        cache = {"cache_read_input_tokens": CACHED, "cache_creation_input_tokens": 60}
        thought = {"output_tokens_details": {"thinking_tokens": THOUGHT}}
        reply = anthropic_reply(say.text, say.calls, tokens=(INPUT - CACHED - 60, OUTPUT), **cache, **thought)
        thinking = {
            "type": "thinking",
            "thinking": "ANSWER: a thought",
            "signature": _signed(body.get("tools")),
        }
        return reply | {"id": "msg_1", "model": body["model"], "content": [thinking, *reply["content"]]}


class Google(Chat):
    key_variable, key_header = "GEMINI_API_KEY", "x-goog-api-key"
    model, route = "gemini-3.8-flash", "/v1beta/models/[^/]+:generateContent"

    def refusals(self, body):
        waiting = 0
        for turn in body["contents"]:
            if sum("functionResponse" in part for part in turn["parts"]) != waiting:
                yield "The number of function response parts must equal the number of function call parts."
            calls = [part for part in turn["parts"] if "functionCall" in part]
            waiting = len(calls)
            for part in calls[:1]:
                is_own = part["functionCall"].get("id", "").startswith("own")
                wanted = b"signed" if is_own else b"skip_thought_signature_validator"
                if urlsafe_b64decode(part.get("thoughtSignature", "")) != wanted:
                    yield "Function call is missing a thought_signature in functionCall parts."

    def reply(self, say, body):
        parts = [
            {"functionCall": {"id": f"own{next(self.numbers)}", "name": name, "args": value}}
            for name, value in say.calls
        ]
        for part in parts[:1]:
            part["thoughtSignature"] = b64encode(b"signed").decode()
        content = {"role": "model", "parts": [{"text": say.text}, *parts] if say.text else parts}
        usage = {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - THOUGHT,
            "thoughtsTokenCount": THOUGHT,
            "totalTokenCount": INPUT + OUTPUT,
        }
        return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


class Bedrock(Chat):
    key_variable, model, route = (
        "AWS_BEARER_TOKEN_BEDROCK",
        "us.anthropic.claude-opus-5-5",
        "/model/[^/]+/converse",
    )

    def _signature(self, body):
        """A cache mark among the tools is no tool."""
        return _signed([tool for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool])

    def refusals(self, body):
        waiting, role = [], "assistant"
        for message in body["messages"]:
            blocks = message["content"]
            if message["role"] == role:
                yield "A conversation must start with a user message, and its roles must alternate."
            if [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block] != waiting:
                yield "Expected toolResult blocks for the toolUse blocks of the turn before."
            if any(not block.get("text", "x").strip() for block in blocks):
                yield "The text field in the ContentBlock object is blank."
            waiting, role = (
                [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block],
                message["role"],
            )
            if waiting and "toolConfig" not in body:
                yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."
            for thought in (block["reasoningContent"] for block in blocks if "reasoningContent" in block):
                if thought["reasoningText"]["signature"] != self._signature(body):
                    yield STALE

    def reply(self, say, body):
        thought = {"text": "ANSWER: a thought", "signature": self._signature(body)}
        blocks = [
            {"reasoningContent": {"reasoningText": thought}},
            *([{"text": say.text}] if say.text else []),
        ]
        for name, value in say.calls:
            blocks.append(
                {"toolUse": {"toolUseId": f"own{next(self.numbers)}", "name": name, "input": value}}
            )
        usage = {"inputTokens": INPUT - CACHED, "cacheReadInputTokens": CACHED, "outputTokens": OUTPUT}
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": "tool_use" if say.calls else "end_turn",
            "usage": usage | {"totalTokens": INPUT + OUTPUT},
        }


DIALECTS = {
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "google": Google,
    "azure": Azure,
    "azure-responses": AzureResponses,
    "bedrock": Bedrock,
    "openrouter": OpenRouter,
    "deepseek": DeepSeek,
    "mistral": Mistral,
    "groq": Chat,
}


class VendorServer(ScriptedServer):
    """Its script may also answer with a `Say`, which `edit` may change once it is in the vendor's form."""

    def __init__(self, vendor, script, edit=lambda reply: reply):
        super().__init__(script)
        self.dialect, self._edit = DIALECTS[vendor](), edit
        self.spec, self.address = f"{vendor}/{self.dialect.model}", self.url + self.dialect.base
        self.refused = []

    def answer(self, request):
        if not re.search(f"{self.dialect.route}$", request.path.partition("?")[0]):
            return error(404, f"no route {request.path}")
        self.requests.append(request)
        if broken := next(self.dialect.refusals(request.body), None):
            self.refused.append(broken)
            return Http(400, {"error": {"message": broken}, "message": broken})
        if (answer := self._script(request.body)) is NEVER_ANSWER:
            self._closing.wait()
            return HANG_UP
        return self._edit(self.dialect.reply(answer, request.body)) if isinstance(answer, Say) else answer
