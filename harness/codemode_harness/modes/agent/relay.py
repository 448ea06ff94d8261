"""Relays an outside agent's requests through the meter, and into the episode's transcript."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Coroutine, Sequence
from contextlib import asynccontextmanager
from itertools import takewhile
from typing import Any, TypeVar

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import Trajectory
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.modes.agent.dialogue import Activity
from codemode_harness.modes.listeners.chat import ChatRequest
from codemode_harness.modes.replies import agent_reply
from codemode_harness.records import Message
from codemode_harness.runtime.calling.native import call_tool, cut_to_limit
from codemode_harness.runtime.gate.catalog import RUN_PYTHON
from codemode_harness.runtime.gate.gate import Gate

_Value = TypeVar("_Value")


class Relay:
    """Sends the agent's requests through the meter, one at a time, and writes them to the transcript."""

    def __init__(
        self, meter: Meter, gate: Gate, trajectory: Trajectory, context: Sequence[str], tools: Collection[str]
    ) -> None:
        """Set up an episode whose prompt opens with `context`, and whose `tools` are offered over MCP."""
        self._meter, self.gate, self.trajectory, self.first_error = meter, gate, trajectory, FirstError()
        self._context, self._tools = context, tools
        self.activity = Activity()
        self._one_at_a_time = asyncio.Lock()
        self._replies: defaultdict[str, list[Message]] = defaultdict(list)
        """The model's replies, by their gist."""
        self._closing: set[str] = set()
        """The gist of each reply that ended a user's turn."""
        self._said: set[str] = set()
        """The user's turns so far."""
        self._unheard: Message | None = None
        """The latest turn of a conversation, until a request holds it."""
        self._shown: set[tuple[str, str | None, str]] = set()
        """What the transcript of a conversation has shown."""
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

    def next_turn(self, question: Message) -> None:
        """Log a user's turn. The agent's own wording takes its place, once a request holds that."""
        self.trajectory.transcript.append(question)
        if self.trajectory.is_conversation:
            self._unheard = question
            self._said.add(question.content.strip())

    def turn_ended(self) -> None:
        if self.activity.latest:
            self._closing.add(_gist(self.activity.latest))

    async def reply_to(self, asked: ChatRequest, *, is_resent: bool) -> Reply:
        async with self.activity.working(), self._one_at_a_time, self.first_error.on_errors():
            told = zip([None, *asked.messages], self._with_our_replies(asked.messages), strict=False)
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
            self._replies[_gist(reply.message)].append(reply.message)
            self.activity.replies.append(reply.message)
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

    def _with_our_replies(self, messages: Sequence[Message]) -> list[Message]:
        """The messages with our own copy of each reply, which has what its provider wants back.

        Replies with the same words have signatures of their own. They are matched from the end, since an
        agent that shortens its history drops the start.
        """
        ours, later = [], Counter[str]()
        for message in reversed(messages):
            if message.role == "assistant" and (copies := self._replies.get(gist := _gist(message))):
                later[gist] += 1
                ours.append(copies[-min(later[gist], len(copies))])
            else:
                ours.append(message)
        return ours[::-1]

    def _as_sent(self, message: Message, before: Message | None) -> Message:
        if message.role != "tool" and not self._is_a_result_as_text(message, before):
            return message
        if self.trajectory.is_conversation:
            message = message.model_copy(update={"cause": "result"})
        if RUN_PYTHON in self._tools:
            return message
        text, cut = cut_to_limit(message.content, self.gate.rules.limits.result_bytes)
        return message.model_copy(update={"content": text, "cut_bytes": cut})

    def _is_a_result_as_text(self, message: Message, before: Message | None) -> bool:
        """An agent that finds its calls in a reply's text sends their results in the user's name."""
        if message.role != "user" or before is None or message.content.strip() in self._said:
            return False
        return (gist := _gist(before)) in self._replies and gist not in self._closing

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
            self._log_the_first(messages)
            return
        pairs = zip(messages, self._logged, strict=False)
        known = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        news, is_rewritten = messages[known:], known < len(self._logged)
        if self.trajectory.is_conversation:
            self._shown.update(map(_identity, self._logged))
        turn = self._take_the_turn(news)
        self.trajectory.transcript += (
            one if place == turn else self._as_result(one, one.call_id in rejected)
            for place, one in enumerate(news)
            # A window over the history, or the time in a prompt, would have each turn show all before it.
            if place == turn or not (is_rewritten and _identity(one) in self._shown)
        )
        self.outputs.clear()

    def _log_the_first(self, messages: list[Message]) -> None:
        """The first request takes the place of the mode's opening. Any replies in it are worked examples."""
        transcript, turn = self.trajectory.transcript, self._take_the_turn(messages)
        kept = {"instructions"} if self.trajectory.is_conversation else {"instructions", "question"}
        told = [
            one if place == turn or one.cause in kept else one.model_copy(update={"cause": "example"})
            for place, one in enumerate(messages)
        ]
        if self.trajectory.is_conversation:
            place = len(told) if turn is None else turn
            told[place:place] = [one for one in transcript if one.cause == "question"]
        transcript[:] = told

    def _take_the_turn(self, messages: Sequence[Message]) -> int | None:
        """Find the user's latest turn among these, and then drop the transcript's own copy of it."""
        if (unheard := self._unheard) is None:
            return None
        transcript = self.trajectory.transcript
        for place, message in reversed(list(enumerate(messages))):
            if message.cause == "question" and _holds(message.content, unheard.content.strip()):
                transcript[:] = [one for one in transcript if one is not unheard]
                self._unheard = None
                return place
        return None

    def _as_result(self, message: Message, is_error: bool) -> Message:
        """The message as a result. An output may be wrapped, as in JSON, so it is known by how it ends."""
        changes: dict[str, Any] = {"cause": "result", "is_error": is_error}
        for output in self.outputs:
            if _holds(message.content, output.content[-80:]):
                changes |= {"is_error": output.is_error, "cut_bytes": output.cut_bytes}
        return message.model_copy(update=changes)


class FirstError:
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

    async def race(self, agent: Coroutine[Any, Any, _Value]) -> _Value:
        """Return what the agent's work gives, or cancel that and raise the first error."""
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


def _holds(text: str, part: str) -> bool:
    """Whether the text holds the part, as it is or within JSON."""
    forms = (part, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1])
    return any(form in text for form in forms)


def _identity(message: Message) -> tuple[str, str | None, str]:
    return message.role, message.call_id, _gist(message)


def _gist(reply: Message) -> str:
    """A key that a reply shares with a framework's copy of it, which may space its JSON otherwise."""
    calls = [(call.id, call.name, _parsed(call.arguments)) for call in reply.calls]
    return json.dumps([reply.content.strip(), calls], sort_keys=True)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
