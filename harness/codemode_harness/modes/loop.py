"""The one episode loop, which all of our own modes share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Protocol

from codemode_harness.episode.examples import as_history
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, Trace
from codemode_harness.gate.gate import Gate
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.turn import as_final, next_reply
from codemode_harness.records import Message, ToolDefinition
from codemode_tasks.plan import Plan
from codemode_tasks.suite import Example, Task


class Actor(Protocol):
    """A mode within one episode."""

    @property
    def definitions(self) -> Sequence[ToolDefinition]: ...

    async def act(self, reply: Message) -> list[Message]:
        """Make the reply's calls and return their results. A reply that has none is the final one."""


class LoopMode(ABC):
    instructions: str
    stubs = ""
    """The part of the instructions that defines tools."""
    definitions: tuple[ToolDefinition, ...] = ()
    runs_fences = False

    def __init__(self, inputs: ModeInputs) -> None:
        self.inputs = inputs

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        """Go on until a reply makes no call. The meter and the gate keep the limits."""
        async with self.open(gate, trace) as actor:
            while True:
                reply = await self.ask(model, trace.transcript, actor)
                trace.transcript.append(reply.message)
                if reply.fault:
                    raise EpisodeEnded(reply.fault, reply.detail)
                gate.next_reply()
                results = await actor.act(reply.message)
                if not results:
                    trace.transcript[-1] = as_final(reply.message)
                    return trace.transcript[-1].content
                trace.transcript += results

    async def ask(self, model: Meter, messages: Sequence[Message], actor: Actor) -> Reply:
        return await next_reply(model, messages, actor.definitions, runs_fences=self.runs_fences)

    @abstractmethod
    def open(self, gate: Gate, trace: Trace) -> AbstractAsyncContextManager[Actor]: ...

    @abstractmethod
    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        """The next reply of a model that follows the plan, given the results so far."""

    @abstractmethod
    def demonstrate(self, example: Example) -> list[Message]:
        """The replies and results of a worked example."""

    def plan_of(self, task: Task) -> Plan | None:
        return task.plan

    @property
    def examples(self) -> Sequence[Example]:
        allowed = {tool.name for tool in self.inputs.tools}
        return [example for example in self.inputs.suite.examples if allowed and example.needs <= allowed]

    @cached_property
    def opening(self) -> tuple[Message, ...]:
        turns = []
        for example in self.examples:
            asked = self.inputs.phrasing.ask(example.facts, example.question)
            turns += [Message(role="user", cause="example", content=asked), *self.demonstrate(example)]
        prompt = self.inputs.system_prompt(self.instructions)
        system = Message(role="system", cause="instructions", content=prompt, defines=self.stubs)
        return (system, *as_history(turns))
