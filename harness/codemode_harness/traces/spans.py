"""Brings OpenTelemetry's spans and Langfuse's observations to one form."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from codemode_harness.traces.conversation import Entry, ToolRun
from codemode_harness.traces.span_content import model_entry, tool_run
from codemode_harness.traces.tokens import langfuse_tokens
from codemode_harness.traces.values import as_text, fields_of, first, items_of

Kind = Literal["model", "tool", "agent", "other"]

_KINDS: dict[str, Kind] = {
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


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    start: float
    kind: Kind
    entry: Entry | None
    """On a model's span its request, and on an agent's the prompt and tools that its requests may omit."""
    run: ToolRun | None


def read_spans(record: dict[str, Any]) -> list[Span] | None:
    """None: the record is no span, and holds none."""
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
    return _made(fields, first(fields, *_SPAN_ID), _kind(attributes), attributes)


def _observation(fields: dict[str, Any]) -> Span:
    attributes = _flat(fields_of(fields_of(fields.get("metadata")).get("attributes")))
    own = {"input.value": "input", "output.value": "output", "gen_ai.response.model": "model"}
    attributes |= {name: fields[key] for name, key in own.items() if fields.get(key)}
    kind = _KINDS.get(fields["type"].lower()) or _kind(attributes)
    span = _made(fields, fields["id"], kind, attributes)
    # The span's own counts come first, since what Langfuse makes of cached tokens has varied.
    if span.entry and not span.entry.tokens:
        details = fields_of(first(fields, "usageDetails", "usage_details")) or fields.get("usage") or fields
        span = span._replace(entry=span.entry._replace(tokens=langfuse_tokens(details)))
    return span


def _made(fields: dict[str, Any], span_id: Any, kind: Kind, attributes: dict[str, Any]) -> Span:
    trace = as_text(first(fields, *_TRACE_ID))
    entry = None
    if kind in ("model", "agent"):
        entry = model_entry(attributes)._replace(trace=trace, has_error=_has_error(fields, attributes))
    return Span(
        trace=trace,
        id=as_text(span_id),
        parent=as_text(first(fields, *_PARENT_ID)),
        start=_seconds(first(fields, *_START)),
        kind=kind,
        entry=entry,
        run=tool_run(attributes, as_text(fields.get("name"))) if kind == "tool" else None,
    )


def _has_error(fields: dict[str, Any], attributes: dict[str, Any]) -> bool:
    status = first(fields_of(fields.get("status")) | fields, "code", "status_code", "level")
    return status in _ERRORS or "error.type" in attributes


def _kind(attributes: dict[str, Any]) -> Kind:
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
    """It only orders the spans of one trace. Those with no time stay in the file's order."""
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
    """Some stores nest the attributes at their dots. An object is kept whole too, as it may be a value."""
    flat: dict[str, Any] = {}
    for name, value in attributes.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in _flat(value).items()}
        if value is not None and value != "__REDACTED__":
            flat[name] = value
    return flat
