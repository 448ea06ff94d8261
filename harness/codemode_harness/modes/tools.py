"""`tools`, a flat list through the provider's own function calling, and `none`, which has no tools."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from codemode_harness import prompts
from codemode_harness.episode.mode import ModeInputs, Trajectory
from codemode_harness.modes.loop import Handling, LoopMode
from codemode_harness.records import Message, ToolCall, ToolDefinition
from codemode_harness.runtime.calling.native import (
    answer_all,
    as_json,
    call_tool,
    read_result,
    reply_message,
    result_message,
)
from codemode_harness.runtime.gate.catalog import FIND_TOOLS
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.listing import Listing
from codemode_harness.runtime.schema import definition
from codemode_tasks.suites.plan import Plan, PlannedCall, advance, evaluate
from codemode_tasks.suites.suite import Example


class ToolsMode(LoopMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        self.instructions = inputs.phrasing.for_tool_list()
        self.definitions = tuple(map(definition, inputs.tools))
        self.listing = Listing(inputs.tools)

    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling:
        return nullcontext(_ToolCaller(self.listing.before(gate), self.definitions))

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        progress = advance(plan, (read_result(result) for result in results))
        if progress.calls:
            return self.listing.reply(calling(progress.calls))
        return reply_message(prompts.answer(evaluate(plan.answer, progress.known)))

    def demonstrate(self, example: Example) -> list[Message]:
        turns, done = [], 0
        while calls := advance(example.plan, example.returned[:done]).calls:
            reply = self.listing.reply(calling(calls))
            results = zip(reply.calls, example.returned[done:], strict=False)
            turns += [reply, *(result_message(call, as_json(value)) for call, value in results)]
            done += len(calls)
        return [*turns, reply_message(prompts.answer(example.answer))]


class NoToolsMode(LoopMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        self.instructions = inputs.phrasing.for_no_tools()

    @property
    def how_to_answer(self) -> str:
        return prompts.FORM_OF_ANSWER

    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling:
        # This arm's gate allows nothing, so a call that the model makes up is refused and logged.
        return nullcontext(_ToolCaller(gate, ()))

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        return reply_message(prompts.SCRIPT_STUCK.format(cause="there are no tools"))

    def demonstrate(self, example: Example) -> list[Message]:
        return [reply_message(prompts.answer(example.answer))]


@dataclass(frozen=True)
class _ToolCaller:
    gate: Gate
    definitions: Sequence[ToolDefinition]

    async def handle(self, reply: Message) -> list[Message]:
        return await answer_all(self.gate, reply.calls, partial(call_tool, self.gate))


def calling(planned: Iterable[PlannedCall]) -> Message:
    calls = (
        ToolCall(id=f"call_{c.step}_{c.number}", name=c.tool, arguments=as_json(c.arguments)) for c in planned
    )
    return reply_message(calls=tuple(calls))


def searching(wanted: Sequence[Sequence[str]]) -> Message:
    """A reply that calls `find_tools` for each group of names."""
    queries = enumerate(as_json({"query": " ".join(names)}) for names in wanted)
    calls = (ToolCall(id=f"call_find_{n}", name=FIND_TOOLS, arguments=query) for n, query in queries)
    return reply_message(calls=tuple(calls))
