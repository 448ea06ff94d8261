"""The `ollama/` provider. Its chat format is written here, since its client drops parts of schemas."""

import json
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from codemode_harness.errors import RunError, UsageError
from codemode_harness.models.chat_format import call_entry, other_fields, read_call, tool_entry
from codemode_harness.models.failures import Server
from codemode_harness.models.fallbacks import LastTry, OutputLimit, ToolSchemas, randomness, with_stop_texts
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Reply, Request
from codemode_harness.models.replies import (
    length_stop,
    make_reply,
    mapping,
    replayable,
    token_count,
    with_fault,
)
from codemode_harness.models.transport import Endpoint, Transport, endpoint, open_transport
from codemode_harness.records import Message, ToolDefinition, Usage
from codemode_harness.runtime.schema.portable import inline_refs, restrict, with_one_object
from codemode_tasks.tool import Schema

if TYPE_CHECKING:
    from ollama import ShowResponse

WINDOW = 16384
_MAX_OUTPUT_TOKENS = 2048
_MAX_OUTPUT_TOKENS_THINKING = 8192

_ADDRESS = "http://127.0.0.1:11434"
_KEY_VARIABLE = "OLLAMA_API_KEY"
_TESTED_VERSION = (0, 24)
_OMITS_CACHED_TOKENS = "0.30.0"
_BESIDE_OPTIONS = ("think", "keep_alive", "format")
# The server silently drops every other keyword.
_KEPT_AT_THE_ROOT = ("type", "description", "properties", "required", "$defs")
_KEPT_IN_A_PROPERTY = ("type", "description", "properties", "required", "enum", "anyOf", "items")


def check(name: str, options: ModelOptions) -> None:
    if _endpoint(options).parts.path.rstrip("/").endswith(("/v1", "/api")):
        raise UsageError(f"ollama/ takes the server's address without /v1 or /api, like {_ADDRESS}.")
    if options.strict_tools:
        raise UsageError("ollama can't hold tool calls to their schemas. Drop --strict-tools.")
    if not options.provider_options:
        return
    from ollama import Options  # Its client is slow to import, and `check` must run without it.

    # ollama ignores an option that it doesn't know, and the report would then claim it.
    known = sorted({*Options.model_fields, "min_p", *_BESIDE_OPTIONS})
    for option in options.provider_options:
        if option not in known:
            nearest = ", ".join(get_close_matches(option, known, cutoff=0))
            raise UsageError(f"ollama has no option {option!r}. The nearest are: {nearest}.")


def _endpoint(options: ModelOptions) -> Endpoint:
    address = options.base_url or os.environ.get("OLLAMA_HOST", "").strip() or _ADDRESS
    if "://" not in address:
        # As ollama itself reads HOST, :PORT and HOST:PORT.
        host, slash, path = address.partition("/")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        address = f"http://{host if re.search(r':[^]]*$', host) else f'{host}:11434'}{slash}{path}"
    source = "--base-url" if options.base_url else "OLLAMA_HOST"
    return endpoint(
        address, source=source, key_variable=options.key_variable or _KEY_VARIABLE, example=_ADDRESS
    )


@asynccontextmanager
async def connect(name: str, options: ModelOptions) -> AsyncIterator[Model]:
    address = _endpoint(options)
    server = Server(
        f"ollama at {address.origin}",
        if_down="Start it with `ollama serve`, or give its address with --base-url.",
        if_unauthorized=f"Set {options.key_variable or _KEY_VARIABLE}, or run `ollama signin`.",
        if_not_found=f"Run `ollama pull {name}`.",
        redactor=address.redactor,
    )
    async with open_transport(address, server, options.request_seconds) as transport:
        try:
            version = await _version(transport)
            card = await _card(name, transport)
        except Outage as outage:
            raise RunError(str(outage)) from None
        yield Ollama(name, version, card, options, transport)


