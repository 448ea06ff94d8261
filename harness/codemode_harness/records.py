"""The records that pass between a model, a mode and the log."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Cause = Literal["instructions", "example", "question", "reply", "result"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class ToolDefinition(Record):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    """As the model wrote them, so not always valid JSON."""


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    cause: Cause
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """On a `tool` message, the call that it answers."""
    defines: str = ""
    """The part of the content that defines tools."""
    is_error: bool = False
    cut_bytes: int = 0
    """How much of a result was left out to fit the context."""
    reasoning: Any = None
    """A reply's thinking, in its provider's own form. It is replayed to that provider and never scored."""


class Usage(Record):
    """One request's tokens. Unknown is None, never 0. Input includes the cached ones."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
