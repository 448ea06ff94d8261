"""What the harness asks of a gateway. It knows nothing of models, and reaches tools only over MCP."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from codemode_harness.records import Product, ToolDefinition
from codemode_sandbox import Limits, Status


class GatewayFailed(Exception):
    """It didn't start, hung, crashed or broke the protocol, and can't go on."""


@dataclass(frozen=True)
class Answer:
    """A gateway's answer to one call, as the model reads it."""

    text: str
    is_error: bool = False
    status: Status | None = None
    """How the code ended, if the call is known to have run some."""
    dropped_bytes: int = 0
    """How much of the text's middle was left out, for the limit on output."""
    is_whole: bool = True
    """False if the text has a placeholder for something, such as an image."""


class GatewaySession(Protocol):
    """A gateway that is running."""

    @property
    def product(self) -> Product: ...

    @property
    def instructions(self) -> str: ...

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        """The tools that it lists now. A call may change them."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        """Call one of its tools. Raises `GatewayFailed`."""


class Gateway(Protocol):
    """Starts sessions. If it is also an async context manager, a run keeps it open throughout."""

    def start(self, tools_url: str, limits: Limits) -> AbstractAsyncContextManager[GatewaySession]:
        """Start it before the MCP server at this URL. However this is left, its processes are gone.

        It keeps its own limit on the time to start, and raises `GatewayFailed`.
        """
