"""Sorts records into conversations on disk, since a conversation's records may lie anywhere in the logs."""

import pickle
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from codemode_harness.traces.conversation import Conversation, Entry
from codemode_harness.traces.gaps import Gaps
from codemode_harness.traces.span_tree import trace_entries
from codemode_harness.traces.spans import Span
from codemode_harness.traces.threads import DIGEST_BYTES, make_thread, marks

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
    """Its database is a private temporary file, which SQLite removes. Only its own pickles are loaded."""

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
        number, (own, earlier) = self._entries, marks(entry)
        # Some servers give every response one id, so the turns must be the same too.
        response = _key(entry.response_id) + own if entry.response_id else None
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
                make_thread((self._entry(number) for *_, number in thread), self._gaps)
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
        """Shortest first, so that an entry's forerunner is placed before it, in any order of logs."""
        in_order = self._run("SELECT id, turns, trace, own, earlier FROM marks ORDER BY turns, id")
        for number, turns, trace, own, earlier in in_order:
            thread, home = self._continued(trace, earlier) or (number, trace)
            self._run("INSERT INTO ends VALUES (?, ?, ?, ?, ?)", (own, trace, number, thread, home))
            self._run("INSERT INTO placed VALUES (?, ?, ?, ?)", (number, turns, thread, home))
            if home != trace and isinstance(trace, bytes):
                self._run("INSERT OR IGNORE INTO moved VALUES (?, ?)", (trace, home))

    def _continued(self, trace: bytes | int, earlier: bytes) -> tuple[int, bytes | int] | None:
        """The thread and its home. An entry is continued once, so two users who ask alike stay two."""
        for end in range(len(earlier), 0, -DIGEST_BYTES):
            mark = earlier[end - DIGEST_BYTES : end]
            if found := self._run(f"{_END} LIMIT 1", (mark,)).fetchone():
                found = self._run(f"{_END} AND trace = ? LIMIT 1", (mark, trace)).fetchone() or found
                self._run("DELETE FROM ends WHERE own = ? AND trace = ? AND id = ?", found[:3])
                return found[3], found[4]
        return None

    def _entry(self, number: int) -> Entry:
        entry: Entry = pickle.loads(
            self._run("SELECT entry FROM entries WHERE id = ?", (number,)).fetchone()[0]
        )
        return entry


def _key(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
