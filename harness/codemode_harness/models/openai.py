"""`openai/` at any address but OpenAI's own: a server that is compatible with Chat Completions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from codemode_harness.errors import UsageError
from codemode_harness.models import fallbacks, tool_limits
from codemode_harness.models.chat_format import chat_request, read_reply
from codemode_harness.models.failures import Server, rejected_reply
from codemode_harness.models.fallbacks import LastTry, SettingChange
from codemode_harness.models.hosted import vendors
from codemode_harness.models.hosted.vendors import OPENAI
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Reply, Request
from codemode_harness.models.transport import Transport, header_value, open_transport
from codemode_tasks.redaction import shown_options

_EXAMPLE = "http://localhost:8000/v1"
_HEADER_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_UNKNOWN_NAME = "(?is)(?=.*(unsupported|not supported|unknown|unrecognized|unexpected|not permitted|instead))"
_NO_REASONING = SettingChange(
    r"(?is)\A(?!.*(reasoning_content|signature))(?=.*\btools\b).*reasoning",
    drop=(),
    add={"reasoning_effort": "none"},
    note="The server takes tools only with reasoning off, so it was off in every arm. "
    "With -m openai-responses/NAME the model can do both.",
)


def check(name: str, options: ModelOptions) -> None:
    if OPENAI.endpoint(options.base_url).parts.path.rstrip("/").endswith("/chat/completions"):
        raise UsageError(f"openai/ takes the base URL without /chat/completions, like {_EXAMPLE}.")
    vendors.refuse_context_window("openai", options)


@asynccontextmanager
async def connect(name: str, options: ModelOptions) -> AsyncIterator[Model]:
    vendor = OPENAI.keyed_by(options.key_variable)
    address = vendor.endpoint(options.base_url)
    server = Server(
        address.origin,
        if_down="Check that the server is running and that --base-url names it.",
        if_unauthorized=f"Run `export {vendor.key_variable}=...` with a key that may use this model.",
        if_not_found="Check the model's name and --base-url, which usually ends in /v1.",
        redactor=address.redactor,
    )
    of_the_usual_key = {} if options.key_variable else _HEADER_VARIABLES
    headers = {header: value for header, var in of_the_usual_key.items() if (value := header_value(var))}
    # Some servers that check no key still want the header, which OpenAI's SDK always sends.
    headers["Authorization"] = "Bearer no-key"
    async with open_transport(address, server, options.request_seconds, headers) as transport:
        yield OpenAI(name, options, transport)


def _settings(options: ModelOptions) -> fallbacks.RequestSettings:
    """Our settings, and what each becomes if the server refuses it."""
    # A server may ignore the newer name without a word, so it gets the older one first.
    first, second = _LIMIT_NAMES
    limit = vendors.output_limit(options)
    ours = fallbacks.randomness(options) | {"parallel_tool_calls": True}
    if options.provider_options.keys().isdisjoint(_LIMIT_NAMES):
        ours[first] = limit
    if options.thinking is not None:
        ours["reasoning_effort"] = "medium" if options.thinking else "none"
    changes = [
        SettingChange(f"{_UNKNOWN_NAME}.*{first}", drop=(first,), add={second: limit}),
        SettingChange(r"\bseed\b", drop=("seed",)),
        fallbacks.NO_PARALLEL_CALLS,
        *([_NO_REASONING] if options.thinking is None else []),
        fallbacks.NO_TEMPERATURE,
    ]
    return fallbacks.RequestSettings(ours, options.provider_options, changes)


class OpenAI:
    def __init__(self, name: str, options: ModelOptions, transport: Transport) -> None:
        self._name = name
        self._options = options
        self._transport = transport
        self._address = transport.address
        self._settings = _settings(options)
        self._stop_texts = fallbacks.StopTexts("stop")
        self._earlier = fallbacks.EarlierReplies()
        self._schemas = fallbacks.ToolSchemas(is_strict=options.strict_tools)
        limit = next(self._settings.sent[name] for name in _LIMIT_NAMES if name in self._settings.sent)
        is_set = options.max_output_tokens or options.provider_options.keys() & _LIMIT_NAMES
        self._limit = fallbacks.OutputLimit(limit, None if is_set else vendors.MAX_OUTPUT_TOKENS_THINKING)

    @property
    def info(self) -> ModelInfo:
        doubts = [vendors.unknown_strictness(self._address)] if self._options.strict_tools else []
        info = ModelInfo(
            name=f"openai/{self._name}",
            server=self._address.origin,
            sampling=shown_options(self._settings.sent),
            # A server may ignore `strict`, or constrain calls unasked.
            schemas_enforced=None,
            notes=(*self._settings.notes, *doubts, *self._earlier.notes),
        )
        return self._schemas.shown_in(self._limit.shown_in(info))

    async def complete(self, request: Request) -> Reply:
        last = LastTry()
        for tools in self._schemas.tries(request.tools, last):
            for limit in self._limit.tries(last):
                with last.keeping_errors():
                    last.outcome = await self._ask(replace(request, tools=tools), limit, last)
        return last.reply()

    async def _ask(self, request: Request, limit: int, last: LastTry) -> Reply:
        """Post the request until the server takes it or nothing is left to change, and read the answer."""
        closed = tool_limits.closed_schemas(request.tools) if self._options.strict_tools else {}
        for messages in self._earlier.tries(request.messages, last):
            for settings in self._settings.tries(last):
                for with_stops in self._stop_texts.tries(settings, request.stop, last):
                    body = chat_request(messages, request.tools, fallbacks.with_limit(with_stops, limit))
                    for entry in body["tools"] if closed else ():
                        parameters = tool_limits.all_required(closed[entry["function"]["name"]])
                        entry["function"] |= {"strict": True, "parameters": parameters}
                    last.response = await self._transport.request(
                        "/chat/completions", {"model": self._name} | body
                    )
        response = last.response
        if response.ok:
            reply = read_reply(
                response.body, request.messages, tools_offered=bool(request.tools), limit=limit
            )
        else:
            reply = rejected_reply(response, request.messages) or self._transport.server.judge(response)
        return tool_limits.as_meant(reply, closed)

    async def render(self, request: Request) -> str | None:
        return None
