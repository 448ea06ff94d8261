"""Packs entries and spans as bytes for the sorter's private file, several times as quickly as pickle does."""

import marshal
from typing import Any

from codemode_harness.features.traces.conversation import Call, Definition, Entry, Tokens, ToolRun, Turn
from codemode_harness.features.traces.spans import Span

_make: Any = tuple.__new__


def pack_turns(turns: tuple[Turn, ...]) -> bytes:
    plain = [
        (role, text, calls and [*map(tuple, calls)], answers and (*answers,), media, tokens and (*tokens,))
        for role, text, calls, answers, media, tokens in turns
    ]
    return marshal.dumps(plain)


def unpack_turns(packed: bytes) -> tuple[Turn, ...]:
    return tuple(
        [
            Turn(
                role,
                text,
                calls and tuple([_make(Call, call) for call in calls]),
                answers and _make(Call, answers),
                media,
                tokens and _make(Tokens, tokens),
            )
            for role, text, calls, answers, media, tokens in marshal.loads(packed)
        ]
    )


def pack_rest(entry: Entry) -> bytes:
    """All of an entry but its tools and turns, which other entries repeat."""
    model, system, _, _, tokens, *others, runs = entry
    return marshal.dumps((model, system, tokens and (*tokens,), others, runs and [*map(tuple, runs)]))


def unpack_entry(rest: bytes, tools: tuple[Definition, ...], turns: tuple[Turn, ...]) -> Entry:
    model, system, tokens, others, runs = marshal.loads(rest)
    tokens, runs = tokens and _make(Tokens, tokens), runs and tuple(map(ToolRun._make, runs))
    entry: Entry = _make(Entry, (model, system, tools, turns, tokens, *others, runs))
    return entry


def pack_span(span: Span) -> bytes:
    """All of a span but its entry."""
    *head, _, run, hints_at_model = span
    return marshal.dumps((head, run and (*run,), hints_at_model))


def unpack_span(packed: bytes, entry: Entry | None) -> Span:
    head, run, hints_at_model = marshal.loads(packed)
    return Span._make((*head, entry, run and ToolRun._make(run), hints_at_model))
