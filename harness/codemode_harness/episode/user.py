"""The user of a conversation: a script that is sent as written, or a model that plays them."""

import hashlib
import json
import re
import string
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from codemode_harness import prompts
from codemode_harness.episode.meter import Budget, EpisodeEnded, Meter
from codemode_harness.errors import RunError
from codemode_harness.log.format import UserTurn
from codemode_harness.log.interventions import ASKS
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import Model, Outage, Refusal, Reply, Request
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.records import Message, Usage
from codemode_harness.runtime.gate.limits import Clock, EpisodeLimits
from codemode_tasks.replies import without_thinking
from codemode_tasks.suites.suite import Task

USUAL_TURNS = 30
_TRIES = 2
"""How often the model is asked for one turn, if its reply can't be used."""
_AROUND_THE_MARK = r"[\[\]<>(){}*`#\\\u3010\u3011\uff3b\uff3d\u201c\u201d]{0,6}"
"""Brackets, with their escapes and wide forms, and emphasis."""
_MISSPELLED_END = re.compile(r"\[END(?:\W\w{0,8})?\]")
"""The mark without its code. It counts only where the user can't have had it from the agent."""
_ANSWER_LABEL = re.compile(r"(?m)^[ \t*_]*ANSWER[*_]*:[ *_]*")


class User(Protocol):
    """Whoever speaks after a conversation's first turn, within one episode."""

    @property
    def usage(self) -> tuple[Usage, ...]: ...

    @property
    def seconds(self) -> float: ...

    @property
    def was_cut_off(self) -> bool:
        """Whether they had more to say at the limit on turns."""

    async def next_turn(self, dialogue: Sequence[UserTurn]) -> str | None:
        """What they say after these turns, each of which has its reply. None ends the conversation."""


@dataclass(frozen=True)
class UserModel:
    """The model that plays the user in all of a run's episodes."""

    model: Model
    price: Price | None = None
    retry_policy: RetryPolicy = field(default_factory=RetryPolicy)


def user_of(
    task: Task, played_by: UserModel | None, budget: Budget, limits: EpisodeLimits, luck: str
) -> User:
    """An episode's user. Episodes with the same `luck` have the same prompt."""
    if played_by is None or not task.is_conversation:
        return _Script(task.turns)
    return _PlayedUser(task, played_by, budget, most_turns(task, limits), luck)


def most_turns(task: Task, limits: EpisodeLimits) -> int:
    """How many turns a model that plays the user gets, the written first one included."""
    return limits.turns or max(USUAL_TURNS, 2 * len(task.turns))


def instructions_for(task: Task, end: str) -> str:
    """The prompt of the model that plays this task's user, and ends the conversation by writing `end`."""
    if task.user:
        person = prompts.THE_PERSON.format(user=task.user)
    else:
        person = prompts.THEIR_TURNS.format(turns=json.dumps(task.turns, ensure_ascii=False, indent=0))
    return prompts.PLAY_THE_USER.format(person=person, end=end)


def as_heard(reply: str) -> str:
    """A reply without its thinking or the ANSWER label, which some arms put on every reply."""
    return _ANSWER_LABEL.sub("", without_thinking(reply)).strip()


def in_the_users_flags(error: Exception) -> str:
    """A provider's error, whose fix names the flags of the agent's model, with those of the user's."""
    return re.sub(r"(?<![\w-])-m (?=[\w-]+/)", "--user-model ", str(error)).replace(
        "--base-url", "--user-base-url"
    )


@dataclass(frozen=True)
class _Script:
    turns: Sequence[str]
    usage: tuple[Usage, ...] = ()
    seconds: float = 0
    was_cut_off: bool = False

    async def next_turn(self, dialogue: Sequence[UserTurn]) -> str | None:
        return self.turns[len(dialogue)] if len(dialogue) < len(self.turns) else None


class _PlayedUser:
    def __init__(self, task: Task, played_by: UserModel, budget: Budget, most: int, luck: str) -> None:
        self.seconds, self.was_cut_off = 0.0, False
        self._played_by, self._most = played_by, most
        self._farewells, self._has_ended = 0, False
        self._meter = Meter(
            played_by.model,
            steps=sys.maxsize,
            budget=budget,
            price=played_by.price,
            clock=Clock(),
            retry_policy=played_by.retry_policy,
        )
        # The agent never sees the code, so nothing that it says or has the user repeat can be the mark.
        code = hashlib.sha256(luck.encode()).hexdigest()[:6]
        self._instructions = instructions_for(task, f"[END-{code}]")
        self._end = re.compile(rf"(?i){_AROUND_THE_MARK}END[\W_]{{0,3}}{code}{_AROUND_THE_MARK}\.?")

    @property
    def usage(self) -> tuple[Usage, ...]:
        return tuple(usage for one in self._meter.requests for usage in (one.spare, one.usage) if usage)

    async def next_turn(self, dialogue: Sequence[UserTurn]) -> str | None:
        # A user who left too soon would fail an agent that asks before it acts, so they come back once.
        is_called_back = self._farewells == 1 and ASKS.search(as_heard(dialogue[-1].reply or ""))
        if self._has_ended and not is_called_back:
            return None
        started = time.perf_counter()
        try:
            written = await self._write(self._request(dialogue))
        finally:
            self.seconds += time.perf_counter() - started
        # Last words are answered, since they are often the "yes" that a write waits for.
        said, marks = self._end.subn("", written)
        if not any(_MISSPELLED_END.search(turn.reply or "") for turn in dialogue):
            said, misspelled = _MISSPELLED_END.subn("", said)
            marks += misspelled
        self._has_ended = marks > 0
        self._farewells += self._has_ended
        if self._has_ended and not said.strip(string.punctuation + string.whitespace):
            return None
        self.was_cut_off = len(dialogue) >= self._most
        return None if self.was_cut_off else said.strip()

    def _request(self, dialogue: Sequence[UserTurn]) -> Request:
        """The dialogue with the roles swapped. A reply is quoted, or the model may take the agent's part."""
        messages = [
            Message(role="system", cause="instructions", content=self._instructions),
            Message(role="user", cause="question", content=prompts.USER_BEGINS),
        ]
        for turn in dialogue:
            heard = json.dumps(as_heard(turn.reply or "") or prompts.SILENCE, ensure_ascii=False)
            messages += [
                Message(role="assistant", cause="reply", content=turn.said),
                Message(role="user", cause="question", content=prompts.AGENT_REPLIES.format(reply=heard)),
            ]
        return Request(messages)

    async def _write(self, request: Request) -> str:
        """The model's next message. Whatever keeps it from one is an outage, and no miss of the agent's."""
        try:
            for _ in range(_TRIES):
                reply = await self._meter.complete(request)
                if not (problem := _what_spoils(reply)):
                    return without_thinking(reply.message.content)
        except (Outage, Refusal) as error:
            problem = in_the_users_flags(error)
        except RunError as error:
            problem = self._played_by.retry_policy.down = in_the_users_flags(error)
        detail = f"{self._played_by.model.info.name}, which plays the user, failed. {problem}"
        raise EpisodeEnded("outage", detail, "user_failed")


def _what_spoils(reply: Reply) -> str | None:
    if reply.fault == "context_overflow":
        return "The conversation overflowed its context window."
    if reply.truncated:
        return "Its reply stopped at the output limit."
    if reply.message.calls:
        return "It called a tool, and has none."
    if not without_thinking(reply.message.content).strip():
        return "Its reply was empty."
    return f"Its reply can't be used: {reply.detail}." if reply.fault else None
