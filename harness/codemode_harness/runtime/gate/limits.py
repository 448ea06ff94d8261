"""The limits and the write rules that bind every episode of a run alike."""

from typing import Self

from codemode_harness.records import Record
from codemode_tasks.tool import WritePolicy


class EpisodeLimits(Record):
    """One episode's limits, by default those of `serve`, `CodeTool` and every model but the embedded ones."""

    steps: int = 30
    stalls: int | None = None
    calls: int = 1000
    result_bytes: int = 100_000
    call_seconds: float = 30
    block_seconds: float = 10
    episode_seconds: float = 900


class WriteRules(Record):
    policy: WritePolicy = "dry-run"
    max: int = 10
    idempotent: bool = True


class SessionLimits(Record):
    """The caps on a whole session of `serve` or `CodeTool`, each of whose blocks has an episode's."""

    calls: int
    writes: int

    @classmethod
    def above(cls, limits: EpisodeLimits, rules: WriteRules, calls: int | None, writes: int | None) -> Self:
        """The given caps, or by default ones that rise with the limits of a block."""
        return cls(
            calls=10 * max(limits.calls, EpisodeLimits().calls) if calls is None else calls,
            writes=10 * max(rules.max, WriteRules().max) if writes is None else writes,
        )
