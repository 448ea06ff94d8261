"""`none`: no tools at all. It shows which answers can be guessed or remembered."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from codemode_harness import prompts
from codemode_harness.calling.native import reply_message
from codemode_harness.episode.mode import ModeInputs, Trace
from codemode_harness.gate.gate import Gate
from codemode_harness.modes.loop import Actor, LoopMode
from codemode_harness.modes.tools import ToolCaller
from codemode_harness.records import Message
from codemode_tasks.plan import Plan
from codemode_tasks.suite import Example


class NoToolsMode(LoopMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        self.instructions = inputs.phrasing.for_no_tools()

    @property
    def how_to_answer(self) -> str:
        return prompts.FORM_OF_ANSWER

    @asynccontextmanager
    async def open(self, gate: Gate, trace: Trace) -> AsyncIterator[Actor]:
        # This arm's gate allows nothing, so a call that the model makes up is refused and logged.
        yield ToolCaller(gate, ())

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        return reply_message(prompts.SCRIPT_STUCK.format(cause="there are no tools"))

    def demonstrate(self, example: Example) -> list[Message]:
        return [reply_message(prompts.answer(example.answer))]
