"""An outside agent's requests: sent through the meter one at a time, and written to the trace."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Collection, Coroutine, Sequence
from contextlib import asynccontextmanager
from itertools import takewhile
from typing import Any

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import Trace
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.listeners.chat import Asked
from codemode_harness.modes.loop import agent_reply
from codemode_harness.records import Message
from codemode_harness.runtime.calling.native import bound, call_tool
from codemode_harness.runtime.gate.catalog import RUN_PYTHON
from codemode_harness.runtime.gate.gate import Gate


class Ending:
    def __init__(self) -> None:
        self._error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def on_errors(self) -> AsyncIterator[None]:
        """A request that fails in here is never answered, and neither is any later one."""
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


class Conversation:
    def __init__(
        self,
        meter: Meter,
        gate: Gate,
        trace: Trace,
        ending: Ending,
        context: Sequence[str],
        tools: Collection[str],
    ) -> None:
        """`context` is what every mode's system prompt opens with. `tools` are offered over MCP."""
        self._meter, self._gate, self._trace, self._ending = meter, gate, trace, ending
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
        self._trace.uncarried += 1
        self.refusal = self.refusal or reason

    async def reply_to(self, asked: Asked, *, is_resent: bool) -> Reply:
        async with self._turn, self._ending.on_errors():
            told = zip([None, *asked.messages], asked.messages, strict=False)
            messages = self._with_context([self._as_sent(message, before) for before, message in told])
            if not is_resent:
                self._log(messages, await self._count_rejected_calls(messages))
            self.refusal, self._offered = None, {tool.name for tool in asked.tools}
            self._retries_before, requests = self._meter.retries, self._meter.requests
            count = len(requests)
            try:
                reply = await agent_reply(self._meter, messages, asked.tools, asked.stop)
            finally:
                marks = {"retold": True, "resent": is_resent}
                requests[count:] = [request.model_copy(update=marks) for request in requests[count:]]
            self._trace.transcript.append(reply.message)
            if reply.fault:
                raise EpisodeEnded(reply.fault, reply.detail)
            self._replies[_gist(reply.message)] = reply.message
            self._logged = [*messages, reply.message]
            self.received.clear()
            if is_resent:
                self._gate.reply += 1  # It stands in for a reply that made no call, so a retry stays one.
            else:
                self._gate.next_reply()
            return reply

    async def _count_rejected_calls(self, messages: list[Message]) -> set[str | None]:
        """A framework answers a bad call itself, where our modes put it to the gate. Returns their ids."""
        answered = {message.call_id for message in messages}
        rejected: set[str | None] = set()
        for call in self._logged[-1].calls if self._logged else ():
            is_the_agents_own = call.name in self._offered and call.name not in self._tools
            if self.received[call.name]:
                self.received[call.name] -= 1
            elif call.id in answered and not is_the_agents_own:
                rejected.add(call.id)
                if call.name != RUN_PYTHON:
                    await call_tool(self._gate, call, problem=prompts.REJECTED_BY_THE_AGENT)
        return rejected

    def _as_sent(self, message: Message, before: Message | None) -> Message:
        if message.role == "assistant":
            # Our own copy has the thinking and the signatures that its provider wants back.
            return self._replies.get(_gist(message), message)
        # An agent that finds its calls in a reply's text sends their results as the user's next turn.
        follows_a_reply = message.role == "user" and before is not None and _gist(before) in self._replies
        if (message.role == "tool" or follows_a_reply) and RUN_PYTHON not in self._tools:
            text, cut = bound(message.content, self._gate.rules.limits.result_bytes)
            return message.model_copy(update={"content": text, "cut_bytes": cut})
        return message

    def _with_context(self, messages: list[Message]) -> list[Message]:
        """Only what the agent hasn't said itself is added."""
        said = "\n".join(message.content for message in messages if message.role == "system")
        if not (missing := [text for text in self._context if text not in said]):
            return messages
        own = [messages.pop(0).content] if messages[0].role == "system" else []
        return [Message(role="system", cause="instructions", content="\n\n".join(missing + own)), *messages]

    def _log(self, messages: list[Message], rejected: Collection[str | None]) -> None:
        """A transcript has one reply for each request, so all else that is new counts as a result."""
        if not self._logged:
            examples = {"reply": "example", "result": "example"}
            self._trace.transcript[:] = [
                one.model_copy(update={"cause": examples.get(one.cause, one.cause)}) for one in messages
            ]
            return
        pairs = zip(messages, self._logged, strict=False)
        known = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self._trace.transcript += (self._as_result(one, one.call_id in rejected) for one in messages[known:])
        self.outputs.clear()

    def _as_result(self, message: Message, is_error: bool) -> Message:
        """A framework may wrap an output, in JSON for instance, so it is known by how it ends."""
        changes: dict[str, Any] = {"cause": "result", "is_error": is_error}
        for output in self.outputs:
            end = output.content[-80:]
            forms = (end, json.dumps(end)[1:-1], json.dumps(end, ensure_ascii=False)[1:-1])
            if any(form in message.content for form in forms):
                changes |= {"is_error": output.is_error, "cut_bytes": output.cut_bytes}
        return message.model_copy(update=changes)


def _gist(reply: Message) -> str:
    """The same for a reply and for a framework's copy of it, which may space its JSON otherwise."""
    calls = [(call.id, call.name, _parsed(call.arguments)) for call in reply.calls]
    return json.dumps([reply.content.strip(), calls], sort_keys=True)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
