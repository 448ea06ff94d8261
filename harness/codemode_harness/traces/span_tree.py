"""Finds the requests among one trace's spans, each once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, takewhile

from codemode_harness.traces.conversation import Entry
from codemode_harness.traces.spans import Span

_DEEPEST = 100
"""How many of a span's ancestors are looked at. It also ends a cycle of parents."""


def trace_entries(spans: Sequence[Span]) -> list[Entry]:
    """`spans` are in the order of their starts."""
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

    return islice(upward(span), _DEEPEST)


def _wrappers(ancestors: Sequence[Span]) -> list[Span]:
    """Model spans that repeat the usage below them. A request below a tool or an agent is another one."""
    direct = takewhile(lambda span: span.kind not in ("tool", "agent"), ancestors)
    return [span for span in direct if span.kind == "model"]


def _completed(entry: Entry, wrapper: Entry) -> Entry:
    """Two libraries recorded one request, and each may have what the other lacks."""
    fuller = entry if entry.has_prompt or not wrapper.has_prompt else wrapper
    return fuller._replace(
        model=entry.model or wrapper.model,
        tools=entry.tools or wrapper.tools,
        tokens=entry.tokens or wrapper.tokens,
    )


def _with_history(entry: Entry, by_call: Mapping[str, Entry]) -> Entry:
    """Where the server keeps the history, a span has only the new results. Their calls lead to the rest."""
    answered = entry.turns[0].answers if entry.turns else None
    if answered is None or (earlier := by_call.get(answered.id)) is None:
        return entry
    return entry._replace(
        system=entry.system or earlier.system,
        turns=earlier.turns + entry.turns,
        has_prompt=earlier.has_prompt,
    )
