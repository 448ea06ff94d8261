"""The one adapter from our `Model` to pydantic-ai's."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

import pydantic_ai
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from codemode_harness.errors import DeadEnd, UsageError
from codemode_harness.models import tool_limits
from codemode_harness.models.chat_format import ONLY_WITH_TOOLS
from codemode_harness.models.failures import Response, Server, rejected_reply
from codemode_harness.models.fallbacks import LastTry, StopTexts, ToolSchemas
from codemode_harness.models.hosted import searching, writing
from codemode_harness.models.hosted.programmatic import CodeRequest, Programmatic
from codemode_harness.models.hosted.reading import read_reply
from codemode_harness.models.hosted.sdks import library_model
from codemode_harness.models.hosted.sent import SentRequests, sent_limit
from codemode_harness.models.hosted.settings import Caching, set_up
from codemode_harness.models.hosted.vendors import MAX_OUTPUT_TOKENS_THINKING, Vendor, unknown_strictness
from codemode_harness.models.hosted.wire import Exchange, Wire, exchange, warnings_kept
from codemode_harness.models.passthrough.passage import Passage, PassedRequest, Precedent
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Refusal, Reply, Request
from codemode_harness.models.replies import failed
from codemode_harness.models.transport import open_transport
from codemode_harness.records import ToolDefinition
from codemode_tasks.tool import Schema

_STALE_THINKING = (
    "The model refuses thinking that it signed under another tool list, so whenever the list changed, "
    "as it does in `search`, its earlier thinking was left out."
)
_NOT_STRICT = "Anthropic refuses strict tools that code may call, so they weren't strict for its code."
_NOT_CHAT = (
    "At this address openai/ is usually Chat Completions. That lacks the vendor's own code and search, "
    "so every arm of this model used Responses."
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
            yield Hosted(name, options, Wire(vendor, transport, has_own_key=bool(options.key_variable)))


class Hosted:
    """A model at a hosted vendor."""

    def __init__(self, name: str, options: ModelOptions, wire: Wire) -> None:
        self._options = options
        self._schemas = ToolSchemas(is_strict=options.strict_tools)
        self._client = self._if_refused = _Client(name, options, wire)
        # A deployment's name needn't tell its model, and OpenAI's newer ones take tools only on Responses.
        if wire.vendor.name == "azure":
            self._if_refused = _Client(
                name, options, replace(wire, vendor=replace(wire.vendor, api="responses"))
            )

    @property
    def info(self) -> ModelInfo:
        return self._schemas.shown_in(self._client.info)

    @property
    def passage(self) -> Passage:
        return self._client.passage

    async def complete(self, request: Request) -> Reply:
        if isinstance(request, PassedRequest):
            return await self.passage.complete(request)
        last = LastTry()
        for tools in self._schemas.tries(request.tools, last):
            for client in self._client_tries(last):
                for limit in client.setup.limit.tries(last):
                    with last.keeping_errors():
                        last.outcome = await client.ask(replace(request, tools=tools), limit, last)
        return last.reply()

    def _client_tries(self, last: LastTry) -> Iterator["_Client"]:
        """The client in use and then, for good, that of Responses if an Azure deployment asks for it."""
        yield (client := self._client)
        said = last.outcome.said if isinstance(last.outcome, Refusal) else ""
        if client is not self._if_refused and re.search("(?i)/responses|responses API", said):
            if problem := self._if_refused.vendor.foreign_option(self._options):
                raise DeadEnd(f"{said}\n{problem}")
            self._client = self._if_refused
            yield self._client

    async def render(self, request: Request) -> str | None:
        return None


@dataclass(frozen=True)
class _Attempt:
    """One try: what the library was given, what passed the wire, and what it made of that."""

    asked: dict[str, Any]
    history: list[ModelMessage]
    seen: Exchange
    response: Response
    outcome: ModelResponse | Exception


class _Client:
    """Sends a model's requests in one API, through pydantic-ai."""

    def __init__(self, name: str, options: ModelOptions, wire: Wire) -> None:
        self._name, self._options, self._address = name, options, wire.transport.address
        self._server, self.vendor = wire.transport.server, wire.vendor
        try:
            self._model = library_model(name, wire, options)
            profile = self._model.profile
        except UsageError:
            raise
        except Exception as error:
            said = self._server.quote(str(error))
            raise UsageError(f"{wire.vendor.name}/{name} can't be set up: {said}") from None
        if self.vendor.has_features:
            searching.allow_search(profile, self.vendor.api)
        self.setup = set_up(self._model, self.vendor.api, options)
        self.passage = Passage(self.vendor.api, wire.transport, options, MAX_OUTPUT_TOKENS_THINKING)
        self._stop_texts = StopTexts("stop_sequences")
        self._caching = Caching(self._model, self.vendor.api)
        self._programmatic = Programmatic(self.vendor.api)
        has_own_stops = "stop_sequences" in self.setup.settings.sent
        self._sent = SentRequests(self._server.quote, options.strict_tools, has_own_stops)
        self._binds_thinking = bool(profile.get("anthropic_binds_thinking_blocks"))
        self._requires_all = self.vendor.api in ("responses", "chat")
        self._changes = writing.NeededChanges(profile, is_strict=options.strict_tools)

    @property
    def info(self) -> ModelInfo:
        vendor, address, sent = self.vendor, self._address, self._sent
        # A router or a compatible server may ignore `strict`, or constrain calls unasked.
        is_makers = vendor.owns(address) and vendor.name != "openrouter"
        doubts = [unknown_strictness(address)] if sent.is_strict and not is_makers else []
        doubts += [_NOT_CHAT] * (vendor.name == "openai" and not vendor.owns(address))
        refused = (*self.setup.settings.notes, *self._caching.notes, *self._programmatic.notes)
        info = ModelInfo(
            name=f"{vendor.name}/{self._name}",
            server=address.origin,
            sampling=sent.sampling,
            schemas_enforced=sent.is_strict if is_makers else None,
            notes=(*self.setup.notes, *refused, *sent.notes.values(), *self.passage.notes, *doubts),
        )
        return self.setup.limit.shown_in(info)

    async def ask(self, request: Request, limit: int, last: LastTry) -> Reply:
        """Post the request until the server takes it or nothing is left to change, and read the answer."""
        is_strict = self._is_strict(request)
        closed = tool_limits.closed_schemas(request.tools) if is_strict else {}
        offered = replace(
            request, tools=[self._as_offered(one, closed.get(one.name)) for one in request.tools]
        )
        for settings in self.setup.settings.tries(last):
            for with_stops in self._stop_texts.tries(settings, request.stop, last):
                for cached in self._caching.tries(with_stops, request, last):
                    limited = cached | {"max_tokens": limit}
                    for thinking_under in self._thinking_tries(offered, last):
                        for code in self._programmatic.tries(offered, last):
                            attempt = await self._post(offered, limited, thinking_under, code)
                            last.response = attempt.response
        response, seen = last.response, attempt.seen
        if isinstance(attempt.outcome, ModelContextWindowExceededError):
            return failed("context_overflow", self._server.quote(response.words))
        if not response.ok:
            reply = rejected_reply(response, request.messages) or self._server.judge(response)
        elif isinstance(attempt.outcome, Exception):
            raise Outage(f"The server's answer holds no finished reply: {self._server.quote(response.text)}")
        else:
            self._sent.add(attempt.asked, (offered if closed else request).tools, seen, is_strict=is_strict)
            if self._options.strict_tools and not is_strict:
                self._sent.notes["not strict"] = _NOT_STRICT
            if not request.vendor_feature:
                self.passage.follow(Precedent(seen.url, seen.headers, seen.sent))
            outcome, body = attempt.outcome, response.body
            if code:
                reply = code.read(outcome, body, self.vendor)
            else:
                reply = read_reply(
                    outcome, body, self.vendor, offered, sent_limit(seen.sent), attempt.history
                )
        return tool_limits.as_meant(reply, closed) if self._requires_all else reply

    def _is_strict(self, request: Request) -> bool:
        return tool_limits.goes_as_strict(self.vendor.name, self._options, request.vendor_feature)

    def _as_offered(self, tool: ToolDefinition, closed: Schema | None) -> ToolDefinition:
        if closed is not None:
            schema = tool_limits.all_required(closed) if self._requires_all else closed
        else:
            schema = self._changes.applied_to(tool.parameters)
        return ToolDefinition(
            name=tool.name, description=tool.description, parameters=schema, returns=tool.returns
        )

    def _thinking_tries(self, request: Request, last: LastTry) -> Iterator[str | None]:
        """Each way to send earlier thinking back: whole (None), or only what fits this digest of tools."""
        is_stale = writing.has_stale_thinking(request.messages, request.tools)
        if not (is_stale and self._binds_thinking):
            yield None
            refusal = last.response
            if not (is_stale and refusal.status == 400 and re.search("(?i)thinking|signature", refusal.text)):
                return
        yield writing.tools_digest(request.tools)
        if last.response.ok:
            self._binds_thinking, self._sent.notes["stale thinking"] = True, _STALE_THINKING

    async def _post(
        self, request: Request, settings: dict[str, Any], thinking_under: str | None, code: CodeRequest | None
    ) -> _Attempt:
        conversation = writing.conversation(
            code.opening if code else request.messages,
            flags_errors=self.vendor.api not in ("responses", "chat"),
            marks_prefix=self._caching.has_marks(settings),
            thinking_under=thinking_under,
        )
        definitions = [
            pydantic_ai.ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=self._is_strict(request),
            )
            for tool in request.tools
        ]
        parameters = ModelRequestParameters(function_tools=definitions)
        if searches := request.vendor_feature == "search" and bool(request.tools):
            parameters = searching.deferring(parameters)
            searching.as_written(conversation)
        settings, in_body = (
            {name: value for name, value in given.items() if request.tools or name not in ONLY_WITH_TOOLS}
            for given in (settings, self.setup.in_body)
        )
        outcome: ModelResponse | Exception
        with exchange(in_body, code) as seen:
            try:
                outcome = await model_request(
                    self._model,
                    conversation,
                    model_settings=cast(ModelSettings, settings),
                    model_request_parameters=parameters,
                    instrument=False,
                )
            except Exception as error:
                # Each SDK has errors of its own. What passed the wire says what happened.
                outcome = error
        if seen.outage:
            raise seen.outage
        if seen.response is None:
            raise Refusal(f"pydantic-ai can't make this request: {self._server.quote(str(outcome))}")
        if searches:
            searching.require_search(request, seen.sent)
        return _Attempt(settings, conversation, seen, seen.response, outcome)
