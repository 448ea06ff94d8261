"""One episode of an outside agent: two listeners, its process, and nothing of them left afterwards."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

from mcp import types

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, Trace
from codemode_harness.modes.agent.conversation import Conversation, Ending
from codemode_harness.modes.agent.program import AgentFailed, Program, environment_without
from codemode_harness.modes.listeners.chat import chat_server
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import Answerer, Offer, listed, over_http, said
from codemode_harness.records import Message, Search
from codemode_harness.runtime.calling.code_api import CodeApi
from codemode_harness.runtime.calling.discovery import FINDER
from codemode_harness.runtime.calling.interpreting import Interpreter
from codemode_harness.runtime.calling.native import as_call, as_json, call_tool, read_arguments
from codemode_harness.runtime.gate.catalog import FIND_TOOLS, RUN_PYTHON, server_instructions
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.listing import Listing
from codemode_harness.runtime.schema import definition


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


class OutsideAgent:
    def __init__(self, inputs: ModeInputs, program: Program, *, writes_code: bool) -> None:
        program.check()
        self.inputs, self.program = inputs, program
        tools = inputs.tools
        self._api = (
            CodeApi(tools, inputs.sandbox, inputs.async_tools, inputs.phrasing) if writes_code else None
        )
        if self._api:
            run_python, *searches = self._api.offer(facts="")  # The question has them.
            offered = [(run_python, tools), *((search, [FINDER]) for search in searches)]
        else:
            offered = [(definition(tool), [tool]) for tool in tools]
        self._listed = list(starmap(listed, offered))
        self.definitions = tuple(one for one, _ in offered)
        """As they are offered over MCP. What the model is shown is up to the agent."""
        system = inputs.system_prompt("")
        self.opening = (Message(role="system", cause="instructions", content=system),) if system else ()

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        how_to_answer = f"\n\n{prompts.FORM_OF_ANSWER}" if trace.asks_for_an_answer else ""
        question, ending = f"{trace.transcript[-1].content}{how_to_answer}\n", Ending()
        ours = {definition.name for definition in self.definitions}
        gate = gate if self._api else Listing(self.inputs.tools).before(gate)
        conversation = Conversation(model, gate, trace, ending, self.inputs.context, ours)
        trace.ignored_tools = True

        def connected() -> AbstractAsyncContextManager[Answerer]:
            trace.ignored_tools = False
            return nullcontext(tools)

        async with AsyncExitStack() as stack:
            tools: Answerer = ListedTools(gate, ending, conversation.received)
            if self._api:
                interpreter = await stack.enter_async_context(self._api.open(gate, trace.blocks))
                tools = CodeTools(
                    interpreter,
                    self._api,
                    trace.searches,
                    ending,
                    conversation.received,
                    conversation.outputs,
                )
            offer = Offer(self._listed, connected, "\n\n".join(server_instructions(self.inputs.tools)))
            for_tools, for_the_model = Token(), Token()
            mcp = await stack.enter_async_context(over_http(offer, for_tools))
            environment = environment_without(self.inputs.withheld) | {
                "OPENAI_BASE_URL": await stack.enter_async_context(chat_server(conversation, for_the_model)),
                "OPENAI_API_KEY": for_the_model.text,
                "HARNESS_MCP_URL": f"{mcp}/{for_tools.text}",
            }
            try:
                return await ending.race(self.program.run(question, environment))
            except AgentFailed as failure:
                # A framework's native threads can abort its interpreter as that shuts down.
                if not conversation.refusal and conversation.is_finished_by(failure.printed_before_a_crash):
                    trace.crashed_after_answer = True
                    return failure.printed_before_a_crash
                words = gate.redactor.clean_error(str(failure))
                if conversation.refusal:
                    # It may have failed only because of what we can't do.
                    detail = f"The meter can't carry the agent's request: {conversation.refusal}. {words}"
                    raise EpisodeEnded("outage", detail, "unmeasured") from None
                raise EpisodeEnded("bad_reply", words, "agent_failed") from None
