"""Joins the entries that continue one another into a thread, with each request counted once."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from codemode_harness.features.traces.conversation import Entry, Gaps, Request, Thread, Tokens, ToolRun, Turn


def with_kept_history(entry: Entry, earlier: Entry) -> Entry:
    """An entry with the history that the vendor kept, which is that of the response that it continues."""
    before = earlier.turns
    if len(entry.turns) > len(before) > 1 and entry.turns[: len(before) - 1] == before[:-1]:
        before = ()  # Its logger had filled that in.
    return entry._replace(
        system=entry.system or earlier.system,
        turns=before + entry.turns,
        has_prompt=earlier.has_prompt and earlier.has_reply and len(entry.turns) > entry.has_reply,
        session=earlier.session,
    )


def last_exchange(turns: Sequence[Turn]) -> tuple[int, int]:
    """Hashes of what stays of the last turn, a reply, when it is sent back: alone, and with its question."""
    reply = turns[-1]
    said = reply.calls[0].id + reply.calls[0].name if reply.calls else reply.text.strip()
    for turn in reversed(turns):
        if turn.role == "user":
            return hash(said), hash((said, turn.text))
    return hash(said), 0


def history(entry: Entry) -> tuple[Turn, ...]:
    """What an entry sent, up to the last reply in it."""
    sent = entry.turns[: len(entry.turns) - entry.has_reply]
    return sent[: max((at for at, turn in enumerate(sent, start=1) if turn.role == "assistant"), default=0)]


def is_retold(earlier: Entry, entry: Entry) -> bool:
    """Whether `entry` sends the user's turns of `earlier` again, as far back as both go.

    They may have lost a part, such as the passages that were retrieved for them.
    """
    asked, retold = (
        [turn.text.strip() for turn in reversed(turns) if turn.role == "user"]
        for turns in (earlier.turns, history(entry))
    )
    return all(map(str.__contains__, asked, retold))


def make_thread(entries: Sequence[Entry], gaps: Gaps, follows: Thread | None) -> Thread:
    """Join entries into a thread. Each entry's turns start with those of the one before.

    `follows` is a thread of the same dialogue, whose history this one sends in another form.
    """
    requests: list[Request] = []
    turns: tuple[Turn, ...] = ()
    runs: tuple[ToolRun, ...] = ()
    for number, entry in enumerate(entries, start=1):
        is_continued = number < len(entries)
        turns, runs = entry.turns, runs + entry.tool_runs
        last, counted = len(turns) - entry.has_reply, requests[-1].sent if requests else -1
        # A greeting that comes before any question was no request.
        places = [at for at in range(max(1, counted + 1), last) if turns[at].role == "assistant"]
        # A line that names a model, ends before the reply and is continued, is from a log of requests.
        opens_a_log = is_continued and entry.model and not requests and not entry.has_reply
        if places and (opens_a_log or not entry.is_transcript):
            gaps.add("unlogged_request", count=0 if follows and not requests else len(places))
            places = []
        if last == counted:
            # The same request, saved before its reply and again after it.
            entry = entry._replace(tokens=entry.tokens or requests[-1].tokens)
            requests.pop()
        # A saved conversation may end on a turn that no model was sent, such as "Thanks".
        if entry.has_reply or is_continued or not places:
            places.append(last)
        for at, tokens in zip(places, _tokens(entry, places, gaps), strict=True):
            if tokens and tokens.unread:
                gaps.add("unread_usage", f"{tokens.unread[0][:80]!r}")
            requests.append(Request(at, entry.model, entry.system, entry.tools, tokens, entry.has_prompt))
    return Thread(turns, tuple(requests), runs, (follows or entries[0]).is_inner)


def _tokens(entry: Entry, places: Sequence[int], gaps: Gaps) -> Sequence[Tokens | None]:
    """The usage of each of an entry's requests. One usage for several is split by their sizes."""
    if entry.tokens and len(places) == 1:
        return [entry.tokens]
    turns = [*entry.turns, Turn("assistant")]
    own = [turns[at].tokens for at in places]
    if entry.tokens is None or all(own):
        return own
    gaps.add("shared_usage")
    opening = len(entry.system) + sum(len(tool.text) for tool in entry.tools)
    sent = list(accumulate((turn.characters for turn in turns), initial=opening))
    read, written = [sent[at] + 1 for at in places], [turns[at].characters + 1 for at in places]
    *counts, unread = entry.tokens
    sizes = (read, written, read, read, written, read)
    columns = [_shares(count, size) for count, size in zip(counts, sizes, strict=True)]
    return [Tokens._make([*row, unread]) for row in zip(*columns, strict=True)]


def _shares(total: int, sizes: Sequence[int]) -> list[int]:
    whole = sum(sizes)
    return [b - a for a, b in pairwise(total * size // whole for size in accumulate(sizes, initial=0))]
