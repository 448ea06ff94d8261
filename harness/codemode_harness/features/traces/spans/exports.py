"""Finds the spans in what OpenTelemetry's SDKs and collector, Jaeger, Tempo, Phoenix and Langfuse export."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from math import isnan
from typing import Any

from codemode_harness.features.traces.conversation import as_text, fields_of, first, items_of
from codemode_harness.features.traces.spans.attributes import Event, gather
from codemode_harness.features.traces.spans.conventions import make_span
from codemode_harness.features.traces.spans.langsmith import is_run, read_run
from codemode_harness.features.traces.spans.span import Span, seconds
from codemode_harness.features.traces.usage import langfuse_tokens

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_CONTEXT = ("context", "spanContext", "_spanContext")
_TRACE_ID = ("trace_id", "traceId", "context.trace_id")
_START = ("startTime", "start_time", "start_time_unix_nano", "timestamp")
_ERRORS = (2, "ERROR", "STATUS_CODE_ERROR")

_MARKS = frozenset((*_RESOURCES, *_SCOPES, *_CONTEXT, *_TRACE_ID, "traceID", "run_type", "runs", "items"))
_MARKS |= {"observations", "trace", "result"}
"""Every export has one of these keys, so the lines of a chat log are passed over at once."""


def read_spans(record: dict[str, Any]) -> list[Span] | None:
    """The spans in a record, or None if it is no span and holds none."""
    if _MARKS.isdisjoint(record):
        return None
    if "attributes" in record and not _is_observation(record) and (span := _span(record)).trace:
        return [span]
    return (
        _of_otlp(record)
        or _of_jaeger(record)
        or _of_langsmith(record)
        or _of_langfuse(record)
        or _of_table(record)
        or None
    )


def _of_otlp(record: dict[str, Any]) -> list[Span]:
    # Tempo's second API puts the export under `trace`, and Jaeger's third under `result`.
    bodies = (record, *(body for name in ("trace", "result") if isinstance(body := record.get(name), dict)))
    resources = [one for body in bodies for one in items_of(first(body, *_RESOURCES))] or [record]
    return [
        _span(fields_of(span))
        for resource in resources
        for scope in items_of(first(fields_of(resource), *_SCOPES))
        for span in items_of(fields_of(scope).get("spans"))
    ]


def _of_jaeger(record: dict[str, Any]) -> list[Span]:
    if "traceID" not in record:
        return []
    spans = map(fields_of, items_of(record.get("spans")) or [record])
    return [_jaeger_span(span) for span in spans if "spanID" in span and "operationName" in span]


def _of_langsmith(record: dict[str, Any]) -> list[Span]:
    runs = [record] if is_run(record) else filter(is_run, items_of(first(record, "runs", "items")))
    return [span for run in runs for span in read_run(run)]


def _of_langfuse(record: dict[str, Any]) -> list[Span]:
    trace = fields_of(record.get("trace")) or record
    observations = items_of(record.get("observations")) or items_of(trace.get("observations"))
    found = list(filter(_is_observation, observations)) or filter(_is_observation, [record])
    return [_observation(one, first(trace, "sessionId", "session_id")) for one in found]


def _of_table(record: dict[str, Any]) -> list[Span]:
    """The spans of Phoenix's data frame, which has a column for each attribute: one row, or all columns."""
    if "span_kind" not in record and not any(name.startswith("attributes.") for name in record):
        return []
    return [span for row in _rows(record) if (span := _row_span(row)).trace]


