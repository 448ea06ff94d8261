"""What can be said again of one recorded conversation, and what that part took in production."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import NamedTuple

from codemode_harness.features.traces.conversation import Conversation, Request, Thread, Turn
from codemode_harness.features.traces.pricing import Pricing
from codemode_harness.models.replies import encodable

_OTHER_AGENTS = "other agents' requests within a conversation"
_GREETING = "what the agent said before the user's first turn"
_UNRECORDED = "turns whose text wasn't recorded, and those after them"
_MEDIA = "turns with an image or a file, and those after them"
_REMINDERS = "user text that came with a tool's result, which is taken for the agent's own reminder"
UNANSWERED = "last turns that were never answered"

_NO_REPLY = Turn("assistant")
"""Parts two turns of the user where nothing that was recorded does."""


@dataclass
class Load:
    """What the traces show of some requests."""

    calls: int = 0
    tokens: int = 0
    cost: float = 0
    without_usage: int = 0
    models: Counter[str] = field(default_factory=Counter)
    """How many of the requests each model answered."""
    billed: set[str] = field(default_factory=set)
    """The models that have usage."""
    unread: set[str] = field(default_factory=set)
    """The keys of their usage that aren't understood."""

    @property
    def requests(self) -> int:
        return self.models.total()

    def add(self, other: "Load") -> None:
        self.calls += other.calls
        self.tokens += other.tokens
        self.cost += other.cost
        self.without_usage += other.without_usage
        self.models.update(other.models)
        self.billed |= other.billed
        self.unread |= other.unread


class Replay(NamedTuple):
    """The user's turns that can be sent again. There may be none."""

    turns: list[str]
    load: Load
    unlogged: list[int]
    """The number of calls in each reply to those turns whose request isn't in the traces."""
    left_out: dict[str, Load]
    """The rest of the conversation, by the reason."""

    @property
    def recorded(self) -> dict[str, int]:
        load = self.load
        counts = {"requests": load.requests + len(self.unlogged), "calls": load.calls + sum(self.unlogged)}
        is_known = load.tokens and not (load.without_usage or self.unlogged)
        return counts | {"tokens": load.tokens} if is_known else counts


class Candidate(NamedTuple):
    """A conversation, with each reading of it that the other conversations may call for."""

    whole: Replay
    after_opening: Replay | None
    """Without the turns before its first logged question, if there are any: they may be worked examples."""
    began_earlier: bool
    """Whether it has replies from before its first logged request, or a history that the vendor kept."""
    is_unanswered: bool
    has_tools: bool
    routes_with: frozenset[str]
    """The tools that it calls, if it may be a router's."""
    has_handoff: bool
    """Whether its prompt and its tools both changed on the way."""


def main_agent(conversation: Conversation) -> tuple[Thread, list[Thread]]:
    """The thread of the first agent that works with tools, and the threads of the other agents."""
    main = min(conversation, key=lambda thread: (not thread.has_tools, thread.only_routes, thread.is_inner))
    own: list[Thread] = []
    others: list[Thread] = []
    for thread in conversation:
        # Behind a guard or a router, all of the agent's threads are inner ones.
        is_handed_work = thread.is_inner and not main.is_inner and not thread.opens_on_a_result
        (own if _is_same_agent(thread, main) and not is_handed_work else others).append(thread)
    return own[0] if len(own) == 1 else _joined(own), others


def main_prompt(thread: Thread) -> str:
    """The system prompt of most of its requests or, on a tie, the later one, as after a handoff."""
    return Counter(request.system for request in reversed(thread.requests)).most_common(1)[0][0]


def _is_same_agent(thread: Thread, main: Thread) -> bool:
    """Whether it starts with the prompt or the tools that `main` had at any time, as after a handoff."""
    system, tools = thread.requests[0].system, thread.requests[0].tools
    return any(
        (system == one.system and (system or tools == one.tools)) or (tools and tools == one.tools)
        for one in main.requests
    )


def _joined(threads: Sequence[Thread]) -> Thread:
    """One thread for a session whose requests don't all repeat its history, with each turn once."""
    turns: list[Turn] = []
    requests: list[Request] = []
    for thread in threads:
        first = thread.requests[0]
        replies = [at for at, turn in enumerate(thread.turns[: first.sent]) if turn.role == "assistant"]
        known = replies[-1] + 1 if replies and requests else 0
        # A blank turn marks where a thread's messages weren't recorded.
        new = [Turn("user")] * (not first.has_prompt and not first.sent) + list(thread.turns[known:])
        if turns and turns[-1].role != "assistant" and new and new[0].role == "user":
            turns.append(_NO_REPLY)
        turns += new
        shift = len(turns) - len(thread.turns)
        requests += [request._replace(sent=request.sent + shift) for request in thread.requests]
    return Thread(tuple(turns), tuple(requests), tuple(run for one in threads for run in one.tool_runs))


