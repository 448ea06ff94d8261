"""A lab episode: a mode's first reply and, after an error, its second."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from codemode_harness import prompts
from codemode_harness.calling.native import reply_message
from codemode_harness.episode.examples import as_history
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, Trace
from codemode_harness.gate.gate import Gate
from codemode_harness.log.format import Episode, Request
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.code import CodeMode, output_of
from codemode_harness.modes.loop import Actor, LoopMode
from codemode_harness.records import Message, ToolDefinition


class FirstReplies:
    """Arms that differ only in their error text start from one reply, so that only the text differs."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Reply, Request]] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, mode: LoopMode, model: Meter, messages: Sequence[Message], actor: Actor) -> Reply:
        question = messages[-1].content
        await model.off_the_clock(self._turns[question].acquire())
        try:
            if question in self._known:
                reply, request = self._known[question]
                model.requests.append(request.model_copy(update={"reused": True, "seconds": 0}))
            else:
                reply = await mode.ask(model, messages, actor)
                self._known[question] = reply, model.requests[-1]
        finally:
            self._turns[question].release()
        return reply

    def recall(self, episode: Episode) -> None:
        """Take up the first reply of an episode from before a resume."""
        said = {message.cause: message for message in reversed(episode.transcript)}
        if "reply" in said:
            request = episode.requests[0]
            reply = Reply(message=said["reply"], usage=request.usage, truncated=request.truncated)
            if len(episode.requests) == 1 and episode.outcome in ("bad_reply", "context_overflow"):
                reply = reply.model_copy(update={"fault": episode.outcome, "detail": episode.detail})
            self._known.setdefault(said["question"].content, (reply, request))


@dataclass(frozen=True)
class Trial:
    mode: LoopMode
    firsts: FirstReplies
    goes_on: Callable[[Gate], bool]
    """Whether the model gets a second reply, given the gate after the first reply's calls."""

    @cached_property
    def opening(self) -> tuple[Message, ...]:
        system, *examples = self.mode.opening
        if isinstance(self.mode, CodeMode) and self.inputs.prompting.built_in_examples:
            examples += _form_of_code(self.mode)
        return (system, *as_history(examples))

    @property
    def inputs(self) -> ModeInputs:
        return self.mode.inputs

    @property
    def definitions(self) -> tuple[ToolDefinition, ...]:
        return self.mode.definitions

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        async with self.mode.open(gate, trace) as actor:
            reply = await self.firsts.get(self.mode, model, trace.transcript, actor)
            results = await _act(reply, actor, gate, trace)
            if self.goes_on(gate):
                trace.transcript += map(_without_stutter, results)
                reply = await self.mode.ask(model, trace.transcript, actor)
                await _act(reply, actor, gate, trace)
        return reply.message.content


def _form_of_code(mode: CodeMode) -> list[Message]:
    """An example of how code is sent, which models aren't trained in as they are in native calls."""
    question, code, answer = prompts.FORM_EXAMPLE
    asked = Message(role="user", cause="example", content=mode.inputs.phrasing.ask("", question))
    reply = mode.running([code])
    return [asked, reply, output_of(reply, answer), reply_message(prompts.answer(answer))]


async def _act(reply: Reply, actor: Actor, gate: Gate, trace: Trace) -> list[Message]:
    trace.transcript.append(reply.message)
    if reply.fault:
        raise EpisodeEnded(reply.fault, reply.detail)
    gate.next_reply()
    return await actor.act(reply.message)


def _without_stutter(result: Message) -> Message:
    """The bare error text is the word "Error", so the usual prefix would make it "Error: Error"."""
    is_bare = result.content == prompts.ERROR.format(text=prompts.BARE_ERROR)
    return result.model_copy(update={"content": prompts.BARE_ERROR}) if is_bare else result
