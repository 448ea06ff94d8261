"""What a request falls back to once its server refuses a part of it, or its limit on output is too low."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from codemode_harness.models.failures import Response, model_fault
from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Refusal, Reply, Request
from codemode_harness.models.replies import is_cut
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.schema.portable import ADAPTATIONS, Adaptation, portable
from codemode_tasks.replies import split_thinking

_LOOPS_WHEN_COLD = re.compile(r"gemini-([3-9]|[\w-]+-latest)", re.IGNORECASE)


def default_temperature(model: str) -> float | None:
    """None leaves it to the vendor. Google warns that Gemini 3 and later may loop below their own default."""
    return None if _LOOPS_WHEN_COLD.search(model) else 0.0


def randomness(options: ModelOptions) -> dict[str, Any]:
    if options.temperature is None:
        return {}
    # Above zero, a fixed seed would make a task's repeats copies of each other.
    return {"temperature": options.temperature} | ({} if options.temperature else {"seed": options.seed})


@dataclass(frozen=True)
class Fallback:
    """What to do when a server's refusal matches `refusal`."""

    refusal: str
    drop: tuple[str, ...]
    add: Mapping[str, Any] = field(default_factory=dict)
    note: str | None = None

    def fits(self, settings: Mapping[str, Any], words: str) -> bool:
        return all(name in settings for name in self.drop[:1]) and bool(re.search(self.refusal, words))


NO_TEMPERATURE = Fallback(
    # Not every server says what it refused, so this one matches any refusal and is tried last.
    refusal="",
    drop=("temperature", "seed"),
    note="The server refused `temperature`, so sampling was the provider's default.",
)


class RequestSettings:
    """A refused setting is given up only until the first reply, so one description fits the whole run."""

    def __init__(self, ours: dict[str, Any], users: dict[str, Any], fallbacks: Sequence[Fallback]) -> None:
        self.sent = ours | users
        self.notes: tuple[str, ...] = ()
        self._fallbacks = [one for one in fallbacks if next(iter(one.drop or one.add)) not in users]
        self._users = users

    async def send(self, post: Callable[[dict[str, Any]], Awaitable[Response]]) -> Response:
        settings, notes, untried = self.sent, self.notes, list(self._fallbacks)
        response = await post(settings)
        while response.status in (400, 422) and not model_fault(response):
            fitting = (one for one in untried if one.fits(settings, response.words))
            if not (fallback := next(fitting, None)):
                break
            untried.remove(fallback)
            kept = {name: value for name, value in settings.items() if name not in fallback.drop}
            settings = kept | dict(fallback.add) | self._users
            notes += (fallback.note,) if fallback.note else ()
            response = await post(settings)
        if response.ok or model_fault(response):
            self.sent, self.notes = settings, notes
        if response.ok:
            self._fallbacks = []
        return response


LIMIT_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "num_predict",
    "maxOutputTokens",
    "maxTokens",
)
Send = Callable[[int], Awaitable[Reply]]
"""Send the request with this limit on its reply."""


