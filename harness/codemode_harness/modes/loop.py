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
    shows_facts = False
    """Its definitions hold the suite's facts."""
    ends_without = "a call"

    def __init__(self, inputs: ModeInputs) -> None:
        self.inputs = inputs

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        """Go on until a reply makes no call. The meter and the gate keep the limits."""
        if self.inputs.asks_for_answers and not trace.asks_for_an_answer:
            system = trace.transcript[0]
            unasked = system.content.replace(f"\n{self.how_to_answer}", "")
            trace.transcript[0] = system.model_copy(update={"content": unasked})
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

    @property
    def how_to_answer(self) -> str:
        return self.inputs.phrasing.how_to_answer(without=self.ends_without)

    @cached_property
    def opening(self) -> tuple[Message, ...]:
        inputs, turns = self.inputs, []
        for example in self.examples:
            if example.is_built_in and not inputs.prompting.built_in_examples:
                continue
            asked = inputs.phrasing.ask(example.facts, example.question)
            turns += [Message(role="user", cause="example", content=asked), *self.demonstrate(example)]
        facts = inputs.suite.facts if inputs.facts_come_first and not self.shows_facts else ""
        parts = [self.instructions, facts, self.how_to_answer if inputs.asks_for_answers else ""]
        prompt = inputs.system_prompt("\n".join(filter(None, parts)))
        system = Message(role="system", cause="instructions", content=prompt, defines=self.stubs)
        return (system, *as_history(turns))
