"""A mode: what the model is shown, and how its reply is acted on."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from codemode_harness.gate import Gate
from codemode_harness.log import Block
from codemode_harness.records import Message, ToolDefinition
from codemode_tasks.plan import Plan
from codemode_tasks.suite import Example


class Actor(Protocol):
    """A mode within one episode."""

    async def act(self, reply: Message) -> list[Message]:
        """Make the reply's calls and return their results. None at all: the reply is final."""


class Mode(Protocol):
    @property
    def instructions(self) -> str: ...

    @property
    def definitions(self) -> tuple[ToolDefinition, ...]: ...

    def open(self, gate: Gate, blocks: list[Block]) -> AbstractAsyncContextManager[Actor]:
        """Any code that is run is recorded in `blocks`."""

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        """The next reply of a model that follows the plan, given the results so far."""

    def demonstrate(self, example: Example) -> list[Message]:
        """The replies and results of a worked example."""
