"""How a request asks its vendor to cache it, and what becomes of that when a server refuses it."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai.models import Model

from codemode_harness.models.failures import Response, model_fault
from codemode_harness.models.fallbacks import Post
from codemode_harness.models.hosted.history import tools_digest
from codemode_harness.models.hosted.vendors import Api
from codemode_harness.records import Message, ToolDefinition

KEY = "prompt_cache_key"


@dataclass(frozen=True)
class _Hint:
    refusal: str
    note: str


_KEY = _Hint(
    KEY, f"The server refused `{KEY}`, so requests went without it, and may have met fewer cache hits."
)
_MARKS = _Hint(
    r"(?i)cache[ _]?(point|control|breakpoint|options)|prompt caching",
    "The server refused cache marks, so from then on every arm went without them, and may have cost more.",
)


class Caching:
    """One model's cache marks and key. A server may refuse them late, as some do only beside a result."""

    def __init__(self, model: Model, api: Api) -> None:
        self.notes: list[str] = []
        self._marks, self._key_name = _mark_settings(model, api), _key_setting(model)
        self._hints = [_KEY] * bool(self._key_name) + [_MARKS] * bool(self._marks)

    def has_marks(self, settings: dict[str, Any]) -> bool:
        return not self._marks.keys().isdisjoint(settings)

    def around(self, post: Post, messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> Post:
        given = {_MARKS: self._marks, _KEY: {self._key_name: _key(messages, tools)} if self._key_name else {}}

        async def post_with_hints(settings: dict[str, Any]) -> Response:
            return await self._send(
                lambda hints: post(
                    settings | {name: one for hint in hints for name, one in given[hint].items()}
                )
            )

        return post_with_hints

    async def _send(self, post: Callable[[list[_Hint]], Awaitable[Response]]) -> Response:
        hints, refused = list(self._hints), []
        response = await post(hints)
        while response.status in (400, 403, 422) and not model_fault(response):
            if not (hint := next((one for one in hints if re.search(one.refusal, response.text)), None)):
                break
            hints.remove(hint)
            refused.append(hint)
            response = await post(hints)
        for hint in refused:
            if response.ok and hint in self._hints:
                self._hints.remove(hint)
                self.notes.append(hint.note)
        return response


def _mark_settings(model: Model, api: Api) -> dict[str, Any]:
    if api == "messages":
        # The library's default is a field at the top of the request, which compatible servers may not know.
        return {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
    if model.profile.get("supports_cache"):
        return {"cache": True}
    if model.profile.get("openrouter_supports_cache_control"):
        # OpenAI's newer models reuse a prefix only up to a mark, and the library's `cache` gives them none.
        return {"openrouter_cache_instructions": True, "openrouter_cache_messages": True}
    return {}


def _key_setting(model: Model) -> str | None:
    if model.system == "mistral":
        return f"mistral_{KEY}"
    is_openais = model.system in ("openai", "azure") or (
        model.system == "openrouter" and model.model_name.startswith("openai/")
    )
    return f"openai_{KEY}" if is_openais else None


def _key(messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> str:
    """A digest of the prefix that an arm's episodes share. Requests with one key go to one cache."""
    instructions = "".join(message.content for message in messages[:1] if message.role == "system")
    return hashlib.sha256((tools_digest(tools) + instructions).encode(errors="replace")).hexdigest()[:32]
