"""The records that pass between a model, a mode and the log."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Cause = Literal["instructions", "example", "question", "reply", "result"]
EndReason = Literal[
    "stalled", "interrupted", "budget_spent", "refused", "sandbox_lost", "tools_lost", "check_failed",
    "agent_failed", "unmeasured", "user_failed", "turn_limit", "gateway_failed",
]  # fmt: skip
"""Why an episode ended, where its outcome has several causes."""
CodeElsewhere = Literal["program", "vendor", "nowhere"]
"""Where an arm's code runs if not in a sandbox of ours: in another program, at the vendor, or it has none."""
VendorFeature = Literal["code", "search"]
"""What a vendor does with our tools on its own servers: programmatic tool calling, or tool search."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class ModeTraits(Record):
    """What the rest of the harness may know of a mode. Nothing goes by a mode's name."""

    runs_code: bool = False
    has_tools: bool = True
    """Whether its gate allows anything."""
    discovers_tools: bool = False
    """Whether it spends a step on finding the tools before it can call them."""
    writes_natively: bool = False
    """Its code only reads, and its writes are ordinary tool calls."""
    has_own_loop: bool = False
    """Another library's agent runs the episode."""
    is_outside: bool = False
    """A program of the user's runs the episode, so its prompts are known only once it sends them."""
    is_gateway: bool = False
    """Another program stands before the gate, and the model is offered the tools that it lists."""
    vendor_feature: VendorFeature | None = None

    @property
    def only_guesses(self) -> bool:
        return not (self.has_tools or self.runs_code)


class SandboxRecord(Record):
    name: str
    layers: tuple[str, ...]


class Fees(Record):
    """The most that a maker charges beside tokens, in US dollars, for each of these in an episode."""

    turn: float = 0
    """A turn of the user's in which code ran."""
    block: float = 0
    call: float = 0
    second: float = 0
    """Of the whole episode, if code ran in it."""


class Product(Record):
    """The program or service that an arm stands for, where that isn't ours."""

    name: str
    version: str | None = None
    """With that of its runtime, if it has one."""
    needs: str
    """What it needs in order to be deployed, as a phrase."""
    uncounted: str | None = None
    """What its maker charges for beside tokens, as a phrase. No cost includes it."""
    fees: Fees | None = None
    """A ceiling on that, by the maker's published prices and with no free allowance."""


class ToolDefinition(Record):
    name: str
    description: str
    parameters: dict[str, Any]
    returns: dict[str, Any] | None = Field(default=None, exclude_if=lambda schema: schema is None)
    """The JSON Schema of its result, where a vendor's code is told that."""

    @cached_property
    def characters(self) -> int:
        return len(self.model_dump_json())


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    """The arguments as the model wrote them, so not always valid JSON."""
    extras: Any = None
    """What else its provider put on the call, such as a signature. It is sent back with the call."""


class Search(Record):
    reply: int = 0
    query: str
    found: tuple[str, ...]


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    cause: Cause
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """On a `tool` message, the call that it answers."""
    defines: str = ""
    """The part of the content that defines tools."""
    is_error: bool = False
    cut_bytes: int = 0
    """How much of a result was left out to fit the context."""
    thinking: str = ""
    """Thinking that stood in a reply's text. It is only logged: never run, replayed or scored."""
    invented: str = ""
    """What a reply made up after its code, from a pretended output on. It too is only logged."""
    reasoning: Any = None
    """A reply's thinking, in its provider's own form. It is replayed to that provider and never scored."""
    extras: Any = None
    """The rest of a reply that only its provider understands, as JSON values. It is sent back as it came."""
    searches: tuple[Search, ...] = ()
    """The searches for tools that the vendor ran within this reply."""
    is_paused: bool = False
    """The vendor ended the request within the model's turn. It goes back as it is, and the model goes on."""


class Usage(Record):
    """One request's tokens. Unknown is None, never 0. Input includes the cached ones."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    hour_write_tokens: int | None = None
    """The part of those that was cached for an hour, which costs more."""
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    """The part of the output that was thinking."""
    billed: float | None = None
    """What the vendor said that the request cost, in US dollars."""
