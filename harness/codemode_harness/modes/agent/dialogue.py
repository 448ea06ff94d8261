"""A conversation with an outside agent: one JSON string a line, each way, until its input ends.

Programs also log to standard output, and a line of a log can be a JSON string too. So a string is the reply
at once only if it holds the model's final words. Any other is the reply once the agent has gone quiet.
"""

import asyncio
import codecs
import json
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from codemode_harness.models.replies import encodable, is_silent
from codemode_harness.modes.agent.program import CONVERSATION, LONGEST_REPLY, AgentFailed, Program, Running
from codemode_harness.records import Message
from codemode_tasks.tools.processes import last_lines

# The seconds of quiet after which a string is the reply, if the model had finished and if it hadn't.
QUIET_AFTER_THE_MODEL = 0.5
QUIET_AMID_WORK = 5.0
QUIET_AT_THE_END = 2.0
"""The seconds of quiet after which an agent whose input has ended is taken to have finished."""

OffTheClock = Callable[[Awaitable[object]], Awaitable[object]]


class OutOfProtocol(AgentFailed):
    """The agent didn't answer a turn as it must, and the model had no part in that."""


class Activity:
    """What the listeners see of an agent's work."""

    def __init__(self) -> None:
        self.replies: list[Message] = []
        """The model's, in the whole episode."""
        self.before_the_turn = 0
        """How many of those came before the user's latest turn."""
        self.in_hand = 0
        """The requests and calls that have yet to be answered."""
        self.changed = asyncio.Event()
        self.changed_at = time.monotonic()

    @property
    def latest(self) -> Message | None:
        """The model's latest reply in this turn."""
        return self.replies[-1] if len(self.replies) > self.before_the_turn else None

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self.in_hand += 1
        self.touch()
        try:
            yield
        finally:
            self.in_hand -= 1
            self.touch()

    def touch(self) -> None:
        self.changed_at = time.monotonic()
        self.changed.set()


@dataclass(frozen=True)
class _Printed:
    """A JSON string that the agent printed, and how far its work had got by then."""

    text: str
    replies: int
    is_the_models: bool
    """It holds the model's latest reply, which called nothing."""
    is_amid_work: bool


