"""An outside agent as a mode: its process and two listeners for it, for one episode."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mcp import types

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, ModeSession, Trajectory
from codemode_harness.modes.agent.dialogue import Dialogue, OutOfProtocol, dialogue_with
from codemode_harness.modes.agent.program import AgentFailed, Program, environment_without
from codemode_harness.modes.agent.relay import Relay
from codemode_harness.modes.listeners.chat import Backend, Counting, chat_server
from codemode_harness.modes.listeners.gated import GatedTools, ToolList
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import Answerer, Offer, listed, over_http, tool_result
from codemode_harness.records import Message
from codemode_harness.runtime.calling.block_runner import BlockRunner
from codemode_harness.runtime.calling.code_api import CodeApi
from codemode_harness.runtime.calling.discovery import FINDER
from codemode_harness.runtime.calling.native import as_call, call_tool
from codemode_harness.runtime.gate.catalog import FIND_TOOLS, RUN_PYTHON, server_instructions
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.schema import definition

_Value = TypeVar("_Value")
_PATIENCE = 120
"""The most seconds for which an agent may owe the user a reply, and ask nothing of the model."""


class OutsideAgent:
    product = None

    def __init__(self, inputs: ModeInputs, program: Program, *, writes_code: bool) -> None:
        program.check()
        self.inputs, self.program = inputs, program
        self._api, tools = None, inputs.tools
        self._tools = ToolList(tools, inputs.withheld)
        self._listed, self.definitions = self._tools.listed, tuple(map(definition, tools))
        """As they are offered over MCP. What the model is shown is up to the agent."""
        if writes_code:
            self._api = CodeApi(tools, inputs.sandbox, inputs.async_tools, inputs.phrasing)
            self.definitions = tuple(self._api.offer(facts=""))  # The question has them.
            run_python, *searches = self.definitions
            self._listed = [listed(run_python, tools), *(listed(one, [FINDER]) for one in searches)]
        system = inputs.system_prompt("")
        self.opening = (Message(role="system", cause="instructions", content=system),) if system else ()

    @asynccontextmanager
    async def open(self, meter: Meter, gate: Gate, trajectory: Trajectory) -> AsyncIterator[ModeSession]:
        ours = {definition.name for definition in self.definitions}
        gate = gate if self._api else self._tools.listing.before(gate)
        relay = Relay(meter, gate, trajectory, self.inputs.context, ours)
        trajectory.ignored_tools = True

        def connected() -> AbstractAsyncContextManager[Answerer]:
            trajectory.ignored_tools = False
            return nullcontext(tools)

        async with AsyncExitStack() as stack:
            tools: Answerer = _ListedTools(relay, GatedTools(self._tools, gate, trajectory.interventions))
            if self._api:
                runner = await stack.enter_async_context(self._api.open(gate, trajectory.blocks))
                tools = _CodeTools(relay, runner, self._api)
            environment = await stack.enter_async_context(self.listeners(relay, connected, relay.count))
            if not trajectory.is_conversation:
                yield _OneQuestion(relay, self.program, environment)
                return
            patience = min(_PATIENCE, gate.rules.limits.episode_seconds)
            dialogue = await stack.enter_async_context(
                dialogue_with(self.program, environment, relay.activity, patience, meter.off_the_clock)
            )
            try:
                yield _Conversation(relay, dialogue)
                trajectory.crashed_after_answer = await _outcome_of(dialogue.end(), relay)
            finally:
                trajectory.waited = dialogue.waited

    @asynccontextmanager
    async def listeners(
        self,
        model: Backend,
        tools: Callable[[], AbstractAsyncContextManager[Answerer]],
        count: Counting | None = None,
    ) -> AsyncIterator[dict[str, str]]:
        """Serve a model and the mode's tools, and give the environment in which the agent finds them."""
        offer = Offer(self._listed, tools, "\n\n".join(server_instructions(self.inputs.tools)))
        for_tools, for_the_model = Token(), Token()
        async with over_http(offer, for_tools) as mcp, chat_server(model, for_the_model, count) as chat:
            yield environment_without(self.inputs.withheld) | {
                "OPENAI_BASE_URL": chat,
                "OPENAI_API_KEY": for_the_model.text,
                "ANTHROPIC_BASE_URL": chat.removesuffix("/v1"),
                "ANTHROPIC_API_KEY": for_the_model.text,
                "HARNESS_MCP_URL": f"{mcp}/{for_tools.text}",
            }