def opening(thread: Thread) -> Sequence[Turn]:
    """The whole exchanges that come before the first logged request's question."""
    sent = thread.requests[0].sent
    *earlier, start = [start for start in _starts(thread.turns) if start < sent] or [sent]
    is_its_first_request = all(turn.role == "user" for turn in thread.turns[start:sent])
    return thread.turns[:start] if earlier and is_its_first_request else ()


def candidate(thread: Thread, other_agents: Sequence[Thread], pricing: Pricing) -> Candidate:
    others = Load()
    for other in other_agents:
        others.add(_load(other, other.requests, pricing))
        others.calls += len(other.tool_runs)
    first, starts = thread.requests[0], _starts(thread.turns)

    def replay_from(place: int) -> Replay:
        replay = _replay(thread, [start for start in starts if start >= place], pricing)
        return (
            replay._replace(left_out=replay.left_out | {_OTHER_AGENTS: others}) if others.models else replay
        )

    earlier = thread.turns[starts[0] : first.sent] if starts else ()
    return Candidate(
        whole=replay_from(0),
        after_opening=replay_from(len(examples)) if (examples := opening(thread)) else None,
        began_earlier=not first.has_prompt or any(turn.role == "assistant" for turn in earlier),
        is_unanswered=len(starts) == 1 and not _is_answered(thread, starts[0]),
        has_tools=thread.has_tools,
        routes_with=frozenset([call.name for call in thread.calls] if thread.only_routes else ()),
        has_handoff=any(
            one.system != later.system and one.tools != later.tools
            for one, later in pairwise(thread.requests)
        ),
    )


def _replay(thread: Thread, starts: Sequence[int], pricing: Pricing) -> Replay:
    turns: list[str] = []
    first, end, why = starts[0] if starts else -1, len(thread.turns), "" if starts else _UNRECORDED
    for start in starts:
        said = list(
            takewhile(lambda turn: turn.role == "user", (thread.turns[at] for at in range(start, end)))
        )
        text = encodable("\n\n".join(turn.text for turn in said))
        if any(turn.has_media for turn in said):
            why = _MEDIA
        elif not text.strip():
            why = _UNRECORDED
        elif start == starts[-1] and not _is_answered(thread, start):
            # An only turn stays for now, since the traces may be a log of requests with no replies.
            why = UNANSWERED if turns or thread.requests[-1].sent <= start else ""
        if why:
            end = start
            break
        turns.append(text)
    end = end if starts else first

    def load(requests: Iterable[Request]) -> Load:
        return _load(thread, requests, pricing)

    held = load(request for request in thread.requests if first < request.sent <= end)
    left_out = {why: load(request for request in thread.requests if request.sent > end)} if why else {}
    greeting = load(request for request in thread.requests if request.sent <= first)
    if greeting.models or (first > 0 and thread.turns[0].role == "assistant"):
        left_out[_GREETING] = greeting
    if ("tool", "user") in pairwise(turn.role for turn in thread.turns[first:end]):
        left_out[_REMINDERS] = Load()
    # Nothing says in which turn a call that is known only from its own span was made.
    (left_out[why] if why not in ("", UNANSWERED) else held).calls += len(thread.tool_runs)
    logged = {request.sent for request in thread.requests}
    replies = (thread.turns[at] for at in range(first, end) if at not in logged)
    unlogged = [len(turn.calls) for turn in replies if turn.role == "assistant" and turn is not _NO_REPLY]
    return Replay(turns, held, unlogged, left_out)


def _starts(turns: Sequence[Turn]) -> list[int]:
    """Where each of the user's turns begins: after a reply, and not after a tool's result."""
    roles = pairwise(["assistant", *(turn.role for turn in turns)])
    return [at for at, pair in enumerate(roles) if pair == ("assistant", "user")]


def _is_answered(thread: Thread, start: int) -> bool:
    """Whether a reply follows the turn. Usage shows that one did, even if its text wasn't recorded."""
    has_reply = any(turn.role == "assistant" for turn in thread.turns[start:])
    return has_reply or any(request.tokens for request in thread.requests if request.sent > start)


def _load(thread: Thread, requests: Iterable[Request], pricing: Pricing) -> Load:
    load = Load()
    for request in requests:
        load.models[request.model] += 1
        load.calls += len(reply.calls) if (reply := thread.reply(request)) else 0
        if request.tokens is None:
            load.without_usage += 1
            continue
        load.tokens += request.tokens.input + request.tokens.output
        load.cost += pricing.cost(request.model, request.tokens)
        load.billed.add(request.model)
        load.unread.update(request.tokens.unread)
    return load
