"""Makes one thread of entries that continue each other, so that each request is counted once."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import accumulate, pairwise
from typing import NamedTuple

from codemode_harness.traces.conversation import Entry, Request, Thread, Tokens, ToolRun, Turn
from codemode_harness.traces.gaps import Gaps

DIGEST_BYTES = 12


class Marks(NamedTuple):
    own: bytes
    """A digest of all of the entry's turns."""
    earlier: bytes
    """The digests that an entry before it could have, joined, the shortest first."""


def marks(entry: Entry) -> Marks:
    """The system prompt is no part of them, since it may hold the time."""
    digest = blake2b(entry.session.encode(errors="replace"), digest_size=DIGEST_BYTES)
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
    return Marks(digest.digest(), b"".join(earlier))


def make_thread(entries: Iterable[Entry], gaps: Gaps) -> Thread:
    """Each entry's turns start with those of the one before."""
    requests: list[Request] = []
    turns: tuple[Turn, ...] = ()
    runs: tuple[ToolRun, ...] = ()
    for entry in entries:
        turns, runs = entry.turns, runs + entry.tool_runs
        last, counted = len(turns) - entry.has_reply, requests[-1].sent if requests else -1
        # A greeting that comes before any question was no request.
        earlier = [at for at in range(max(1, counted + 1), last) if turns[at].role == "assistant"]
        if not entry.is_transcript:
            gaps.add("unlogged_request", count=len(earlier))
            earlier = []
        if last == counted:
            # The same request, saved before its reply and again after it.
            entry = entry._replace(tokens=entry.tokens or requests[-1].tokens)
            requests.pop()
        places = [*earlier, last]
        for at, tokens in zip(places, _tokens(entry, places, gaps), strict=True):
            requests.append(Request(at, entry.model, entry.system, entry.tools, tokens, entry.has_prompt))
    return Thread(turns, tuple(requests), runs)


def _tokens(entry: Entry, places: Sequence[int], gaps: Gaps) -> Sequence[Tokens | None]:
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
