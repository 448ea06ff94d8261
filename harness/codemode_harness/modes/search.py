"""`search` and `code-search`: a tool list, or an API, that starts with `find_tools` alone and grows."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from codemode_harness import prompts
from codemode_harness.episode.mode import ModeInputs, Trajectory
from codemode_harness.modes.code import CodeMode, CodeRunner, output_of
from codemode_harness.modes.loop import CallHandler, Handling
from codemode_harness.modes.tools import ToolsMode, searching
from codemode_harness.records import Message, ToolCall, ToolDefinition
from codemode_harness.runtime.calling.block_runner import bindings
from codemode_harness.runtime.calling.discovery import FINDER, Discovery, ToolIndex, best_queries
from codemode_harness.runtime.calling.native import (
    answer_all,
    as_json,
    call_tool,
    error_message,
    read_text_argument,
    result_message,
)
from codemode_harness.runtime.gate.calls import Malformed
from codemode_harness.runtime.gate.catalog import FIND_TOOLS
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.listing import Listing
from codemode_harness.runtime.schema import definition, stubs
from codemode_sandbox import Binding, CallError, StopBlock
from codemode_tasks.suites.plan import Plan
from codemode_tasks.suites.suite import Example


@dataclass(frozen=True)
class _Searcher:
    gate: Gate
    discovery: Discovery
    listing: Listing

    @property
    def definitions(self) -> list[ToolDefinition]:
        return [definition(tool) for tool in (FINDER, *self.discovery.loaded.values())]

    async def handle(self, reply: Message) -> list[Message]:
        return await answer_all(self.gate, reply.calls, self._answer)

    async def _answer(self, call: ToolCall) -> Message:
        if call.name != FIND_TOOLS:
            is_loaded = call.name in map(self.listing.name, self.discovery.loaded)
            unloaded = None if is_loaded else prompts.NOT_LOADED.format(name=call.name)
            return await call_tool(self.gate, call, problem=unloaded)
        query = read_text_argument(call, "query")
        if isinstance(query, Malformed):
            return error_message(call, query.problem)
        names = self.discovery.find(self.listing.for_python(query), self.gate.reply)
        found = [*map(self.listing.name, names)]
        return result_message(call, as_json(found)) if found else error_message(call, prompts.NOTHING_FOUND)


class SearchMode(ToolsMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        self.instructions = inputs.phrasing.for_tool_list(inputs.phrasing.search)
        self.definitions = (definition(FINDER),) if inputs.tools else ()
        self._index = ToolIndex(inputs.tools)

    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling:
        if not self.inputs.tools:
            return super().handler(gate, trajectory)
        discovery = Discovery(self._index, trajectory.searches)
        return nullcontext(_Searcher(self.listing.before(gate), discovery, self.listing))

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        search = searching(self._queries(plan))
        if search.calls and not results:
            return search
        return super().play(plan, results[len(search.calls) :])

    def demonstrate(self, example: Example) -> list[Message]:
        search = searching(self._queries(example.plan))
        found = map(result_message, search.calls, map(as_json, self._queries(example.plan)))
        return [*([search] if search.calls else []), *found, *super().demonstrate(example)]

    def _queries(self, plan: Plan) -> list[list[str]]:
        return best_queries([*map(self.listing.name, plan.tools)])


@dataclass(frozen=True)
class _StubLoader:
    """Shows each stub once, after the output of the code that found it."""

    runner: CodeRunner
    discovery: Discovery

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        return self.runner.definitions

    async def handle(self, reply: Message) -> list[Message]:
        before = len(self.discovery.loaded)
        results = await self.runner.handle(reply)
        if new := list(self.discovery.loaded.values())[before:]:
            shown, last = stubs(new, awaited=self.runner.mode.inputs.async_tools).strip(), results[-1]
            output = "" if last.content == prompts.NO_OUTPUT else f"{last.content}\n\n"
            results[-1] = last.model_copy(update={"content": output + shown, "defines": shown})
        return results


class CodeSearchMode(CodeMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs, [FINDER] if inputs.tools else [], inputs.phrasing.search)

    @asynccontextmanager
    async def handler(self, gate: Gate, trajectory: Trajectory) -> AsyncIterator[CallHandler]:
        discovery = Discovery(self.api.index, trajectory.searches)

        def unloaded(name: str) -> str | None:
            return None if name in discovery.loaded else prompts.NOT_LOADED.format(name=name)

        bound = {**bindings(gate, unloaded), FIND_TOOLS: _finder(gate, discovery)}
        async with self.runner(gate, bound, trajectory) as runner:
            yield _StubLoader(runner, discovery)

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        if plan.tools and not results:
            return self._searching(plan)
        return super().play(plan, results[bool(plan.tools) :])

    def demonstrate(self, example: Example) -> list[Message]:
        # As in `search`, an example shows the names that were found, and no definition.
        search = self._searching(example.plan)
        found = output_of(search, "\n".join(map(str, best_queries(example.plan.tools))))
        return [*([search, found] if example.plan.tools else []), *super().demonstrate(example)]

    def _searching(self, plan: Plan) -> Message:
        queries = (" ".join(names) for names in best_queries(plan.tools))
        find = f"await {FIND_TOOLS}" if self.awaits else FIND_TOOLS
        return self.running((f"print({find}(query={query!r}))" for query in queries), "find")


def _finder(gate: Gate, discovery: Discovery) -> Binding:
    async def find_tools(*args: Any, **kwargs: Any) -> list[str]:
        given = [*args, *kwargs.values()]
        if len(discovery.searches) >= gate.rules.limits.calls:
            raise StopBlock(prompts.OVER_BUDGET.format(limit=gate.rules.limits.calls))
        if len(given) != 1 or not isinstance(given[0], str):
            raise CallError(prompts.MISSING_ARGUMENT.format(tool=FIND_TOOLS, names="'query'", place=""))
        if found := discovery.find(given[0], gate.reply):
            return found
        raise CallError(prompts.NOTHING_FOUND)

    return find_tools
