"""`code`: the same tools as a typed Python API, called from code that runs in a sandbox."""

import re
import textwrap
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from codemode_harness import prompts
from codemode_harness.calls import Malformed
from codemode_harness.catalog import RUN_PYTHON
from codemode_harness.gate import Gate
from codemode_harness.log import Block
from codemode_harness.modes.interpreting import Interpreter, bindings
from codemode_harness.modes.native import as_json, read_arguments, reply_message, result_message
from codemode_harness.records import Message, ToolCall, ToolDefinition
from codemode_harness.rendering import stubs
from codemode_sandbox import Sandbox
from codemode_tasks.plan import Plan, evaluate
from codemode_tasks.suite import Example
from codemode_tasks.tool import Tool

# A fence that is never closed counts too: the reply was cut short, and the model should learn of it.
_FENCE = re.compile(
    r"(`{3,})[ \t]*(?:python3?|py)[ \t]*\r?\n(.*?)(?:^[ \t]*\1|\1[ \t\r]*$|\Z)", re.S | re.I | re.M
)
_RUN_PYTHON = ToolDefinition(
    name=RUN_PYTHON,
    description=prompts.RUN_PYTHON,
    parameters={"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)


def fenced_blocks(text: str) -> list[str]:
    return [textwrap.dedent(match[2]) for match in _FENCE.finditer(text)]


@dataclass(frozen=True)
class CodeRunner:
    interpreter: Interpreter
    in_tool: bool

    async def act(self, reply: Message) -> list[Message]:
        results = [await self._answer(call) for call in reply.calls]
        if not self.in_tool and (codes := fenced_blocks(reply.content)):
            results.append(await self.interpreter.run(codes, None))
        return results

    async def _answer(self, call: ToolCall) -> Message:
        arguments = read_arguments(call)
        if self.in_tool and call.name == RUN_PYTHON:
            if isinstance(arguments, Malformed):
                return self._refuse(call, arguments.problem)
            if isinstance(code := arguments.get("code"), str):
                is_fenced = code.lstrip().startswith("```")
                return await self.interpreter.run((is_fenced and fenced_blocks(code)) or [code], call)
            return self._refuse(
                call, prompts.MISSING_ARGUMENT.format(tool=RUN_PYTHON, names="'code'", place="")
            )
        how = prompts.CODE_IN_TOOL if self.in_tool else prompts.CODE_IN_FENCES
        wrong_way = Malformed(call.arguments, prompts.NOT_A_CODE_CALL.format(name=call.name, how=how))
        refusal = await self.interpreter.gate.call(call.name, wrong_way)
        return result_message(call, prompts.ERROR.format(text=refusal.error), is_error=True)

    def _refuse(self, call: ToolCall, problem: str) -> Message:
        self.interpreter.blocks.append(Block(reply=self.interpreter.gate.reply, status="error", seconds=0))
        return result_message(call, prompts.ERROR.format(text=problem), is_error=True)


class CodeMode:
    def __init__(self, tools: Sequence[Tool], sandbox: Sandbox, *, in_tool: bool = False) -> None:
        how = prompts.CODE_IN_TOOL if in_tool else prompts.CODE_IN_FENCES
        self.instructions = prompts.code_instructions(how, stubs(tools).strip(), sandbox.modules)
        self.definitions = (_RUN_PYTHON,) if in_tool else ()
        self._sandbox = sandbox
        self._in_tool = in_tool

    @asynccontextmanager
    async def open(self, gate: Gate, blocks: list[Block]) -> AsyncIterator[CodeRunner]:
        async with self._sandbox.session(bindings(gate)) as session:
            yield CodeRunner(Interpreter(gate, session, blocks), self._in_tool)

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        if results:
            return reply_message(
                prompts.answer(results[-1].content.removeprefix(prompts.OUTPUT.format(text="")))
            )
        code = "\n".join([*(step.source for step in plan.steps), f"print({plan.answer})"])
        if self._in_tool:
            call = ToolCall(id="call_code", name=RUN_PYTHON, arguments=as_json({"code": code}))
            return reply_message(calls=(call,))
        return reply_message(f"```python\n{code}\n```")

    def demonstrate(self, example: Example) -> list[Message]:
        reply = self.play(example.plan, [])
        printed = prompts.OUTPUT.format(text=evaluate(example.plan.answer, example.results))
        result = result_message(reply.calls[0] if reply.calls else None, printed)
        return [reply, result, self.play(example.plan, [result])]
