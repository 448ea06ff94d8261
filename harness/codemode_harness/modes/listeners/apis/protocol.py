"""What the model's listener asks of an API."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from codemode_harness.models.passthrough.reading import Dialect, Json, Reading
from codemode_harness.models.protocol import Reply

MODEL = "harness"
"""What the model is called here. A request may use any name."""


@dataclass(frozen=True)
class ChatRequest:
    """An agent's request, in any API."""

    reading: Reading
    body: Json
    dialect: Dialect | None = None
    """Its API, if that is one in which a request can be passed through."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Those of its headers that name its sender, or choose the API's version and features."""
    history: Sequence[Json] = ()
    """Its conversation as it is stored for a later request. The body has a copy, whose results may be cut."""

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream"))


class Api(Protocol):
    """One API, for one episode."""

    def read(self, body: Json) -> ChatRequest:
        """Raises `NotCarried` for a request that no model can be sent."""

    def whole(self, reply: Reply, asked: ChatRequest) -> Json:
        """The reply as the body of a response."""

    def stream(self, whole: Json, asked: ChatRequest) -> str:
        """That body as events. Each part comes in one piece, since the meter needs all of it first."""


def named_events(events: Iterable[Json]) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
