"""The one adapter from our `Model` to pydantic-ai's."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

import pydantic_ai
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from codemode_harness.errors import UsageError
from codemode_harness.models import hosted, tool_limits
from codemode_harness.models.chat_format import ONLY_WITH_TOOLS
from codemode_harness.models.failures import Response, Server, rejected_reply
from codemode_harness.models.fallbacks import StopTexts
from codemode_harness.models.hosted import history
from codemode_harness.models.hosted.account import Account, output_limit
from codemode_harness.models.hosted.caching import Caching
from codemode_harness.models.hosted.reading import read_reply
from codemode_harness.models.hosted.sdks import library_model
from codemode_harness.models.hosted.sent_schemas import NeededChanges
from codemode_harness.models.hosted.settings import plan
from codemode_harness.models.hosted.vendors import Vendor
from codemode_harness.models.hosted.wire import Exchange, Wire, exchange, warnings_kept
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Refusal, Reply, Request
from codemode_harness.models.replies import failed
from codemode_harness.models.transport import open_transport
from codemode_harness.records import Message, ToolDefinition
from codemode_tasks.tool import Schema

_STALE_THINKING = (
    "The model refuses thinking that it signed under another tool list, so whenever the list changed, "
    "as it does in `search`, its earlier thinking was left out."
)


@asynccontextmanager
async def connect(vendor: Vendor, name: str, options: ModelOptions) -> AsyncIterator[Model]:
    address = vendor.endpoint(options.base_url)
    server = Server(
        address.origin,
        if_down="Check the connection, and --base-url if you gave one.",
        if_unauthorized=f"Run `export {vendor.key_variable}=...` with a key that may use this model.",
        if_not_found="Check the model's name, and --base-url if you gave one.",
        redactor=address.redactor,
    )
    async with open_transport(address, server, options.request_seconds) as transport:
        with warnings_kept():
            wire = Wire(vendor, transport)
            yield (_Azure if vendor.name == "azure" else Hosted)(name, options, wire)


@dataclass(frozen=True)
class _Attempt:
    asked: dict[str, Any]
    seen: Exchange
    response: Response
    outcome: ModelResponse | Exception


class Hosted:
    def __init__(self, name: str, options: ModelOptions, wire: Wire) -> None:
        self._name, self._options, self._wire = name, options, wire
        self._server, self._api = wire.transport.server, wire.vendor.api
        try:
            self._model = library_model(name, wire, options)
            profile = self._model.profile
        except UsageError:
            raise
        except Exception as error:
            said = self._server.quote(str(error))
            raise UsageError(f"{wire.vendor.name}/{name} can't be set up: {said}") from None
        self._plan = plan(self._model, self._api, options)
        self._stop_texts = StopTexts("stop_sequences")
        self._caching = Caching(self._model, self._api)
        has_own_stops = "stop_sequences" in self._plan.settings.sent
        self._account = Account(self._server.quote, options.strict_tools, has_own_stops)
        self._binds_thinking = bool(profile.get("anthropic_binds_thinking_blocks"))
        self._requires_all = self._api in ("responses", "chat")
        self._changes = NeededChanges(profile, is_strict=options.strict_tools)

    @property
    def info(self) -> ModelInfo:
        vendor, address, account = self._wire.vendor, self._wire.transport.address, self._account
        # A router or a compatible server may ignore `strict`, or constrain calls unasked.
        is_makers = vendor.owns(address) and vendor.name != "openrouter"
        doubts = [hosted.unknown_strictness(address)] if account.is_strict and not is_makers else []
        refused = (*self._plan.settings.notes, *self._caching.notes)
        info = ModelInfo(
            name=f"{vendor.name}/{self._name}",
            server=address.origin,
            sampling=account.sampling,
            schemas_enforced=account.is_strict if is_makers else None,
            notes=(*self._plan.notes, *refused, *account.notes.values(), *doubts),
        )
        return self._plan.room.shown_in(info)

    async def complete(self, request: Request) -> Reply:
        messages, tools, stop = request.messages, request.tools, request.stop
        return await self._plan.room.ask(lambda limit: self._complete(messages, tools, stop, limit))

    async def _complete(
        self, messages: Sequence[Message], tools: Sequence[ToolDefinition], stop: Sequence[str], limit: int
    ) -> Reply:
        closed = {
            tool.name: tool_limits.closed_parameters(tool) for tool in tools if self._options.strict_tools
        }
        offered = [self._as_offered(tool, closed.get(tool.name)) for tool in tools]
        attempts: list[_Attempt] = []

        async def post(settings: dict[str, Any]) -> Response:
            limited = settings | {"max_tokens": limit}
            attempts.append(await self._attempt_with_thinking(messages, offered, limited))
            return attempts[-1].response

        cached = self._caching.around(post, messages, tools)
        response = await self._plan.settings.send(self._stop_texts.around(cached, stop))
        last = attempts[-1]
        if isinstance(last.outcome, ModelContextWindowExceededError):
            return failed("context_overflow", self._server.quote(response.words))
        if not response.ok:
            reply = rejected_reply(response, messages) or self._server.judge(response)
        elif isinstance(last.outcome, Exception):
            raise Outage(f"The server's answer holds no finished reply: {self._server.quote(response.text)}")
        else:
            self._account.add(last.asked, offered if closed else tools, last.seen)
            sent_limit = output_limit(last.seen.sent)
            reply = read_reply(last.outcome, response.body, self._wire.vendor, messages, offered, sent_limit)
        return tool_limits.as_meant(reply, closed) if self._requires_all else reply

    async def render(self, request: Request) -> str | None:
        return None

    def _as_offered(self, tool: ToolDefinition, closed: Schema | None) -> ToolDefinition:
        if closed is not None:
            schema = tool_limits.all_required(closed) if self._requires_all else closed
        else:
            schema = self._changes.applied_to(tool.parameters)
        return ToolDefinition(name=tool.name, description=tool.description, parameters=schema)

    async def _attempt_with_thinking(
        self, messages: Sequence[Message], tools: Sequence[ToolDefinition], settings: dict[str, Any]
    ) -> _Attempt:
        """Earlier thinking goes back whole, unless the tool list has changed and the model refuses that."""
        is_stale = history.has_stale_thinking(messages, tools)
        if not (is_stale and self._binds_thinking):
            attempt = await self._attempt(messages, tools, settings, thinking_under=None)
            refusal = attempt.response
            if not (is_stale and refusal.status == 400 and re.search("(?i)thinking|signature", refusal.text)):
                return attempt
        attempt = await self._attempt(messages, tools, settings, thinking_under=history.tools_digest(tools))
        if attempt.response.ok:
            self._binds_thinking, self._account.notes["stale thinking"] = True, _STALE_THINKING
        return attempt

    async def _attempt(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolDefinition],
        settings: dict[str, Any],
        thinking_under: str | None,
    ) -> _Attempt:
        conversation = history.conversation(
            messages,
            flags_errors=self._api not in ("responses", "chat"),
            marks_prefix=self._caching.has_marks(settings),
            thinking_under=thinking_under,
        )
        definitions = [
            pydantic_ai.ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=self._options.strict_tools,
            )
            for tool in tools
        ]
        settings, in_body = (
            {name: value for name, value in given.items() if tools or name not in ONLY_WITH_TOOLS}
            for given in (settings, self._plan.in_body)
        )
        outcome: ModelResponse | Exception
        with exchange(in_body) as seen:
            try:
                outcome = await model_request(
                    self._model,
                    conversation,
                    model_settings=cast(ModelSettings, settings),
                    model_request_parameters=ModelRequestParameters(function_tools=definitions),
                    instrument=False,
                )
            except Exception as error:
                # Each SDK has errors of its own. What passed the wire says what happened.
                outcome = error
        if seen.outage:
            raise seen.outage
        if seen.response is None:
            raise Refusal(f"pydantic-ai can't make this request: {self._server.quote(str(outcome))}")
        return _Attempt(settings, seen, seen.response, outcome)


class _Azure:
    """A deployment's name needn't tell its model, and OpenAI's newer ones take tools only on Responses."""

    def __init__(self, name: str, options: ModelOptions, wire: Wire) -> None:
        self._model = Hosted(name, options, wire)
        self._responses = Hosted(name, options, replace(wire, vendor=replace(wire.vendor, api="responses")))

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    async def complete(self, request: Request) -> Reply:
        model = self._model
        try:
            return await model.complete(request)
        except Refusal as refusal:
            if model is self._responses or not re.search("(?i)/responses|responses API", refusal.said):
                raise
        self._model = self._responses
        return await self._model.complete(request)

    async def render(self, request: Request) -> str | None:
        return None
