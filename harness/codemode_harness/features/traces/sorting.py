"""Sorts records into conversations on disk, since a conversation's records may lie anywhere in the logs."""

import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any

from codemode_harness.features.traces.conversation import Conversation, Definition, Entry, Gaps
from codemode_harness.features.traces.packing import (
    pack_rest,
    pack_span,
    pack_turns,
    unpack_entry,
    unpack_span,
    unpack_turns,
)
from codemode_harness.features.traces.spans import Span, trace_entries
from codemode_harness.features.traces.threads import make_thread, with_kept_history

_DIGEST_LENGTH = 24

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE spans (trace, id, start REAL, span, rest, tools, turns, UNIQUE (trace, id));
CREATE TABLE tools (id INTEGER PRIMARY KEY, tools BLOB);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, length, trace, own, earlier, once, response, rest, tools, turns
);
CREATE UNIQUE INDEX entries_once ON entries (once) WHERE once != '';
CREATE TABLE waiting (id INTEGER PRIMARY KEY, response, rest, tools, turns, continues);
CREATE TABLE ends (own, trace, id, thread, home, PRIMARY KEY (own, trace, id)) WITHOUT ROWID;
CREATE TABLE placed (id, length, thread, home);
CREATE TABLE moved (trace PRIMARY KEY, home) WITHOUT ROWID;
"""
# Keys are text, and "" where there is none, since sqlite3 is slow to bind bytes and None.
# An entry is `waiting` until the one that it continues by id is known. `ends` has the last entry of each
# thread so far. A thread's `home` is the trace in which it began, and `moved` has the traces that continue
# another, whose other threads belong to that conversation too.
_ORDER = """
CREATE TABLE ordered AS SELECT coalesce(moved.home, placed.home) AS conversation, thread, id
FROM placed LEFT JOIN moved ON moved.trace = placed.home ORDER BY conversation, thread, length, id
"""
_IN_ORDER = """
SELECT conversation, thread, length, rest, tools, turns
FROM ordered CROSS JOIN entries USING (id) ORDER BY ordered.rowid
"""
_ENTER = "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_END = "SELECT own, trace, id, thread, home FROM ends WHERE own = ?"
_RESPONSE = "SELECT rest, tools, turns FROM entries WHERE response = ?"
_CHAINS_STARTS = """
SELECT id FROM waiting AS later
ORDER BY EXISTS (SELECT 1 FROM waiting WHERE response = later.continues AND id != later.id), id
"""
_TOOL_LISTS = 32
"""How many lists of tools are kept at hand. Most logs have a few."""


class Sorter:
    """Groups entries into conversations in a temporary SQLite file. It loads only its own bytes."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._run = self._database.execute
        self._tools_id = lru_cache(_TOOL_LISTS)(self._store_tools)
        self._tools = lru_cache(_TOOL_LISTS)(self._load_tools)

    def close(self) -> None:
        self._database.close()

    def add_span(self, span: Span) -> None:
        stored = self._packed(span.entry)[1:] if span.entry else (None, None, None)
        row = (_key(span.trace), _key(span.id) or None, span.start, pack_span(span), *stored)
        if not self._run("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)", row).rowcount:
            self._gaps.add("repeated")

    def add_entry(self, entry: Entry) -> None:
        if entry.failed:
            self._gaps.add("failed")
        elif entry.continues:
            row = (*self._packed(entry), _key(entry.continues))
            self._run("INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?)", row)
        else:
            self._enter(entry)

    def conversations(self) -> Iterator[Conversation]:
        self._enter_spans()
        self._enter_chains()
        self._database.executemany("INSERT INTO placed VALUES (?, ?, ?, ?)", self._placed())
        self._run(_ORDER)
        for _, rows in groupby(self._run(_IN_ORDER), itemgetter(0)):
            threads = [self._entries_of([*thread]) for _, thread in groupby(rows, itemgetter(1))]
            threads.sort(key=lambda entries: entries[0].start)
            yield tuple([make_thread(entries, self._gaps) for entries in threads])

    def _enter(self, entry: Entry) -> None:
        own, earlier = _digests(entry)
        once = entry.response and _key(f"{entry.response} {entry.created} {own}")
        row = (len(entry.turns), _key(entry.trace), own, earlier, once, *self._packed(entry))
        if not self._run(_ENTER, row).rowcount:
            self._gaps.add("repeated")

    def _enter_spans(self) -> None:
        in_order = self._run("SELECT trace, span, rest, tools, turns FROM spans ORDER BY trace, start, rowid")
        for _, rows in groupby(in_order, itemgetter(0)):
            spans = [unpack_span(span, entry[0] and self._unpacked(*entry)) for _, span, *entry in rows]
            entries = trace_entries(spans, self._gaps)
            self._gaps.add("no_request", count=not entries)
            for entry in entries:
                self.add_entry(entry)

    def _enter_chains(self) -> None:
        """Enter each waiting entry after the one that it continues, whose history it then has."""
        if not self._run("SELECT 1 FROM waiting").fetchone():
            return
        for table, column in (("entries", "response"), ("waiting", "response"), ("waiting", "continues")):
            self._run(f"CREATE INDEX {table}_by_{column} ON {table} ({column})")
        for start in self._run(_CHAINS_STARTS):
            pending = [start]
            while pending:
                found = self._run("SELECT rest, tools, turns FROM waiting WHERE id = ?", at := pending.pop())
                if (row := found.fetchone()) is None:
                    continue
                self._run("DELETE FROM waiting WHERE id = ?", at)
                entry = self._unpacked(*row)
                row = self._run(_RESPONSE, (_key(entry.continues),)).fetchone()
                self._enter(with_kept_history(entry, self._unpacked(*row)) if row else entry)
                pending += self._run("SELECT id FROM waiting WHERE continues = ?", (_key(entry.response),))

    def _placed(self) -> Iterator[tuple[int, int, int, str | int]]:
        """Put each entry in a thread, shortest first, so that its forerunner is placed before it."""
        in_order = self._run("SELECT id, length, trace, own, earlier FROM entries ORDER BY length, id")
        for number, length, named, own, earlier in in_order:
            trace = named or number
            thread, home = self._continued(trace, earlier) or (number, trace)
            self._run("INSERT INTO ends VALUES (?, ?, ?, ?, ?)", (own, trace, number, thread, home))
            if home != trace and named:
                self._run("INSERT OR IGNORE INTO moved VALUES (?, ?)", (trace, home))
            yield number, length, thread, home

    def _continued(self, trace: str | int, earlier: str) -> tuple[int, str | int] | None:
        """The thread that an entry continues, and its home. Each goes on once, so two like users stay two."""
        for end in range(len(earlier), 0, -_DIGEST_LENGTH):
            mark = earlier[end - _DIGEST_LENGTH : end]
            if found := self._run(f"{_END} LIMIT 1", (mark,)).fetchone():
                if isinstance(trace, str) and found[1] != trace:
                    found = self._run(f"{_END} AND trace = ? LIMIT 1", (mark, trace)).fetchone() or found
                self._run("DELETE FROM ends WHERE own = ? AND trace = ? AND id = ?", found[:3])
                return found[3], found[4]
        return None

    def _entries_of(self, rows: Sequence[Any]) -> list[Entry]:
        # The last entry repeats the others' turns. Only a saved conversation has more in its own: usage.
        whole, entries = unpack_turns(rows[-1][-1]), []
        for _, _, length, rest, tools, turns in rows:
            entry = unpack_entry(rest, self._tools(tools), whole[:length])
            is_shorter = entry.is_transcript and length < len(whole)
            entries.append(entry._replace(turns=unpack_turns(turns)) if is_shorter else entry)
        return entries

    def _packed(self, entry: Entry) -> tuple[str, bytes, int | None, bytes]:
        return _key(entry.response), pack_rest(entry), self._tools_id(entry.tools), pack_turns(entry.turns)

    def _unpacked(self, rest: bytes, tools: int, turns: bytes) -> Entry:
        return unpack_entry(rest, self._tools(tools), unpack_turns(turns))

    def _store_tools(self, tools: tuple[Definition, ...]) -> int | None:
        return self._run("INSERT INTO tools VALUES (NULL, ?)", (pickle.dumps(tools),)).lastrowid

    def _load_tools(self, number: int) -> tuple[Definition, ...]:
        (stored,) = self._run("SELECT tools FROM tools WHERE id = ?", (number,)).fetchone()
        tools: tuple[Definition, ...] = pickle.loads(stored)
        return tools


def _key(text: str) -> str:
    """A text that SQLite can hold, which half of a surrogate pair isn't."""
    return text if text.isascii() else ascii(text)


def _digests(entry: Entry) -> tuple[str, str]:
    """A digest of the entry's turns and, joined with the shortest first, those that one before it could have.

    They leave out the system prompt, since it may hold the time.
    """
    digest = blake2b(entry.session.encode(errors="replace"), digest_size=_DIGEST_LENGTH // 2)
    earlier, count = [], len(entry.turns)
    for place, turn in enumerate(entry.turns, start=1):
        is_history = turn.role == "assistant" and place < count
        if is_history or (entry.is_transcript and turn.role == "assistant"):
            earlier.append(digest.hexdigest())
        # A reply's ids and arguments may be spelled otherwise when it is sent back.
        said = (turn.calls and " ".join([call.name for call in turn.calls])) or turn.text.strip()
        digest.update(f"\0{turn.role}\0{said}".encode(errors="replace"))
        if is_history:
            earlier.append(digest.hexdigest())
    return digest.hexdigest(), "".join(earlier)
