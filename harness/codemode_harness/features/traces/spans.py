"""Reads OpenTelemetry's spans and Langfuse's observations, and turns the spans of a trace into entries."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice, takewhile
from typing import Any, Literal, NamedTuple

from codemode_harness.features.traces.conversation import (
    Definition,
    Entry,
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
    text_of,
)
from codemode_harness.features.traces.usage import langfuse_tokens, span_tokens

_Attributes = Mapping[str, Any]

_INPUTS = (
    "gen_ai.input.messages",
    "ai.prompt.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "input.value",
)
_OUTPUTS = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "output.value")
_TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools", "llm.tools", "llm.request.functions")
_MODEL = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "ai.model.id")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_RESULT = ("gen_ai.tool.call.result", "ai.toolCall.result", "tool_response", "output.value")
# OpenInference puts these between a list's index and the item's own fields.
_WRAPPERS = ("message", "message_content", "tool_call", "tool", "json_schema")

_SpanKind = Literal["model", "tool", "agent", "other"]

_KINDS: dict[str, _SpanKind] = {
    "llm": "model", "chat": "model", "generate_content": "model", "text_completion": "model",
    "completion": "model", "generation": "model",
    "tool": "tool", "execute_tool": "tool", "ai.toolcall": "tool",
    "agent": "agent", "invoke_agent": "agent",
    "embedding": "other", "embeddings": "other", "chain": "other", "create_agent": "other",
}  # fmt: skip
_KIND_NAMES = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "ai.operationId")
_TRACE_ID = ("traceId", "trace_id", "context.trace_id")
_SPAN_ID = ("spanId", "span_id", "context.span_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentObservationId", "parent_observation_id")
_START = ("startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time")
_ERRORS = (2, "ERROR", "STATUS_CODE_ERROR")

_MOST_ANCESTORS = 100
"""How many of a span's ancestors are looked at. It also ends a cycle of parents."""


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    start: float
    kind: _SpanKind
    entry: Entry | None
    """A model span's request, or an agent span's prompt and tools, which its requests may omit."""
    run: ToolRun | None


def read_spans(record: dict[str, Any]) -> list[Span] | None:
    """The spans in a record, or None if it is no span and holds none."""
    if resources := items_of(first(record, "resourceSpans", "resource_spans", "batches")):
        return [_span(fields_of(span)) for span in _in_resources(resources)]
    trace = fields_of(record.get("trace"))
    observations = items_of(record.get("observations")) or items_of(trace.get("observations"))
    if any(map(_is_observation, observations)):
        return [_observation(one) for one in observations if _is_observation(one)]
    if _is_observation(record):
        return [_observation(record)]
    fields = fields_of(record.get("context")) | record
    has_attributes = any(name.partition(".")[0] == "attributes" for name in record)
    return [_span(fields)] if has_attributes and first(fields, *_TRACE_ID) else None


def _in_resources(resources: list[Any]) -> Iterator[Any]:
    for resource in resources:
        for scope in items_of(first(fields_of(resource), "scopeSpans", "scope_spans")):
            yield from items_of(fields_of(scope).get("spans"))


def _is_observation(record: Any) -> bool:
    if not isinstance(record, dict) or not ("id" in record and first(record, *_TRACE_ID)):
        return False
    return str(record.get("type")).isupper() and first(record, *_START) is not None


def _span(fields: dict[str, Any]) -> Span:
    # Phoenix exports a table, with a column for each attribute.
    columns = {name[11:]: value for name, value in fields.items() if name.startswith("attributes.")}
    stored = fields.get("attributes")
    attributes = _flat(_from_otlp(stored) if isinstance(stored, list) else fields_of(stored) | columns)
    return _make_span(fields, first(fields, *_SPAN_ID), _kind(attributes), attributes)


def _observation(fields: dict[str, Any]) -> Span:
    attributes = _flat(fields_of(fields_of(fields.get("metadata")).get("attributes")))
    own = {"input.value": "input", "output.value": "output", "gen_ai.response.model": "model"}
    attributes |= {name: fields[key] for name, key in own.items() if fields.get(key)}
    kind = _KINDS.get(fields["type"].lower()) or _kind(attributes)
    span = _make_span(fields, fields["id"], kind, attributes)
    # The span's own counts come first, since what Langfuse makes of cached tokens has varied.
    if span.entry and not span.entry.tokens:
        details = fields_of(first(fields, "usageDetails", "usage_details")) or fields.get("usage") or fields
        span = span._replace(entry=span.entry._replace(tokens=langfuse_tokens(details)))
    return span


