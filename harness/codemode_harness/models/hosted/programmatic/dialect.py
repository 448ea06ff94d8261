"""What differs between the two vendors' APIs, as a protocol, and the parts of a reply that both have."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

from codemode_harness import prompts
from codemode_harness.models.protocol import CodeBlock, CodeOutput
from codemode_harness.records import Message
from codemode_harness.runtime.schema.shapes import result_outline
from codemode_tasks.tool import Schema

Json = dict[str, Any]


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class Called:
    id: str
    is_from_code: bool


Part = Said | Called | CodeBlock | CodeOutput | None
"""What an item of a reply is. None stands for thinking, and for whatever else only goes back as it came."""


@dataclass(frozen=True)
class Answered:
    """A call as the vendor sent it, with its result."""

    call: Json
    result: Message


Turn = list[Json] | Answered | str
"""A reply's own items, a result, or words for the model."""


@dataclass(frozen=True)
class Additions:
    """What a request needs beyond what pydantic-ai wrote."""

    turns: Sequence[Turn]
    returns: Mapping[str, Schema | None]
    """The schema of each tool's result, by its name."""
    container: str | None
    has_output_schemas: bool


class Dialect(Protocol):
    items_key: str
    """Where a response has its items."""
    call_id_key: str
    counts_each_pass: bool
    """Whether the input tokens hold the prompt again after each block that ends within its own request."""

    def write(self, body: Json, more: Additions, notes: dict[str, None]) -> Json:
        """The whole request. It adds to `notes` what the report must say of it, and leaves `body` alone."""

    def part(self, item: Json) -> Part: ...

    def call_item(self, call_id: str, name: str, arguments: Json) -> Json: ...

    def text_item(self, text: str) -> Json: ...

    def is_cut(self, body: Json) -> bool:
        """Whether the reply met a limit."""

    def is_paused(self, body: Json, parts: Sequence[Part]) -> bool:
        """Whether a reply that has no call goes on in the next request."""

    def ended(self, body: Json) -> Json:
        """The response with no sign of a pause, which pydantic-ai would act on."""


def with_shape(description: str | None, returns: Schema | None) -> str:
    """A tool's description, and the shape of its result."""
    return "\n".join(filter(None, [description, _sentence(json.dumps(returns))]))


@lru_cache(maxsize=1024)
def _sentence(returns: str) -> str:
    outline = result_outline(json.loads(returns))
    return prompts.RETURNS_JSON.format(shape=outline and f": {outline}")
