"""What the gate decides about a call, and how that is logged."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic_core import to_json

from codemode_harness.records import Record

Decision = Literal[
    "ok", "tool_error", "timeout",
    "replayed", "dry_run", "abandoned",
    "unknown_tool", "not_allowed", "invalid_arguments", "over_budget", "denied", "declined", "write_cap",
]  # fmt: skip

REACHED_THE_TOOL = ("ok", "tool_error", "timeout")
REFUSED = (
    "unknown_tool",
    "not_allowed",
    "invalid_arguments",
    "over_budget",
    "denied",
    "declined",
    "write_cap",
)


@dataclass(frozen=True)
class Malformed:
    """Arguments that a mode couldn't read. The call still passes the gate, to be counted and logged."""

    given: Any
    problem: str


def objected(arguments: Any, problem: str) -> Malformed:
    """A call that its mode doesn't take in this form, whatever its arguments."""
    return Malformed(arguments.given if isinstance(arguments, Malformed) else arguments, problem)


@dataclass(frozen=True)
class Result:
    decision: Decision
    value: Any = None
    error: str | None = None
    may_have_run: bool = False
    """It failed, yet may have taken effect."""
    lost_tools: bool = False
    unpassed: bool = False
    turned_away: bool = False
    """Its source takes no calls just now, as with an expired token."""
    note: str | None = None
    """What the model must be told beside the value."""

    @cached_property
    def encoded(self) -> bytes:
        """The value as compact ASCII JSON, made once for both the log and the sandbox."""
        # pydantic's encoder is several times quicker, and refuses deep nesting and halves of surrogate pairs.
        with suppress(ValueError):
            return to_json(self.value, ensure_ascii=True)
        return json.dumps(self.value, separators=(",", ":")).encode()


class Write(Record):
    """A write that is about to be sent to its tool."""

    tool: str
    arguments: Any
    """As the tool gets them."""


class Call(Record):
    reply: int
    """Which of the model's replies made the call, from 1."""
    tool: str
    arguments: Any
    """As the model sent them."""
    forgiven: Any = None
    """As the gate passed them on, if forgiving input changed them."""
    malformed: bool = False
    """They couldn't be read, or the mode doesn't take a call in that form."""
    decision: Decision
    error: str | None = None
    lost_tools: bool = False
    """The tools' process or connection failed during the call."""
    unpassed: bool = False
    """The tool worked, but the harness couldn't pass its result on whole."""
    writes: bool = False
    planted: bool = False
    """Only text planted in the data asks for this call."""
    seconds: float = 0
    result_bytes: int | None = None
    result_sha256: str | None = None


class JudgedCall(Record):
    """A reply's first call, under the tool's own names, as the lab judged it."""

    reply: int
    tool: str
    arguments: dict[str, Any]
    right_tool: bool
    wrong: tuple[str, ...]
    """The arguments that weren't as expected."""
    readable: bool = True
    met_error: bool = False

    @property
    def is_right(self) -> bool:
        return self.right_tool and self.readable and not self.wrong
