"""The `local/` provider."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from codemode_harness.errors import UsageError
from codemode_harness.install import require
from codemode_harness.models.chat_format import chat_request, read_reply
from codemode_harness.models.failures import Response, Server
from codemode_harness.models.fallbacks import LastTry, OutputLimit, ToolSchemas, randomness, with_stop_texts
from codemode_harness.models.local import smollm
from codemode_harness.models.local.engine import Engine, gguf_path, start_engine
from codemode_harness.models.local.weights import Checkpoint, locate
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Reply, Request
from codemode_harness.models.transport import Endpoint, Transport, open_transport
from codemode_harness.records import ToolDefinition
from codemode_tasks.redaction import shown_options

WINDOW = 8192
_MOST_SLOTS = 4
"""The most requests in a batch. Each holds a window of its own: 1.2 GB for the default model."""
_MAX_OUTPUT_TOKENS = 512
_MAX_OUTPUT_TOKENS_THINKING = 4096
_SMOLLM_OUTPUT_TOKENS = 192
"""The output limit that fits a five-step plan. A longer reply from this model is nearly always a loop."""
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
    require("local")
    is_smollm, is_ours = _is_smollm(name), isinstance(locate(name), Checkpoint)
    path, slots = await gguf_path(name), min(options.jobs, _MOST_SLOTS)
    async with (
        start_engine(path, options.context_window or WINDOW, slots, is_ours) as engine,
        open_transport(
            Endpoint(urlsplit(engine.url), engine.key), _SERVER, options.request_seconds
        ) as transport,
    ):
        window = (await transport.request("/props")).body["default_generation_settings"]["n_ctx"]
        info = ModelInfo(
            name=f"local/{name}",
            server=f"xllamacpp {version('xllamacpp')}, {path.name}",
            context_window=window,
            # llama.cpp constrains calls with a grammar for some chat templates, and doesn't say which.
            schemas_enforced=False if is_smollm else None,
        )
        yield LlamaCpp(info, options, engine, transport, is_smollm=is_smollm)


def _is_smollm(name: str) -> bool:
    return isinstance(weights := locate(name), Checkpoint) and weights.is_smollm


def _settings(options: ModelOptions, *, native_tools: bool) -> dict[str, Any]:
    limit = options.max_output_tokens or (_MAX_OUTPUT_TOKENS if native_tools else _SMOLLM_OUTPUT_TOKENS)
    settings = randomness(options) | {"max_tokens": limit}
    if native_tools:
        settings["parallel_tool_calls"] = True
    if options.thinking is not None:
        settings["chat_template_kwargs"] = {"enable_thinking": options.thinking}
    return settings | options.provider_options


class LlamaCpp:
    """A GGUF file on the engine. llama.cpp writes its tools and parses its calls, unless it is SmolLM2."""

    def __init__(
        self, info: ModelInfo, options: ModelOptions, engine: Engine, transport: Transport, *, is_smollm: bool
    ) -> None:
        self._engine, self._transport, self._is_smollm = engine, transport, is_smollm
        self._settings = _settings(options, native_tools=not is_smollm)
        self._info = info.model_copy(update={"sampling": shown_options(self._settings)})
        self._schemas = ToolSchemas(is_strict=False)
        is_set = is_smollm or options.max_output_tokens or "max_tokens" in options.provider_options
        self._limit = OutputLimit(
            self._settings["max_tokens"], None if is_set else _MAX_OUTPUT_TOKENS_THINKING
        )
        # Waiting here for a slot keeps the wait out of the request's time limit.
        self._turn = asyncio.Semaphore(engine.slots)

    @property
    def info(self) -> ModelInfo:
        return self._schemas.shown_in(self._limit.shown_in(self._info))

    def sampled_with(self, options: ModelOptions) -> "LlamaCpp":
        """The same loaded model, with the sampling and the output limit of other options."""
        other = LlamaCpp(self._info, options, self._engine, self._transport, is_smollm=self._is_smollm)
        other._turn = self._turn
        return other

    async def complete(self, request: Request) -> Reply:
        last = LastTry()
        for tools in self._schemas.tries(request.tools, last):
            for limit in self._limit.tries(last):
                with last.keeping_errors():
                    last.outcome = await self._ask(self._as_sent(request, tools), limit)
        return smollm.with_calls_read(last.reply(), request) if self._is_smollm else last.reply()

    async def _ask(self, request: Request, limit: int) -> Reply:
        settings = with_stop_texts(self._settings, "stop", request.stop) | {"max_tokens": limit}
        body = chat_request(request.messages, request.tools, settings)
        async with self._turn:
            response = await self._post("/v1/chat/completions", body)
        if not response.ok:
            return _SERVER.judge(response)
        return read_reply(response.body, request.messages, tools_offered=bool(request.tools), limit=limit)

    async def render(self, request: Request) -> str | None:
        sent = self._as_sent(request, self._schemas.offered(request.tools))
        body = chat_request(sent.messages, sent.tools, self._settings)
        return (await self._post("/apply-template", body)).body.get("prompt")

    async def count_tokens(self, request: Request) -> int | None:
        prompt = {"content": await self.render(request), "add_special": True}
        return len((await self._post("/tokenize", prompt)).body.get("tokens", ())) or None

    def _as_sent(self, request: Request, tools: Sequence[ToolDefinition]) -> Request:
        if self._is_smollm:
            return replace(request, messages=smollm.plain_turns(request.messages, tools), tools=())
        return replace(request, tools=tools)

    async def _post(self, path: str, body: dict[str, Any]) -> Response:
        try:
            return await self._transport.request(path, body)
        except Outage:
            await self._engine.raise_if_stopped()
            raise
