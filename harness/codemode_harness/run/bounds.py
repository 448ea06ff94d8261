"""The limits and write rules of a run, which are the same for every arm and toolset."""

from collections.abc import Mapping, Sequence

from codemode_harness.gate.limits import EpisodeLimits, WriteRules
from codemode_harness.models import DEFAULT_MODEL
from codemode_harness.modes import ModeKind
from codemode_harness.run.defaults import default_limits
from codemode_harness.run.settings import Settings
from codemode_tasks.suite import Suite

FIRST_LOOK_STALLS = 2


def shared_limits(
    settings: Settings, suites: Sequence[Suite], kinds: Mapping[str, ModeKind], *, has_model: bool
) -> EpisodeLimits:
    """A tool list runs out of steps and code of calls, so both get at least twice the best plan's need."""
    # Beside the plan's own turns, one for the answer and one for discovery where a mode needs that.
    turns = 1 + any(kinds[mode].traits.discovers_tools for mode in settings.modes)
    steps = max((task.plan.depth + turns for one in suites for task in one.tasks if task.plan), default=0)
    # The embedded model, once stuck, uses every step that it is given, and a first look should be quick.
    is_quick = has_model and suites[0].is_first_look and settings.model == (DEFAULT_MODEL,)
    usual = default_limits(settings) if has_model else EpisodeLimits()
    return EpisodeLimits(
        steps=settings.max_steps or max(usual.steps, 2 * steps),
        stalls=settings.max_stalls or (FIRST_LOOK_STALLS if is_quick else None),
        calls=settings.max_calls or max(usual.calls, *(2 * one.most_calls for one in suites)),
        result_bytes=settings.max_result_bytes or usual.result_bytes,
        call_seconds=settings.call_timeout or usual.call_seconds,
        block_seconds=settings.block_timeout or usual.block_seconds,
        episode_seconds=settings.timeout or usual.episode_seconds,
    )


def shared_write_rules(settings: Settings, suites: Sequence[Suite]) -> WriteRules:
    declared, is_outside = suites[0].spec.writes, any(one.toolset.outside_state for one in suites)
    return WriteRules(
        policy=settings.writes or declared.policy or ("dry-run" if is_outside else "allow"),
        max=declared.max if settings.max_writes is None else settings.max_writes,
        idempotent=declared.idempotent if settings.idempotency is None else settings.idempotency,
    )
