"""What every format of trace is read into. These are tuples, since a log makes millions of them."""

from typing import Literal, NamedTuple

Role = Literal["system", "user", "assistant", "tool"]


class Tokens(NamedTuple):
    """Input includes the cached tokens, and output the reasoning."""

    input: int
    output: int
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Turn(NamedTuple):
    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    answers: Call | None = None
    """On a result: as much of its call as the result itself names."""
    has_media: bool = False
    """It holds something that isn't text, such as an image."""
    tokens: Tokens | None = None
    """On a reply that was stored with its own usage."""

    @property
    def characters(self) -> int:
        return len(self.text) + sum(len(call.name) + len(call.arguments) for call in self.calls)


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
    """It stands for every reply in it that no earlier entry has, and not only for the last."""
    has_prompt: bool = True
    """False: some or all of what was sent isn't recorded."""
    trace: str = ""
    session: str = ""
    response_id: str = ""
    tool_runs: tuple[ToolRun, ...] = ()
    """Calls that are known from the tools' own spans alone."""
    has_error: bool = False

    @property
    def failed(self) -> bool:
        """It was refused unbilled, as at a rate limit. The attempt that follows stands for it."""
        return self.has_error and self.tokens is None and not self.is_transcript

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

    def reply(self, request: Request) -> Turn | None:
        return self.turns[request.sent] if request.sent < len(self.turns) else None

    @property
    def calls(self) -> list[Call]:
        return [call for request in self.requests if (reply := self.reply(request)) for call in reply.calls]

    @property
    def lists_tools(self) -> bool:
        return any(request.tools for request in self.requests)

    @property
    def has_tools(self) -> bool:
        return self.lists_tools or bool(self.tool_runs) or any(turn.calls for turn in self.turns)


Conversation = tuple[Thread, ...]
"""One thread or, where a trace has several agents, one for each, in the order in which they began."""
