"""A run's limits and write rules, and the defaults that depend on its model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from codemode_harness.episode.mode import Prompting
from codemode_harness.models import DEFAULT_MODEL, ollama
from codemode_harness.models.hosted.vendors import OPENAI, VENDORS
from codemode_harness.models.prices import listed_window
from codemode_harness.modes import ModeKind, reference
from codemode_harness.run.settings import CONVERSATION_WRITES, EMBEDDED_LIMITS, HOSTED_JOBS, Settings
from codemode_harness.runtime.gate.limits import EpisodeLimits, WriteRules
from codemode_tasks.suites.suite import Suite

_FIRST_LOOK_STALLS = 2
_EMBEDDED = Prompting(code_in_tool=False, built_in_examples=True)
# At about three bytes a token, a result then fills at most half of the window.
_RESULT_BYTES_A_TOKEN_OF_WINDOW = 1.5


def shared_limits(
    settings: Settings, suites: Sequence[Suite], kinds: Mapping[str, ModeKind], *, has_model: bool
) -> EpisodeLimits:
    """The limits of every arm: as given, or else the defaults, and at least twice the best plan's need."""
    # A tool list runs out of steps, and code of calls, so both are raised.
    # Beside the plan's own turns, one for the answer and one for discovery where a mode needs that.
    turns = 1 + any(kinds[mode].traits.discovers_tools for mode in settings.modes)
    steps = max((task.plan.depth + turns for one in suites for task in one.tasks if task.plan), default=0)
    # The embedded model, once stuck, uses every step that it is given, and a first look should be quick.
    is_quick = has_model and suites[0].is_first_look and settings.model == (DEFAULT_MODEL,)
    usual = default_limits(settings) if has_model else EpisodeLimits()
    return EpisodeLimits(
        steps=settings.max_steps or max(usual.steps, 2 * steps),
        stalls=settings.max_stalls or (_FIRST_LOOK_STALLS if is_quick else None),
        calls=settings.max_calls or max(usual.calls, *(2 * one.most_calls for one in suites)),
        result_bytes=settings.max_result_bytes or usual.result_bytes,
        call_seconds=settings.call_timeout or usual.call_seconds,
        block_seconds=settings.block_timeout or usual.block_seconds,
        episode_seconds=settings.timeout or usual.episode_seconds,
        turns=settings.max_turns,
    )


def shared_write_rules(settings: Settings, suites: Sequence[Suite]) -> WriteRules:
    declared, is_outside = suites[0].spec.writes, any(one.toolset.outside_state for one in suites)
    # A cap that the user named bounds all that an episode can change, however many turns it has.
    is_named = settings.max_writes is not None or "max" in declared.model_fields_set
    return WriteRules(
        policy=settings.writes or declared.policy or ("dry-run" if is_outside else "allow"),
        max=declared.max if settings.max_writes is None else settings.max_writes,
        in_all=None if is_named else CONVERSATION_WRITES,
        idempotent=declared.idempotent if settings.idempotency is None else settings.idempotency,
    )


def prompting_of(settings: Settings, model: str, kinds: Iterable[ModeKind] = ()) -> Prompting:
    usual = _EMBEDDED if _is_embedded(model) else Prompting()
    if any(kind.traits.is_gateway for kind in kinds):
        # None can be written for a gateway, so they would coach only its rivals.
        usual = replace(usual, built_in_examples=False)
    if settings.code_format is not None:
        usual = replace(usual, code_in_tool=settings.code_format == "tool")
    return usual if settings.examples is None else replace(usual, built_in_examples=settings.examples)


def wanted_jobs(settings: Settings) -> int:
    """How many episodes run at a time, if the tools allow that."""
    return settings.jobs or (HOSTED_JOBS if is_hosted(settings) else 1)


def is_hosted(settings: Settings) -> bool:
    models = set(settings.model) - {reference.REFERENCE}
    return bool(models) and all(_is_at_a_vendor(settings, model) for model in models)


def default_limits(settings: Settings) -> EpisodeLimits:
    """The limits that the models call for. Of several models, the most steps and the shortest cut hold."""
    if all(map(_is_embedded, settings.model)):
        return EMBEDDED_LIMITS
    result_bytes = min(_result_bytes(settings, model) for model in settings.model)
    return EpisodeLimits(result_bytes=result_bytes)


def _result_bytes(settings: Settings, model: str) -> int:
    if _is_embedded(model):
        return EMBEDDED_LIMITS.result_bytes
    usual, window = EpisodeLimits().result_bytes, _known_window(settings, model)
    return min(usual, int(_RESULT_BYTES_A_TOKEN_OF_WINDOW * window)) if window else usual


def _known_window(settings: Settings, model: str) -> int | None:
    if model == reference.REFERENCE:
        return settings.context_window or reference.WINDOW
    if _provider(model) == "ollama":
        given = settings.provider_options.get("num_ctx")
        return given if isinstance(given, int) and given > 0 else settings.context_window or ollama.WINDOW
    return listed_window(model) if _is_at_a_vendor(settings, model) else None


def _is_embedded(model: str) -> bool:
    return _provider(model) == "local"


def _is_at_a_vendor(settings: Settings, model: str) -> bool:
    """Whether a vendor hosts it. At any address but OpenAI's, `openai/` may be a user's small server."""
    if _provider(model) == "openai":
        return OPENAI.owns(OPENAI.endpoint(next(iter(settings.base_url), None)))
    return _provider(model) in VENDORS


def _provider(model: str) -> str:
    return model.partition("/")[0]
