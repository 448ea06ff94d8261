"""One episode of an outside agent: its process, two listeners for it, and the relay of its requests."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Collection, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap, takewhile
from typing import Any

from mcp import types

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, ModeSession, SingleTurn, Trajectory
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.modes.agent.program import AgentFailed, Program, environment_without
from codemode_harness.modes.listeners.chat import ChatRequest, chat_server
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import Answerer, Offer, listed, over_http, tool_result
from codemode_harness.modes.replies import agent_reply
from codemode_harness.records import Message
from codemode_harness.runtime.calling.block_runner import BlockRunner
from codemode_harness.runtime.calling.code_api import CodeApi
from codemode_harness.runtime.calling.discovery import FINDER
from codemode_harness.runtime.calling.native import as_call, as_json, call_tool, cut_to_limit, read_arguments
from codemode_harness.runtime.gate.catalog import FIND_TOOLS, RUN_PYTHON, server_instructions
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.listing import Listing
from codemode_harness.runtime.schema import definition


class OutsideAgent:
    def __init__(self, inputs: ModeInputs, program: Program, *, writes_code: bool) -> None:
        program.check()
        self.inputs, self.program = inputs, program
        self._api, tools = None, inputs.tools
        if writes_code:
            self._api = CodeApi(tools, inputs.sandbox, inputs.async_tools, inputs.phrasing)
            run_python, *searches = self._api.offer(facts="")  # The question has them.
            offered = [(run_python, tools), *((search, [FINDER]) for search in searches)]
        else:
            offered = [(definition(tool), [tool]) for tool in tools]
        self._listed = list(starmap(listed, offered))
        self.definitions = tuple(one for one, _ in offered)
        """As they are offered over MCP. What the model is shown is up to the agent."""
        system = inputs.system_prompt("")
        self.opening = (Message(role="system", cause="instructions", content=system),) if system else ()

    @asynccontextmanager
    async def open(self, meter: Meter, gate: Gate, trajectory: Trajectory) -> AsyncIterator[ModeSession]:
        ours = {definition.name for definition in self.definitions}
        gate = gate if self._api else Listing(self.inputs.tools).before(gate)
        relay = _Relay(meter, gate, trajectory, self.inputs.context, ours)
        trajectory.ignored_tools = True

        def connected() -> AbstractAsyncContextManager[Answerer]:
            trajectory.ignored_tools = False
            return nullcontext(tools)

        async with AsyncExitStack() as stack:
            tools: Answerer = _ListedTools(relay)
            if self._api:
                runner = await stack.enter_async_context(self._api.open(gate, trajectory.blocks))
                tools = _CodeTools(relay, runner, self._api)
            offer = Offer(self._listed, connected, "\n\n".join(server_instructions(self.inputs.tools)))
            for_tools, for_the_model = Token(), Token()
            mcp = await stack.enter_async_context(over_http(offer, for_tools))
            environment = environment_without(self.inputs.withheld) | {
                "OPENAI_BASE_URL": await stack.enter_async_context(chat_server(relay, for_the_model)),
                "OPENAI_API_KEY": for_the_model.text,
                "HARNESS_MCP_URL": f"{mcp}/{for_tools.text}",
            }
            run = partial(self._run, relay, environment)
            yield SingleTurn(f"--agent {self.program.name}", trajectory, run)

    async def _run(self, relay: "_Relay", environment: Mapping[str, str], question: str) -> str:
        how_to_answer = f"\n\n{prompts.FORM_OF_ANSWER}" if relay.trajectory.asks_for_an_answer else ""
        try:
            return await relay.first_error.race(self.program.run(f"{question}{how_to_answer}\n", environment))
        except AgentFailed as failure:
            # A framework's native threads can abort its interpreter as that shuts down.
            if not relay.refusal and relay.is_finished_by(failure.printed_before_a_crash):
                relay.trajectory.crashed_after_answer = True
                return failure.printed_before_a_crash
            words = relay.gate.redactor.clean_error(str(failure))
            if relay.refusal:
                # It may have failed only because of what we can't do.
                detail = f"The meter can't carry the agent's request: {relay.refusal}. {words}"
                raise EpisodeEnded("outage", detail, "unmeasured") from None
            raise EpisodeEnded("bad_reply", words, "agent_failed") from None


class _Relay:
    """Sends the agent's requests through the meter, one at a time, and writes them to the transcript."""

    def __init__(
        self, meter: Meter, gate: Gate, trajectory: Trajectory, context: Sequence[str], tools: Collection[str]
    ) -> None:
        """Set up an episode whose prompt opens with `context`, and whose `tools` are offered over MCP."""
        self._meter, self.gate, self.trajectory, self.first_error = meter, gate, trajectory, _FirstError()
        self._context, self._tools = context, tools
        self._turn = asyncio.Lock()
        self._replies: dict[str, Message] = {}
        self._logged: list[Message] = []
        """The latest request and its reply."""
        self._retries_before = 0
        self.outputs: list[Message] = []
        """What `run_python` has returned since the latest request."""
        self.received: Counter[str] = Counter()
        """The calls that have come over MCP since the latest reply."""
        self._offered: set[str] = set()
        """The tools of the latest request."""
        self.refusal: str | None = None
        """Why a request wasn't carried, unless the agent has gone on to one that was."""

    @property
    def is_held_up(self) -> bool:
        return self._meter.retries > self._retries_before

    def is_finished_by(self, printed: str) -> bool:
        """Whether the model's latest reply called nothing, and this ends with the whole of it."""
        if not self._logged or self._logged[-1].calls:
            return False
        reply = self._logged[-1].content.strip()
        return bool(reply) and printed.endswith(reply)

    def refused(self, reason: str) -> None:
        self.trajectory.uncarried += 1
        self.refusal = self.refusal or reason

    async def reply_to(self, asked: ChatRequest, *, is_resent: bool) -> Reply:
        async with self._turn, self.first_error.on_errors():
            told = zip([None, *asked.messages], asked.messages, strict=False)
            messages = self._with_context([self._as_sent(message, before) for before, message in told])
            if not is_resent:
                self._log(messages, await self._count_rejected_calls(messages))
            self.refusal, self._offered = None, {tool.name for tool in asked.tools}
            self._retries_before, requests = self._meter.retries, self._meter.requests
            count = len(requests)
            try:
                reply = await agent_reply(self._meter, Request(messages, asked.tools, asked.stop))
            finally:
                marks = {"retold": True, "resent": is_resent}
                requests[count:] = [request.model_copy(update=marks) for request in requests[count:]]
            self.trajectory.transcript.append(reply.message)
            if reply.fault:
                raise EpisodeEnded(reply.fault, reply.detail)
            self._replies[_gist(reply.message)] = reply.message
            self._logged = [*messages, reply.message]
            self.received.clear()
            if is_resent:
                self.gate.reply += 1  # It stands in for a reply that made no call, so a retry stays one.
            else:
                self.gate.next_reply()
            return reply

    async def _count_rejected_calls(self, messages: list[Message]) -> set[str | None]:
        """Put to the gate the bad calls that the framework answered itself, and return their ids."""
        answered = {message.call_id for message in messages}
        rejected: set[str | None] = set()
        for call in self._logged[-1].calls if self._logged else ():
            is_the_agents_own = call.name in self._offered and call.name not in self._tools
            if self.received[call.name]:
                self.received[call.name] -= 1
            elif call.id in answered and not is_the_agents_own:
                rejected.add(call.id)
                if call.name != RUN_PYTHON:
                    await call_tool(self.gate, call, problem=prompts.REJECTED_BY_THE_AGENT)
        return rejected

    def _as_sent(self, message: Message, before: Message | None) -> Message:
        if message.role == "assistant":
            # Our own copy has the thinking and the signatures that its provider wants back.
            return self._replies.get(_gist(message), message)
        # An agent that finds its calls in a reply's text sends their results as the user's next turn.
        follows_a_reply = message.role == "user" and before is not None and _gist(before) in self._replies
        if (message.role == "tool" or follows_a_reply) and RUN_PYTHON not in self._tools:
            text, cut = cut_to_limit(message.content, self.gate.rules.limits.result_bytes)
            return message.model_copy(update={"content": text, "cut_bytes": cut})
        return message

    def _with_context(self, messages: list[Message]) -> list[Message]:
        """The messages with whatever of the context the agent hasn't said itself."""
        said = "\n".join(message.content for message in messages if message.role == "system")
        if not (missing := [text for text in self._context if text not in said]):
            return messages
        own = [messages.pop(0).content] if messages[0].role == "system" else []
        return [Message(role="system", cause="instructions", content="\n\n".join(missing + own)), *messages]

    def _log(self, messages: list[Message], rejected: Collection[str | None]) -> None:
        """Log what is new. A transcript has one reply for each request, so all else counts as a result."""
        if not self._logged:
            examples = {"reply": "example", "result": "example"}
            self.trajectory.transcript[:] = [
                one.model_copy(update={"cause": examples.get(one.cause, one.cause)}) for one in messages
            ]
            return
        pairs = zip(messages, self._logged, strict=False)
        known = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self.trajectory.transcript += (
            self._as_result(one, one.call_id in rejected) for one in messages[known:]
        )
        self.outputs.clear()

    def _as_result(self, message: Message, is_error: bool) -> Message:
        """The message as a result. An output may be wrapped, as in JSON, so it is known by how it ends."""
        changes: dict[str, Any] = {"cause": "result", "is_error": is_error}
        for output in self.outputs:
            end = output.content[-80:]
            forms = (end, json.dumps(end)[1:-1], json.dumps(end, ensure_ascii=False)[1:-1])
            if any(form in message.content for form in forms):
                changes |= {"is_error": output.is_error, "cut_bytes": output.cut_bytes}
        return message.model_copy(update=changes)


