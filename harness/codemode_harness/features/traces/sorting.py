"""Sorts records into conversations on disk, since a conversation's records may lie anywhere in the logs."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any

from codemode_harness.features.traces.conversation import Conversation, Definition, Entry, Gaps, Thread
from codemode_harness.features.traces.packing import (
    pack_rest,
    pack_span,
    pack_turns,
    unpack_entry,
    unpack_span,
    unpack_turns,
)
from codemode_harness.features.traces.spans import Span, trace_entries
from codemode_harness.features.traces.threads import (
    history,
    is_retold,
    last_exchange,
    make_thread,
    with_kept_history,
)

_DIGEST_LENGTH = 24

_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 16384;
PRAGMA cache_size = -8000;
CREATE TABLE spans (trace, id, start REAL, span, rest, tools, turns, UNIQUE (trace, id));
CREATE TABLE tools (id INTEGER PRIMARY KEY, tools BLOB);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, length, trace, own, earlier, once, reply, exchange, response, rest, tools, turns
);
CREATE UNIQUE INDEX entries_once ON entries (once) WHERE once != '';
CREATE TABLE waiting (id INTEGER PRIMARY KEY, response, rest, tools, turns, continues);
CREATE TABLE ends (own, trace, id, thread, home, PRIMARY KEY (own, trace, id)) WITHOUT ROWID;
CREATE TABLE placed (id INTEGER PRIMARY KEY, length, thread, home);
CREATE TABLE moved (trace PRIMARY KEY, home) WITHOUT ROWID;
CREATE TABLE follows (thread INTEGER PRIMARY KEY, earlier);
CREATE INDEX follows_by_earlier ON follows (earlier);
"""
# Keys are text, and "" where there is none, since sqlite3 is slow to bind bytes and None.
# An entry is `waiting` until the one that it continues by id is known. `ends` has the last entry of each
# thread so far. A thread's `home` is the trace in which it began, and `moved` has the traces that continue
# another, whose other threads belong to that conversation too. A thread, which has the id of its first
# entry, `follows` an earlier entry if it goes on from that with a history that was cut or rewritten.
_ORDER = """
CREATE VIEW housed AS SELECT id, length, thread, coalesce(moved.home, placed.home) AS home
FROM placed LEFT JOIN moved ON moved.trace = placed.home;
CREATE TABLE links AS
SELECT follows.thread, placed.thread AS earlier FROM follows CROSS JOIN placed ON id = follows.earlier;
CREATE INDEX links_by_earlier ON links (earlier);
CREATE TABLE chained (thread INTEGER PRIMARY KEY, root, depth);
WITH RECURSIVE chain (thread, root, depth) AS (
    SELECT thread, earlier, 1 FROM links WHERE earlier NOT IN (SELECT thread FROM follows)
    UNION ALL SELECT links.thread, root, depth + 1 FROM chain JOIN links ON earlier = chain.thread
) INSERT INTO chained SELECT * FROM chain;
CREATE TABLE joined (home PRIMARY KEY, conversation) WITHOUT ROWID;
INSERT OR IGNORE INTO joined SELECT own.home, first.home FROM chained
CROSS JOIN housed AS own ON own.id = chained.thread CROSS JOIN housed AS first ON first.id = root
WHERE own.home != first.home;
CREATE TABLE ordered AS SELECT coalesce(conversation, home) AS conversation, thread, depth, id
FROM housed LEFT JOIN joined USING (home) LEFT JOIN chained USING (thread)
ORDER BY 1, coalesce(root, thread), depth, thread, length, id;
"""
_IN_ORDER = """
SELECT conversation, thread, depth, length, rest, tools, turns
FROM ordered CROSS JOIN entries USING (id) ORDER BY ordered.rowid
"""
_ENTER = "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_END = "SELECT own, trace, id, thread, home FROM ends WHERE own = ?"
_ENTRY = "SELECT rest, tools, turns FROM entries WHERE id = ?"
_FOLLOWER = "SELECT 1 FROM follows WHERE earlier = ?"
_RESPONSE = "SELECT id, rest, tools, turns FROM entries WHERE response = ?"
_ALIKE = "SELECT id, own, rest, tools, turns FROM entries WHERE {} = ? AND {} LIMIT 16"
_NEAREST = ("id < ? ORDER BY id DESC", "id > ? ORDER BY id")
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
        self._database.executescript(_ORDER)
        for _, rows in groupby(self._run(_IN_ORDER), itemgetter(0)):
            yield self._conversation(rows)

    def _conversation(self, rows: Iterable[Any]) -> Conversation:
        threads: list[tuple[float, Thread]] = []
        for (_, depth), its_rows in groupby(rows, itemgetter(1, 2)):
            entries = self._entries_of([*its_rows])
            # The threads that follow one come right after it.
            before = threads[-1][1] if depth and threads else None
            threads.append((entries[0].start, make_thread(entries, self._gaps, before)))
        threads.sort(key=itemgetter(0))
        return tuple([thread for _, thread in threads])

    def _enter(self, entry: Entry) -> None:
        own, earlier = _digests(entry)
        once = entry.response and _key(f"{entry.response} {entry.created} {own}")
        last = last_exchange(entry.turns) if entry.has_reply and not entry.is_transcript else (0, 0)
        row = (len(entry.turns), _key(entry.trace), own, earlier, once, *last, *self._packed(entry))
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
                self._enter(with_kept_history(entry, self._unpacked(*row[1:])) if row else entry)
                pending += self._run("SELECT id FROM waiting WHERE continues = ?", (_key(entry.response),))

    def _placed(self) -> Iterator[tuple[int, int, int, str | int]]:
        """Put each entry in a thread, shortest first, so that its forerunner is placed before it."""
        in_order = self._run("SELECT id, length, trace, own, earlier, reply FROM entries ORDER BY length, id")
        for number, length, named, own, earlier, reply in in_order:
            trace, last = named or number, -2 * _DIGEST_LENGTH
            found = self._continued(trace, earlier[last:])
            if earlier and not found:
                if reply and (followed := self._followed(number, earlier)):
                    self._run("INSERT INTO follows VALUES (?, ?)", (number, followed))
                else:
                    found = self._continued(trace, earlier[:last])
            thread, home = found or (number, trace)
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

    def _followed(self, number: int, marks: str) -> int | None:
        """The entry that gave the last reply in this one's history, though their histories differ."""
        entry = self._unpacked(*self._run(_ENTRY, (number,)).fetchone())
        if entry.continues and (named := self._run(_RESPONSE, (_key(entry.continues),)).fetchone()):
            return int(named[0])
        alike: dict[int, bool] = {}
        for other, own, *stored in self._with_exchange(number, *last_exchange(history(entry))):
            if other not in alike and is_retold(earlier := self._unpacked(*stored), entry):
                # One with this very history has gone on already, and may be a like user's.
                alike[other] = is_free = own not in marks and not self._run(_FOLLOWER, (other,)).fetchone()
                if is_free and earlier.session == entry.session:
                    return int(other)
        # Some agents give each turn a new session id. Where two users had the exchange, the ids decide.
        return next(iter(alike)) if [*alike.values()] == [True] else None

    def _with_exchange(self, number: int, reply: int, exchange: int) -> Iterator[Any]:
        """The entries nearest to `number` that end on this question and reply, and then on the reply."""
        for column, key in (("exchange", exchange), ("reply", reply)):
            self._run(f"CREATE INDEX IF NOT EXISTS entries_by_{column} ON entries ({column})")
            for side in _NEAREST if key else ():
                yield from self._run(_ALIKE.format(column, side), (key, number)).fetchall()

    def _entries_of(self, rows: Sequence[Any]) -> list[Entry]:
        # The last entry repeats the others' turns. Only a saved conversation has more in its own: usage.
        whole, entries = unpack_turns(rows[-1][-1]), []
        for _, _, _, length, rest, tools, turns in rows:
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
