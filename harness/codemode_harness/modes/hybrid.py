"""`hybrid`: reads in code, and writes as ordinary tool calls that a reviewer can see one by one."""

import ast
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from codemode_harness import prompts
from codemode_harness.episode.mode import ModeInputs, Trajectory
from codemode_harness.modes.code import CodeMode, output_of, printed
from codemode_harness.modes.loop import Handling
from codemode_harness.modes.tools import calling
from codemode_harness.records import Message
from codemode_harness.runtime.calling.block_runner import bindings
from codemode_harness.runtime.calling.native import as_json, read_result, reply_message, result_message
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.listing import Listing
from codemode_harness.runtime.schema import definition
from codemode_tasks.suites.plan import Plan, Step, advance, evaluate
from codemode_tasks.suites.suite import Example


class HybridMode(CodeMode):
    def __init__(self, inputs: ModeInputs) -> None:
        writing = [tool for tool in inputs.tools if tool.writes]
        reading = [tool for tool in inputs.tools if not tool.writes]
        how = inputs.phrasing.write_natively if writing else ""
        super().__init__(inputs, reading if writing else None, how)
        self.definitions += tuple(map(definition, writing))
        self._writing = {tool.name for tool in writing}
        self._listing = Listing(writing)

    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling:
        def wrong_way(name: str) -> str | None:
            problem = prompts.NOT_A_CODE_CALL.format(name=name, how=self.inputs.phrasing.write_natively)
            return problem if name in self._writing else None

        return self.runner(self._listing.before(gate), bindings(gate, wrong_way), trajectory)

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        if self._writing.isdisjoint(plan.tools):
            return super().play(plan, results)
        known: dict[str, Any] = {}
        waiting = deque(results)
        while waiting:
            if self._reads(plan, known):
                known |= ast.literal_eval(printed(waiting.popleft()))
            else:
                returned = [read_result(waiting.popleft()) for _ in advance(plan, [], known).calls]
                known |= advance(plan, returned, known).known
        return self._next(plan, known)

    def demonstrate(self, example: Example) -> list[Message]:
        plan = example.plan
        if self._writing.isdisjoint(plan.tools):
            return super().demonstrate(example)
        returned, values = _by_call(example), advance(plan, example.returned).known
        turns: list[Message] = []
        known: dict[str, Any] = {}
        while calls := advance(plan, [], known).calls:
            reply = self._next(plan, known)
            if reads := self._reads(plan, known):
                read = {step.name: values[step.name] for step in reads}
                turns += [reply, output_of(reply, str(read))]
            else:
                read = {call.step: values[call.step] for call in calls}
                texts = (as_json(returned[call.step, call.number]) for call in calls)
                turns += [reply, *map(result_message, reply.calls, texts)]
            known |= read
        return [*turns, self._next(plan, known)]

    def _next(self, plan: Plan, known: Mapping[str, Any]) -> Message:
        if reads := self._reads(plan, known):
            needs = dict.fromkeys(need for step in reads for need in sorted(step.needs) if need in known)
            shown = ", ".join(f"{step.name!r}: {step.name}" for step in reads)
            lines = [*(f"{need} = {known[need]!r}" for need in needs), *self.lines_of(reads)]
            return self.running([*lines, f"print({{{shown}}})"], reads[0].name)
        progress = advance(plan, [], known)
        if progress.calls:
            return self._listing.reply(calling(progress.calls))
        return reply_message(prompts.answer(evaluate(plan.answer, progress.known)))

    def _reads(self, plan: Plan, known: Mapping[str, Any]) -> list[Step]:
        """The steps that one block can do now, without a write."""
        steps, have = [], set(known)
        for step in plan.steps:
            if step.name not in have and step.needs <= have and self._writing.isdisjoint(step.tools):
                steps.append(step)
                have.add(step.name)
        return steps if any(step.tools for step in steps) else []


def _by_call(example: Example) -> dict[tuple[str, int], Any]:
    order: list[tuple[str, int]] = []
    while calls := advance(example.plan, example.returned[: len(order)]).calls:
        order += [(call.step, call.number) for call in calls]
    return dict(zip(order, example.returned, strict=True))
