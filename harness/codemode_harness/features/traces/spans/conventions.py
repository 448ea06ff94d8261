"""Reads what a span's attributes mean, by the GenAI conventions, OpenInference, OpenLLMetry or the AI SDK."""

import re
from functools import lru_cache
from operator import attrgetter
from typing import Any

from codemode_harness.features.traces.conversation import (
    Definition,
    Entry,
    Tokens,
    ToolRun,
    Turn,
    as_text,
    decoded,
    fields_of,
    first,
    items_of,
)
from codemode_harness.features.traces.messages import (
    joined,
    read_definitions,
    read_prompt,
    read_reply,
    role_of,
    text_of,
)
from codemode_harness.features.traces.spans.attributes import Attributes
from codemode_harness.features.traces.spans.langchain import plain_request, plain_response
from codemode_harness.features.traces.spans.span import Span, SpanKind
from codemode_harness.features.traces.usage import span_tokens, vendor_tokens

_NAMES = {
    "kind": "openinference.span.kind gen_ai.operation.name llm.request.type ai.operationId",
    "input": "gen_ai.input.messages ai.prompt.messages llm.input_messages gen_ai.prompt input.value "
    "event.messages gcp.vertex.agent.llm_request",
    "output": "gen_ai.output.messages llm.output_messages gen_ai.completion output.value event.choice "
    "gcp.vertex.agent.llm_response",
    "tools": "gen_ai.tool.definitions ai.prompt.tools llm.tools llm.request.functions",
    "model": "gen_ai.response.model llm.model_name gen_ai.request.model ai.model.id",
    "response": "gen_ai.response.id ai.response.id",
    "tool": "gen_ai.tool.name tool.name ai.toolCall.name",
    "result": "gen_ai.tool.call.result ai.toolCall.result tool_response gcp.vertex.agent.tool_response "
    "output.value",
    "session": "gen_ai.conversation.id session.id langfuse.session.id gcp.vertex.agent.session_id "
    + " ".join(
        f"{holder}.{name}"
        for holder in ("metadata", "ai.telemetry.metadata", "traceloop.association.properties")
        for name in ("session_id", "thread_id", "conversation_id", "sessionId", "threadId", "conversationId")
    ),
}
"""The attributes that may hold each fact, the most trusted first."""
_HINT = re.compile(
    r"^llm\.(input_messages|prompts|model_name)|^gen_ai\.(prompt|completion|input\.messages|response\.model)$"
    r"|^gen_ai\.usage|token_?(count|usage)|usage_details|(prompt|input|completion|output)_?tokens",
    re.IGNORECASE,
)

_KINDS: dict[str, SpanKind] = {
    "llm": "model", "chat": "model", "generate_content": "model", "text_completion": "model",
    "completion": "model", "generation": "model",
    "tool": "tool", "execute_tool": "tool", "ai.toolcall": "tool",
    "agent": "agent", "invoke_agent": "agent",
    "embedding": "other", "embeddings": "other", "rerank": "other", "reranker": "other", "retriever": "other",
    "chain": "other", "create_agent": "other", "prompt": "other", "parser": "other",
}  # fmt: skip

_SHORTEST_UNIQUE_ID = 20
"""A vendor's response has a long, random id. A local server may have few, and a mock one."""
_TEXT_OF = attrgetter("text")

_Layout = dict[str, list[str]]


@lru_cache(maxsize=512)
def _layout(names: tuple[str, ...]) -> _Layout:
    """Which of these attributes hold each fact. A log's spans have few sets of names, so this is cached."""
    layout = {fact: [name for name in known.split() if name in names] for fact, known in _NAMES.items()}
    return layout | {"hint": list(filter(_HINT.search, names))}


def make_span(
    trace: str,
    span_id: str,
    parent: str,
    start: float,
    attributes: Attributes,
    *,
    name: Any = None,
    kind: Any = None,
    has_error: bool = False,
) -> Span:
    """The span that has these attributes. `kind` is the store's own word for it, which comes first."""
    layout = _layout(tuple(attributes))
    session = as_text(attributes[layout["session"][0]]) if layout["session"] else ""
    known = (_kind_named(kind) if isinstance(kind, str) else None) or _kind(attributes, layout)
    hints = bool(layout["hint"]) and known in (None, "agent")
    if known is None or known == "other":
        return Span(trace, span_id, parent, start, "other", session, None, None, hints)
    if known == "tool":
        tool = _text(attributes, layout["tool"]) or as_text(name).removeprefix("execute_tool ")
        run = ToolRun(tool, len(_text(attributes, layout["result"])) if layout["result"] else None)
        return Span(trace, span_id, parent, start, known, session, None, run)
    has_error = has_error or "error.type" in attributes
    entry = _entry(attributes, layout, trace, span_id, start, session, has_error)
    if known == "agent":
        entry = Entry(system=entry.system, tools=entry.tools)
    return Span(trace, span_id, parent, start, known, session, entry, None, hints)


def _text(attributes: Attributes, names: list[str]) -> str:
    return as_text(attributes[names[0]]) if names else ""


def _kind(attributes: Attributes, layout: _Layout) -> SpanKind | None:
    for name in layout["kind"]:
        if isinstance(said := attributes[name], str) and (kind := _kind_named(said)):
            return kind
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "model" if "gen_ai.request.model" in attributes else None


