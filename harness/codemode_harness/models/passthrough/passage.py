"""Passes an agent's request on to a server that speaks its API.

The address, the headers and the sampling are those of a request of our own that the server took, so the
agent chooses none of them. Vendors add fields every month, so one that isn't known here is passed on too,
and the report names it.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from codemode_harness.models.chat_format import BROKEN_OFF, FILTERED, WINDOW
from codemode_harness.models.failures import Response
from codemode_harness.models.passthrough import messages, responses
from codemode_harness.models.passthrough.reading import Dialect, Json, NotCarried, PassedReply
from codemode_harness.models.protocol import ModelOptions, Outage, Refusal, Reply, Request, VendorCode
from codemode_harness.models.replies import Stop, make_reply, mapping, token_count
from codemode_harness.models.transport import Transport

if TYPE_CHECKING:
    from yarl import URL

DIALECTS: dict[str, Dialect] = {"messages": messages, "responses": responses}
AGENTS_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
_SAMPLING = ("temperature", "top_p", "top_k")
_THE_RUNS = re.compile(
    "model|stream|stream_options|store|thread|previous_response_id|service_tier|speed|inference_geo"
    "|temperature|top_k|(top|min|typical)_p|seed|logit_bias|.*_penalty|max_(output_|completion_)?tokens"
)
"""The agent's values for these are dropped. A tier, a speed or a region has a price of its own."""
_REFUSED_FIELDS = {
    # With the vendors' own stand those by which a proxy, such as LiteLLM or OpenRouter, is told where to go.
    ".*fallback.*|models|(custom_llm_)?provider|api_(base|key)|base_url": "could reach another model",
    "mcp_servers": "has the vendor call an MCP server, which would go round the gate",
    "conversation|prompt|background": "rests on what the vendor stores outside the episode",
}
_REFUSED_TOOLS = {
    "advisor_.*|image_generation": "runs another model",
    "mcp|mcp_toolset": "has the vendor call an MCP server, which would go round the gate",
}
_FREE_FORM = ("input_schema", "parameters", "output_schema", "input_examples", "arguments", "schema")
_GOES_ON = ("pause_turn", "server_timeout", "compaction")
_THINKING_NOTE = (
    "An agent turned thinking on. Those requests had no temperature of ours, which a server refuses beside "
    "thinking, and an output limit of at least {limit:,} tokens."
)
_UNKNOWN_NOTE = (
    "An agent's requests set `{name}`, which this version doesn't know. It was passed on, and the figures "
    "hold the tokens that the server reported."
)
_STRICT_NOTE = (
    "An agent's tools were passed through as it wrote them, so --strict-tools didn't apply to them."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class PassedRequest(Request):
    """A request in the agent's own API. Its messages and tools are only a reading of the body."""

    body: Json
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Precedent:
    """A request of our own that the server took."""

    url: "URL" = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    body: Json


class Passage:
    """The way to one model's server for requests in its own API."""

    def __init__(self, api: str, transport: Transport, options: ModelOptions, thinking_limit: int) -> None:
        """A passage that gives a reply which thinks `thinking_limit` tokens, unless the user set a limit."""
        self.dialect = DIALECTS.get(api)
        self._notes: dict[str, str] = {}
        self._transport, self._options, self._thinking_limit = transport, options, thinking_limit
        self._precedent: Precedent | None = None
        self._includes = ["reasoning.encrypted_content"]
        """What a response must hold to be sent back, since the server stores none."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Where requests went with other settings than the report gives for the model."""
        return tuple(self._notes.values())

    def follow(self, precedent: Precedent) -> None:
        """Send later requests as this one was sent. Some settings are sent only beside tools."""
        if precedent.body.get("tools") or not self._precedent:
            self._precedent = precedent

    def takes(self, dialect: Dialect) -> bool:
        return dialect is self.dialect and self._precedent is not None

    async def complete(self, request: PassedRequest) -> Reply:
        """Send it once. Raises `NotCarried` if the server refuses what the agent asked for."""
        assert self.dialect and self._precedent
        body, includes = self._as_the_runs(request.body), self._includes
        if self._options.strict_tools and not all(tool.get("strict") for tool in body.get("tools", ())):
            self._notes["strict"] = _STRICT_NOTE
        response = await self._post(self._precedent.url, body, request.headers)
        if response.ok:
            for name in _unknown(self.dialect, request.body):
                self._notes[f"`{name}`"] = _UNKNOWN_NOTE.format(name=name[:60])
            return _read(self.dialect, response.body, body)
        if includes and "encrypted content is not supported" in response.words.lower():
            self._includes = []  # The model doesn't reason.
            return await self.complete(request)
        # An agent may try a feature, and do without it if that is refused. The address and the model are
        # known to be right, so what isn't found is something that the agent named, such as a container.
        server = self._transport.server
        refused = NotCarried(f"the server refused it ({server.quote(response.words)})")
        if response.status == 404:
            raise refused
        try:
            return server.judge(response)
        except Refusal as refusal:
            raise refused if response.is_refusal() and not refusal.may_be_the_key else refusal from None

    async def count(self, request: PassedRequest) -> int | None:
        """The request's tokens, if the server tells them. That is free."""
        assert self.dialect and self._precedent
        url = (self._precedent.url / self.dialect.COUNT_PATH).with_query(self._precedent.url.query)
        whole = self._as_the_runs(request.body)
        body = {name: value for name, value in whole.items() if name in {"model", *self.dialect.COUNTED}}
        try:
            response = await self._post(url, body, request.headers)
        except Outage:
            return None
        return token_count(response.body.get("input_tokens")) if response.ok else None

    async def _post(self, url: "URL", body: Json, agents: Mapping[str, str]) -> Response:
        assert self._precedent
        headers = {name: value for name, value in self._precedent.headers.items() if "-beta" not in name}
        # The later versions of Messages refuse a temperature, so with one the version is ours too.
        keeps_ours = {"anthropic-version"} if body.keys() & _SAMPLING else set()
        headers |= {name: agents[name] for name in AGENTS_HEADERS if name in agents.keys() - keeps_ours}
        # A redirect would take the key with it.
        return await self._transport.send(url, json.dumps(body).encode(), headers, allow_redirects=False)

    def _as_the_runs(self, given: Json) -> Json:
        """The agent's body with the run's model and settings."""
        assert self.dialect and self._precedent
        dialect, ours = self.dialect, self._precedent.body
        kept = {*dialect.FIELDS, *_unknown(dialect, given)}
        body = {name: value for name, value in given.items() if name in kept and value is not None}
        body |= {name: ours[name] for name in ("model", "store", dialect.LIMIT, *_SAMPLING) if name in ours}
        if dialect is responses:
            body["include"] = _over(body.get("include"), self._includes)
            if body.get("tools") and "parallel_tool_calls" in ours:
                body.setdefault("parallel_tool_calls", ours["parallel_tool_calls"])
        if self._options.thinking is not None:
            own = mapping(body.pop(dialect.THINKING, None))
            if dialect.THINKING in ours:
                body[dialect.THINKING] = _over(own, ours[dialect.THINKING])
        elif dialect.thinks(body):
            body = self._with_room_to_think(body, dialect.LIMIT)
        for name, value in self._options.provider_options.items():
            if name in ours and (body.get("tools") or name not in ("tool_choice", "parallel_tool_calls")):
                body[name] = _over(body.get(name), value)
        return body

    def _with_room_to_think(self, body: Json, name: str) -> Json:
        limit = body[name]
        if not (self._options.max_output_tokens or name in self._options.provider_options):
            budget = token_count(mapping(body.get("thinking")).get("budget_tokens")) or 0
            limit = max(limit, self._thinking_limit)
            limit += budget if budget >= limit else 0
        changed = {key: value for key, value in body.items() if key not in _SAMPLING} | {name: limit}
        if changed != body:
            self._notes.setdefault("thinking", _THINKING_NOTE.format(limit=limit))
        return changed


@runtime_checkable
class HasPassage(Protocol):
    """A model whose server may speak an agent's API."""

    @property
    def passage(self) -> Passage: ...


def check_fields(dialect: Dialect, body: Json) -> None:
    """Refuse what could reach another model, go round the gate, or add to the prompt unseen."""
    for name, value in body.items():
        if value and (reason := _why_refused(name, _REFUSED_FIELDS)):
            raise NotCarried(f"it sets `{name[:60]}`, which {reason}")
    lists = (body.get(name) for name in ("tools", "input", "messages"))
    for entry in (one for entries in lists for one in _entries(entries)):
        if "tool_use_id" not in entry and (reason := _why_refused(str(entry.get("type")), _REFUSED_TOOLS)):
            raise NotCarried(f"its tool `{entry['type'][:60]}` {reason}")
    for name in ("tools", *_unknown(dialect, body)):
        if any("model" in entry for entry in _entries(body.get(name))):
            raise NotCarried(f"its field `{name[:60]}` names a model")


def _why_refused(name: str, reasons: Mapping[str, str]) -> str | None:
    return next((reason for pattern, reason in reasons.items() if re.fullmatch(pattern, name)), None)


def _unknown(dialect: Dialect, body: Json) -> list[str]:
    """The fields that it sets, and of which nothing is known here."""
    others = (name for name, value in body.items() if name not in dialect.FIELDS and value is not None)
    return [name for name in others if not (_THE_RUNS.fullmatch(name) or _why_refused(name, _REFUSED_FIELDS))]


def _entries(value: Any) -> Iterator[Json]:
    """Each object of the API's own within a value, since a tool may also be added amid the messages."""
    if isinstance(value, dict):
        yield value
        inner = [one for name, one in value.items() if name not in (*_FREE_FORM, "input")]
    else:
        inner = value if isinstance(value, list) else []
    for one in inner:
        yield from _entries(one)


def _over(agents: Any, ours: Any) -> Any:
    """Our value, with what the agent's adds to it. An object that names its `type` stands whole."""
    if isinstance(agents, list):
        return [*agents, *(one for one in (ours if isinstance(ours, list) else [ours]) if one not in agents)]
    return mapping(agents) | ours if isinstance(ours, dict) and "type" not in ours else ours


def _read(dialect: Dialect, body: Json, sent: Json) -> Reply:
    """The reply in a response's body. Raises `Refusal` or `Outage` if the server ended it."""
    usage, reason = dialect.usage(body), dialect.stop_reason(body).lower()[:60]
    ended = f"The server ended the reply with `{reason}`."
    if reason == "refusal" or FILTERED.search(reason):
        raise Refusal(ended, usage=usage)
    try:
        output = dialect.read_output(body)
    except NotCarried:
        output = None
    if output is None or not (reason or output.texts or output.calls):
        raise Outage("The server's answer holds no finished reply.", usage=usage)
    if BROKEN_OFF.search(reason) and reason not in (*_GOES_ON, "schema_enforcement_failed"):
        raise Outage(ended, usage=usage)
    # llama.cpp's Responses calls every reply complete. A built-in tool's steps each have the whole limit.
    is_cut = not output.results and (usage.output_tokens or 0) >= sent[dialect.LIMIT]
    stop: Stop = (
        "window" if WINDOW.search(reason) else "output_limit" if is_cut or "max_" in reason else "end"
    )
    reply = make_reply(
        (),
        text=output.text,
        calls=output.calls,
        usage=usage,
        tools_offered=bool(sent.get("tools")),
        stop=stop,
    )
    is_alone = output.is_the_vendors_alone
    # Responses has no word for a pause. Where programs may run, a reply with nothing for the agent is one.
    has_programs = any(tool.get("type") == "programmatic_tool_calling" for tool in sent.get("tools", ()))
    is_waiting = (is_alone and reason != "end_turn") or (has_programs and not (output.texts or output.calls))
    goes_on = stop == "end" and (reason in _GOES_ON or is_waiting)
    message = reply.message.model_copy(update={"thinking": "\n".join(output.thoughts), "is_paused": goes_on})
    return PassedReply(
        message=message,
        usage=usage,
        fault=None if goes_on else reply.fault,
        detail=None if goes_on else reply.detail,
        truncated=reply.truncated,
        passes=output.passes,
        code=VendorCode(calls=frozenset(output.calls_of_code), is_alone=is_alone),
        body=body,
        results=tuple(output.results),
        vendor_calls=tuple(output.vendor_calls),
    )