class Room:
    """A reply that the first limit cut is asked for again, so in effect every episode had the larger one.

    The larger one isn't the default, since servers with a small window refuse it.
    """

    def __init__(self, first: int, larger: int | None) -> None:
        """`larger` is None where the user set the limit."""
        self.limit = self._first = self._accepted = first
        self._larger = larger or first

    def shown_in(self, info: ModelInfo) -> ModelInfo:
        if self.limit == self._first:
            return info
        note = (
            f"The model thinks, so the limit on a reply was raised from {self._first:,} to "
            f"{self.limit:,} tokens in every arm (--max-output-tokens)."
        )
        sampling = with_limit(info.sampling, self.limit)
        return info.model_copy(update={"sampling": sampling, "notes": (*info.notes, note)})

    async def ask(self, send: Send) -> Reply:
        if self.limit > self._first:
            return await self._with_most_room(send)
        reply = await send(self._first)
        if self._larger <= self._first or not _shows_thinking(reply):
            return reply
        self.limit = self._larger
        if not is_cut(reply):
            return reply
        return (await self._with_most_room(send)).model_copy(update={"spare": reply.usage})

    async def _with_most_room(self, send: Send) -> Reply:
        """Halve the limit while the server refuses it, or the window can't hold it beside this prompt."""
        limit, was_refused = self.limit, False
        while True:
            try:
                reply = await send(limit)
            except Refusal as refusal:
                if limit <= self._accepted or refusal.usage:
                    raise
                was_refused = True
            else:
                if limit <= self._first or reply.fault != "context_overflow" or is_cut(reply):
                    break
            limit = max(limit // 2, self._first)
        self._accepted = max(self._accepted, limit)
        if was_refused:
            self.limit = self._larger = limit
        return reply


def with_limit(settings: dict[str, Any], limit: int) -> dict[str, Any]:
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


Post = Callable[[dict[str, Any]], Awaitable[Response]]


def with_stop_texts(settings: dict[str, Any], name: str, texts: Sequence[str]) -> dict[str, Any]:
    """Any that the settings hold already are kept."""
    own = settings.get(name) or []
    return settings | {name: [*([own] if isinstance(own, str) else own), *texts]} if texts else settings


class StopTexts:
    def __init__(self, name: str) -> None:
        """`name` is the setting's name in this API."""
        self._name = name
        self._are_refused = False

    def around(self, post: Post, texts: Sequence[str]) -> Post:
        async def post_with_texts(settings: dict[str, Any]) -> Response:
            if self._are_refused or not texts:
                return await post(settings)
            response = await post(with_stop_texts(settings, self._name, texts))
            if response.status in (400, 422) and not model_fault(response):
                # Not every server says what it refused, so the test is whether it answers without them.
                response = await post(settings)
                self._are_refused |= response.ok
            return response

        return post_with_texts


_LEFT_OUT = ((), ("extras",), ("extras", "reasoning"))
_NOTE = "The server refused parts of its own earlier replies, such as their thinking, so those were left out."


class Replay:
    def __init__(self) -> None:
        self.notes: tuple[str, ...] = ()
        self._first_try = 0
        self._took_them = False

    async def send(
        self, messages: Sequence[Message], post: Callable[[Sequence[Message]], Awaitable[Response]]
    ) -> Response:
        """Not every server says what it refused, so the test is whether it answers without them."""
        sent = _without(messages, _LEFT_OUT[self._first_try])
        first = await post(sent)
        self._took_them |= first.ok and any(message.reasoning or message.extras for message in sent)
        for place in range(self._first_try + 1, len(_LEFT_OUT)) if _is_refusal(first) else ():
            if (plainer := _without(messages, _LEFT_OUT[place])) == sent:
                continue
            response = await post(sent := plainer)
            if response.ok:
                self.notes = (_NOTE,)
                # Some refuse them only now and then, as when the tool list has changed.
                self._first_try = self._first_try if self._took_them else place
            if not _is_refusal(response):
                return response
        return first


def _is_refusal(response: Response) -> bool:
    return response.status in (400, 422) and not model_fault(response)


def _without(messages: Sequence[Message], fields: Sequence[str]) -> Sequence[Message]:
    def plain(message: Message) -> Message:
        calls = tuple(call.model_copy(update={"extras": None}) for call in message.calls)
        return message.model_copy(update={"calls": calls, **dict.fromkeys(fields)})

    return [*map(plain, messages)] if fields else [*messages]


_ABOUT_A_SCHEMA = re.compile(r"schema|grammar|function_?declarations|\.parameters", re.IGNORECASE)
_NAMED_TOOLS = 5


@asynccontextmanager
async def adapting(
    opening: AbstractAsyncContextManager[Model], options: ModelOptions
) -> AsyncIterator[Model]:
    async with opening as model:
        yield _Adapting(model, is_strict=options.strict_tools)


class _Adapting:
    def __init__(self, model: Model, *, is_strict: bool) -> None:
        self._model, self._is_strict = model, is_strict
        self._needed: dict[Adaptation, list[str]] = {}
        """With the tools that each was first needed for."""

    @property
    def info(self) -> ModelInfo:
        info = self._model.info
        notes = (_note(adaptation, names) for adaptation, names in self._needed.items())
        return info.model_copy(update={"notes": (*info.notes, *notes)}) if self._needed else info

    async def complete(self, request: Request) -> Reply:
        tried: dict[Adaptation, list[str]] = {}
        while True:
            # Another request may learn of a refusal while this one waits.
            applied = {*self._needed, *tried}
            offered = self._offered(request.tools, applied)
            try:
                reply = await self._model.complete(replace(request, tools=offered))
            except (Refusal, Outage) as error:
                # llama.cpp answers 500 for a schema that it can't turn into a grammar.
                if self._is_strict or not (more := _next_to_try(str(error), offered, applied)):
                    raise
                tried |= more
            else:
                self._needed = tried | self._needed
                return reply

    async def render(self, request: Request) -> str | None:
        return await self._model.render(replace(request, tools=self._offered(request.tools, self._needed)))

    def _offered(
        self, tools: Sequence[ToolDefinition], applied: Collection[Adaptation]
    ) -> Sequence[ToolDefinition]:
        """No strict mode takes any of these forms."""
        chosen = [one for one in ADAPTATIONS if self._is_strict or one in applied]
        return [portable(tool, chosen) for tool in tools] if chosen else tools


def _next_to_try(
    said: str, offered: Sequence[ToolDefinition], applied: Collection[Adaptation]
) -> dict[Adaptation, list[str]]:
    """Those that the refusal's words ask for or, in unknown words, the first that would change a tool."""
    if not _ABOUT_A_SCHEMA.search(said):
        return {}
    possible = {
        one: names
        for one in ADAPTATIONS
        if one not in applied and (names := [tool.name for tool in offered if one.apply(tool) != tool])
    }
    asked_for = [one for one in possible if re.search(one.refusal, said, re.IGNORECASE)]
    return {one: possible[one] for one in asked_for or list(possible)[:1]}


def _note(adaptation: Adaptation, names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED_TOOLS} more" if len(names) > _NAMED_TOOLS else ""
    return (
        f"The server refused a schema, so {', '.join(names[:_NAMED_TOOLS])}{more} went in another form "
        f"({adaptation.form}). Calls are checked against the original."
    )