@lru_cache(maxsize=256)
def _kind_named(said: str) -> SpanKind | None:
    said = said.lower()
    if said.endswith((".dogenerate", ".dostream")):
        return "model"
    # The AI SDK's other spans, such as ai.generateText, repeat the usage of the requests that they wrap.
    return _KINDS.get(said, "other" if said.startswith("ai.") else None)


def _entry(
    attributes: Attributes,
    layout: _Layout,
    trace: str,
    span_id: str,
    start: float,
    session: str,
    has_error: bool,
) -> Entry:
    inputs = [plain_request(decoded(attributes[name])) for name in layout["input"]]
    outputs = [plain_response(decoded(attributes[name])) for name in layout["output"]]
    # The Responses API repeats the instructions, the tools and the earlier response's id in its response.
    request, response = _body(inputs), _body(outputs)
    system, tools, sent = _prompt(inputs, _listed_tools(attributes, layout))
    if not system and (apart := attributes.get("gen_ai.system_instructions") or response.get("instructions")):
        system = text_of(decoded(apart))
    # The settings repeat the request's, where that is recorded whole.
    settings = {} if "model" in request else fields_of(attributes.get("llm.invocation_parameters"))
    tools = tools or read_definitions(items_of(response.get("tools") or settings.get("tools")))
    response_id = _text(attributes, layout["response"]) or as_text(response.get("id"))
    earlier = "previous_response_id"
    continues = as_text(request.get(earlier) or response.get(earlier) or settings.get(earlier))
    # Microsoft's Agent Framework gives the earlier response's id as the conversation's.
    if not continues and session.startswith("resp_") and session != response_id:
        continues = session
    is_kept = continues or ("input" in request and request.get("conversation"))
    reply = _reply(outputs, attributes)
    # Two libraries may record one response in unrelated spans. The sorter drops the second by its id.
    is_unique = reply and len(response_id) >= _SHORTEST_UNIQUE_ID
    return Entry(
        model=_text(attributes, layout["model"]) or as_text(response.get("model") or request.get("model")),
        system=system,
        tools=tools,
        turns=tuple(sent if reply is None else joined([*sent, reply])),
        tokens=_tokens(attributes, response),
        has_prompt=not is_kept and any(map(_TEXT_OF, sent)) and sent[0].role != "tool",
        trace=trace,
        response=response_id,
        created="" if is_unique else f"{trace} {span_id}",
        continues=continues,
        start=start,
        is_inner=True,  # Until it proves to be the first of its trace.
        has_error=has_error,
    )


def _tokens(attributes: Attributes, response: dict[str, Any]) -> Tokens | None:
    """The span's counts, unless they lack the cached tokens that the vendor's own usage shows."""
    tokens = span_tokens(attributes)
    if tokens and (tokens.cached or tokens.cache_write):
        return tokens
    usage = response.get("usage_metadata") or response.get("usage")
    # The AI SDK 5 leaves Anthropic's cached tokens out of its counts.
    if not usage and (of_vendors := attributes.get("ai.response.providerMetadata")):
        usage = fields_of(fields_of(of_vendors).get("anthropic")).get("usage")
    own = vendor_tokens(usage) if usage and (not tokens or "cache" in str(usage)) else None
    return own if own and (not tokens or own.cached or own.cache_write) else tokens


def _body(forms: list[Any]) -> dict[str, Any]:
    """The vendor's own request or response, if it is among the forms. The others are lists of messages."""
    for form in forms:
        if isinstance(form, dict):
            return form
    return {}


def _prompt(
    forms: list[Any], tools: tuple[Definition, ...]
) -> tuple[str, tuple[Definition, ...], list[Turn]]:
    """What was sent. A span may hold it in several forms, of which a limit on attributes may have cut one."""
    system = ""
    sent: list[Turn] = []
    for form in forms:
        if form and not (system and tools and _length(form) <= len(sent)):
            prompt = read_prompt(form)
            system, tools = system or prompt.system, tools or prompt.tools
            sent = prompt.turns if len(prompt.turns) > len(sent) else sent
    return system, tools, sent


def _length(form: Any) -> int:
    """How many messages a form has after its system prompt."""
    messages = first(form, "messages", "contents", "input") if isinstance(form, dict) else form
    return (
        len(messages) - (role_of(messages[0]) == "system") if messages and isinstance(messages, list) else 1
    )


def _reply(forms: list[Any], attributes: Attributes) -> Turn | None:
    said = attributes.get("ai.response.text") or attributes.get("ai.response.object")
    if (calls := attributes.get("ai.response.toolCalls")) or said:
        forms = [*forms, [as_text(said), *items_of(calls)]]
    fullest = None
    for reply in map(read_reply, forms):
        if reply and (reply.text or reply.calls) and (not fullest or len(reply.calls) > len(fullest.calls)):
            fullest = reply
    return fullest


def _listed_tools(attributes: Attributes, layout: _Layout) -> tuple[Definition, ...]:
    for name in layout["tools"]:
        if found := read_definitions(items_of(attributes[name])):
            return found
    if not (of_pydantic_ai := attributes.get("model_request_parameters")):
        return ()
    groups = fields_of(of_pydantic_ai)
    return read_definitions([*items_of(groups.get("function_tools")), *items_of(groups.get("output_tools"))])
