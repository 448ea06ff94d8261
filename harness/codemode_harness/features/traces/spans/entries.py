"""Turns the spans of a trace into entries, one for each request to a model however many spans record it."""

from collections.abc import Mapping, Sequence

from codemode_harness.features.traces.conversation import Entry, Gaps, ToolRun
from codemode_harness.features.traces.spans.span import Span

_MOST_ANCESTORS = 100
"""How many of a span's ancestors are looked at. It also ends a cycle of parents."""


def trace_entries(spans: Sequence[Span], gaps: Gaps) -> list[Entry]:
    """The requests of one trace, whose `spans` are in the order of their starts."""
    by_id = {span.id: span for span in spans}
    by_id.pop("", None)
    models = [
        (span, span.entry, _ancestors(span, by_id)) for span in spans if span.entry and span.kind == "model"
    ]
    if unknown := [span for span in spans if span.hints_at_model]:
        _count_unknown(unknown, {one.id for *_, above in models for one in above}, by_id, gaps)
    wrapped: dict[str, int] = {}
    for *_, above in models:
        for wrapper in _wrappers(above):
            wrapped[wrapper.id] = wrapped.get(wrapper.id, 0) + 1
    # The traces of a session are one conversation, even if none sends the history of another.
    session = next((f"session {span.session}" for span in spans if span.session), "")
    entries: list[Entry] = []
    by_call: dict[str, Entry] = {}
    has_opened = False
    for span, entry, above in models:
        if span.id in wrapped:
            continue
        for wrapper in _wrappers(above) if wrapped else ():
            if wrapper.entry and wrapped[wrapper.id] == 1:
                entry = _completed(entry, wrapper.entry)
        if not entry.has_prompt:
            entry = _with_history(entry, by_call)
        if above and (agent := next((one.entry for one in above if one.kind == "agent"), None)):
            entry = entry._replace(system=entry.system or agent.system, tools=entry.tools or agent.tools)
        if session:
            entry = entry._replace(trace=session, session=session)
        if not has_opened:
            entry, has_opened = entry._replace(is_inner=False), not entry.failed
        for call in entry.turns[-1].calls if entry.turns else ():
            by_call[call.id] = entry
        entries.append(entry)
    if entries and not by_call and not any(turn.calls for entry in entries for turn in entry.turns):
        entries.sort(key=lambda entry: entry.failed)  # The first holds the tools' runs, so it must be kept.
        entries[0] = entries[0]._replace(tool_runs=_tool_runs(spans, by_id))
    return entries


def _ancestors(span: Span, by_id: Mapping[str, Span]) -> list[Span]:
    above: list[Span] = []
    at = by_id.get(span.parent)
    while at and at is not span and len(above) < _MOST_ANCESTORS:
        above.append(at)
        at = by_id.get(at.parent)
    return above


def _wrappers(ancestors: Sequence[Span]) -> list[Span]:
    """Model spans that repeat the usage below them. A request below a tool or an agent is another one."""
    wrappers = []
    for span in ancestors:
        if span.kind == "model":
            wrappers.append(span)
        elif span.kind != "other":
            break
    return wrappers


def _count_unknown(spans: Sequence[Span], holders: set[str], by_id: Mapping[str, Span], gaps: Gaps) -> None:
    """Count the spans that look like requests, but for those that hold a known one or are a part of one."""
    for span in spans:
        if span.id not in holders and not _wrappers(_ancestors(span, by_id)):
            gaps.add("unknown_span", f"span {span.id[:40]!r} of trace {span.trace[:40]!r}")


def _tool_runs(spans: Sequence[Span], by_id: Mapping[str, Span]) -> tuple[ToolRun, ...]:
    """The calls that the tools' own spans show. An agent and its MCP server may each have one for a call."""
    return tuple(
        span.run
        for span in spans
        if span.run and not any(one.run and one.run.name == span.run.name for one in _ancestors(span, by_id))
    )


def _completed(entry: Entry, wrapper: Entry) -> Entry:
    """An entry filled in from its wrapper's, since two libraries may each record a part of one request."""
    fuller = max(entry, wrapper, key=lambda one: (one.has_prompt or bool(one.continues), one.has_reply))
    return fuller._replace(
        model=entry.model or wrapper.model,
        tools=entry.tools or wrapper.tools,
        tokens=entry.tokens or wrapper.tokens,
        response=entry.response or wrapper.response,
        created=entry.created and wrapper.created,
    )


def _with_history(entry: Entry, by_call: Mapping[str, Entry]) -> Entry:
    """An entry with the history that its server kept, found by the calls that its results answer."""
    answered = entry.turns[0].answers if entry.turns else None
    if answered is None or not answered.id or (earlier := by_call.get(answered.id)) is None:
        return entry
    return entry._replace(
        system=entry.system or earlier.system,
        turns=earlier.turns + entry.turns,
        has_prompt=earlier.has_prompt,
        continues=earlier.continues,
    )
