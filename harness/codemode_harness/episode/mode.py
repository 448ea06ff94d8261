"""A mode: what the model is shown, and how its reply is acted on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from codemode_harness.calling.block_record import BlockRecord
from codemode_harness.calling.instructions import server_instructions
from codemode_harness.episode.meter import Meter
from codemode_harness.gate.gate import Gate
from codemode_harness.prompts import Phrasing
from codemode_harness.records import Message, Search, ToolDefinition
from codemode_sandbox import Sandbox
from codemode_tasks.redaction import Redactor
from codemode_tasks.suite import Suite
from codemode_tasks.tool import Tool


@dataclass(frozen=True, kw_only=True)
class ModeInputs:
    """What every mode is built from."""

    suite: Suite
    tools: Sequence[Tool]
    """The allowed ones."""
    sandbox: Sandbox
    phrasing: Phrasing
    code_in_tool: bool = False
    async_tools: bool = False
    withheld: Redactor = field(default_factory=Redactor)
    """The secrets that an outside agent must not find in its environment."""

    @property
    def context(self) -> list[str]:
        """The user's own prompt, and what the allowed tools' servers ask for."""
        return [*filter(None, [self.suite.system]), *server_instructions(self.tools)]

    def system_prompt(self, instructions: str) -> str:
        return "\n\n".join(filter(None, [*self.context, instructions]))


@dataclass
class Trace:
    """What an episode has done so far. It is logged however the episode ends."""

    transcript: list[Message]
    """It starts as the mode's opening and the question."""
    blocks: list[BlockRecord] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    uncarried: int = 0
    ignored_tools: bool = False
    crashed_after_answer: bool = False


class Mode(Protocol):
    @property
    def opening(self) -> tuple[Message, ...]:
        """What comes before every question: the instructions, then any worked examples."""

    @property
    def definitions(self) -> tuple[ToolDefinition, ...]:
        """The native tools of the first request."""

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        """Run an episode, and return the reply to be scored."""
