"""The record that every export's spans, observations and runs are read into."""

from datetime import UTC, datetime
from math import isfinite
from typing import Any, Literal, NamedTuple

from codemode_harness.features.traces.conversation import Entry, ToolRun

SpanKind = Literal["model", "tool", "agent", "other"]

_MOST_SECONDS = 1e11
"""The year 5138. A later start is in a smaller unit than seconds."""


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    start: float
    """In seconds. Spans with no start have 0, and stay in the file's order."""
    kind: SpanKind
    session: str = ""
    """The id of the conversation of which its trace is a part."""
    entry: Entry | None = None
    """A model span's request, or an agent span's prompt and tools, which its requests may omit."""
    run: ToolRun | None = None
    hints_at_model: bool = False
    """Whether it has usage or a prompt, although no convention marks it as a request."""


def seconds(start: Any) -> float:
    """A time that is given as a date, as JavaScript's [seconds, nanoseconds], or as a count of any unit."""
    try:
        if isinstance(start, list):
            count = float(start[0] + start[1] / 1e9)
        elif isinstance(start, str) and ":" in start:
            date = datetime.fromisoformat(start)
            return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
        else:
            count = float(start or 0)
    except (ValueError, TypeError, OverflowError, IndexError):
        return 0
    if not isfinite(count):
        return 0
    while count > _MOST_SECONDS:
        count /= 1000
    return count
