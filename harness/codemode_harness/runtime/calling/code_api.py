"""The tools as a Python API. The code modes, `serve`, outside agents and `CodeTool` all run code by this."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from codemode_harness import prompts
from codemode_harness.errors import UsageError
from codemode_harness.prompts import PHRASINGS, Phrasing
from codemode_harness.records import Message, Search, ToolCall, ToolDefinition
from codemode_harness.runtime.calling.block_runner import BlockRunner, PreloadedSession, bindings
from codemode_harness.runtime.calling.discovery import FINDER, ToolIndex
from codemode_harness.runtime.calling.hints import ResultHints
from codemode_harness.runtime.calling.native import error_message, read_text_argument, result_message
from codemode_harness.runtime.calling.session_log import BlockRecord
from codemode_harness.runtime.gate.calls import Malformed
from codemode_harness.runtime.gate.catalog import RUN_PYTHON
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.schema import stubs, type_names
from codemode_sandbox import Awaited, Binding, Sandbox
from codemode_tasks.tool import Tool

_MOST_STUBS = 40
# Claude Code cuts a tool's description here, without a word.
_LONGEST_SURE_DESCRIPTION = 2048
FIND_STUBS = ToolDefinition(name=FINDER.name, description=prompts.FIND_STUBS, parameters=FINDER.parameters)
BARE_RUN_PYTHON = ToolDefinition(
    name=RUN_PYTHON,
    description=prompts.RUN_PYTHON,
    parameters={"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)


@dataclass(frozen=True)
class CodeApi:
    tools: Sequence[Tool]
    sandbox: Sandbox
    awaits: bool = False
    phrasing: Phrasing = PHRASINGS[0]

    def __post_init__(self) -> None:
        if self.awaits and self.sandbox.name == "smolagents":
            raise UsageError(
                "The `smolagents` sandbox has no `await`. Drop --async-tools, or use another sandbox."
            )

    def stubs(self, shown: Sequence[Tool]) -> str:
        return self.phrasing.for_stubs(stubs(shown, awaited=self.awaits))

    @property
    def rules(self) -> str:
        return self.phrasing.rules_of_code(self.sandbox.modules, self.sandbox.lacks, awaits=self.awaits)

    def definition(self, *more: str, shown: Sequence[Tool] | None = None) -> ToolDefinition:
        """The definition of `run_python`, with the rules and the stubs of `shown` (default: all tools)."""
        api = self.stubs(self.tools if shown is None else shown)
        description = "\n".join(filter(None, [f"{prompts.RUN_PYTHON} {self.rules}", *more, api])).strip()
        # Not a copy, which would keep the bare one's cached size.
        return ToolDefinition(name=RUN_PYTHON, description=description, parameters=BARE_RUN_PYTHON.parameters)

    @property
    def hides_stubs(self) -> bool:
        return len(self.tools) > _MOST_STUBS

    def offer(self, facts: str) -> tuple[ToolDefinition, ...]:
        """The tools that `serve` lists and `code` measures: `run_python` and, beside a long API, a search."""
        if self.hides_stubs:
            return self.definition(prompts.STUBS_BY_SEARCH, facts, shown=()), FIND_STUBS
        definition = self.definition(facts)
        may_be_cut = len(definition.description) > _LONGEST_SURE_DESCRIPTION
        return (definition, FIND_STUBS) if may_be_cut else (definition,)

    @cached_property
    def index(self) -> ToolIndex:
        return ToolIndex(self.tools)

    def find_stubs(self, call: ToolCall, searches: list[Search], reply: int = 0) -> Message:
        """Answer a call of `find_tools`, and add it to `searches`."""
        query = read_text_argument(call, "query")
        if isinstance(query, Malformed):
            return error_message(call, query.problem)
        found = self.index.search(query)
        searches.append(Search(reply=reply, query=query[:2000], found=tuple(tool.name for tool in found)))
        if not found:
            return error_message(call, prompts.NOTHING_FOUND)
        shown = stubs(found, awaited=self.awaits).strip()
        return result_message(call, shown).model_copy(update={"defines": shown})

    @property
    def prelude(self) -> list[str]:
        """The blocks that define the stubs' types, since code may well write Where(status="paid")."""
        types = "\n".join(f"{name} = dict" for name in sorted(type_names(self.tools)))
        return [types] if types else []

    @asynccontextmanager
    async def open(
        self,
        gate: Gate,
        blocks: list[BlockRecord],
        bound: Mapping[str, Binding] | None = None,
        prelude: Sequence[str] | None = None,
        *,
        starts_at_once: bool = False,
    ) -> AsyncIterator[BlockRunner]:
        """Open a worker with variables of its own. By default it can call each tool that the gate allows."""
        hints = ResultHints(self.tools, awaited=self.awaits)
        watched = hints.watching(bindings(gate) if bound is None else bound)
        bound = {name: Awaited(binding) for name, binding in watched.items()} if self.awaits else watched
        async with self.sandbox.session(bound) as session:
            preloaded = PreloadedSession(session, self.prelude if prelude is None else prelude)
            async with preloaded.loading_ahead() if starts_at_once else nullcontext():
                yield BlockRunner(gate, preloaded, blocks, hints)