def _make_span(fields: dict[str, Any], span_id: Any, kind: _SpanKind, attributes: dict[str, Any]) -> Span:
    trace = as_text(first(fields, *_TRACE_ID))
    entry = None
    if kind in ("model", "agent"):
        entry = _model_entry(attributes)._replace(trace=trace, has_error=_has_error(fields, attributes))
    return Span(
        trace=trace,
        id=as_text(span_id),
        parent=as_text(first(fields, *_PARENT_ID)),
        start=_seconds(first(fields, *_START)),
        kind=kind,
        entry=entry,
        run=_tool_run(attributes, as_text(fields.get("name"))) if kind == "tool" else None,
    )


def _has_error(fields: dict[str, Any], attributes: dict[str, Any]) -> bool:
    status = first(fields_of(fields.get("status")) | fields, "code", "status_code", "level")
    return status in _ERRORS or "error.type" in attributes


def _kind(attributes: dict[str, Any]) -> _SpanKind:
    for name in _KIND_NAMES:
        said = as_text(attributes.get(name)).lower()
        if said.endswith((".dogenerate", ".dostream")):
            return "model"
        if said in _KINDS:
            return _KINDS[said]
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "model" if "gen_ai.request.model" in attributes else "other"


def _seconds(start: Any) -> float:
    """A span's start, which only orders those of one trace. With none, they stay in the file's order."""
    with suppress(ValueError, TypeError, OverflowError):
        return float(start)
    with suppress(ValueError, TypeError, OverflowError):
        return datetime.fromisoformat(start).timestamp()
    return 0


def _from_otlp(pairs: list[Any]) -> dict[str, Any]:
    return {as_text(pair.get("key")): _otlp_value(pair.get("value")) for pair in map(fields_of, pairs)}


def _otlp_value(typed: Any) -> Any:
    kind, value = next(iter(fields_of(typed).items()), ("", None))
    if kind.startswith("array"):
        return [_otlp_value(item) for item in items_of(fields_of(value).get("values"))]
    return _from_otlp(items_of(fields_of(value).get("values"))) if kind.startswith("kvlist") else value