async def _version(transport: Transport) -> str:
    response = await transport.request("/api/version")
    if response.ok and "version" in response.body:
        return transport.server.quote(str(response.body["version"]))
    if response.status in (200, 404):
        raise RunError(
            f"Something other than {transport.server.label} answers there. "
            "Check the address, or use -m openai/NAME for an OpenAI-compatible server."
        )
    raise transport.server.error(response)


async def _card(name: str, transport: Transport) -> "ShowResponse":
    """What the server says of the model."""
    from ollama import ShowResponse

    response = await transport.request("/api/show", {"model": name})
    if response.status != 200:
        raise transport.server.error(response)
    try:
        return ShowResponse.model_validate(response.body)
    except ValueError:
        raise RunError(
            f"The description of {name} from {transport.server.label} can't be read. Update ollama."
        ) from None


class Ollama:
    def __init__(
        self, name: str, version: str, card: "ShowResponse", options: ModelOptions, transport: Transport
    ) -> None:
        can_think = "thinking" in (card.capabilities or ())
        if options.thinking and not can_think:
            raise RunError(f"ollama's {name} has no thinking mode. Drop --thinking, or use another model.")
        limit = _MAX_OUTPUT_TOKENS_THINKING if options.thinking else _MAX_OUTPUT_TOKENS
        settings: dict[str, Any] = randomness(options) | {
            "num_ctx": options.context_window or WINDOW,
            "num_predict": options.max_output_tokens or limit,
            # ollama's own 1.1 penalizes the repetition that JSON and code are made of.
            "repeat_penalty": 1.0,
            "think": bool(options.thinking),
            **options.provider_options,
        }
        notes = _notes_on(version)
        facts = card.modelinfo or {}
        trained = facts.get(f"{facts.get('general.architecture')}.context_length")
        if trained and trained < settings["num_ctx"]:
            # ollama would lower it without a word.
            settings["num_ctx"] = trained
            if options.context_window or "num_ctx" in options.provider_options:
                notes.append(
                    f"The context window was lowered to {trained} tokens, which {name} was trained on."
                )

        self._info = ModelInfo(
            name=f"ollama/{name}",
            server=f"ollama {version}",
            context_window=settings["num_ctx"],
            sampling=settings,
            schemas_enforced=False,
            notes=tuple(notes),
        )
        self._fixed: dict[str, Any] = {
            key: value for key, value in settings.items() if key in _BESIDE_OPTIONS
        } | {
            "model": name,
            "options": {key: value for key, value in settings.items() if key not in _BESIDE_OPTIONS},
        }
        self._own_stops = _stop_texts(card)
        self._counts_cached = version != _OMITS_CACHED_TOKENS
        self._transport = transport
        self._schemas = ToolSchemas(is_strict=False)
        # Some models, such as gpt-oss, think whatever `think` says.
        is_set = options.max_output_tokens or "num_predict" in options.provider_options
        self._limit = OutputLimit(settings["num_predict"], None if is_set else _MAX_OUTPUT_TOKENS_THINKING)

    @property
    def info(self) -> ModelInfo:
        return self._schemas.shown_in(self._limit.shown_in(self._info))

    async def complete(self, request: Request) -> Reply:
        last = LastTry()
        for tools in self._schemas.tries(request.tools, last):
            for limit in self._limit.tries(last):
                with last.keeping_errors():
                    last.outcome = await self._ask(replace(request, tools=tools), limit)
        return last.reply()

    async def _ask(self, request: Request, limit: int) -> Reply:
        options = self._fixed["options"] | {"num_predict": limit}
        if request.stop:
            # A request's stop texts replace the model's own, without which it may never end a turn.
            options = with_stop_texts({"stop": self._own_stops} | options, "stop", request.stop)
        body = chat_request(request.messages, request.tools) | self._fixed | {"options": options}
        response = await self._transport.request("/api/chat", body)
        if not response.ok:
            return self._transport.server.judge(response)
        return _read_reply(response.body, request, limit, counts_cached=self._counts_cached)

    async def render(self, request: Request) -> str | None:
        body = chat_request(request.messages, self._schemas.offered(request.tools)) | self._fixed
        # A server that has lost this debug field writes a reply instead, so keep that short.
        body |= {"_debug_render_only": True, "options": self._fixed["options"] | {"num_predict": 1}}
        response = await self._transport.request("/api/chat", body)
        return mapping(response.body.get("_debug_info")).get("rendered_template")


