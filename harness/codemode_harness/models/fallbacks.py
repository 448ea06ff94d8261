"""A request's settings, and what it falls back to when its server refuses a part of it.

Each fallback has a generator, `tries`. It yields its own part of the request, and then reads how that went
from a `LastTry`: it yields a changed part to have the request sent again, or it ends. So a provider sends its
request inside one `for` loop for each fallback, and when an outer one changes something, the inner ones
start anew.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from codemode_harness.models.failures import Response
from codemode_harness.models.protocol import ModelInfo, ModelOptions, Outage, Refusal, Reply
from codemode_harness.models.replies import is_cut
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.schema.portable import ADAPTATIONS, Adaptation, portable
from codemode_tasks.replies import split_thinking

LIMIT_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "num_predict",
    "maxOutputTokens",
    "maxTokens",
)
"""What the APIs call the output limit."""
_LOOPS_WHEN_COLD = re.compile(r"gemini-([3-9]|[\w-]+-latest)", re.IGNORECASE)
_ABOUT_A_SCHEMA = re.compile(r"schema|grammar|function_?declarations|\.parameters", re.IGNORECASE)
_LEFT_OUT = ((), ("extras",), ("extras", "reasoning"))


class LastTry:
    """How the latest try of one request went."""

    response: Response
    """The server's answer, which the inner fallbacks read."""
    outcome: Reply | Refusal | Outage
    """What the provider made of that answer, which the outer ones read."""

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """Make a refusal or an outage the outcome, so that a fallback may try something else."""
        try:
            yield
        except (Refusal, Outage) as error:
            self.outcome = error

    def reply(self) -> Reply:
        """The reply once nothing is left to try. Raises the outcome if that is an error."""
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


class ToolSchemas:
    """Sends tools as they are, and in a plainer form once the server refuses a schema."""

    def __init__(self, *, is_strict: bool) -> None:
        self._is_strict = is_strict
        self._needed: dict[Adaptation, list[str]] = {}
        """The adaptations that the server needs, with the tools that each was first needed for."""

    def tries(self, tools: Sequence[ToolDefinition], last: LastTry) -> Iterator[Sequence[ToolDefinition]]:
        tried: dict[Adaptation, list[str]] = {}
        while True:
            # Another request may learn of a refusal while this one waits.
            applied = {*self._needed, *tried}
            yield (offered := self.offered(tools, applied))
            if isinstance(last.outcome, Reply):
                self._needed = tried | self._needed
                return
            # An outage counts too: llama.cpp answers 500 for a schema that it can't turn into a grammar.
            if self._is_strict or not (more := _next_adaptations(str(last.outcome), offered, applied)):
                return
            tried |= more

    def offered(
        self, tools: Sequence[ToolDefinition], also: Collection[Adaptation] = ()
    ) -> Sequence[ToolDefinition]:
        """The tools as they are sent now. Strict ones get every adaptation, as every strict mode needs."""
        chosen = [one for one in ADAPTATIONS if self._is_strict or one in self._needed or one in also]
        if not chosen:
            return tools
        return [
            ToolDefinition.model_validate(portable(tool, chosen).model_dump() | {"returns": tool.returns})
            for tool in tools
        ]

    def shown_in(self, info: ModelInfo) -> ModelInfo:
        """The description with a note on each adaptation."""
        notes = (
            f"The server refused a schema, so {first_names(names)} went in another form "
            f"({adaptation.form}). Calls are checked against the original."
            for adaptation, names in self._needed.items()
        )
        return info.model_copy(update={"notes": (*info.notes, *notes)}) if self._needed else info


def _next_adaptations(
    said: str, offered: Sequence[ToolDefinition], applied: Collection[Adaptation]
) -> dict[Adaptation, list[str]]:
    """The adaptations that the refusal asks for or, in unknown words, the first that would change a tool."""
    if not _ABOUT_A_SCHEMA.search(said):
        return {}
    possible = {
        one: names
        for one in ADAPTATIONS
        if one not in applied and (names := [tool.name for tool in offered if one.apply(tool) != tool])
    }
    asked_for = [one for one in possible if re.search(one.refusal, said, re.IGNORECASE)]
    return {one: possible[one] for one in asked_for or list(possible)[:1]}


