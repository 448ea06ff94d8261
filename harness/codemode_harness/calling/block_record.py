"""What is logged of one block of code."""

from codemode_harness.records import Record
from codemode_sandbox import Status


class BlockRecord(Record):
    reply: int
    status: Status
    seconds: float
    """Without the time that its tool calls took."""
