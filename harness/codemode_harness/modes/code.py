"""`code`: the same tools as a typed Python API, called from code that runs in a sandbox."""

import ast
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from codemode_harness import prompts
from codemode_harness.episode.mode import ModeInputs, Trajectory
from codemode_harness.modes.loop import Handling, LoopMode
from codemode_harness.modes.replies import reads_as_final
from codemode_harness.modes.tools import searching
from codemode_harness.records import Message, Search, ToolCall, ToolDefinition
from codemode_harness.runtime.calling.block_runner import BlockRunner, bindings, fenced_blocks
from codemode_harness.runtime.calling.code_api import FIND_STUBS, CodeApi
from codemode_harness.runtime.calling.discovery import best_queries
from codemode_harness.runtime.calling.native import as_json, call_tool, reply_message, result_message
from codemode_harness.runtime.gate.catalog import FIND_TOOLS, RUN_PYTHON
from codemode_harness.runtime.gate.gate import Gate
from codemode_sandbox import Binding
from codemode_tasks.suites.plan import Plan, Step
from codemode_tasks.suites.suite import Example
from codemode_tasks.tool import Tool

_GATHER = "asyncio.gather"


@dataclass(frozen=True)
class CodeRunner:
    runner: BlockRunner
    mode: "CodeMode"
    searches: list[Search]

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        return self.mode.definitions

    async def handle(self, reply: Message) -> list[Message]:
        results = [await self._answer(call) for call in reply.calls]
        if self.mode.runs_fences and (codes := fenced_blocks(reply.content)):
            retries = self.runner.gate.retries
            retries.may_be_quoting = not reply.calls and reads_as_final(reply)
            results.append(await self.runner.run(codes, None))
            if retries.quoted_again:
                return []
        return results

    async def _answer(self, call: ToolCall) -> Message:
        gate, phrasing = self.runner.gate, self.mode.inputs.phrasing
        if not any(offered.name == call.name for offered in self.definitions):
            how = phrasing.code_in_fences if self.mode.runs_fences else phrasing.code_in_tool
            problem = prompts.NOT_A_CODE_CALL.format(name=call.name, how=how)
            return await call_tool(gate, call, problem=problem)
        if call.name == FIND_TOOLS:
            return self.mode.api.find_stubs(call, self.searches, gate.reply)
        if call.name != RUN_PYTHON:
            return await call_tool(gate, call)
        return await self.runner.answer(call)


class CodeMode(LoopMode):
    ends_without = "code"

    def __init__(self, inputs: ModeInputs, functions: Sequence[Tool] | None = None, *more: str) -> None:
        """Offer what `serve` does or, given `functions`, show only those, with `more` to explain."""
        super().__init__(inputs)
        phrasing, shown = inputs.phrasing, inputs.tools if functions is None else functions
        self.awaits = inputs.async_tools and bool(shown)
        self.api = CodeApi(inputs.tools, inputs.sandbox, self.awaits, phrasing)
        self.prelude = self.api.prelude
        if not inputs.prompting.code_in_tool:
            self.runs_fences, self.stubs = True, self.api.stubs(shown)
            self.instructions = phrasing.instructions(
                f"{phrasing.code_in_fences} {self.api.rules}", self.stubs, *more
            )
        elif functions is None:
            self.definitions, self.shows_facts = self.api.offer(inputs.suite.facts), True
            self.instructions = phrasing.instructions(phrasing.code_in_tool)
        else:
            self.definitions = (self.api.definition(shown=shown),)
            self.instructions = phrasing.instructions(phrasing.code_in_tool, *more)

    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling:
        return self.runner(gate, bindings(gate), trajectory)

    @asynccontextmanager
    async def runner(
        self, gate: Gate, bound: Mapping[str, Binding], trajectory: Trajectory
    ) -> AsyncIterator[CodeRunner]:
        # The worker starts while the model writes its first reply.
        async with self.api.open(gate, trajectory.blocks, bound, self.prelude, starts_at_once=True) as runner:
            yield CodeRunner(runner, self, trajectory.searches)

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        # Where `run_python` shows no stubs, a model must search for them first.
        must_search = FIND_STUBS in self.definitions and self.api.hides_stubs
        search = searching(best_queries(plan.tools) if must_search else [])
        if search.calls and not results:
            return search
        if results[len(search.calls) :]:
            return reply_message(prompts.answer(printed(results[-1])))
        return self._running_the_plan(plan)

    def _running_the_plan(self, plan: Plan) -> Message:
        tables = [f"{name} = tables[{name!r}]" for name in plan.tables]
        return self.running([*tables, *self.lines_of(plan.steps), f"print({plan.answer})"])

    def lines_of(self, steps: Sequence[Step]) -> list[str]:
        return awaiting_lines(steps) if self.awaits else [step.source for step in steps]

    def demonstrate(self, example: Example) -> list[Message]:
        return self.demonstrate_plan(example.plan, example.answer)

    def demonstrate_plan(self, plan: Plan, answer: object) -> list[Message]:
        reply = self._running_the_plan(plan)
        return [reply, output_of(reply, str(answer)), reply_message(prompts.answer(answer))]

    def running(self, lines: Iterable[str], name: str = "code") -> Message:
        code = "\n".join(lines)
        if self.runs_fences:
            return reply_message(f"```python\n{code}\n```")
        call = ToolCall(id=f"call_{name}", name=RUN_PYTHON, arguments=as_json({"code": code}))
        return reply_message(calls=(call,))


def output_of(reply: Message, text: str) -> Message:
    return result_message(reply.calls[0] if reply.calls else None, prompts.OUTPUT.format(text=text))


def printed(result: Message) -> str:
    """The one line that a plan prints."""
    return result.content.removeprefix(prompts.OUTPUT.format(text="")).partition("\n")[0]


def awaiting_lines(steps: Collection[Step]) -> list[str]:
    """A plan's lines with `await`. A list of calls, which a tool list makes in one reply, is gathered."""
    lines = [ast.unparse(_Awaiter(step.tools).visit(ast.parse(step.source))) for step in steps]
    return ["import asyncio", *lines] if any(f"{_GATHER}(" in line for line in lines) else lines


class _Awaiter(ast.NodeTransformer):
    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return ast.Await(node) if ast.unparse(node.func) in self._tools else node

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        calls = [item.value for item in node.elts if isinstance(item, ast.Await)]
        return _gathered(calls) if len(calls) == len(node.elts) > 1 else node

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.elt, ast.Await):
            return _gathered([ast.Starred(ast.ListComp(node.elt.value, node.generators))])
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        # With an `await` inside, it would become an asynchronous generator, which `sum` can't read.
        if any(isinstance(one, ast.Name) and one.id in self._tools for one in ast.walk(node)):
            return self.visit_ListComp(ast.ListComp(node.elt, node.generators))
        return node


def _gathered(calls: list[ast.expr]) -> ast.expr:
    return ast.Await(ast.Call(ast.Name(_GATHER), calls, []))