def first_names(names: Sequence[str]) -> str:
    """Up to five names, and the number of the rest."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


class OutputLimit:
    """The limit on a reply's tokens, which rises once the model proves to think.

    A reply that the first limit cut is asked for again, so in effect every episode had the larger one.
    That isn't the default, since servers with a small window refuse it.
    """

    def __init__(self, first: int, larger: int | None) -> None:
        """Start at `first` tokens, and allow a rise to `larger`, which is None if the user set the limit."""
        self._tokens = self._first = self._accepted = first
        self._larger = larger or first

    def tries(self, last: LastTry) -> Iterator[int]:
        if self._tokens > self._first:
            yield from self._halving(last)
            return
        yield self._first
        first = last.outcome
        if self._larger <= self._first or not isinstance(first, Reply) or not _shows_thinking(first):
            return
        self._tokens = self._larger
        if is_cut(first):
            yield from self._halving(last)
            if isinstance(last.outcome, Reply):
                last.outcome = last.outcome.model_copy(update={"spare": first.usage})

    def _halving(self, last: LastTry) -> Iterator[int]:
        """The raised limit, halved while the server refuses it or the window can't hold it and the prompt."""
        limit, was_refused = self._tokens, False
        while True:
            yield limit
            outcome = last.outcome
            if isinstance(outcome, Refusal) and limit > self._accepted and not outcome.usage:
                was_refused = True
            elif not isinstance(outcome, Reply):
                return
            elif limit <= self._first or outcome.fault != "context_overflow" or is_cut(outcome):
                break
            limit = max(limit // 2, self._first)
        self._accepted = max(self._accepted, limit)
        if was_refused:
            self._tokens = self._larger = limit

    def shown_in(self, info: ModelInfo) -> ModelInfo:
        """The description with the limit in use, and a note if that was raised."""
        if self._tokens == self._first:
            return info
        note = (
            f"The model thinks, so the limit on a reply was raised from {self._first:,} to "
            f"{self._tokens:,} tokens in every arm (--max-output-tokens)."
        )
        sampling = with_limit(info.sampling, self._tokens)
        return info.model_copy(update={"sampling": sampling, "notes": (*info.notes, note)})


def with_limit(settings: dict[str, Any], limit: int) -> dict[str, Any]:
    """The settings with this output limit, under whichever name they have for it."""
    return settings | {name: limit for name in LIMIT_NAMES if name in settings}


def _shows_thinking(reply: Reply) -> bool:
    message = reply.message
    is_spent_on_nothing = reply.truncated and not (message.content.strip() or message.calls)
    return bool(
        reply.usage.reasoning_tokens
        or message.reasoning
        or is_spent_on_nothing
        or split_thinking(message.content).thinking
    )


class EarlierReplies:
    """Sends a model's replies back whole, and without their extra fields or thinking if those are refused."""

    def __init__(self) -> None:
        self.notes: tuple[str, ...] = ()
        self._first_try = 0
        self._took_them = False

    def tries(self, messages: Sequence[Message], last: LastTry) -> Iterator[Sequence[Message]]:
        yield (sent := _without(messages, _LEFT_OUT[self._first_try]))
        first = last.response
        self._took_them |= first.ok and any(message.reasoning or message.extras for message in sent)
        # Not every server says what it refused, so the test is whether it answers without them.
        for place in range(self._first_try + 1, len(_LEFT_OUT)) if first.is_refusal() else ():
            if (plainer := _without(messages, _LEFT_OUT[place])) == sent:
                continue
            yield (sent := plainer)
            if last.response.ok:
                self.notes = (
                    "The server refused parts of its own earlier replies, such as their thinking, "
                    "so those were left out.",
                )
                # Some refuse them only now and then, as when the tool list has changed.
                self._first_try = self._first_try if self._took_them else place
            if not last.response.is_refusal():
                return
        last.response = first


def _without(messages: Sequence[Message], fields: Sequence[str]) -> Sequence[Message]:
    def plain(message: Message) -> Message:
        calls = tuple(call.model_copy(update={"extras": None}) for call in message.calls)
        return message.model_copy(update={"calls": calls, **dict.fromkeys(fields)})

    return [*map(plain, messages)] if fields else [*messages]


def default_temperature(model: str) -> float | None:
    """The temperature if none is given: 0, but the vendor's own for Gemini 3 and later, which may loop."""
    return None if _LOOPS_WHEN_COLD.search(model) else 0.0


def randomness(options: ModelOptions) -> dict[str, Any]:
    """The temperature and the seed, as far as they are sent."""
    if options.temperature is None:
        return {}
    # Above zero, a fixed seed would make a task's repeats copies of each other.
    return {"temperature": options.temperature} | ({} if options.temperature else {"seed": options.seed})


@dataclass(frozen=True)
class SettingChange:
    """The settings to drop and to add when a server's refusal matches the pattern `refusal`."""

    refusal: str
    drop: tuple[str, ...]
    add: Mapping[str, Any] = field(default_factory=dict)
    note: str | None = None

    def fits(self, settings: Mapping[str, Any], words: str) -> bool:
        return all(name in settings for name in self.drop[:1]) and bool(re.search(self.refusal, words))


NO_PARALLEL_CALLS = SettingChange(
    "parallel_tool_calls",
    drop=("parallel_tool_calls",),
    note="The server refused `parallel_tool_calls`, so the model may be held to one call a reply.",
)
NO_TEMPERATURE = SettingChange(
    # Not every server says what it refused, so this one matches any refusal and is tried last.
    refusal="",
    drop=("temperature", "seed"),
    note="The server refused `temperature`, so sampling was the provider's default.",
)


class RequestSettings:
    """The settings that requests carry: the user's, and those of ours that the server takes.

    A refused setting is given up only until the first reply, so one description fits the whole run.
    """

    def __init__(self, ours: dict[str, Any], users: dict[str, Any], changes: Sequence[SettingChange]) -> None:
        self.sent = ours | users
        self.notes: tuple[str, ...] = ()
        self._changes = [one for one in changes if next(iter(one.drop or one.add)) not in users]
        self._users = users

    def tries(self, last: LastTry) -> Iterator[dict[str, Any]]:
        settings, notes, untried = self.sent, self.notes, list(self._changes)
        yield settings
        while last.response.is_refusal():
            if not (
                change := next((one for one in untried if one.fits(settings, last.response.words)), None)
            ):
                break
            untried.remove(change)
            kept = {name: value for name, value in settings.items() if name not in change.drop}
            notes += (change.note,) if change.note else ()
            yield (settings := kept | dict(change.add) | self._users)
        if last.response.ok or last.response.model_fault:
            self.sent, self.notes = settings, notes
        if last.response.ok:
            self._changes = []


class StopTexts:
    """Adds a request's stop texts to its settings, until the server refuses them."""

    def __init__(self, name: str) -> None:
        """Send stop texts under the setting that this API calls `name`."""
        self._name = name
        self._are_refused = False

    def tries(
        self, settings: dict[str, Any], texts: Sequence[str], last: LastTry
    ) -> Iterator[dict[str, Any]]:
        if self._are_refused or not texts:
            yield settings
            return
        yield with_stop_texts(settings, self._name, texts)
        if last.response.is_refusal():
            # Not every server says what it refused, so the test is whether it answers without them.
            yield settings
            self._are_refused |= last.response.ok


def with_stop_texts(settings: dict[str, Any], name: str, texts: Sequence[str]) -> dict[str, Any]:
    """The settings with these stop texts after any that they hold already."""
    own = settings.get(name) or []
    return settings | {name: [*([own] if isinstance(own, str) else own), *texts]} if texts else settings
