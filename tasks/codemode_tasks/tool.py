"""A tool's one definition, and the protocol of whatever runs tools."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

Schema = dict[str, Any]
WritePolicy = Literal["deny", "dry-run", "ask", "allow"]


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    parameters: Schema
    """The JSON Schema of the arguments: an object."""
    returns: Schema | None = None
    """The JSON Schema of what a call returns, where that is known."""
    writes: bool = False
    """Known to write, or an MCP tool that isn't marked read-only."""


class ToolSession(Protocol):
    """One episode's use of a toolset."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Return a JSON value or raise `ToolError`. Cancelling it leaves the toolset usable."""


class Toolset(Protocol):
    """Entering starts whatever runs the tools, or raises `SuiteError`."""

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools' definitions, which are available once the toolset has been entered."""

    @property
    def outside_state(self) -> bool:
        """Whether the tools keep state through which one episode could affect another."""

    @property
    def restarts(self) -> int:
        """How often the tools' process has been replaced."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...

    def session(self, seed: str) -> AbstractAsyncContextManager[ToolSession]: ...


class NothingToStart:
    """A base for a toolset that has no process or connection of its own."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        return None
