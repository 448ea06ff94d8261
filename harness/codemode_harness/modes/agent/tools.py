"""What an outside agent gets over MCP: the allowed tools, or `run_python` over them."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from codemode_harness import prompts
from codemode_harness.calling.code_api import CodeApi
from codemode_harness.calling.interpreting import Interpreter
from codemode_harness.calling.native import as_call, as_json, call_tool, read_arguments
from codemode_harness.gate.catalog import FIND_TOOLS, RUN_PYTHON
from codemode_harness.gate.gate import Gate
from codemode_harness.listeners.mcp import said
from codemode_harness.modes.agent.ending import Ending
from codemode_harness.records import Message, Search


@dataclass(frozen=True)
class ListedTools:
    gate: Gate
    ending: Ending
    received: Counter[str]

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        """A result goes whole, since the agent's own code may read it. What the model reads is cut later."""
        self.received[name] += 1
        async with self.ending.on_errors():
            result = await self.gate.call(name, read_arguments(as_call(name, arguments)))
        if result.error is not None:
            return said(prompts.ERROR.format(text=result.error), is_error=True)
        structured = result.value if isinstance(result.value, dict) else {"result": result.value}
        # A client that is given structured content may drop the text, and the note with it.
        return said(as_json(result.value), result.note, structured=None if result.note else structured)


@dataclass(frozen=True)
class CodeTools:
    interpreter: Interpreter
    api: CodeApi
    searches: list[Search]
    ending: Ending
    received: Counter[str]
    outputs: list[Message]
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        gate, call = self.interpreter.gate, as_call(name, arguments)
        self.received[name] += 1
        async with self.turn, self.ending.on_errors():
            if name == RUN_PYTHON:
                result = await self.interpreter.answer(call)
            elif name == FIND_TOOLS:
                result = self.api.find_stubs(call, self.searches, gate.reply)
            else:
                problem = prompts.NOT_A_CODE_CALL.format(name=name, how=prompts.PHRASINGS[0].code_in_tool)
                result = await call_tool(gate, call, problem=problem)
        self.outputs.append(result)
        return said(result.content, is_error=result.is_error)
