"""The limits and the write rules that bind every episode of a run alike."""

from codemode_harness.records import Record
from codemode_tasks.tool import WritePolicy


class EpisodeLimits(Record):
    steps: int = 12
    stalls: int | None = None
    calls: int = 200
    result_bytes: int = 16_000
    call_seconds: float = 30
    block_seconds: float = 10
    episode_seconds: float = 900


class WriteRules(Record):
    policy: WritePolicy = "dry-run"
    max: int = 10
    idempotent: bool = True
