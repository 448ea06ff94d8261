"""What every sandbox offers, whatever confines it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

SANDBOX_NAMES: tuple[str, ...] = ("restricted", "docker", "monty", "smolagents")

Binding = Callable[..., Awaitable[object]]
"""A host function that code may call, and whose docstring it may read. Its arguments and result are JSON."""

Status = Literal["ok", "error", "refused", "timeout", "memory", "stopped", "crashed"]
"""How a block ended: by its own exception (`error`), the policy (`refused`) or a `StopBlock` (`stopped`)."""


class SandboxError(Exception):
    """The sandbox can't start, or can't confine. The message says what would mend it."""


class CallError(Exception):
    """A binding's failure. The code sees a `ToolError` with this message, and may catch it."""


class StopBlock(Exception):
    """Raised by a binding to end the block at once. The code can't catch it, and keeps its variables."""


@dataclass(frozen=True)
class Awaited:
    """A binding that code sees as an `async def`. Calls that it gathers run on the host at the same time."""

    binding: Binding

    def __call__(self, /, *args: object, **kwargs: object) -> Awaitable[object]:
        return self.binding(*args, **kwargs)


@dataclass(frozen=True)
class JsonText:
    """A value that is already encoded, which a binding may return in place of the value."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Limits:
    seconds: float = 10.0
    """The time for one block, not counting the time that bindings take."""
    memory_mb: int = 512
    output_bytes: int = 1_000_000
    """The output of one block. Of more, the start and the end are kept, with `[...]` between them."""
    message_bytes: int = 32_000_000
    """The size of one call's arguments, or of its result."""


@dataclass(frozen=True, kw_only=True)
class BlockResult:
    status: Status
    output: str = ""
    """What the block printed, also when it then failed."""
    value: str | None = None
    """The `repr` of a last expression, unless that was None."""
    error: str | None = None
    """The failure, for the code's author: the line, the cause and, for a refusal, what to write instead."""
    dropped_bytes: int = 0
    variables_lost: bool = False
    """Whether the worker was killed, so that the next block starts in a fresh one."""
    refused_import: bool = False
    """Whether the block failed because it imported a module that the sandbox doesn't offer."""
    binding_seconds: float = field(default=0.0, compare=False)
    """How long the block waited for bindings. Calls that overlap count once."""


class Session(Protocol):
    """Blocks that share variables. Nothing passes from one session to another."""

    async def run(self, code: str) -> BlockResult: ...


class Sandbox(Protocol):
    """Where code runs, in many sessions at once. Entering starts it, or raises `SandboxError`."""

    @property
    def name(self) -> str: ...

    @property
    def layers(self) -> tuple[str, ...]:
        """What confines the code, in a few words each."""

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules that code is told it may import."""

    @property
    def lacks(self) -> str:
        """What its Python lacks, in a sentence or two for the code's author. Empty where CPython runs."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...

    def session(self, bindings: Mapping[str, Binding]) -> AbstractAsyncContextManager[Session]:
        """A session whose code can call these names. No other name reaches the host."""
