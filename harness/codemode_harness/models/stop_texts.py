"""Send a request's stop texts to a server that may refuse them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from codemode_harness.models.failures import Response, model_fault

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
