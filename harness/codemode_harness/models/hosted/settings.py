"""A run's options as pydantic-ai's settings, with the vendor's way to ask for caching."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai.models import Model

from codemode_harness.models import fallbacks
from codemode_harness.models.fallbacks import LastTry, OutputLimit, RequestSettings, SettingChange
from codemode_harness.models.hosted import vendors
from codemode_harness.models.hosted.vendors import Api
from codemode_harness.models.hosted.writing import tools_digest
from codemode_harness.models.protocol import ModelOptions, Request

CACHE_KEY = "prompt_cache_key"
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SAMPLING = (
    *("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty", "logit_bias"),
    "parallel_tool_calls",
)


@dataclass(frozen=True)
class Setup:
    """What every request to one model is sent with."""

    settings: RequestSettings
    in_body: dict[str, Any]
    """The `--option`s that go into the body as they are."""
    limit: OutputLimit
    notes: tuple[str, ...]


def set_up(model: Model, api: Api, options: ModelOptions) -> Setup:
    users, in_body = _sort_options(dict(options.provider_options), api)
    thinks = model.profile.get("thinking_always_enabled") or (
        model.profile.get("thinking_enabled_by_default") if options.thinking is None else options.thinking
    )
    given = users.get("max_tokens") or options.max_output_tokens
    limit = given or (vendors.MAX_OUTPUT_TOKENS_THINKING if thinks else vendors.MAX_OUTPUT_TOKENS)
    ours = fallbacks.randomness(options) | {"max_retries": 0}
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
    cannot_stop = options.thinking is False and thinks
    notes = ("The model can't turn thinking off, so it thought as little as it can.",) if cannot_stop else ()
    # An option in the body overrides ours there, so giving ours up would change nothing.
    changes = [change for change in _changes(limit) if change.drop[0] not in in_body]
    output_limit = OutputLimit(limit, None if given else vendors.MAX_OUTPUT_TOKENS_THINKING)
    return Setup(RequestSettings(ours, users, changes), in_body, output_limit, notes)


def _thinking(model: Model, api: Api, on: bool) -> dict[str, Any]:
    """The setting for thinking. The library's own does nothing for a model that it doesn't know to think."""
    if api == "messages" and (on or not model.profile.get("thinking_enabled_by_default")):
        return {"anthropic_thinking": {"type": "adaptive" if on else "disabled"}}
    if model.system in ("openai", "azure") and not model.profile.get("supports_thinking"):
        return {"openai_reasoning_effort": "medium" if on else "none"}
    return {"thinking": on}


def _changes(limit: int) -> list[SettingChange]:
    budget = {"type": "enabled", "budget_tokens": max(vendors.LEAST_THINKING_BUDGET, limit // 2)}
    return [
        # Older Claude models think only to a budget.
        SettingChange(
            "(?is)^(?!.*temperature).*adaptive",
            drop=("anthropic_thinking",),
            add={"anthropic_thinking": budget},
        ),
        SettingChange(r"seed\b", drop=("seed",)),
        fallbacks.NO_PARALLEL_CALLS,
        fallbacks.NO_TEMPERATURE,
    ]


def _sort_options(given: dict[str, Any], api: Api) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that the library is given, since they meet settings of ours, and those for the body."""
    limits = [given.pop(name) for name in _LIMITS if name in given]
    settings = {"max_tokens": min(limits)} if limits else {}
    if texts := given.pop("stop_sequences" if api == "messages" else "stop", None):
        settings["stop_sequences"] = texts if isinstance(texts, list) else [texts]
    # For Messages the library would drop `top_p` in favour of our temperature.
    settings |= {name: given.pop(name) for name in _SAMPLING if name in given and api != "messages"}
    return settings, given


@dataclass(frozen=True)
class _Hint:
    """A way to ask for caching: the pattern of its refusal, and the note if it is given up."""

    refusal: str
    note: str


_KEY = _Hint(
    CACHE_KEY,
    f"The server refused `{CACHE_KEY}`, so requests went without it, and may have met fewer cache hits.",
)
_MARKS = _Hint(
    r"(?i)cache[ _]?(point|control|breakpoint|options)|prompt caching",
    "The server refused cache marks, so from then on every arm went without them, and may have cost more.",
)


class Caching:
    """One model's cache marks and key. A server may refuse them late, as some do only beside a result."""

    def __init__(self, model: Model, api: Api) -> None:
        self.notes: list[str] = []
        self._marks, self._key_name = _mark_settings(model, api), _key_setting(model)
        self._hints = [_KEY] * bool(self._key_name) + [_MARKS] * bool(self._marks)

    def has_marks(self, settings: dict[str, Any]) -> bool:
        return not self._marks.keys().isdisjoint(settings)

    def tries(self, settings: dict[str, Any], request: Request, last: LastTry) -> Iterator[dict[str, Any]]:
        given = {_MARKS: self._marks, _KEY: {self._key_name: _key(request)} if self._key_name else {}}
        hints, refused = list(self._hints), []
        while True:
            yield settings | {name: value for hint in hints for name, value in given[hint].items()}
            named = (one for one in hints if re.search(one.refusal, last.response.text))
            if not (last.response.is_refusal((400, 403, 422)) and (hint := next(named, None))):
                break
            hints.remove(hint)
            refused.append(hint)
        for hint in refused:
            if last.response.ok and hint in self._hints:
                self._hints.remove(hint)
                self.notes.append(hint.note)


def _mark_settings(model: Model, api: Api) -> dict[str, Any]:
    if api == "messages":
        # The library's default is a field at the top of the request, which compatible servers may not know.
        return {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
    if model.profile.get("supports_cache"):
        return {"cache": True}
    if model.profile.get("openrouter_supports_cache_control"):
        # OpenAI's newer models reuse a prefix only up to a mark, and the library's `cache` gives them none.
        return {"openrouter_cache_instructions": True, "openrouter_cache_messages": True}
    return {}


def _key_setting(model: Model) -> str | None:
    if model.system == "mistral":
        return f"mistral_{CACHE_KEY}"
    is_openais = model.system in ("openai", "azure") or (
        model.system == "openrouter" and model.model_name.startswith("openai/")
    )
    return f"openai_{CACHE_KEY}" if is_openais else None


def _key(request: Request) -> str:
    """A digest of the prefix that an arm's episodes share. Requests with one key go to one cache."""
    instructions = "".join(message.content for message in request.messages[:1] if message.role == "system")
    prefix = tools_digest(request.tools) + instructions + (request.vendor_feature or "")
    return hashlib.sha256(prefix.encode(errors="replace")).hexdigest()[:32]
