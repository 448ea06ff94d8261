"""The one episode loop, which all of our own modes share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, Trajectory, as_history
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.modes.replies import as_final, next_reply
from codemode_harness.records import Message, Product, ToolDefinition
from codemode_harness.runtime.gate.gate import Gate
from codemode_tasks.suites.plan import Plan
from codemode_tasks.suites.suite import Example, Task


class CallHandler(Protocol):
    """What one episode offers the model, and what makes the calls in its replies."""

    @property
    def definitions(self) -> Sequence[ToolDefinition]: ...

    async def handle(self, reply: Message) -> list[Message]:
        """Make the reply's calls and return their results. A reply that has none is the final one."""


Handling = AbstractAsyncContextManager[CallHandler]


@dataclass(frozen=True)
class LoopSession:
    meter: Meter
    gate: Gate
    transcript: list[Message]
    handler: CallHandler
    runs_fences: bool

    async def answer(self, question: Message) -> str:
        """Go on until a reply makes no call. The meter and the gate keep the limits."""
        self.transcript.append(question)
        while results := await self.act_on(await self.ask()):
            self.transcript.extend(results)
        self.transcript[-1] = as_final(self.transcript[-1])
        return self.transcript[-1].content

    async def ask(self) -> Reply:
        request = Request(self.transcript, self.handler.definitions)
        return await next_reply(self.meter, request, runs_fences=self.runs_fences)

    async def act_on(self, reply: Reply) -> list[Message]:
        self.transcript.append(reply.message)
        if reply.fault:
            raise EpisodeEnded(reply.fault, reply.detail)
        self.gate.next_reply()
        return await self.handler.handle(reply.message)


class PromptedMode(ABC):
    """A mode whose instructions and worked examples are ours."""

    instructions: str
    stubs = ""
    """The part of the instructions that defines tools."""
    definitions: tuple[ToolDefinition, ...] = ()
    product: Product | None = None
    shows_facts = False
    """Its definitions hold the suite's facts."""
    ends_without = "a call"

    def __init__(self, inputs: ModeInputs) -> None:
        self.inputs = inputs

    def instruct(self, trajectory: Trajectory) -> None:
        """Give an episode the instructions for its own task."""
        transcript = trajectory.transcript
        transcript[0] = self.as_sent(transcript[0], trajectory.asks_for_an_answer, trajectory.is_conversation)

    def as_sent(self, system: Message, asks_for_an_answer: bool, is_conversation: bool) -> Message:
        """The instructions for one task, which asks for no answer or lets the agent ask first."""
        if not self.inputs.asks_for_answers or (asks_for_an_answer and not is_conversation):
            return system
        usual = f"\n{self.how_to_answer}"
        own = f"\n{prompts.MAY_ASK}{usual}" if asks_for_an_answer else ""
        return system.model_copy(update={"content": system.content.replace(usual, own)})

    @abstractmethod
    def demonstrate(self, example: Example) -> list[Message]:
        """The replies and results of a worked example."""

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


class LoopMode(PromptedMode):
    runs_fences = False
    follows_plans = True
    """Whether `reference` can play it."""

    @asynccontextmanager
    async def open(self, meter: Meter, gate: Gate, trajectory: Trajectory) -> AsyncIterator[LoopSession]:
        self.instruct(trajectory)
        async with self.handler(gate, trajectory) as handler:
            yield LoopSession(meter, gate, trajectory.transcript, handler, self.runs_fences)

    @abstractmethod
    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling: ...

    @abstractmethod
    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        """The next reply of a model that follows the plan, given the results so far."""

    def plan_of(self, task: Task) -> Plan | None:
        return task.plan
