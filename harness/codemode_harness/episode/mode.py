"""What a mode is: how it prompts the model, where its code runs, and the session that answers a user."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from codemode_harness import prompts
from codemode_harness.episode.meter import Meter
from codemode_harness.log.format import Intervention, UserTurn
from codemode_harness.models.replies import portable_id
from codemode_harness.prompts import Phrasing, as_rows
from codemode_harness.records import CodeElsewhere, Message, Product, Search, ToolDefinition
from codemode_harness.runtime.calling.session_log import BlockRecord
from codemode_harness.runtime.gate.catalog import server_instructions
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.limits import Clock
from codemode_sandbox import Sandbox
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.tool import Tool

CodePlace = Sandbox | CodeElsewhere
"""Where an arm's code runs."""


@dataclass(frozen=True, kw_only=True)
class Prompting:
    """How a model is prompted. The defaults are those of a deployment."""

    code_in_tool: bool = True
    built_in_examples: bool = False


@dataclass(frozen=True, kw_only=True)
class ModeInputs:
    """What every mode is built from."""

    suite: Suite
    tools: Sequence[Tool]
    """The allowed tools."""
    code_runs_in: CodePlace
    phrasing: Phrasing
    prompting: Prompting
    has_own_loop: bool = False
    async_tools: bool = False
    withheld: Redactor = field(default_factory=Redactor)
    """The secrets that an outside agent must not find in its environment."""

    @property
    def sandbox(self) -> Sandbox:
        assert not isinstance(self.code_runs_in, str), "Only a mode whose code we run has a sandbox."
        return self.code_runs_in

    @property
    def facts_come_first(self) -> bool:
        # `serve` has the facts in `run_python`, where they are cached. So a list has them up front too.
        return self.prompting.code_in_tool and not self.has_own_loop

    @property
    def asks_for_answers(self) -> bool:
        return any(task.compares_an_answer for task in self.suite.tasks)

    @property
    def context(self) -> list[str]:
        """The user's own prompt, and what the allowed tools' servers ask for."""
        return [*filter(None, [self.suite.system]), *server_instructions(self.tools)]

    def system_prompt(self, instructions: str) -> str:
        return "\n\n".join(filter(None, [*self.context, instructions]))

    def question(self, task: Task) -> Message:
        asked = self.phrasing.ask("" if self.facts_come_first else self.suite.facts, task.question)
        asked += as_rows(task.columns, may_come_later=task.is_conversation) if task.columns else ""
        return Message(role="user", cause="question", content=asked)


@dataclass
class Trajectory:
    """What an episode has done so far. It is logged however the episode ends."""

    transcript: list[Message]
    """The episode's messages, from the mode's opening on."""
    asks_for_an_answer: bool = True
    is_conversation: bool = False
    turns: list[UserTurn] = field(default_factory=list)
    blocks: list[BlockRecord] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    uncarried: int = 0
    ignored_tools: bool = False
    crashed_after_answer: bool = False
    waited: float = 0
    """The seconds that aren't the arm's, such as a gateway's start, or the wait for an agent to finish."""
    interventions: list[Intervention] = field(default_factory=list)
    """Those that show in no other record."""
    clock: Clock = field(default_factory=Clock)

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """Leave this time out of the episode's timings, and of its limit."""
        started = time.perf_counter()
        try:
            with self.clock.paused():
                yield
        finally:
            self.waited += time.perf_counter() - started


class ModeSession(Protocol):
    """A mode within one episode, which keeps its history and its code's variables from turn to turn."""

    async def answer(self, question: Message) -> str:
        """Add a user's turn to the transcript, work on it, and return the final reply."""


class Mode(Protocol):
    @property
    def inputs(self) -> ModeInputs: ...

    @property
    def opening(self) -> tuple[Message, ...]:
        """What comes before every question: the instructions, then any worked examples."""

    @property
    def definitions(self) -> tuple[ToolDefinition, ...]:
        """The native tools of the first request."""

    @property
    def product(self) -> Product | None:
        """What it stands for, if that is another maker's."""

    def open(
        self, meter: Meter, gate: Gate, trajectory: Trajectory
    ) -> AbstractAsyncContextManager[ModeSession]:
        """Start all that one episode needs, such as a sandbox's worker or a listener."""


def as_history(turns: Iterable[Message]) -> Iterator[Message]:
    """Worked examples as earlier turns. Each call gets an id of its own, which every provider takes."""
    numbers, ids = count(1), dict[str | None, str]()
    for turn in turns:
        ids |= {call.id: portable_id(next(numbers), "demo") for call in turn.calls}
        calls = tuple(call.model_copy(update={"id": ids[call.id]}) for call in turn.calls)
        changes = {"cause": "example", "calls": calls, "call_id": ids.get(turn.call_id), "defines": ""}
        yield turn.model_copy(update=changes)


def as_text(opening: Sequence[Message]) -> tuple[Message, ...]:
    """The instructions with the examples written out below them, for a server that refuses made-up turns."""
    if len(opening) < 2:
        return tuple(opening)
    system, *turns = opening
    text = "\n\n".join([system.content, prompts.EXAMPLES_FOLLOW, *map(_told, turns), prompts.EXAMPLES_END])
    return (system.model_copy(update={"content": text}),)


def _told(turn: Message) -> str:
    said = [prompts.TOLD_TURNS[turn.role].format(text=turn.content)] if turn.content else []
    calls = (prompts.TOLD_CALL.format(name=call.name, arguments=call.arguments) for call in turn.calls)
    return "\n".join([*said, *calls])
