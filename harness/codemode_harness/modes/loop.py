"""The one episode loop, which all of our own modes share.

A server ends a reply at a native call, so the model can't make up the call's result. Nothing ends a
reply at a fenced block, so stop texts ask for that, and whatever still gets past them is set aside.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Protocol

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter
from codemode_harness.episode.mode import ModeInputs, Trace, as_history
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.gate.gate import Gate
from codemode_tasks.replies import python_blocks, split_thinking
from codemode_tasks.suites.plan import Plan
from codemode_tasks.suites.suite import Example, Task

_MARKUP = r"[ \t*_`#>]*"
_ANSWER = rf"(?:\bANSWER|(?i:\bfinal answer|^{_MARKUP}answer))[*_ ]*:"
_LABEL = r"(?:(?:code|execution|expected|tool) )?(?:outputs?|results?|observation|stdout|out ?\[\d+\])"
_INVENTED = re.compile(
    "|".join(
        [
            _ANSWER,
            rf"(?i:^{_MARKUP}{_LABEL}[*_ ]*(?::|\r?$))",
            r"(?i:<(?:output|result|observation|tool_response|tool_result)>)",
            r"(?i:^[ \t]*```(?:output|text|txt|plaintext|console|json)?[ \t\r]*\n\s*\S)",
            r"(?i:\b(?:(?:output|result|answer) (?:is|was|will be)|prints|outputs|printed)[\s:*`$]*-?\d)",
        ]
    ),
    re.MULTILINE,
)
_LOOKS_BACK = re.compile(r"(?i)\b(?:\w{3,}ed|used|ran|was|were|did|made|sent|done|(?:I|we)(?:'ve| have))\b")
_LOOKS_AHEAD = re.compile(r"(?i)\b(?:now|next|again|another|second|will|let|need|\w+'ll)\b")


async def next_reply(
    model: Meter, messages: Sequence[Message], tools: Sequence[ToolDefinition], *, runs_fences: bool
) -> Reply:
    reply = await model.complete(Request(messages, tools, prompts.STOP_TEXTS if runs_fences else ()))
    if runs_fences and _may_be_cut(reply):
        reply = await _without_stop_texts(model, messages, tools, reply)
    message = _with_thinking_aside(reply.message)
    if runs_fences:
        message = _ended_at_its_code(message, is_truncated=reply.truncated)
    if message.thinking or message.invented:
        model.requests[-1] = model.requests[-1].model_copy(update={"trimmed": True})
    return reply.model_copy(update={"message": message})


async def agent_reply(
    model: Meter, messages: Sequence[Message], tools: Sequence[ToolDefinition], stop: Sequence[str]
) -> Reply:
    """For an outside agent, which has its own stop texts and finds its own code in the reply."""
    reply = await model.complete(Request(messages, tools, stop))
    if stop and not reply.truncated and reply.fault != "context_overflow" and _ends_in_thinking(reply):
        reply = await _without_stop_texts(model, messages, tools, reply)
    return reply.model_copy(update={"message": _with_thinking_aside(reply.message)})


def reads_as_final(reply: Message) -> bool:
    """Whether a reply with code may only be quoting it: it gives an answer, or speaks only of the past."""
    prose = as_final(reply).content
    for block in reversed(list(python_blocks(prose))):
        prose = f"{prose[: block.start]}\n{prose[block.end :]}"
    has_answer = re.search(rf"{_ANSWER}\s*\S", prose, re.MULTILINE)
    return bool(has_answer or (_LOOKS_BACK.search(prose) and not _LOOKS_AHEAD.search(prose)))


def as_final(reply: Message) -> Message:
    """What follows code that was only quoted wasn't invented, and is the reply's end."""
    if not reply.invented:
        return reply
    return reply.model_copy(update={"content": f"{reply.content}\n{reply.invented}", "invented": ""})


def _with_thinking_aside(message: Message) -> Message:
    """A call made within unfinished thinking is a draft, as a block there is."""
    split = split_thinking(message.content)
    if not split.thinking:
        return message
    kept = {"content": split.said, "thinking": split.thinking}
    drafts = {"calls": (), "thinking": split.thinking + _as_text(message)} if split.is_unfinished else {}
    return message.model_copy(update=kept | drafts)


def _ended_at_its_code(message: Message, *, is_truncated: bool) -> Message:
    """Blocks and calls that come after an invented output rest on it, so they go with it."""
    text = message.content
    blocks = list(python_blocks(text))
    for block, following in zip(blocks, [*(later.start for later in blocks[1:]), len(text)], strict=False):
        if _INVENTED.search(text[block.end : following]):
            invented = text[block.end :].strip() + _as_text(message)
            return message.model_copy(
                update={"content": text[: block.end], "invented": invented, "calls": ()}
            )
    if blocks and not blocks[-1].is_closed and not is_truncated:
        # The server took the closing fence away with the rest of the stop text.
        gap = "" if text.rstrip(" \t").endswith(("\n", "`")) else "\n"
        return message.model_copy(update={"content": f"{text}{gap}```"})
    return message


def _as_text(message: Message) -> str:
    return "".join(f"\n{call.name}({call.arguments})" for call in message.calls)


def _may_be_cut(reply: Reply) -> bool:
    """Whether a stop text may have matched elsewhere than at a block's end. Few servers say if one did."""
    if reply.truncated or reply.fault == "context_overflow" or reply.message.calls or _holds_a_stop(reply):
        return False
    said = split_thinking(reply.message.content).said
    if re.search(rf"{_ANSWER}\s*\S", said, re.MULTILINE) or any(python_blocks(said)):
        return _breaks_off(reply)
    # A final reply may have been about to quote an output, in a fence of its own.
    return _breaks_off(reply) or not said or said.rstrip(" ").endswith((":", "\n"))


