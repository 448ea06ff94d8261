"""The `anthropic/` provider."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anthropic

from codemode_harness.errors import UsageError
from codemode_harness.models import hosted
from codemode_harness.models.anthropic.wire import conversation, read_reply
from codemode_harness.models.endpoint import Endpoint, hosted_endpoint
from codemode_harness.models.failures import CONNECT_SECONDS, Response, Server
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Reply
from codemode_harness.models.sampling import NO_TEMPERATURE, Fallback, RequestSettings
from codemode_harness.models.stop_texts import StopTexts
from codemode_harness.models.strict import closed_parameters
from codemode_harness.records import Message, ToolDefinition
from codemode_tasks.loopback import direct_mounts

_HOST = "api.anthropic.com"
_LEAST_THINKING_BUDGET = 1024


def check(name: str, options: ModelOptions) -> None:
    if _endpoint(options).parts.path.rstrip("/").endswith(("/v1", "/v1/messages")):
        raise UsageError(f"anthropic/ takes the base URL without /v1, like https://{_HOST}.")
    hosted.refuse_context_window("anthropic", options)
    if options.thinking and hosted.output_limit(options) <= _LEAST_THINKING_BUDGET:
        raise UsageError(
            f"Thinking needs more room. Give --max-output-tokens above {_LEAST_THINKING_BUDGET}."
        )


def _endpoint(options: ModelOptions) -> Endpoint:
    official = f"https://{_HOST}"
    return hosted_endpoint(options.base_url, prefix="ANTHROPIC", official=official, example=official)


@asynccontextmanager
async def connect(name: str, options: ModelOptions) -> AsyncIterator[Model]:
    address = _endpoint(options)
    async with anthropic.AsyncAnthropic(
        # The SDK insists on a key, even for a server that wants none.
        api_key=address.key or "no-key",
        base_url=address.base_url,
        default_query=address.query,
        # Its own retries would hide requests and time.
        max_retries=0,
        http_client=anthropic.DefaultAsyncHttpxClient(mounts=direct_mounts(address.origin)),
        timeout=anthropic.Timeout(None, connect=CONNECT_SECONDS),
    ) as client:
        yield Anthropic(name, options, address, client)


def _settings(options: ModelOptions) -> RequestSettings:
    limit = hosted.output_limit(options)
    ours: dict[str, Any] = {"max_tokens": limit}
    if options.temperature is not None:
        ours["temperature"] = options.temperature
    if options.thinking is not None:
        ours["thinking"] = {"type": "adaptive" if options.thinking else "disabled"}
    # Older models think only to a budget.
    budget = {"type": "enabled", "budget_tokens": max(_LEAST_THINKING_BUDGET, limit // 2)}
    to_a_budget = Fallback("(?is)^(?!.*temperature).*adaptive", drop=("thinking",), add={"thinking": budget})
    fallbacks = [to_a_budget, NO_TEMPERATURE] if options.thinking else [NO_TEMPERATURE]
    return RequestSettings(ours, options.provider_options, fallbacks)


class Anthropic:
    def __init__(
        self, name: str, options: ModelOptions, address: Endpoint, client: anthropic.AsyncAnthropic
    ) -> None:
        self._name = name
        self._options = options
        self._address = address
        self._client = client
        self._settings = _settings(options)
        self._stop_texts = StopTexts("stop_sequences")
        self._server = Server(
            address.origin,
            if_down="Check the connection, and --base-url if you gave one.",
            if_unauthorized="Run `export ANTHROPIC_API_KEY=...` with a key that may use this model.",
            if_not_found="Check the model's name, and --base-url if you gave one.",
            redactor=address.redactor,
        )

    @property
    def info(self) -> ModelInfo:
        spec, official = f"anthropic/{self._name}", self._address.parts.hostname == _HOST
        strict = self._options.strict_tools
        return hosted.describe(spec, self._address, self._settings, official=official, strict=strict)

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolDefinition], stop: Sequence[str] = ()
    ) -> Reply:
        async def post(settings: dict[str, Any]) -> Response:
            body = conversation(messages) | settings
            if tools:
                body["tools"] = [self._entry(tool) for tool in tools]
            else:
                body.pop("tool_choice", None)
            request = self._client.messages.with_raw_response.create(
                model=self._name,
                messages=body.pop("messages"),
                max_tokens=body.pop("max_tokens"),
                extra_body=body,
            )
            return await self._receive(request)

        response = await self._settings.send(self._stop_texts.around(post, stop))
        if not response.ok:
            return self._server.judge(response)
        return read_reply(response.body, messages, tools_offered=bool(tools))

    async def render(self, messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> str | None:
        return None

    async def _receive(self, request: Awaitable[Any]) -> Response:
        """The raw response, since compatible servers stray from the SDK's types."""
        try:
            async with asyncio.timeout(self._options.request_seconds):
                response = (await request).http_response
                await response.aread()
        except anthropic.APIStatusError as error:
            response = error.response
        except anthropic.APIConnectionError as error:
            raise self._server.unreachable(error) from None
        except TimeoutError:
            raise self._server.too_slow(self._options.request_seconds) from None
        return self._server.response(response.status_code, response.text, response.headers)

    def _entry(self, tool: ToolDefinition) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": tool.name, "description": tool.description}
        if self._options.strict_tools:
            return entry | {
                "strict": True,
                "input_schema": anthropic.transform_schema(closed_parameters(tool)),
            }
        return entry | {"input_schema": tool.parameters}