def _stop_texts(card: "ShowResponse") -> list[str]:
    quoted = re.findall(r'(?m)^stop +("(?:[^"\\\n]|\\["\\nrt]|\\u[0-9a-f]{4})*")$', card.parameters or "")
    return [json.loads(text, strict=False) for text in quoted]


def _notes_on(version: str) -> list[str]:
    if version == _OMITS_CACHED_TOKENS:
        return [f"ollama {version} leaves cached tokens out of its count, so input tokens are unknown."]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _TESTED_VERSION:
        return [
            f"ollama {version} is older than 0.24, and may cut a long prompt without saying so. Update it."
        ]
    return []


def chat_request(messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> dict[str, Any]:
    entries = []
    names: dict[str | None, str] = {}
    for message in replayable(messages):
        entry: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.calls:
            names = {call.id: call.name for call in message.calls}
            entry["tool_calls"] = [call_entry(call, json.loads(call.arguments)) for call in message.calls]
        if message.role == "tool":
            entry |= {"tool_call_id": message.call_id, "tool_name": names.get(message.call_id, "")}
        if message.reasoning:
            entry["thinking"] = message.reasoning
        entries.append(entry | (message.extras or {}))
    request = {"messages": entries, "stream": False, "truncate": False, "shift": False}
    return request | ({"tools": [tool_entry(_as_kept(tool)) for tool in tools]} if tools else {})


def _as_kept(given: ToolDefinition) -> ToolDefinition:
    """The tool in the keywords that the server keeps, with the rest told in its descriptions."""
    tool = with_one_object(given)
    root = _kept(inline_refs(tool.parameters), _KEPT_AT_THE_ROOT)
    root.setdefault("properties", {})
    description = " ".join(filter(None, (tool.description, root.pop("description", ""))))
    return ToolDefinition(name=tool.name, description=description, parameters=root)


def _kept(schema: Schema | bool, keywords: Sequence[str] = _KEPT_IN_A_PROPERTY) -> Schema:
    if isinstance(schema, bool):
        return {} if schema else {"description": "Not allowed."}
    node = restrict(schema, keywords)
    if "properties" in node:
        node["properties"] = {name: _kept(child) for name, child in node["properties"].items()}
    if "anyOf" in node:
        node["anyOf"] = [_kept(child) for child in node["anyOf"]]
    return node


def _read_reply(body: dict[str, Any], request: Request, limit: int, *, counts_cached: bool) -> Reply:
    usage = Usage(
        input_tokens=(token_count(body.get("prompt_eval_count")) or None) if counts_cached else None,
        cached_tokens=token_count(body.get("prompt_eval_cached_count")),
        output_tokens=token_count(body.get("eval_count")),
    )
    message = body.get("message")
    if not isinstance(message, dict):
        raise Outage("ollama's answer holds no reply.")
    reply = make_reply(
        request.messages,
        text=str(message.get("content") or ""),
        calls=[read_call(mapping(entry)) for entry in message.get("tool_calls") or ()],
        usage=usage,
        tools_offered=bool(request.tools),
        stop=length_stop(usage, limit) if body.get("done_reason") == "length" else "end",
        reasoning=message.get("thinking") or None,
        extras=other_fields(message, ("role", "content", "tool_calls", "thinking")) or None,
    )
    if body.get("done") is False:
        return with_fault(reply, "bad_reply", "ollama broke off the reply, as it does in a repeat loop")
    return reply