def _breaks_off(reply: Reply) -> bool:
    """It ends inside its thinking, a string of its code, or a fence that holds no code."""
    if _ends_in_thinking(reply):
        return True
    said = split_thinking(reply.message.content).said
    if blocks := list(python_blocks(said)):
        return blocks[-1].has_open_string and not blocks[-1].is_closed
    return said.count("```") % 2 == 1


def _ends_in_thinking(reply: Reply) -> bool:
    message, split = reply.message, split_thinking(reply.message.content)
    return split.is_unfinished or bool(message.reasoning and not split.said.strip() and not message.calls)


def _holds_a_stop(reply: Reply) -> bool:
    return any(stop in reply.message.content for stop in prompts.STOP_TEXTS)


async def _without_stop_texts(
    model: Meter, messages: Sequence[Message], tools: Sequence[ToolDefinition], first: Reply
) -> Reply:
    """The first reply stands unless it proves to have been cut, so that code gets no second try."""
    second = await model.send(Request(messages, tools))
    was_cut = _breaks_off(first) or _holds_a_stop(second)
    model.keep_one_of_two(second=was_cut)
    return second if was_cut else first


class Actor(Protocol):
    """A mode within one episode."""

    @property
    def definitions(self) -> Sequence[ToolDefinition]: ...

    async def act(self, reply: Message) -> list[Message]:
        """Make the reply's calls and return their results. A reply that has none is the final one."""


class LoopMode(ABC):
    instructions: str
    stubs = ""
    """The part of the instructions that defines tools."""
    definitions: tuple[ToolDefinition, ...] = ()
    runs_fences = False
    shows_facts = False
    """Its definitions hold the suite's facts."""
    ends_without = "a call"

    def __init__(self, inputs: ModeInputs) -> None:
        self.inputs = inputs

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        """Go on until a reply makes no call. The meter and the gate keep the limits."""
        if self.inputs.asks_for_answers and not trace.asks_for_an_answer:
            system = trace.transcript[0]
            unasked = system.content.replace(f"\n{self.how_to_answer}", "")
            trace.transcript[0] = system.model_copy(update={"content": unasked})
        async with self.open(gate, trace) as actor:
            while True:
                reply = await self.ask(model, trace.transcript, actor)
                trace.transcript.append(reply.message)
                if reply.fault:
                    raise EpisodeEnded(reply.fault, reply.detail)
                gate.next_reply()
                results = await actor.act(reply.message)
                if not results:
                    trace.transcript[-1] = as_final(reply.message)
                    return trace.transcript[-1].content
                trace.transcript += results

    async def ask(self, model: Meter, messages: Sequence[Message], actor: Actor) -> Reply:
        return await next_reply(model, messages, actor.definitions, runs_fences=self.runs_fences)

    @abstractmethod
    def open(self, gate: Gate, trace: Trace) -> AbstractAsyncContextManager[Actor]: ...

    @abstractmethod
    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        """The next reply of a model that follows the plan, given the results so far."""

    @abstractmethod
    def demonstrate(self, example: Example) -> list[Message]:
        """The replies and results of a worked example."""

    def plan_of(self, task: Task) -> Plan | None:
        return task.plan

    @property
    def examples(self) -> Sequence[Example]:
        allowed = {tool.name for tool in self.inputs.tools}
        return [example for example in self.inputs.suite.examples if allowed and example.needs <= allowed]

    @property
    def how_to_answer(self) -> str:
        return self.inputs.phrasing.how_to_answer(without=self.ends_without)

    @cached_property
    def opening(self) -> tuple[Message, ...]:
        inputs, turns = self.inputs, []
        for example in self.examples:
            if example.is_built_in and not inputs.prompting.built_in_examples:
                continue
            asked = inputs.phrasing.ask(example.facts, example.question)
            turns += [Message(role="user", cause="example", content=asked), *self.demonstrate(example)]
        facts = inputs.suite.facts if inputs.facts_come_first and not self.shows_facts else ""
        parts = [self.instructions, facts, self.how_to_answer if inputs.asks_for_answers else ""]
        prompt = inputs.system_prompt("\n".join(filter(None, parts)))
        system = Message(role="system", cause="instructions", content=prompt, defines=self.stubs)
        return (system, *as_history(turns))
