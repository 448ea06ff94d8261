"""`tools`: a flat list, called through the provider's own function calling."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from codemode_harness import prompts
from codemode_harness.gate import Gate
from codemode_harness.log import Block
from codemode_harness.modes.native import as_json, bound, read_arguments, reply_message, result_message
from codemode_harness.records import Message, ToolCall
from codemode_harness.rendering import definition
from codemode_tasks.plan import Plan, Step, evaluate
from codemode_tasks.suite import Example
from codemode_tasks.tool import Tool


@dataclass(frozen=True)
class ToolCaller:
    gate: Gate

    async def act(self, reply: Message) -> list[Message]:
        return [await self.call(call) for call in reply.calls]

    async def call(self, call: ToolCall) -> Message:
        result = await self.gate.call(call.name, read_arguments(call))
        whole = as_json(result.value) if result.error is None else prompts.ERROR.format(text=result.error)
        text, cut = bound(whole, self.gate.rules.limits.result_bytes)
        return result_message(call, text, cut=cut, is_error=result.error is not None)


class ToolsMode:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.instructions = prompts.tool_list_instructions()
        self.definitions = tuple(map(definition, tools))

    @asynccontextmanager
    async def open(self, gate: Gate, blocks: list[Block]) -> AsyncIterator[ToolCaller]:
        yield ToolCaller(gate)

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        known = {step.name: json.loads(got.content) for step, got in zip(plan.steps, results, strict=False)}
        for wave in plan.waves:
            if wave[0].name not in known:
                return reply_message(calls=tuple(_call(step, known) for step in wave))
        return reply_message(prompts.answer(evaluate(plan.answer, known)))

    def demonstrate(self, example: Example) -> list[Message]:
        turns = []
        for wave in example.plan.waves:
            calls = {step.name: _call(step, example.results) for step in wave}
            turns.append(reply_message(calls=tuple(calls.values())))
            turns += [result_message(call, as_json(example.results[name])) for name, call in calls.items()]
        return [*turns, reply_message(prompts.answer(evaluate(example.plan.answer, example.results)))]


def _call(step: Step, known: Mapping[str, Any]) -> ToolCall:
    arguments = {name: evaluate(expression, known) for name, expression in step.arguments.items()}
    return ToolCall(id=f"call_{step.name}", name=step.tool, arguments=as_json(arguments))
