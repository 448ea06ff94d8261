"""The records that every format of trace is read into, the gaps in them, and lenient readers of JSON.

The records are tuples, since a log makes millions of them.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from codemode_harness.records import Record

Role = Literal["system", "user", "assistant", "tool"]


class Tokens(NamedTuple):
    """One request's tokens. Input includes the cached ones, and output the reasoning."""

    input: int
    output: int
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    hour_write: int = 0
    """The part of `cache_write` that is kept for an hour, which costs more."""
    unread: tuple[str, ...] = ()
    """The keys of the usage that aren't understood."""


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Turn(NamedTuple):
    """One message of a conversation."""

    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    answers: Call | None = None
    """The call that a result answers, as far as the result itself names it."""
    has_media: bool = False
    """Whether it holds something that isn't text, such as an image."""
    tokens: Tokens | None = None
    """The usage of a reply that was stored with its own."""

    @property
    def characters(self) -> int:
        size = len(self.text)
        for call in self.calls:
            size += len(call.name) + len(call.arguments)
        return size


class Definition(NamedTuple):
    name: str
    text: str
    """Its name, description and parameters, as compact JSON."""


class ToolRun(NamedTuple):
    name: str
    result_characters: int | None


class Entry(NamedTuple):
    """One line of a chat log, or one model span."""

    model: str = ""
    system: str = ""
    tools: tuple[Definition, ...] = ()
    turns: tuple[Turn, ...] = ()
    """What was sent and then the reply, where that was recorded. System messages are in `system`."""
    tokens: Tokens | None = None
    is_transcript: bool = False
    """Whether it stands for every reply in it that no earlier entry has, and not only for the last."""
    has_prompt: bool = True
    """Whether all that was sent is recorded."""
    trace: str = ""
    session: str = ""
    response: str = ""
    """The vendor's id for the response."""
    created: str = ""
    """When the vendor made the response, since some servers give every response one id."""
    continues: str = ""
    """The id of the response whose history the vendor kept, and which `turns` therefore lack."""
    start: float = 0
    """When it was sent, in seconds, where that is known."""
    is_inner: bool = False
    """Whether an agent began its thread, and no user."""
    has_error: bool = False
    tool_runs: tuple[ToolRun, ...] = ()
    """Calls that are known from the tools' own spans alone."""

    @property
    def failed(self) -> bool:
        """Whether it was refused unbilled, as at a rate limit. The attempt that follows stands for it."""
        return self.has_error and self.tokens is None and not (self.is_transcript and self.has_reply)

    @property
    def has_reply(self) -> bool:
        return bool(self.turns) and self.turns[-1].role == "assistant"


class Request(NamedTuple):
    sent: int
    """How many of its thread's turns it sent. The next is its reply, if that was recorded."""
    model: str
    system: str
    tools: tuple[Definition, ...]
    tokens: Tokens | None
    has_prompt: bool


class Thread(NamedTuple):
    """Requests of which each repeats the one before, and adds to it."""

    turns: tuple[Turn, ...]
    requests: tuple[Request, ...]
    tool_runs: tuple[ToolRun, ...] = ()
    is_inner: bool = False
    """Whether an agent began it, and no user."""

    def reply(self, request: Request) -> Turn | None:
        return self.turns[request.sent] if request.sent < len(self.turns) else None

    @property
    def calls(self) -> list[Call]:
        return [call for request in self.requests if (reply := self.reply(request)) for call in reply.calls]

    @property
    def opens_on_a_result(self) -> bool:
        """Whether it goes on with a turn that began before it, as when the history was shortened."""
        sent = self.requests[0].sent
        return 0 < sent <= len(self.turns) and self.turns[sent - 1].role == "tool"

    @property
    def only_routes(self) -> bool:
        """Whether every reply is a call and none gets a result, as when a router picks an agent by a call."""
        calls = all((reply := self.reply(request)) and reply.calls for request in self.requests)
        return calls and not any(turn.role == "tool" for turn in self.turns)

    @property
    def lists_tools(self) -> bool:
        return any(request.tools for request in self.requests)

    @property
    def has_tools(self) -> bool:
        return self.lists_tools or bool(self.tool_runs) or any(turn.calls for turn in self.turns)


Conversation = tuple[Thread, ...]
"""One thread or, where a trace has several agents, one for each, in the order in which they began."""


_GapKind = Literal[
    "bad_record", "unread_rest", "other_record", "unknown_span", "repeated", "failed", "no_request",
    "no_usage", "unread_usage", "shared_usage", "no_prompt", "no_reply", "unlogged_request", "no_definitions",
    "media", "no_price",
]  # fmt: skip

_GAP_MESSAGES: dict[_GapKind, str] = {
    "bad_record": "Records that can't be read, and were skipped: {count}.",
    "unread_rest": "Files that break off, so that the rest of each is unread: {count}.",
    "other_record": "Records in no known form of trace, which were skipped: {count}.",
    "unknown_span": "Spans that look like requests to a model, but follow no known convention, and were "
    "skipped: {count}.",
    "repeated": "Records that repeat another, and count once: {count}.",
    "failed": "Requests that ended in an error with no usage, and were skipped: {count}.",
    "no_request": "Traces with no request to a model, which were skipped: {count}.",
    "no_usage": "Requests with no usage of input and output: {count}. They add no tokens and no money.",
    "unread_usage": "Requests with a key of usage that isn't understood: {count}. Their tokens or their cost "
    "may be off.",
    "shared_usage": "Lines with one usage for several requests: {count}. It is taken as their sum.",
    "no_prompt": "Requests whose messages weren't all recorded: {count}. Their input has no known cause, "
    "and the ceilings leave them out.",
    "no_reply": "Requests whose reply wasn't recorded: {count}.",
    "unlogged_request": "Earlier replies with no request of their own, such as worked examples: {count}. "
    "They count only as input.",
    "no_definitions": "Conversations that call tools whose definitions weren't recorded: {count}. "
    "Their opening input has no known cause, and search's ceiling leaves them out.",
    "media": "Conversations with images or other parts that aren't text: {count}. Those parts have no size.",
    "no_price": "Models with no known price: {count}. Give each its rates, as in --price MODEL=3,15,0.3.",
}


class Gap(Record):
    kind: _GapKind
    count: int
    message: str


class Gaps:
    """Counts what the traces lack or what can't be read, with the first example of each kind."""

    def __init__(self) -> None:
        self.counts: Counter[_GapKind] = Counter()
        self._first: dict[_GapKind, str] = {}

    def add(self, kind: _GapKind, example: str = "", count: int = 1) -> None:
        if count:
            self.counts[kind] += count
            self._first.setdefault(kind, example)

    def __iter__(self) -> Iterator[Gap]:
        for kind, said in _GAP_MESSAGES.items():
            if count := self.counts[kind]:
                first = f" The first is {self._first[kind]}." if self._first[kind] else ""
                yield Gap(kind=kind, count=count, message=said.format(count=f"{count:,}") + first)


_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def first(fields: Mapping[str, Any], *names: str) -> Any:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def decoded(value: Any) -> Any:
    """The list or object that a text holds, even if it was encoded twice. Any other value stays as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", '"')):
        return value
    try:
        return decoded(json.loads(value))
    except ValueError:
        return value


def fields_of(value: Any) -> dict[str, Any]:
    found = decoded(value) if isinstance(value, str) else value
    return found if isinstance(found, dict) else {}


def items_of(value: Any) -> list[Any]:
    found = decoded(value) if isinstance(value, str) else value
    return found if isinstance(found, list) else []


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else _COMPACT.encode(value)
