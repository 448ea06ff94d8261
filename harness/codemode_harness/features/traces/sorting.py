"""Sorts records into conversations on disk, since a conversation's records may lie anywhere in the logs."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from codemode_harness.features.traces.conversation import (
    Conversation,
    Entry,
    Gaps,
    Request,
    Thread,
    Tokens,
    ToolRun,
    Turn,
)
from codemode_harness.features.traces.spans import Span, trace_entries

_DIGEST_BYTES = 12

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE spans (trace BLOB, id BLOB, start REAL, span BLOB, UNIQUE (trace, id));
CREATE TABLE entries (id INTEGER PRIMARY KEY, entry BLOB);
CREATE TABLE marks (id INTEGER PRIMARY KEY, turns, trace, own, earlier, response UNIQUE);
CREATE TABLE ends (own, trace, id, thread, home, PRIMARY KEY (own, trace, id)) WITHOUT ROWID;
CREATE TABLE placed (id INTEGER PRIMARY KEY, turns, thread, home);
CREATE TABLE moved (trace PRIMARY KEY, home) WITHOUT ROWID;
"""
# `ends` has the last entry of each thread so far. A thread's `home` is the trace in which it began, and
# `moved` has the traces that continue another, whose other threads belong to that conversation too.
_IN_ORDER = """
SELECT coalesce(moved.home, placed.home) AS conversation, thread, id
FROM placed LEFT JOIN moved ON moved.trace = placed.home ORDER BY conversation, thread, turns, id
"""
_END = "SELECT own, trace, id, thread, home FROM ends WHERE own = ?"


class Sorter:
    """Groups entries into conversations in a private, temporary SQLite file. Only its pickles are loaded."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._run = self._database.execute
        self._entries = 0

    def close(self) -> None:
        self._database.close()

    def add_span(self, span: Span) -> None:
        row = (_key(span.trace), _key(span.id) or None, span.start, pickle.dumps(span))
        if not self._run("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?)", row).rowcount:
            self._gaps.add("repeated")

    def add_entry(self, entry: Entry) -> None:
        if entry.failed:
            self._gaps.add("failed")
            return
        self._entries += 1
        number, (own, earlier) = self._entries, _digests(entry)
        response = _key(f"{entry.response}\0{entry.created}") + own if entry.response else None
        row = (number, len(entry.turns), _key(entry.trace) or number, own, earlier, response)
        if self._run("INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?, ?, ?)", row).rowcount:
            self._run("INSERT INTO entries VALUES (?, ?)", (number, pickle.dumps(entry)))
        else:
            self._gaps.add("repeated")

    def conversations(self) -> Iterator[Conversation]:
        self._enter_spans()
        self._place_entries()
        for _, rows in groupby(self._run(_IN_ORDER), itemgetter(0)):
            yield tuple(
                _make_thread((self._entry(number) for *_, number in thread), self._gaps)
                for _, thread in groupby(rows, itemgetter(1))
            )

    def _enter_spans(self) -> None:
        in_order = self._run("SELECT trace, span FROM spans ORDER BY trace, start, rowid")
        for _, rows in groupby(in_order, itemgetter(0)):
            entries = trace_entries([pickle.loads(span) for _, span in rows])
            self._gaps.add("no_request", count=not entries)
            for entry in entries:
                self.add_entry(entry)

    def _place_entries(self) -> None:
        """Put each entry in a thread, shortest first, so that its forerunner is placed before it."""
        in_order = self._run("SELECT id, turns, trace, own, earlier FROM marks ORDER BY turns, id")
        for number, turns, trace, own, earlier in in_order:
            thread, home = self._continued(trace, earlier) or (number, trace)
            self._run("INSERT INTO ends VALUES (?, ?, ?, ?, ?)", (own, trace, number, thread, home))
            self._run("INSERT INTO placed VALUES (?, ?, ?, ?)", (number, turns, thread, home))
            if home != trace and isinstance(trace, bytes):
                self._run("INSERT OR IGNORE INTO moved VALUES (?, ?)", (trace, home))

    def _continued(self, trace: bytes | int, earlier: bytes) -> tuple[int, bytes | int] | None:
        """The thread that an entry continues, and its home. Each goes on once, so two like users stay two."""
        for end in range(len(earlier), 0, -_DIGEST_BYTES):
            mark = earlier[end - _DIGEST_BYTES : end]
            if found := self._run(f"{_END} LIMIT 1", (mark,)).fetchone():
                found = self._run(f"{_END} AND trace = ? LIMIT 1", (mark, trace)).fetchone() or found
                self._run("DELETE FROM ends WHERE own = ? AND trace = ? AND id = ?", found[:3])
                return found[3], found[4]
        return None

    def _entry(self, number: int) -> Entry:
        (stored,) = self._run("SELECT entry FROM entries WHERE id = ?", (number,)).fetchone()
        entry: Entry = pickle.loads(stored)
        return entry


def _key(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class _Digests(NamedTuple):
    own: bytes
    """A digest of all of the entry's turns."""
    earlier: bytes
    """The digests that an entry before it could have, joined, the shortest first."""