@dataclass(frozen=True)
class _OneQuestion:
    """The session of a task with only a question, which is all of the agent's input."""

    relay: Relay
    program: Program
    environment: Mapping[str, str]

    async def answer(self, question: Message) -> str:
        self.relay.next_turn(question)
        return await _outcome_of(self._run(f"{_with_the_form(question, self.relay)}\n"), self.relay)

    async def _run(self, question: str) -> str:
        relay = self.relay
        try:
            return await self.program.run(question, self.environment)
        except AgentFailed as failure:
            # A framework's native threads can abort its interpreter as that shuts down.
            if relay.refusal or not relay.is_finished_by(failure.printed_before_a_crash):
                raise
            relay.trajectory.crashed_after_answer = True
            return failure.printed_before_a_crash


@dataclass
class _Conversation:
    """The session of a conversation, all of which one process holds."""

    relay: Relay
    dialogue: Dialogue

    async def answer(self, question: Message) -> str:
        self.relay.next_turn(question)
        said = question.content if self.dialogue.turns else _with_the_form(question, self.relay)
        reply = await _outcome_of(self.dialogue.ask(said), self.relay)
        self.relay.turn_ended()
        return reply


def _with_the_form(question: Message, relay: Relay) -> str:
    """The first thing that the user says, and the form of the answer if one will be compared."""
    if not relay.trajectory.asks_for_an_answer:
        return question.content
    may_ask = f"{prompts.MAY_ASK}\n" if relay.trajectory.is_conversation else ""
    return f"{question.content}\n\n{may_ask}{prompts.FORM_OF_ANSWER}"


async def _outcome_of(work: Coroutine[Any, Any, _Value], relay: Relay) -> _Value:
    """Wait for the agent. A failure ends the episode, which is left out if the model had no part in that."""
    try:
        return await relay.first_error.race(work)
    except AgentFailed as failure:
        words = relay.gate.redactor.clean_error(str(failure))
        if relay.refusal:
            # It may have failed only because of what we can't do.
            detail = f"The meter can't carry the agent's request: {relay.refusal}. {words}"
            raise EpisodeEnded("outage", detail, "unmeasured") from None
        if isinstance(failure, OutOfProtocol):
            raise EpisodeEnded(
                "outage", f"The agent didn't hold the conversation. {words}", "unmeasured"
            ) from None
        raise EpisodeEnded("bad_reply", words, "agent_failed") from None


@dataclass(frozen=True)
class _ListedTools:
    relay: Relay
    tools: GatedTools

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        """Give the whole result, which the agent's own code may read. What the model reads is cut later."""
        self.relay.received[name] += 1
        async with self.relay.activity.working(), self.relay.first_error.on_errors():
            result = await self.tools.decide(name, arguments)
        self.relay.notes += filter(None, [result.note])
        sent = self.tools.as_sent(name, result, for_a_model=True)
        if self.relay.code_would_lose_the_wrapper(name) and list(sent.structured_content or ()) == ["result"]:
            sent.structured_content["_"] = None  # Only an object with no other key is unwrapped.
        return sent


@dataclass(frozen=True)
class _CodeTools:
    relay: Relay
    runner: BlockRunner
    api: CodeApi
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        gate, call = self.runner.gate, as_call(name, arguments)
        self.relay.received[name] += 1
        async with self.relay.activity.working(), self.turn, self.relay.first_error.on_errors():
            if name == RUN_PYTHON:
                result = await self.runner.answer(call)
            elif name == FIND_TOOLS:
                result = self.api.find_stubs(call, self.relay.trajectory.searches, gate.reply)
            else:
                problem = prompts.NOT_A_CODE_CALL.format(name=name, how=prompts.PHRASINGS[0].code_in_tool)
                result = await call_tool(gate, call, problem=problem)
        self.relay.outputs.append(result)
        return tool_result(result.content, is_error=result.is_error)