class Dialogue:
    def __init__(
        self, running: Running, activity: Activity, patience: float, off_the_clock: OffTheClock
    ) -> None:
        """A dialogue in which the agent may owe a reply for `patience` seconds and make no request."""
        self._running, self._activity = running, activity
        self._patience, self._off_the_clock = patience, off_the_clock
        self.turns = 0
        self.passes_on = True
        """Whether each reply so far has held the model's own final words."""
        self.waited = 0.0
        """The seconds of quiet that went on making sure that it had finished."""
        self._printed: _Printed | None = None
        self._replies_by_then = 0
        """How many replies the model had given when the agent gave its latest."""
        self._strays: deque[str] = deque(maxlen=2)
        self._unfinished = bytearray()
        """The start of a line."""
        self._has_exited = self._has_flooded = False

    async def ask(self, said: str) -> str:
        """Send a user's turn, and return the agent's reply."""
        activity = self._activity
        self._require_no_surplus()
        self.turns += 1
        self._printed, activity.before_the_turn = None, len(activity.replies)
        self._strays.clear()
        if not self._has_exited:
            # As ASCII, it is one line to every reader, in every locale.
            self._running.stdin.write(f"{json.dumps(said)}\n".encode())
        replies, since = len(activity.replies), time.monotonic()
        while (reply := self._reply()) is None:
            if self._has_flooded:
                raise AgentFailed(f"It printed a reply of over {LONGEST_REPLY:,} bytes, and was stopped.")
            if self._has_exited:
                raise self._early_exit()
            if replies < len(activity.replies):
                replies, since = len(activity.replies), time.monotonic()
            is_settling = self._may_be_the_reply() and not activity.in_hand
            if not (is_settling or self._owes_a_reply()):
                await self._news()
                continue
            if (left := since + self._patience - time.monotonic()) <= 0:
                silence = f"It gave no reply to turn {self.turns} in {self._patience:g} s."
                raise OutOfProtocol(f"{silence} {self.seen}")
            # Off the clock, or a line that never comes would end as a timeout, which is the model's miss.
            await self._off_the_clock(self._news(min(left, self._quiet_left()) if is_settling else left))
        self.waited += 0 if reply.is_the_models else time.monotonic() - activity.changed_at
        self.passes_on &= reply.is_the_models
        self._printed, self._replies_by_then = None, reply.replies
        return reply.text

    def end_the_input(self) -> None:
        self._running.stdin.close()

    async def end(self) -> bool:
        """End its input, let it finish what it is doing, and return whether it then crashed."""
        activity = self._activity
        self.end_the_input()
        activity.touch()
        deadline = time.monotonic() + self._patience
        while not self._has_exited:
            quiet = math.inf if activity.in_hand else activity.changed_at + QUIET_AT_THE_END
            if (left := min(quiet, deadline) - time.monotonic()) <= 0:
                break
            await self._off_the_clock(self._news(left))
        self.waited += time.monotonic() - activity.changed_at
        self._require_no_surplus()
        return self._has_exited and self._running.failure() is not None

    @property
    def seen(self) -> str:
        """What it printed in place of a reply."""
        if rest := last_lines(self._unfinished[:300].decode(errors="replace")):
            return f"It left this line unfinished: {rest}"
        strays = last_lines("\n".join(self._strays))
        return f"What it printed is no JSON string: {strays}" if strays else "It printed nothing."

    def _require_no_surplus(self) -> None:
        """Raise if a string since its latest reply may be the real one. A last line of a log is harmless."""
        if not (late := self._printed):
            return
        went_on = late.replies > self._replies_by_then
        if (went_on and late.is_the_models) or (not self.passes_on and (went_on or late.is_the_models)):
            raise OutOfProtocol("It printed more JSON strings than it had turns, so any may have been a log.")

    def _may_be_the_reply(self) -> _Printed | None:
        """The latest string, unless it came amid work that then went on."""
        printed = self._printed
        is_a_log = printed and printed.is_amid_work and printed.replies < len(self._activity.replies)
        return None if is_a_log else printed

    def _reply(self) -> _Printed | None:
        printed = self._may_be_the_reply()
        if printed is None or printed.is_the_models:
            return printed
        if self._has_exited:
            return None if self._running.failure() else printed
        return None if self._activity.in_hand or self._quiet_left() > 0 else printed

    def _quiet_left(self) -> float:
        printed, activity = self._printed, self._activity
        is_likely = printed and not printed.is_amid_work and printed.replies == len(activity.replies)
        quiet = QUIET_AFTER_THE_MODEL if is_likely else QUIET_AMID_WORK
        return activity.changed_at + quiet - time.monotonic()

    def _owes_a_reply(self) -> bool:
        """Whether nothing is known that it could be at work on: neither its own start nor a call."""
        latest = self._activity.latest
        return not self._activity.in_hand and (not latest.calls if latest else self.turns > 1)

    def _early_exit(self) -> AgentFailed:
        failure = self._running.failure()
        if failure and self._activity.latest:
            return failure
        return OutOfProtocol(f"It exited with no reply to turn {self.turns}. {failure or self.seen}")

    def _news(self, seconds: float | None = None) -> Awaitable[None]:
        """Wait until the agent does something, or for this long."""
        changed = self._activity.changed
        changed.clear()

        async def wait() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await changed.wait()

        return wait()

    async def read(self) -> None:
        """Take in all that it prints, also between turns, so that it never waits on a full pipe."""
        while chunk := await self._running.stdout.read(2**16):
            *ends, start = chunk.split(b"\n")
            for end in ends:
                self._add(end)
                self._end_the_line()
            self._add(start)
        self._end_the_line()
        self._has_exited = True
        self._activity.touch()

    def _add(self, part: bytes) -> None:
        if len(self._unfinished) <= LONGEST_REPLY:
            self._unfinished += part
        if len(self._unfinished) > LONGEST_REPLY and self._unfinished.startswith(b'"'):
            self._has_flooded = True
            self._activity.touch()

    def _end_the_line(self) -> None:
        line = self._unfinished.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
        self._unfinished.clear()
        if not self._has_flooded and (text := _json_string(line)) is not None:
            is_a_greeting = self.turns <= 1 and self._running.unread_bytes > len("\n")
            if not is_a_greeting:
                self._heard(text)
        elif line.strip() == "null" and (latest := self._activity.latest) and is_silent(latest):
            self._heard("")  # It is what the API has for a reply with no text.
        elif line.strip():
            self._strays.append(line[:300])

    def _heard(self, text: str) -> None:
        activity, latest = self._activity, self._activity.latest
        is_final = latest is not None and not latest.calls
        # Some agents end on a call of their own, such as `final_answer`.
        forms = (json.dumps(text), json.dumps(text, ensure_ascii=False))
        is_an_argument = any(
            form in call.arguments for call in (latest.calls if latest else ()) for form in forms
        )
        words = latest.content.strip() if latest else ""
        is_the_models = is_final and (words in text if words else not text)
        if is_the_models or not (self._printed and self._printed.is_the_models):
            is_amid_work = not (is_final or is_an_argument)
            self._printed = _Printed(text, len(activity.replies), is_the_models, is_amid_work)
        activity.touch()


def _json_string(line: str) -> str | None:
    """The text of a line that is one JSON string. An indented one is part of some larger value."""
    if not line.startswith('"'):
        return None
    try:
        text: str = json.loads(line, strict=False)
    except ValueError:
        return None
    return encodable(text).strip()


@asynccontextmanager
async def dialogue_with(
    program: Program,
    environment: Mapping[str, str],
    activity: Activity,
    patience: float,
    off_the_clock: OffTheClock = lambda waiting: waiting,
) -> AsyncIterator[Dialogue]:
    """Start the program for a conversation. It is gone when this is left."""
    # Python would keep a reply in its buffer, since its output is a pipe.
    async with program.started({**environment, CONVERSATION: "1", "PYTHONUNBUFFERED": "1"}) as running:
        dialogue = Dialogue(running, activity, patience, off_the_clock)
        reading = asyncio.create_task(dialogue.read())
        try:
            yield dialogue
        finally:
            reading.cancel()
            await asyncio.wait([reading])