def _rows(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not isinstance(traces := record.get("context.trace_id"), dict):
        yield record
        return
    columns = {name: cells for name, cells in record.items() if isinstance(cells, dict)}
    for index in traces:
        yield {"id": index} | {name: cells.get(index) for name, cells in columns.items()}


def _row_span(row: dict[str, Any]) -> Span:
    # An empty cell may be NaN.
    cells = {name: cell for name, cell in row.items() if not (isinstance(cell, float) and isnan(cell))}
    columns = {name[11:]: cell for name, cell in cells.items() if name.startswith("attributes.")}
    return _span(cells | {"attributes": columns})


def _span(fields: dict[str, Any]) -> Span:
    """A span as OTLP, an SDK or Phoenix writes it."""
    get = fields.get
    if isinstance(context := get("context") or get("spanContext") or get("_spanContext"), dict):
        get = (fields | context).get
    parent = get("parentSpanId") or get("parent_id") or get("parent_span_id") or get("parentId")
    if not parent and (above := get("parentSpanContext")):
        parent = fields_of(above).get("spanId")
    status = get("status")
    status = (
        status.get("code") or status.get("status_code") if isinstance(status, dict) else get("status_code")
    )
    start = get("startTimeUnixNano") or get("start_time") or first(fields, *_START)
    return make_span(
        _hex(get("traceId") or get("trace_id") or get("context.trace_id")),
        _hex(get("spanId") or get("span_id") or get("context.span_id") or get("id")),
        _hex(parent),
        seconds(start),
        gather(_by_name(get("attributes")), _events(events) if (events := get("events")) else ()),
        name=get("name"),
        kind=get("span_kind"),
        has_error=status in _ERRORS,
    )


def _events(stored: Any) -> list[Event]:
    events = map(fields_of, items_of(stored))
    return [(as_text(event.get("name")), _by_name(event.get("attributes"))) for event in events]


def _hex(given: Any) -> str:
    """An id in one spelling, so that two stores' exports of a span count once. Tempo's API gives base64."""
    if not isinstance(given, str):
        return as_text(given)
    if given[-1:] == "=":
        with suppress(ValueError):
            return b64decode(given, validate=True).hex()
    return given.removeprefix("0x")


def _by_name(stored: Any) -> dict[str, Any]:
    """Attributes that may be a list of pairs, whose values are typed in OTLP and plain in Jaeger."""
    if not isinstance(stored, list):
        return stored if isinstance(stored, dict) else fields_of(stored)
    named = {}
    for pair in stored:
        if isinstance(pair, dict) and isinstance(key := pair.get("key"), str):
            value = pair.get("value")
            named[key] = value.get("stringValue") or _untyped(value) if isinstance(value, dict) else value
    return named


def _untyped(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if isinstance(value, dict):
            values = items_of(value.get("values"))
            return _by_name(values) if kind.startswith("kvlist") else [_untyped(item) for item in values]
        if value is not None:
            return value
    return None


def _jaeger_span(fields: dict[str, Any]) -> Span:
    tags = _by_name(fields.get("tags"))
    logs = [_by_name(fields_of(log).get("fields")) for log in items_of(fields.get("logs"))]
    # Jaeger also lists a span's links here, as FOLLOWS_FROM.
    references = map(fields_of, items_of(fields.get("references")))
    parent = next((one.get("spanID") for one in references if one.get("refType") == "CHILD_OF"), None)
    return make_span(
        as_text(fields.get("traceID")),
        as_text(fields["spanID"]),
        as_text(parent or fields.get("parentSpanID")),
        seconds(fields.get("startTime")),
        gather(tags, [(as_text(log.get("event")), log) for log in logs]),
        name=fields["operationName"],
        has_error=tags.get("error") in (True, "true") or tags.get("otel.status_code") in _ERRORS,
    )


def _is_observation(record: Any) -> bool:
    if not isinstance(record, dict) or not (
        "type" in record and "id" in record and first(record, *_TRACE_ID)
    ):
        return False
    return str(record["type"]).isupper() and first(record, *_START) is not None


def _observation(fields: dict[str, Any], session: Any) -> Span:
    attributes = gather(fields_of(fields_of(fields.get("metadata")).get("attributes")))
    own = {"input.value": "input", "output.value": "output", "gen_ai.response.model": "model"}
    attributes = attributes | {name: fields[key] for name, key in own.items() if fields.get(key)}
    span = make_span(
        as_text(first(fields, *_TRACE_ID)),
        as_text(fields["id"]),
        as_text(first(fields, "parentObservationId", "parent_observation_id")),
        seconds(first(fields, *_START)),
        attributes,
        name=fields.get("name"),
        kind=fields["type"],
        has_error=fields.get("level") in _ERRORS,
    )
    # The span's own counts come first, since what Langfuse makes of cached tokens has varied.
    if span.entry and not span.entry.tokens:
        details = fields_of(first(fields, "usageDetails", "usage_details")) or fields.get("usage") or fields
        span = span._replace(entry=span.entry._replace(tokens=langfuse_tokens(details)))
    return span._replace(session=as_text(session)) if session else span