def _flat(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes by dotted names, as some stores nest them. An object is kept whole too, as a value."""
    flat: dict[str, Any] = {}
    for name, value in attributes.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in _flat(value).items()}
        if value is not None and value != "__REDACTED__":
            flat[name] = value
    return flat


def _model_entry(attributes: _Attributes) -> Entry:
    # A span may hold its messages in several forms, of which a limit on attributes may have cut one.
    prompts = [read_prompt(value) for name in _INPUTS if (value := _gathered(attributes, name))]
    sent = max((prompt.turns for prompt in prompts), key=len, default=[])
    echoed = fields_of(attributes.get("output.value"))  # The Responses API repeats these in its response.
    systems = [text_of(decoded(attributes.get("gen_ai.system_instructions")))]
    systems = [*(prompt.system for prompt in prompts), *systems, text_of(echoed.get("instructions"))]
    tools = [_listed_tools(attributes), *(prompt.tools for prompt in prompts)]
    return Entry(
        model=as_text(first(attributes, *_MODEL)),
        system=next(filter(None, systems), ""),
        tools=next((one for one in tools if one), ()) or read_definitions(items_of(echoed.get("tools"))),
        turns=tuple(joined([*sent, *filter(None, [_reply(attributes)])])),
        tokens=span_tokens(attributes),
        has_prompt=any(turn.text for turn in sent) and sent[0].role != "tool",
    )


def _tool_run(attributes: _Attributes, span_name: str) -> ToolRun:
    result = first(attributes, *_RESULT)
    name = as_text(first(attributes, *_TOOL_NAME)) or span_name.removeprefix("execute_tool ")
    return ToolRun(name, None if result is None else len(as_text(result)))


def _reply(attributes: _Attributes) -> Turn | None:
    of_ai_sdk = [attributes.get("ai.response.text"), *items_of(attributes.get("ai.response.toolCalls"))]
    forms = [*(_gathered(attributes, name) for name in _OUTPUTS), of_ai_sdk]
    replies = [reply for reply in map(read_reply, forms) if reply and reply.characters]
    return max(replies, key=lambda reply: len(reply.calls), default=None)


def _listed_tools(attributes: _Attributes) -> tuple[Definition, ...]:
    for name in _TOOLS:
        if found := read_definitions(items_of(_gathered(attributes, name))):
            return found
    of_pydantic_ai = fields_of(attributes.get("model_request_parameters"))
    return read_definitions(
        tool for name in ("function_tools", "output_tools") for tool in items_of(of_pydantic_ai.get(name))
    )


def _gathered(attributes: _Attributes, name: str) -> Any:
    """An attribute, or the list that was flattened to NAME.0.role, NAME.0.content and so on."""
    if name in attributes:
        value = decoded(attributes[name])
        return _unwrapped(value) if name.startswith("llm.") else value
    tree: dict[str, Any] = {}
    prefix = f"{name}."
    for key in [key for key in attributes if key.startswith(prefix)]:
        _put(tree, key.removeprefix(prefix), attributes[key])
    return _unwrapped(tree) or None


def _put(tree: dict[str, Any], path: str, value: Any) -> None:
    *steps, last = path.split(".")
    for step in steps:
        if not isinstance(tree.get(step), dict):
            tree[step] = {}
        tree = tree[step]
    tree[last] = value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwrapped(item) for item in value]
    if not isinstance(value, dict) or not value:
        return value
    tree: dict[str, Any] = {}
    for path, inner in value.items():
        _put(tree, path, inner)
    if all(key.isdecimal() for key in tree):
        return [_unwrapped(tree[key]) for key in sorted(tree, key=int)]
    if len(tree) == 1 and (only := next(iter(tree))) in _WRAPPERS:
        return tree[only] if only == "json_schema" else _unwrapped(tree[only])
    return {key: _unwrapped(inner) for key, inner in tree.items()}


def trace_entries(spans: Sequence[Span]) -> list[Entry]:
    """One entry for each request to a model in a trace, whose `spans` are in the order of their starts."""
    by_id = {span.id: span for span in spans if span.id}
    models = [(span, span.entry, list(_ancestors(span, by_id))) for span in spans if span.entry]
    models = [found for found in models if found[0].kind == "model"]
    wrapped = Counter(wrapper.id for _, _, above in models for wrapper in _wrappers(above))
    entries: list[Entry] = []
    by_call: dict[str, Entry] = {}
    for span, entry, above in models:
        if wrapped[span.id]:
            continue
        for wrapper in _wrappers(above):
            if wrapper.entry and wrapped[wrapper.id] == 1:
                entry = _completed(entry, wrapper.entry)
        entry = _with_history(entry, by_call)
        if agent := next((one.entry for one in above if one.kind == "agent"), None):
            entry = entry._replace(system=entry.system or agent.system, tools=entry.tools or agent.tools)
        if entry.has_reply:
            by_call |= {call.id: entry for call in entry.turns[-1].calls if call.id}
        entries.append(entry)
    entries.sort(key=lambda entry: entry.failed)  # The first holds the tools' runs, so it must be kept.
    if entries and not any(turn.calls for entry in entries for turn in entry.turns):
        entries[0] = entries[0]._replace(tool_runs=tuple(span.run for span in spans if span.run))
    return entries


def _ancestors(span: Span, by_id: Mapping[str, Span]) -> Iterator[Span]:
    def upward(at: Span) -> Iterator[Span]:
        while (parent := by_id.get(at.parent)) and parent is not span:
            yield (at := parent)

    return islice(upward(span), _MOST_ANCESTORS)


def _wrappers(ancestors: Sequence[Span]) -> list[Span]:
    """Model spans that repeat the usage below them. A request below a tool or an agent is another one."""
    direct = takewhile(lambda span: span.kind not in ("tool", "agent"), ancestors)
    return [span for span in direct if span.kind == "model"]


def _completed(entry: Entry, wrapper: Entry) -> Entry:
    """An entry filled in from its wrapper's, since two libraries may each record a part of one request."""
    fuller = entry if entry.has_prompt or not wrapper.has_prompt else wrapper
    return fuller._replace(
        model=entry.model or wrapper.model,
        tools=entry.tools or wrapper.tools,
        tokens=entry.tokens or wrapper.tokens,
    )


def _with_history(entry: Entry, by_call: Mapping[str, Entry]) -> Entry:
    """An entry with the history that its server kept, found by the calls that its results answer."""
    answered = entry.turns[0].answers if entry.turns else None
    if answered is None or (earlier := by_call.get(answered.id)) is None:
        return entry
    return entry._replace(
        system=entry.system or earlier.system,
        turns=earlier.turns + entry.turns,
        has_prompt=earlier.has_prompt,
    )