def _digests(entry: Entry) -> _Digests:
    """The digests that link entries. They leave out the system prompt, since it may hold the time."""
    digest = blake2b(entry.session.encode(errors="replace"), digest_size=_DIGEST_BYTES)
    earlier = []
    for place, turn in enumerate(entry.turns, start=1):
        is_history = turn.role == "assistant" and place < len(entry.turns)
        if turn.role == "assistant" and (is_history or entry.is_transcript):
            earlier.append(digest.digest())
        # A reply's ids and arguments may be spelled otherwise when it is sent back.
        said = " ".join(call.name for call in turn.calls) or turn.text.strip()
        digest.update(f"\0{turn.role}\0{said}".encode(errors="replace"))
        if is_history:
            earlier.append(digest.digest())
    return _Digests(digest.digest(), b"".join(earlier))


def _make_thread(entries: Iterable[Entry], gaps: Gaps) -> Thread:
    """Join entries into a thread. Each entry's turns start with those of the one before."""
    requests: list[Request] = []
    turns: tuple[Turn, ...] = ()
    runs: tuple[ToolRun, ...] = ()
    for entry, following in pairwise(chain(entries, [None])):
        assert entry is not None
        turns, runs = entry.turns, runs + entry.tool_runs
        last, counted = len(turns) - entry.has_reply, requests[-1].sent if requests else -1
        # A greeting that comes before any question was no request.
        places = [at for at in range(max(1, counted + 1), last) if turns[at].role == "assistant"]
        # A line that names a model, ends before the reply and is continued, is from a log of requests.
        opens_a_log = bool(following and entry.model and not requests and not entry.has_reply)
        if places and (opens_a_log or not entry.is_transcript):
            gaps.add("unlogged_request", count=len(places))
            places = []
        if last == counted:
            # The same request, saved before its reply and again after it.
            entry = entry._replace(tokens=entry.tokens or requests[-1].tokens)
            requests.pop()
        # A saved conversation may end on a turn that no model was sent, such as "Thanks".
        if entry.has_reply or following or not places:
            places.append(last)
        for at, tokens in zip(places, _tokens(entry, places, gaps), strict=True):
            requests.append(Request(at, entry.model, entry.system, entry.tools, tokens, entry.has_prompt))
    return Thread(turns, tuple(requests), runs)


def _tokens(entry: Entry, places: Sequence[int], gaps: Gaps) -> Sequence[Tokens | None]:
    """The usage of each of an entry's requests. One usage for several is split by their sizes."""
    turns = [*entry.turns, Turn("assistant")]
    own = [turns[at].tokens for at in places]
    if entry.tokens is None or (len(places) > 1 and all(own)):
        return own
    if len(places) == 1:
        return [entry.tokens]
    gaps.add("shared_usage")
    opening = len(entry.system) + sum(len(tool.text) for tool in entry.tools)
    sent = list(accumulate((turn.characters for turn in turns), initial=opening))
    read, written = [sent[at] + 1 for at in places], [turns[at].characters + 1 for at in places]
    sizes = Tokens._fields, (read, written, read, read, written)
    columns = [_shares(getattr(entry.tokens, name), size) for name, size in zip(*sizes, strict=True)]
    return [Tokens(*row) for row in zip(*columns, strict=True)]


def _shares(total: int, sizes: Sequence[int]) -> list[int]:
    whole = sum(sizes)
    return [b - a for a, b in pairwise(total * size // whole for size in accumulate(sizes, initial=0))]
