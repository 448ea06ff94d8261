"""Reads LangSmith's runs, as either version of its API gives them."""

from collections.abc import Iterator
from typing import Any

from codemode_harness.features.traces.conversation import as_text, fields_of, first, items_of
from codemode_harness.features.traces.spans.conventions import make_span
from codemode_harness.features.traces.spans.langchain import plain_response
from codemode_harness.features.traces.spans.span import Span, seconds
from codemode_harness.features.traces.usage import vendor_tokens

_RUN_TYPES = ("llm", "chain", "tool", "retriever", "embedding", "prompt", "parser")


def is_run(record: Any) -> bool:
    if not isinstance(record, dict) or "run_type" not in record or "id" not in record:
        return False
    # A table of jobs may well have these two columns.
    return str(record["run_type"]).lower() in _RUN_TYPES or "dotted_order" in record


def read_run(run: dict[str, Any], above: Span | None = None) -> Iterator[Span]:
    """A run's span, and those of the runs that are nested in it."""
    yield (span := _span(run, above))
    for child in filter(is_run, items_of(run.get("child_runs"))):
        yield from read_run(child, span)


def _span(run: dict[str, Any], above: Span | None) -> Span:
    run_id, kind = as_text(run["id"]), str(run["run_type"]).lower()
    # Each step of `dotted_order` is a start, "Z" and an id, from the root down to the run itself.
    line = [step.partition("Z")[2] for step in as_text(run.get("dotted_order")).split(".")[:-1]]
    line = line or items_of(run.get("parent_run_ids")) or ([above.trace, above.id] if above else [])
    parent = as_text(run.get("parent_run_id") or (line[-1] if line else None))
    trace = as_text(run.get("trace_id") or (line[0] if line else parent or run_id))
    extra, outputs = fields_of(run.get("extra")), _outputs(run)
    metadata = fields_of(extra.get("metadata")) | fields_of(run.get("metadata"))
    # The run's own `session_id` is its project's.
    thread = run.get("thread_id") or first(metadata, "session_id", "thread_id", "conversation_id")
    attributes = {"session.id": thread}
    if kind == "llm":
        settings = fields_of(extra.get("invocation_params"))
        attributes |= {
            "input.value": run.get("inputs"),
            "output.value": fields_of(outputs).get("messages") or outputs,
            "llm.invocation_parameters": settings,
            "gen_ai.response.model": fields_of(outputs).get("model"),
            "gen_ai.request.model": metadata.get("ls_model_name") or first(settings, "model", "model_name"),
        }
    elif kind == "tool":
        is_message = isinstance(outputs, dict) and "tool_call_id" in outputs
        attributes["output.value"] = outputs.get("content") if is_message else outputs
    span = make_span(
        trace,
        run_id,
        parent,
        seconds(run.get("start_time")),
        {name: value for name, value in attributes.items() if value},
        name=run.get("name"),
        kind=kind,
        has_error=bool(run.get("error")) or str(run.get("status")).lower() == "error",
    )
    if span.entry and not span.entry.tokens:
        tokens = vendor_tokens(metadata.get("usage_metadata")) or vendor_tokens(_usage(run))
        return span._replace(entry=span.entry._replace(tokens=tokens))
    # `@traceable` makes a chain of a request, unless it is told otherwise.
    is_response = kind == "chain" and isinstance(outputs, dict) and bool(outputs.get("usage"))
    return span._replace(hints_at_model=True) if is_response else span


def _outputs(run: dict[str, Any]) -> Any:
    outputs = fields_of(run.get("outputs"))
    # A function's result is put under this name, unless it is a mapping.
    return plain_response(outputs["output"] if outputs.keys() == {"output"} else outputs)


def _usage(run: dict[str, Any]) -> dict[str, Any]:
    """The counts that LangSmith adds to a run, in the form of LangChain's `usage_metadata`."""
    usage = {"input_tokens": run.get("prompt_tokens"), "output_tokens": run.get("completion_tokens")}
    for side, name in (("input", "prompt"), ("output", "completion")):
        if details := fields_of(run.get(f"{name}_token_details")):
            usage[f"{side}_token_details"] = details.get("raw", details)
    return usage
