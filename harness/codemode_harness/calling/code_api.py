"""The tools as a Python API. The code modes, `serve`, outside agents and `CodeTool` all run code by this."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from codemode_harness import prompts
from codemode_harness.calling.block_record import BlockRecord
from codemode_harness.calling.interpreting import Interpreter, Preloaded, bindings
from codemode_harness.calling.misreadings import Misreadings
from codemode_harness.errors import UsageError
from codemode_harness.gate.catalog import RUN_PYTHON
from codemode_harness.gate.gate import Gate
from codemode_harness.prompts import PHRASINGS, Phrasing
from codemode_harness.records import ToolDefinition
from codemode_harness.schema import stubs, type_names
from codemode_sandbox import Awaited, Binding, Sandbox
from codemode_tasks.tool import Tool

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

    def definition(self, *more: str, with_stubs: bool = True) -> ToolDefinition:
        """For a model whose system prompt isn't ours, so that the description must say everything."""
        rules = self.phrasing.rules_of_code(self.sandbox.modules, awaits=self.awaits)
        parts = [f"{prompts.RUN_PYTHON} {rules}", *more, self.stubs(self.tools) if with_stubs else ""]
        return BARE_RUN_PYTHON.model_copy(update={"description": "\n".join(filter(None, parts)).strip()})

    @property
    def prelude(self) -> list[str]:
        """The stubs name these types, so code may well write Where(status="paid")."""
        types = "\n".join(f"{name} = dict" for name in sorted(type_names(self.tools)))
        return [types] if types else []

    @asynccontextmanager
    async def open(
        self,
        gate: Gate,
        blocks: list[BlockRecord],
        bound: Mapping[str, Binding] | None = None,
        prelude: Sequence[str] | None = None,
    ) -> AsyncIterator[Interpreter]:
        """A worker with variables of its own. By default it can call each tool that the gate allows."""
        misreadings = Misreadings(self.tools, awaited=self.awaits)
        watched = misreadings.watching(bindings(gate) if bound is None else bound)
        bound = {name: Awaited(binding) for name, binding in watched.items()} if self.awaits else watched
        async with self.sandbox.session(bound) as session:
            preloaded = Preloaded(session, self.prelude if prelude is None else prelude)
            yield Interpreter(gate, preloaded, blocks, misreadings)
