"""Packs entries as bytes for the sorter's private file, several times as quickly as pickle does."""

import marshal
from typing import Any

from codemode_harness.features.traces.conversation import Call, Definition, Entry, Tokens, ToolRun, Turn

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
