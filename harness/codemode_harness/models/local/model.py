"""The `local/` provider."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from codemode_harness.errors import UsageError
from codemode_harness.models.chat_format import chat_request, read_reply
from codemode_harness.models.failures import Response, Server
from codemode_harness.models.fallbacks import Room, randomness, with_stop_texts
from codemode_harness.models.local import smollm
from codemode_harness.models.local.engine import Engine, gguf_path, start_engine
from codemode_harness.models.local.weights import Checkpoint, locate
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Reply, Request
from codemode_harness.models.replies import Stop, make_reply, with_fault
from codemode_harness.models.transport import Endpoint, Transport, open_transport
from codemode_tasks.redaction import shown_options

WINDOW = 8192
MOST_SLOTS = 4
"""Each holds a window of its own: 1.6 GB for the default model."""
MAX_OUTPUT_TOKENS = 512
MAX_OUTPUT_TOKENS_THINKING = 4096
SMOLLM_OUTPUT_TOKENS = 192
"""Room for a five-step plan. A longer reply from this model is nearly always a loop."""
_RESTART = "Run the command again."
_SERVER = Server("the embedded engine", if_down=_RESTART, if_unauthorized=_RESTART, if_not_found=_RESTART)


def check(name: str, options: ModelOptions) -> None:
    weights = locate(name)
    if options.base_url:
        raise UsageError("local/ runs the model itself. Drop --base-url, or use -m openai/NAME with it.")
    if options.strict_tools:
        raise UsageError("local/ has no switch for strict tools. Drop --strict-tools.")
    if isinstance(weights, Checkpoint) and options.thinking:
        raise UsageError(f"local/{name} has no thinking mode here. Drop --thinking, or use another model.")
    if _is_smollm(name) and (options.context_window or WINDOW) > WINDOW:
        raise UsageError(f"SmolLM2 was trained on {WINDOW} tokens. Give a --context-window up to that.")


@asynccontextmanager
async def connect(name: str, options: ModelOptions) -> AsyncIterator[Model]:
    is_smollm = _is_smollm(name)
    path, slots = await gguf_path(name), min(options.jobs, MOST_SLOTS)
    async with (
        start_engine(path, options.context_window or WINDOW, slots) as engine,
        open_transport(
            Endpoint(urlsplit(engine.url), engine.key), _SERVER, options.request_seconds
        ) as transport,
    ):
        properties = (await transport.request("/props")).body
        window = properties["default_generation_settings"]["n_ctx"]
        settings = _settings(options, native_tools=not is_smollm)
        info = ModelInfo(
            name=f"local/{name}",
            server=f"xllamacpp {version('xllamacpp')}, {path.name}",
            context_window=window,
            sampling=shown_options(settings),
            # llama.cpp constrains calls with a grammar for some chat templates, and doesn't say which.
            schemas_enforced=False if is_smollm else None,
        )
        is_set = is_smollm or options.max_output_tokens or "max_tokens" in options.provider_options
        room = Room(settings["max_tokens"], None if is_set else MAX_OUTPUT_TOKENS_THINKING)
        model = LlamaCpp(info, settings, room, engine, transport, slots)
        yield SmolLM(model) if is_smollm else model


def _is_smollm(name: str) -> bool:
    return isinstance(weights := locate(name), Checkpoint) and weights.is_smollm


def _settings(options: ModelOptions, *, native_tools: bool) -> dict[str, Any]:
    limit = options.max_output_tokens or (MAX_OUTPUT_TOKENS if native_tools else SMOLLM_OUTPUT_TOKENS)
    settings = randomness(options) | {"max_tokens": limit}
    if native_tools:
        settings["parallel_tool_calls"] = True
    if options.thinking is not None:
        settings["chat_template_kwargs"] = {"enable_thinking": options.thinking}
    return settings | options.provider_options


class LlamaCpp:
    """A GGUF file with its own chat template, and llama.cpp's parsing of its calls."""

    def __init__(
        self,
        info: ModelInfo,
        settings: dict[str, Any],
        room: Room,
        engine: Engine,
        transport: Transport,
        slots: int,
    ) -> None:
        self._info = info
        self._settings = settings
        self._room = room
        self._engine = engine
        self._transport = transport
        # Waiting here for a slot keeps the wait out of the request's time limit.
        self._turn = asyncio.Semaphore(slots)

    @property
    def info(self) -> ModelInfo:
        return self._room.shown_in(self._info)

    async def complete(self, request: Request) -> Reply:
        messages, tools = request.messages, request.tools
        body = chat_request(messages, tools, with_stop_texts(self._settings, "stop", request.stop))

        async def send(limit: int) -> Reply:
            async with self._turn:
                response = await self._post("/v1/chat/completions", body | {"max_tokens": limit})
            if not response.ok:
                return _SERVER.judge(response)
            return read_reply(response.body, messages, tools_offered=bool(tools), limit=limit)

        return await self._room.ask(send)

    async def render(self, request: Request) -> str | None:
        body = chat_request(request.messages, request.tools, self._settings)
        return (await self._post("/apply-template", body)).body.get("prompt")

    async def _post(self, path: str, request: dict[str, Any]) -> Response:
        try:
            return await self._transport.request(path, request)
        except Outage:
            await self._engine.raise_if_stopped()
            raise


class SmolLM:
    """Tools as plain text in SmolLM2's trained format, so that no grammar constrains its decoding."""

    def __init__(self, engine: Model) -> None:
        self.info = engine.info
        self._engine = engine

    async def complete(self, request: Request) -> Reply:
        messages, tools = request.messages, request.tools
        reply = await self._engine.complete(Request(smollm.plain_turns(messages, tools), stop=request.stop))
        if reply.fault or not tools:
            return reply
        try:
            text, calls = smollm.read_calls(reply.message.content)
        except ValueError as error:
            return with_fault(reply, "bad_reply", str(error))
        ended: Stop = "output_limit" if reply.truncated else "end"
        return make_reply(messages, text=text, calls=calls, usage=reply.usage, tools_offered=True, stop=ended)

    async def render(self, request: Request) -> str | None:
        return await self._engine.render(Request(smollm.plain_turns(request.messages, request.tools)))
