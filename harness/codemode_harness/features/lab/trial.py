"""A lab episode, and its judge: a mode's first reply and, after an error, its second."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from codemode_harness import prompts
from codemode_harness.episode.meter import Meter
from codemode_harness.episode.mode import ModeInputs, ModeSession, Trajectory, as_history
from codemode_harness.log.format import Episode, RequestRecord
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.code import CodeMode, output_of
from codemode_harness.modes.loop import LoopMode, LoopSession
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.calling.native import reply_message
from codemode_harness.runtime.gate.calls import Call, JudgedCall
from codemode_harness.runtime.gate.catalog import Catalog, Entry
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.schema.portable import flat_parameters
from codemode_harness.runtime.schema.schemas import branches
from codemode_tasks.suites.suite import Task


class FirstReplies:
    """The one first reply of arms that differ only in their error text, so that nothing else differs."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Reply, RequestRecord]] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, session: LoopSession, question: str) -> Reply:
        await session.meter.off_the_clock(self._turns[question].acquire())
        try:
            if question in self._known:
                reply, request = self._known[question]
                session.meter.requests.append(request.model_copy(update={"reused": True, "seconds": 0}))
            else:
                reply = await session.ask()
                self._known[question] = reply, session.meter.requests[-1]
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
    product = None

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

    @asynccontextmanager
    async def open(self, meter: Meter, gate: Gate, trajectory: Trajectory) -> AsyncIterator[ModeSession]:
        async with self.mode.open(meter, gate, trajectory) as session:
            yield _TrialSession(self, session)


@dataclass(frozen=True)
class _TrialSession:
    trial: Trial
    loop: LoopSession

    async def answer(self, question: Message) -> str:
        session = self.loop
        session.transcript.append(question)
        results = await session.act_on(reply := await self.trial.firsts.get(session, question.content))
        if self.trial.goes_on(session.gate):
            session.transcript.extend(map(_without_stutter, results))
            await session.act_on(reply := await session.ask())
        return reply.message.content


def _form_of_code(mode: CodeMode) -> list[Message]:
    """An example of how code is sent, which models aren't trained in as they are in native calls."""
    question, code, answer = prompts.FORM_EXAMPLE
    asked = Message(role="user", cause="example", content=mode.inputs.phrasing.ask("", question))
    reply = mode.running([code])
    return [asked, reply, output_of(reply, answer), reply_message(prompts.answer(answer))]


def _without_stutter(result: Message) -> Message:
    """The result without the usual prefix, where that would make the bare text "Error: Error"."""
    is_bare = result.content == prompts.ERROR.format(text=prompts.BARE_ERROR)
    return result.model_copy(update={"content": prompts.BARE_ERROR}) if is_bare else result


@dataclass(frozen=True)
class CallJudge:
    catalogs: Mapping[str, Catalog]
    """By arm, the tools as that arm showed them."""
    only_the_second: bool

    def __call__(self, episode: Episode, task: Task) -> Episode:
        tools = self.catalogs[episode.arm].allowed
        firsts = {call.reply: call for call in reversed(episode.calls)}
        attempts = tuple(_attempt(call, tools.get(call.tool), task) for _, call in sorted(firsts.items()))
        judged: dict[str, Any] = {"attempts": attempts}
        if episode.reply is not None and (
            attempt := deciding_attempt(attempts, only_the_second=self.only_the_second)
        ):
            judged["outcome"] = "correct" if attempt.is_right else "wrong_answer"
            judged["answer"] = f"{attempt.tool} {json.dumps(attempt.arguments, ensure_ascii=False)}"
        return episode.model_copy(update=judged)


def deciding_attempt(attempts: Sequence[JudgedCall], *, only_the_second: bool) -> JudgedCall | None:
    """The attempt that decides the episode: the first that is right, or else the last."""
    counted = [attempt for attempt in attempts if attempt.reply == 2 or not only_the_second]
    return next((attempt for attempt in counted if attempt.is_right), counted[-1] if counted else None)


def _attempt(call: Call, entry: Entry | None, task: Task) -> JudgedCall:
    assert task.call is not None
    expected, names = task.call["arguments"], entry.renamed.source_parameters if entry else {}
    given = call.arguments if call.forgiven is None else call.forgiven
    given = entry.checker.as_meant(given) if entry and isinstance(given, dict) else given
    # A parameter's own name is no use where the model was shown another.
    sent = {
        names.get(name, f"{name}?" if name in names.values() else name): value
        for name, value in (given.items() if isinstance(given, dict) else ())
    }
    right_tool = entry is not None and entry.source_name == task.call["tool"]
    wrong = list(expected)
    if entry and right_tool and not call.malformed:
        schema = flat_parameters(entry.renamed.source.parameters)
        got, wanted = _with_defaults(sent, schema), _with_defaults(expected, schema)
        wrong = [
            name
            for name in {**expected, **sent}
            if name not in task.call["ignore"]
            and (
                (name not in schema["properties"] and name not in expected)
                or _canonical(got.get(name), task) != _canonical(wanted.get(name), task)
            )
        ]
        wrong += [name for name in schema.get("required", ()) if name not in sent and name not in wrong]
    return JudgedCall(
        reply=call.reply,
        tool=entry.source_name if entry else call.tool,
        arguments=sent,
        right_tool=right_tool,
        wrong=tuple(wrong),
        readable=not call.malformed,
        met_error=call.error is not None,
    )


def _with_defaults(value: Any, schema: Any) -> Any:
    if isinstance(value, list):
        return [_with_defaults(item, schema) for item in value]
    shapes = [branch["properties"] for branch in branches(schema) if "properties" in branch]
    if not isinstance(value, dict) or len(shapes) != 1:
        return value
    (properties,) = shapes
    defaults = {name: one.get("default") for name, one in properties.items() if isinstance(one, dict)}
    return {name: _with_defaults(item, properties.get(name)) for name, item in (defaults | value).items()}


def _canonical(value: Any, task: Task) -> str:
    """A form for comparing: 5 is 5.0, and neither is "5" or true. Texts must agree exactly, as for a tool."""
    if isinstance(value, dict):
        return str(sorted((key, _canonical(item, task)) for key, item in value.items() if item is not None))
    if isinstance(value, list):
        items = [_canonical(item, task) for item in value]
        return f"list {items if task.ordered else sorted(items)}"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
