"""Relays an outside agent's requests through the meter, and into the episode's transcript."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Coroutine, Sequence
from contextlib import asynccontextmanager
from itertools import takewhile
from typing import Any, TypeVar

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded, Meter, characters
from codemode_harness.episode.mode import Trajectory
from codemode_harness.models.passthrough.passage import HasPassage, Passage, PassedRequest
from codemode_harness.models.passthrough.reading import NotCarried, PassedReply
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.models.replies import is_silent, replayable
from codemode_harness.modes.agent.dialogue import Activity
from codemode_harness.modes.listeners.apis.protocol import ChatRequest
from codemode_harness.modes.pauses import PauseLimit
from codemode_harness.modes.racing import raced
from codemode_harness.modes.replies import agent_reply
from codemode_harness.records import Message
from codemode_harness.runtime.calling.native import call_tool, cut_to_limit
from codemode_harness.runtime.gate.catalog import RUN_PYTHON
from codemode_harness.runtime.gate.gate import Gate

_Value = TypeVar("_Value")
_RUNS_CODE = re.compile("code|program|shell")
_OLDER_PYDANTIC_AI = re.compile(r"pydantic-ai/(1\.|2\.([0-7]?\d|8[0-4])\.)")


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
        self.notes: list[str] = []
        """What the model has yet to be told of the calls, such as that one was a dry run."""
        self._noted: dict[tuple[str | None, str, int], list[str]] = {}
        """The notes that were added to a result: by its call, its text and how often those had come."""
        self.received: Counter[str] = Counter()
        """The calls that have come over MCP since the latest reply."""
        self._offered: set[str] = set()
        """The tools of the latest request."""
        self._at_the_vendor: set[str] = set()
        """The ids of the model's calls to the vendor's own tools."""
        self._code_waits = False
        """The vendor's code waits for results, so the next request may be no turn of the model."""
        self._pause_limit = PauseLimit(gate)
        self._uncounted: Reply | None = None
        """The latest reply that was passed through, until the agent has answered its calls."""
        self._sender = ""
        """The User-Agent of the latest request."""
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

    def code_would_lose_the_wrapper(self, tool: str) -> bool:
        """Before 2.85, pydantic-ai's code mode shows a wrapped type, and unwraps the value."""
        is_from_code = "run_code" in self._offered and tool not in self._offered
        return is_from_code and bool(_OLDER_PYDANTIC_AI.match(self._sender))

    def refused(self, reason: str) -> None:
        self.trajectory.uncarried += 1
        self.refusal = self.refusal or reason

    def next_turn(self, question: Message) -> None:
        """Log a user's turn. The agent's own wording takes its place, once a request holds that."""
        self.trajectory.transcript.append(question)
        self.notes = []
        if self.trajectory.is_conversation:
            self._unheard = question
            self._said.add(question.content.strip())

    def turn_ended(self) -> None:
        if self.activity.latest:
            self._closing.add(self._gist(self.activity.latest))

    async def reply_to(self, asked: ChatRequest, *, is_resent: bool) -> Reply:
        reading, is_passed = asked.reading, self._passage_for(asked) is not None
        if reading.untranslatable and not is_passed:
            assert asked.dialect
            only = f"which only a model that speaks {asked.dialect.TITLE} can be sent"
            raise NotCarried(f"{reading.untranslatable}, {only}")
        async with self.activity.working(), self._one_at_a_time, self.first_error.on_errors():
            request = self._request_for(asked)
            # The vendor's own results were logged as they came, and a framework may reword or drop them.
            messages = [one for one in request.messages if one.call_id not in self._at_the_vendor]
            if not is_resent:
                self._log(messages, await self._count_rejected_calls(messages))
            self.refusal, self._offered = None, {tool.name for tool in (*reading.tools, *reading.deferred)}
            self._sender, requests = asked.headers.get("user-agent", ""), self._meter.requests
            count, resumes = len(requests), is_passed and self._code_waits
            try:
                reply = await self._send(request, resumes=resumes)
            except NotCarried:
                self._logged = messages
                raise
            finally:
                self._retries_before = self._meter.retries
                marks = {"retold": True, "resent": is_resent, "passed_through": is_passed}
                requests[count:] = [one.model_copy(update=marks) for one in requests[count:]]
            self._logged = messages
            if isinstance(reply, PassedReply):
                self._log_the_vendors_work(reply)
            if reply.is_round_trip:
                self._take(reply, is_resent=is_resent, resumes=resumes)
            return reply

    async def count(self, asked: ChatRequest) -> int | None:
        """The tokens that a request would have, if the server tells them."""
        if not (passage := self._passage_for(asked)):
            return None
        async with self.activity.working():
            request = self._request_for(asked)
            assert isinstance(request, PassedRequest)
            return await passage.count(request)

    def _passage_for(self, asked: ChatRequest) -> Passage | None:
        passage = model.passage if isinstance(model := self._meter.model, HasPassage) else None
        return passage if passage and asked.dialect and passage.takes(asked.dialect) else None

    def _request_for(self, asked: ChatRequest) -> Request:
        """The request as the model gets it: with the suite's context, and with long results cut."""
        reading = asked.reading
        messages = self._with_our_replies(reading.messages)
        # A result of the vendor's own has no place to be changed in, and the model has read it already.
        own = reading.places if asked.dialect else range(len(messages))
        before = [None, *reading.messages]
        results = [index for index in own if self._is_a_result(messages[index], before[index])]
        for index in results:
            messages[index] = self._as_sent(messages[index])
        self._add_notes(messages, results)
        for index in results:
            if asked.dialect and messages[index].content != reading.messages[index].content:
                reading.places[index].put(messages[index].content)
        said = "\n".join(message.content for message in messages if message.role == "system")
        context = "\n\n".join(text for text in self._context if text not in said)
        messages = _with_context(messages, context) if context else messages
        if not (asked.dialect and self._passage_for(asked)):
            return Request(messages, reading.tools, reading.stop)
        body = asked.dialect.with_context(asked.body, context) if context else asked.body
        return PassedRequest(messages, reading.tools, body=body, headers=asked.headers)

    async def _send(self, request: Request, *, resumes: bool) -> Reply:
        if not isinstance(request, PassedRequest):
            return await agent_reply(self._meter, request)
        if answered := self._uncounted:
            self._uncounted = None
            self._pause_limit.count(answered)
        reply = await (self._meter.resume if resumes else self._meter.complete)(request)
        self._code_waits, self._uncounted = bool(reply.code.calls), reply
        return reply

    def _log_the_vendors_work(self, reply: PassedReply) -> None:
        hidden = self.gate.redactor.without_values
        self.trajectory.transcript += (
            one.model_copy(update={"content": hidden(one.content)}) for one in reply.results
        )
        if any(one.is_error and one.call_id in self._at_the_vendor for one in reply.results):
            self.gate.retries.failed()  # An earlier reply's code crashed, so its writes may come again.
        self._at_the_vendor.update(call.id for call in reply.vendor_calls)
        self._at_the_vendor.update(str(result.call_id) for result in reply.results)
        if reply.is_round_trip:
            last, names = self._meter.requests[-1], tuple(call.name for call in reply.vendor_calls)
            marks = {
                "vendor_tools": names,
                "ran_code_at_vendor": any(map(_RUNS_CODE.search, names)),
                "characters": dict(Counter(last.characters) + Counter(characters(reply.results, ()))),
            }
            self._meter.requests[-1] = last.model_copy(update=marks)

    def _take(self, reply: Reply, *, is_resent: bool, resumes: bool) -> None:
        """Log a turn of the model."""
        try:
            if resumes:
                self._meter.admit_the_last()
        finally:
            self.trajectory.transcript.append(reply.message)
        if reply.fault:
            raise EpisodeEnded(reply.fault, reply.detail)
        self._replies[self._gist(reply.message)].append(reply.message)
        self.activity.replies.append(reply.message)
        # No later request shows a reply in which the model said nothing, and only went on.
        if not (reply.message.is_paused and is_silent(reply.message)):
            self._logged.append(reply.message)
        self.received.clear()
        if is_resent or (reply.code.is_alone and reply.code.calls):
            # It stands in for a reply that made no call, or is a pause that was billed. A retry stays one.
            self.gate.reply += 1
        else:
            self.gate.next_reply()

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

    def _gist(self, reply: Message) -> str:
        """A reply's gist without the calls to the vendor's tools, which a framework may rewrite."""
        calls = tuple(call for call in reply.calls if call.id not in self._at_the_vendor)
        return _gist(reply if calls == reply.calls else reply.model_copy(update={"calls": calls}))

    def _with_our_replies(self, messages: Sequence[Message]) -> list[Message]:
        """The messages with our own copy of each reply, which has what its provider wants back.

        Replies with the same words have signatures of their own. They are matched from the end, since an
        agent that shortens its history drops the start.
        """
        ours, later = [], Counter[str]()
        for message in reversed(messages):
            if message.role == "assistant" and (copies := self._replies.get(gist := self._gist(message))):
                later[gist] += 1
                ours.append(copies[-min(later[gist], len(copies))])
            else:
                ours.append(message)
        return ours[::-1]

    def _add_notes(self, messages: list[Message], results: Sequence[int]) -> None:
        """Add the notes that the agent dropped to its latest result, in this request and every later one.

        A client that is given structured content may drop the text, and an agent's own code always does.
        """
        unread = list(takewhile(lambda one: one.role != "assistant", reversed(messages)))
        seen = Counter[tuple[str | None, str]]()
        for index in results:
            result = messages[index]
            seen[result.call_id, result.content] += 1
            key = (result.call_id, result.content, seen[result.call_id, result.content])
            if self.notes and index == results[-1] and index >= len(messages) - len(unread):
                told = "\n".join(one.content for one in unread)
                self._noted[key] = [note for note in dict.fromkeys(self.notes) if not _holds(told, note)]
                self.notes = []
            if notes := self._noted.get(key):
                messages[index] = result.model_copy(update={"content": "\n".join([result.content, *notes])})

    def _as_sent(self, message: Message) -> Message:
        if self.trajectory.is_conversation:
            message = message.model_copy(update={"cause": "result"})
        if RUN_PYTHON in self._tools:
            return message
        text, cut = cut_to_limit(message.content, self.gate.rules.limits.result_bytes)
        return message.model_copy(update={"content": text, "cut_bytes": cut})

    def _is_a_result(self, message: Message, before: Message | None) -> bool:
        """An agent that finds its calls in a reply's text sends their results in the user's name."""
        if message.role == "tool":
            return True
        if message.role != "user" or before is None or message.content.strip() in self._said:
            return False
        return (gist := self._gist(before)) in self._replies and gist not in self._closing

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
        """Catch a request's error. It is never answered, nor is any later one, unless it was only refused."""
        try:
            if not self._error.done():
                yield
                return
        except NotCarried:
            raise
        except Exception as error:
            if not self._error.done():
                self._error.set_result(error)
        await asyncio.Event().wait()

    async def race(self, agent: Coroutine[Any, Any, _Value]) -> _Value:
        """Return what the agent's work gives, or cancel that and raise the first error."""
        running = await raced([self._error], agent)
        if self._error.done():
            raise self._error.result()
        return running.result()


def _with_context(messages: Sequence[Message], context: str) -> list[Message]:
    own = [messages[0].content] if messages[0].role == "system" else []
    first = Message(role="system", cause="instructions", content="\n\n".join([context, *own]))
    return [first, *messages[len(own) :]]


def _holds(text: str, part: str) -> bool:
    """Whether the text holds the part, as it is or within JSON."""
    forms = (part, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1])
    return any(form in text for form in forms)


def _identity(message: Message) -> tuple[str, str | None, str]:
    return message.role, message.call_id, _gist(message)


def _gist(reply: Message) -> str:
    """A key that a reply shares with a framework's copy of it, which may respace or mend its JSON."""
    mended = replayable([reply])[0].calls if reply.calls else ()
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in mended]
    return json.dumps([reply.content.strip(), calls], sort_keys=True)
