"""`search`: a tool list that starts with `find_tools` alone, and grows by what that finds."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from codemode_harness import prompts
from codemode_harness.calling.discovery import FINDER, Discovery, ToolIndex, best_queries
from codemode_harness.calling.native import (
    answer_all,
    as_json,
    call_tool,
    error_message,
    read_text_argument,
    reply_message,
    result_message,
)
from codemode_harness.episode.mode import ModeInputs, Trace
from codemode_harness.gate.calls import Malformed
from codemode_harness.gate.catalog import FIND_TOOLS
from codemode_harness.gate.gate import Gate
from codemode_harness.gate.listing import Listing
from codemode_harness.modes.loop import Actor
from codemode_harness.modes.tools import ToolsMode
from codemode_harness.records import Message, ToolCall, ToolDefinition
from codemode_harness.schema import definition
from codemode_tasks.plan import Plan
from codemode_tasks.suite import Example


@dataclass(frozen=True)
class Searcher:
    gate: Gate
    discovery: Discovery
    listing: Listing

    @property
    def definitions(self) -> list[ToolDefinition]:
        return [definition(tool) for tool in (FINDER, *self.discovery.loaded.values())]

    async def act(self, reply: Message) -> list[Message]:
        return await answer_all(self.gate, reply.calls, self._answer)

    async def _answer(self, call: ToolCall) -> Message:
        if call.name != FIND_TOOLS:
            is_loaded = call.name in map(self.listing.name, self.discovery.loaded)
            unloaded = None if is_loaded else prompts.NOT_LOADED.format(name=call.name)
            return await call_tool(self.gate, call, problem=unloaded)
        query = read_text_argument(call, "query")
        if isinstance(query, Malformed):
            return error_message(call, query.problem)
        found = [
            *map(self.listing.name, self.discovery.find(self.listing.for_python(query), self.gate.reply))
        ]
        return result_message(call, as_json(found)) if found else error_message(call, prompts.NOTHING_FOUND)


class SearchMode(ToolsMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        self.instructions = inputs.phrasing.for_tool_list(inputs.phrasing.search)
        self.definitions = (definition(FINDER),) if inputs.tools else ()
        self._index = ToolIndex(inputs.tools)

    @asynccontextmanager
    async def open(self, gate: Gate, trace: Trace) -> AsyncIterator[Actor]:
        if self.inputs.tools:
            yield Searcher(self.listing.before(gate), Discovery(self._index, trace.searches), self.listing)
        else:
            async with super().open(gate, trace) as actor:
                yield actor

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        search = _searching(self._queries(plan))
        if search.calls and not results:
            return search
        return super().play(plan, results[len(search.calls) :])

    def demonstrate(self, example: Example) -> list[Message]:
        search = _searching(self._queries(example.plan))
        found = map(result_message, search.calls, map(as_json, self._queries(example.plan)))
        return [*([search] if search.calls else []), *found, *super().demonstrate(example)]

    def _queries(self, plan: Plan) -> list[list[str]]:
        return best_queries([*map(self.listing.name, plan.tools)])


def _searching(wanted: Sequence[Sequence[str]]) -> Message:
    queries = (as_json({"query": " ".join(names)}) for names in wanted)
    calls = (
        ToolCall(id=f"call_find_{n}", name=FIND_TOOLS, arguments=query) for n, query in enumerate(queries)
    )
    return reply_message(calls=tuple(calls))
