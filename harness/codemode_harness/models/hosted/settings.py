"""A run's options as pydantic-ai's settings, and the `--option`s that go into the body."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai.models import Model

from codemode_harness.models import hosted
from codemode_harness.models.fallbacks import NO_TEMPERATURE, Fallback, RequestSettings, Room, randomness
from codemode_harness.models.hosted.vendors import Api
from codemode_harness.models.hosted.wire import merged
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.replies import mapping

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# The keys of Chat Completions that the library can spell for any API.
_COMMON = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "parallel_tool_calls",
)
_NOT_IN_RESPONSES = ("prediction", "modalities", "audio", "web_search_options", "stream_options")


@dataclass(frozen=True)
class Plan:
    settings: RequestSettings
    in_body: dict[str, Any]
    room: Room
    notes: tuple[str, ...]


def plan(model: Model, api: Api, options: ModelOptions) -> Plan:
    users, in_body, notes = _sort_options(dict(options.provider_options), api)
    thinks = model.profile.get("thinking_always_enabled") or (
        model.profile.get("thinking_enabled_by_default") if options.thinking is None else options.thinking
    )
    given = users.get("max_tokens") or options.max_output_tokens
    limit = given or (hosted.MAX_OUTPUT_TOKENS_THINKING if thinks else hosted.MAX_OUTPUT_TOKENS)
    ours = randomness(options) | {"max_retries": 0}
    if api != "messages":
        ours["parallel_tool_calls"] = True
    ours = {name: value for name, value in ours.items() if name not in model.unsupported_settings}
    ours["max_tokens"] = limit
    if api == "responses":
        # Unlike Chat Completions, Responses keeps every conversation at the vendor unless told not to.
        ours |= {"openai_store": False, "openai_prompt_cache_diagnostics": False}
    if api == "messages" and not model.profile.get("anthropic_disallows_sampling_settings"):
        # The later versions of the API refuse a temperature for every model.
        ours["extra_headers"] = {"anthropic-version": "2023-06-01"}
    if options.thinking is not None:
        ours |= _thinking(model, api, options.thinking)
    if options.thinking is False and thinks:
        notes.append("The model can't turn thinking off, so it thought as little as it can.")
    # An option in the body overrides ours there, so giving ours up would change nothing.
    fallbacks = [fallback for fallback in _fallbacks(limit) if fallback.drop[0] not in in_body]
    room = Room(limit, None if given else hosted.MAX_OUTPUT_TOKENS_THINKING)
    return Plan(RequestSettings(ours, users, fallbacks), in_body, room, tuple(notes))


def _thinking(model: Model, api: Api, on: bool) -> dict[str, Any]:
    """The library's own setting does nothing for a model that it doesn't know to think."""
    if api == "messages" and (on or not model.profile.get("thinking_enabled_by_default")):
        return {"anthropic_thinking": {"type": "adaptive" if on else "disabled"}}
    if model.system in ("openai", "azure") and not model.profile.get("supports_thinking"):
        return {"openai_reasoning_effort": "medium" if on else "none"}
    return {"thinking": on}


def _fallbacks(limit: int) -> list[Fallback]:
    budget = {"type": "enabled", "budget_tokens": max(hosted.LEAST_THINKING_BUDGET, limit // 2)}
    return [
        # Older Claude models think only to a budget.
        Fallback(
            "(?is)^(?!.*temperature).*adaptive",
            drop=("anthropic_thinking",),
            add={"anthropic_thinking": budget},
        ),
        Fallback(r"seed\b", drop=("seed",)),
        Fallback(
            "parallel_tool_calls",
            drop=("parallel_tool_calls",),
            note="The server refused `parallel_tool_calls`, so the model may be held to one call a reply.",
        ),
        NO_TEMPERATURE,
    ]


def _sort_options(given: dict[str, Any], api: Api) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Those for the library to spell, those that go into the body, and notes on any that can't be sent."""
    limits = [given.pop(name) for name in _LIMITS if name in given]
    spelled = {"max_tokens": min(limits)} if limits else {}
    for name in ("stop", "stop_sequences"):
        if texts := given.pop(name, None):
            spelled["stop_sequences"] = texts if isinstance(texts, list) else [texts]
    # The Messages API spells the rest as given, and the library would drop `top_p` for our temperature.
    spelled |= {name: given.pop(name) for name in _COMMON if name in given and api != "messages"}
    if api in ("gemini", "converse") and (effort := given.pop("reasoning_effort", None)):
        spelled["thinking"] = effort != "none" and effort
    if api != "responses":
        return spelled, given, []
    if effort := given.pop("reasoning_effort", None):
        spelled["openai_reasoning_effort"] = effort
    if given.pop("logprobs", None):
        spelled["openai_logprobs"] = True
    if "store" in given:
        spelled["openai_store"] = given.pop("store")
    lost = [name for name in _NOT_IN_RESPONSES if given.pop(name, None) is not None]
    return (
        spelled,
        _for_responses(given),
        [f"The Responses API has no `{name}`, so it wasn't sent." for name in lost],
    )


def _for_responses(given: dict[str, Any]) -> dict[str, Any]:
    def flat(value: Any) -> Any:
        inner = mapping(value).get(mapping(value).get("type", ""))
        return {"type": value["type"]} | inner if isinstance(inner, dict) else value

    if "tool_choice" in given:
        given["tool_choice"] = flat(given["tool_choice"])
    names = {"verbosity": "verbosity", "response_format": "format"}
    text = {new: flat(given.pop(old)) for old, new in names.items() if old in given}
    return merged({"text": text} if text else {}, given)
