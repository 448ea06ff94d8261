"""Relay an agent's requests from its thread to the episode, through the meter and into the transcript.

So an outage, a limit, a timeout or Ctrl-C is raised in the episode, where the agent can't catch it and retry.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from smolagents import ChatMessage, MessageRole, Model
from smolagents.models import (
    ChatMessageToolCall,
    ChatMessageToolCallFunction,
    remove_content_after_stop_sequences,
)

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter, characters
from codemode_harness.episode.mode import Trajectory
from codemode_harness.models.protocol import Request
from codemode_harness.modes.replies import agent_reply
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.calling.native import call_tool, cut_to_limit, reply_message, result_message
from codemode_harness.runtime.gate.gate import Gate

_Value = TypeVar("_Value")
_OVER = object()


class _Abandoned(BaseException):
    """Unwinds the agent's thread. It is no Exception, which the library would catch."""


class _Bridge:
    """Runs one agent in a thread, from which it has the episode do one thing at a time."""

    async def serve(self, agent: Callable[[], _Value]) -> _Value:
        """Run the agent, and do what it asks for. Its thread has ended by the time this returns or raises."""
        self._loop = asyncio.get_running_loop()
        self._asked: asyncio.Queue[Callable[[], Awaitable[Any]] | None] = asyncio.Queue()
        self._answers: SimpleQueue[object] = SimpleQueue()
        with ThreadPoolExecutor(1, thread_name_prefix="smolagents") as thread:
            try:
                running = thread.submit(agent)
                running.add_done_callback(lambda _: self._post(None))
                while work := await self._asked.get():
                    self._answers.put(await work())
                return running.result()
            finally:
                self._answers.put(_OVER)

    def ask(self, work: Callable[[], Awaitable[_Value]]) -> _Value:
        """Called in the agent's thread: have the episode do `work`, and wait for its result."""
        self._post(work)
        answer = self._answers.get()
        if answer is _OVER:
            self._answers.put(_OVER)  # Put back, so that the reply's other calls don't wait for ever.
            raise _Abandoned
        return cast(_Value, answer)

    def _post(self, work: Callable[[], Awaitable[Any]] | None) -> None:
        self._loop.call_soon_threadsafe(self._asked.put_nowait, work)


@dataclass
class Relay:
    meter: Meter
    gate: Gate
    trajectory: Trajectory
    definitions: Sequence[ToolDefinition]
    system_prompt: Callable[[str], str]
    """Puts the user's own text before the library's, which is a template and so can't hold it."""
    bridge: _Bridge = field(default_factory=_Bridge)
    cuts: dict[str, int] = field(default_factory=dict)
    """For each shortened result of the latest reply: the text that was kept, and the bytes that were cut."""
    _memory: list[Message] = field(default_factory=list)
    """The library's history, which only grows."""

    def bounded(self, text: str, limit: int, *, dropped: int = 0) -> str:
        kept, cut = cut_to_limit(text, limit, dropped=dropped)
        if cut:
            self.cuts[kept.strip()] = cut
        return kept

    async def reply_to(self, history: Sequence[ChatMessage], stop: Sequence[str]) -> Message:
        self._remember(history[len(self._memory) :])
        reply = await agent_reply(self.meter, Request(_joined(self._memory), self.definitions, stop))
        # Sizes are taken before joining, or an error joined to the question would count as the question.
        sizes = characters(self._memory, self.definitions)
        requests = self.meter.requests
        requests[-1] = requests[-1].model_copy(update={"characters": sizes, "retold": True})
        self.trajectory.transcript.append(reply.message)
        # The library's prompt teaches calls as text, and it parses those that the server didn't.
        is_text_call = reply.fault == "bad_reply" and self.definitions and reply.message.content.strip()
        if reply.fault and (reply.message.calls or not is_text_call):
            raise EpisodeEnded(reply.fault, reply.detail)
        self.gate.next_reply()
        if not self.definitions:
            # CodeAgent passes over native calls in silence.
            for call in reply.message.calls:
                problem = prompts.NOT_A_CODE_CALL.format(name=call.name, how="").strip()
                await call_tool(self.gate, call, problem=problem)
        return reply.message

    def _remember(self, news: Sequence[ChatMessage]) -> None:
        added, transcript = list(map(self._as_message, news)), self.trajectory.transcript
        if added and added[-1].cause == "question":
            transcript.pop()  # The library words the user's turn its own way.
        if not self._memory:
            transcript.clear()
        elif added and added[0] == reply_message(transcript[-1].content.strip()):
            self._memory.append(added.pop(0))  # Replayed as it was written, so it is shown once.
        self._memory += added
        # A transcript holds one reply for each request, so the library's rewording of it counts as a result.
        transcript += [
            one.model_copy(update={"cause": "result"}) if one.cause == "reply" else one for one in added
        ]
        self.cuts.clear()

    def _as_message(self, message: ChatMessage) -> Message:
        text = "\n".join(part["text"] for part in message.content)
        match message.role:
            case MessageRole.SYSTEM:
                return self.trajectory.transcript[0].model_copy(update={"content": self.system_prompt(text)})
            case MessageRole.USER:
                return Message(role="user", cause="question", content=text)
            case MessageRole.TOOL_RESPONSE:
                cut = sum(size for kept, size in self.cuts.items() if kept in text)
                return result_message(None, text, cut=cut, is_error=not text.startswith("Observation:"))
        return reply_message(text)


def _joined(messages: Sequence[Message]) -> list[Message]:
    """The messages with neighbours of one role made one, as in the library's own models."""
    runs = [list(run) for _, run in groupby(messages, key=lambda message: message.role)]
    return [run[0].model_copy(update={"content": "\n".join(one.content for one in run)}) for run in runs]


class MeteredModel(Model):  # type: ignore[misc]
    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self._relay = relay

    def generate(
        self, messages: list[ChatMessage], stop_sequences: list[str] | None = None, **_: Any
    ) -> ChatMessage:
        reply = self._relay.bridge.ask(lambda: self._relay.reply_to(messages, stop_sequences or ()))
        calls = [
            ChatMessageToolCall(
                function=ChatMessageToolCallFunction(name=call.name, arguments=call.arguments),
                id=call.id,
                type="function",
            )
            for call in reply.calls
        ]
        text = remove_content_after_stop_sequences(reply.content, stop_sequences)
        return ChatMessage(MessageRole.ASSISTANT, text if text.strip() else None, calls or None)

    def parse_tool_calls(self, message: ChatMessage) -> ChatMessage:
        """Read a call from a reply's text. The library asks for this when a reply has no native call."""
        (call,) = super().parse_tool_calls(message).tool_calls
        # The library's random id would make each run's prompts differ, and a list for a name crashes it.
        call.id = f"call_{self._relay.gate.reply}"
        call.function.name = str(call.function.name)
        return message
