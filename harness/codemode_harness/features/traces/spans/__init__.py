"""Reads the spans that tracing libraries and stores export, and turns those of a trace into entries."""

from codemode_harness.features.traces.spans.entries import trace_entries
from codemode_harness.features.traces.spans.exports import read_spans
from codemode_harness.features.traces.spans.span import Span

__all__ = ["Span", "read_spans", "trace_entries"]
