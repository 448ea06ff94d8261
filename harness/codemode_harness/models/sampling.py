"""The settings that go with every request, and what becomes of those that a server refuses."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from codemode_harness.models.failures import Response, model_fault
from codemode_harness.models.protocol import ModelOptions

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
