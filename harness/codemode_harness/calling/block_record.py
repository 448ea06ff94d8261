"""What is logged of one block of code."""

from typing import Literal

from codemode_harness.records import Record
from codemode_sandbox import Status


class BlockRecord(Record):
    reply: int
    status: Status
    seconds: float
    """Without the time that it waited for its tool calls."""
    refused_import: bool = False
    """It failed because it imported a module that the sandbox doesn't offer."""
    catches: Literal["errors", "imports"] | None = None
    """It may have caught what the sandbox raised: at least some error, or also that of an import."""