@dataclass(frozen=True)
class _ListedTools:
    relay: _Relay

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        """Give the whole result, which the agent's own code may read. What the model reads is cut later."""
        self.relay.received[name] += 1
        async with self.relay.first_error.on_errors():
            result = await self.relay.gate.call(name, read_arguments(as_call(name, arguments)))
        if result.error is not None:
            return tool_result(prompts.ERROR.format(text=result.error), is_error=True)
        structured = result.value if isinstance(result.value, dict) else {"result": result.value}
        # A client that is given structured content may drop the text, and the note with it.
        return tool_result(as_json(result.value), result.note, structured=None if result.note else structured)


@dataclass(frozen=True)
class _CodeTools:
    relay: _Relay
    runner: BlockRunner
    api: CodeApi
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        gate, call = self.runner.gate, as_call(name, arguments)
        self.relay.received[name] += 1
        async with self.turn, self.relay.first_error.on_errors():
            if name == RUN_PYTHON:
                result = await self.runner.answer(call)
            elif name == FIND_TOOLS:
                result = self.api.find_stubs(call, self.relay.trajectory.searches, gate.reply)
            else:
                problem = prompts.NOT_A_CODE_CALL.format(name=name, how=prompts.PHRASINGS[0].code_in_tool)
                result = await call_tool(gate, call, problem=problem)
        self.relay.outputs.append(result)
        return tool_result(result.content, is_error=result.is_error)


class _FirstError:
    """Carries the first error of a listener's request to the episode, which it ends."""

    def __init__(self) -> None:
        self._error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def on_errors(self) -> AsyncIterator[None]:
        """Catch a request's error. That request is never answered, and neither is any later one."""
        try:
            if not self._error.done():
                yield
                return
        except Exception as error:
            if not self._error.done():
                self._error.set_result(error)
        await asyncio.Event().wait()

    async def race(self, agent: Coroutine[Any, Any, str]) -> str:
        """Return the agent's reply, or stop it and raise the first error."""
        running = asyncio.create_task(agent)
        either: list[asyncio.Future[Any]] = [running, self._error]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        if self._error.done():
            raise self._error.result()
        return running.result()


def _gist(reply: Message) -> str:
    """A key that a reply shares with a framework's copy of it, which may space its JSON otherwise."""
    calls = [(call.id, call.name, _parsed(call.arguments)) for call in reply.calls]
    return json.dumps([reply.content.strip(), calls], sort_keys=True)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
