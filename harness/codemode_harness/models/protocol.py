"""What the harness asks of a model. A model knows nothing of modes, and never retries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from pydantic import Field

from codemode_harness.errors import RunError
from codemode_harness.records import Message, Record, ToolDefinition, Usage, VendorFeature

Fault = Literal["bad_reply", "context_overflow"]
VENDOR_CODE = "vendor.code"
"""The name of a call that stands for a vendor's code. No tool's name has a dot."""


class Outage(Exception):
    """A request failed through no fault of the model, and may work if it is sent again."""

    def __init__(self, message: str, *, retry_after: float | None = None, usage: Usage | None = None) -> None:
        """An outage, with the usage of any reply that broke off."""
        super().__init__(message)
        self.retry_after, self.usage = retry_after, usage


class RateLimited(Outage):
    """The server takes only so many requests or tokens a minute, so waiting will help."""


class Refusal(RunError):
    """The server won't take this request. Whether it takes others is for the caller to find out."""

    def __init__(self, said: str, *, if_denied: str | None = None, usage: Usage | None = None) -> None:
        """A refusal, with the fix if the key may be at fault, and the usage of a filtered reply."""
        super().__init__(f"{said}\n{if_denied}" if if_denied else said)
        self.said, self.usage = said, usage
        self.may_be_the_key = if_denied is not None


class ModelOptions(Record):
    base_url: str | None = None
    key_variable: str | None = None
    """The environment variable that holds the key, in place of the provider's usual ones."""
    temperature: float | None = 0.0
    seed: int = 0
    max_output_tokens: int | None = None
    """The limit on one reply. None leaves it to the provider's module."""
    context_window: int | None = None
    """The window, where the client sets it. None leaves it to the provider's module."""
    jobs: int = 1
    """How many requests may be in flight."""
    request_seconds: float = 600.0
    thinking: bool | None = None
    """Whether the model thinks. None leaves it to the provider's module."""
    strict_tools: bool = False
    """Hold decoding to the tools' schemas, where the provider can."""
    needs_vendor_feature: bool = False
    """Some arm needs one, so `openai/` speaks Responses in every arm, at any address."""
    provider_options: dict[str, Any] = Field(default_factory=dict)
    """The `--option`s, which go into every request and are shown in `ModelInfo.sampling`."""


class ModelInfo(Record):
    """What a report may claim about a model. It holds no key."""

    name: str
    server: str | None = None
    """The server or engine and its version, where known."""
    context_window: int | None = None
    sampling: dict[str, Any] = Field(default_factory=dict)
    """The settings that requests carry, without any that the server refused."""
    schemas_enforced: bool | None = None
    """Whether decoding is held to the tools' schemas. None: unknown."""
    scripted: bool = False
    notes: tuple[str, ...] = ()
    """Whole sentences that the report shows as warnings."""


@dataclass(frozen=True, slots=True)
class Request:
    """What a model is asked: the conversation so far, and what it may do in its reply."""

    messages: Sequence[Message]
    tools: Sequence[ToolDefinition] = ()
    stop: Sequence[str] = ()
    """The reply ends before the first of these texts, if the server allows that."""
    vendor_feature: VendorFeature | None = None
    """With one, the tools are for the vendor's code to call, or for its search to find."""
    shown: Sequence[Message] | None = None
    """What the model reads of `messages`, where they also hold results for a vendor's code alone."""


class CodeBlock(Record):
    """Code that the model gave to its vendor to run."""

    id: str
    code: str
    preface: str = ""
    """What the model said before it, where the same reply goes on after its output."""


class CodeOutput(Record):
    """How a block ended at the vendor, and what the model read of it."""

    block: str
    text: str
    failed: bool = False
    was_unavailable: bool = False
    """The vendor couldn't run it just then, which says nothing of the model."""


class VendorCode(Record):
    """What a vendor's code did during one request. A block may end many requests after it began."""

    blocks: tuple[CodeBlock, ...] = ()
    outputs: tuple[CodeOutput, ...] = ()
    calls: frozenset[str] = frozenset()
    """The ids of the message's calls that code made. The model made the others itself."""
    is_alone: bool = False
    """Only code ran, and the model wrote nothing."""


class Reply(Record):
    message: Message
    usage: Usage = Usage()
    fault: Fault | None = None
    """The model's own failure. It ends the episode and counts against the model."""
    detail: str | None = None
    """The server's words about the fault."""
    truncated: bool = False
    """The reply was stopped at `max_output_tokens`."""
    spare: Usage | None = None
    """The usage of an earlier try that was set aside."""
    was_rejected: bool = False
    """The reply came inside the server's error about its calls, which has no usage."""
    passes: int = 1
    """How often the input tokens hold the prompt."""
    used_feature: bool = False
    """The vendor's code called a tool, or its search ran."""
    code: VendorCode = VendorCode()

    @property
    def is_round_trip(self) -> bool:
        """Whether the model took a turn, or was billed for one. Otherwise a vendor's code only paused."""
        return not self.code.is_alone or bool(self.usage.input_tokens or self.usage.output_tokens)


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    async def complete(self, request: Request) -> Reply:
        """Send one request. Raises `Outage`, or `RunError` where sending it again can't help."""

    async def render(self, request: Request) -> str | None:
        """The prompt as the model would read it, where the server can show that."""


@runtime_checkable
class CountsTokens(Protocol):
    """A model whose server can count a request's input tokens without reading them."""

    async def count_tokens(self, request: Request) -> int | None: ...
