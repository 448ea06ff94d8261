"""Room to think: a limit on replies that grows once the model proves to think unasked."""

from collections.abc import Awaitable, Callable
from typing import Any

from codemode_harness.models.protocol import ModelInfo, Refusal, Reply
from codemode_harness.models.replies import is_cut
from codemode_tasks.thinking import split_thinking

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
