"""From `PROVIDER/NAME` to a model."""

from contextlib import AbstractAsyncContextManager
from difflib import get_close_matches
from typing import Protocol

from codemode_harness.errors import UsageError
from codemode_harness.install import require
from codemode_harness.models import ollama, openai
from codemode_harness.models.hosted.vendors import OPENAI, VENDORS, Vendor
from codemode_harness.models.local import model as local
from codemode_harness.models.local.weights import DEFAULT_REPOSITORY
from codemode_harness.models.preflight import FEATURE_NAMES
from codemode_harness.models.protocol import Model, ModelOptions
from codemode_harness.records import VendorFeature


class _Provider(Protocol):
    """A provider's module. Each imports its libraries on use, since they take up to a second to load."""

    def check(self, name: str, options: ModelOptions) -> None: ...

    def connect(self, name: str, options: ModelOptions) -> AbstractAsyncContextManager[Model]: ...


DEFAULT_MODEL = f"local/{DEFAULT_REPOSITORY}"
_MODULES: dict[str, _Provider] = {"local": local, "ollama": ollama, "openai": openai}
PROVIDERS = (*_MODULES, *VENDORS)
_OTHER_NAMES = {"gemini": "google", "claude": "anthropic", "aws": "bedrock"}
# Passing these through would change what is measured, or how it is counted.
_RESERVED_OPTIONS = {
    *("model", "messages", "system", "tools", "stream", "n", "truncate", "shift", "n_predict"),
    *("input", "instructions", "contents", "systemInstruction", "previous_response_id", "background"),
}
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "num_ctx"}


def check_model(spec: str, options: ModelOptions) -> None:
    """Raise `UsageError` for what can be seen to be wrong with nothing loaded and no connection."""
    prefix, name = split_spec(spec)
    _check_options(options)
    (_vendor(prefix, options) or _MODULES[prefix]).check(name, options)


def check_feature(spec: str, options: ModelOptions, feature: VendorFeature, arm: str) -> None:
    """Raise `UsageError` if the provider has no such feature for any model. It needs no key."""
    vendor = _vendor(spec.partition("/")[0], options)
    if not (vendor and vendor.has_features):
        raise UsageError(
            f"`{arm}` needs the vendor's {FEATURE_NAMES[feature]}, and {spec} has none. "
            f"Use -m anthropic/NAME or -m openai/NAME, or drop {arm} from --modes."
        )


def open_model(spec: str, options: ModelOptions) -> AbstractAsyncContextManager[Model]:
    check_model(spec, options)
    prefix, name = split_spec(spec)
    if vendor := _vendor(prefix, options):
        require("hosted")
        from codemode_harness.models.hosted.model import connect  # pydantic-ai is slow to import.

        return connect(vendor, name, options)
    return _MODULES[prefix].connect(name, options)


def split_spec(spec: str) -> tuple[str, str]:
    """The provider and the model's name. It needs no key."""
    prefix, _, name = (DEFAULT_MODEL if spec in ("local", "local/") else spec).partition("/")
    if prefix not in PROVIDERS:
        meant = _OTHER_NAMES.get(prefix.lower(), prefix.lower())
        nearest = get_close_matches(meant, [*PROVIDERS, "reference"], n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        usual = (*_MODULES, "anthropic")
        raise UsageError(
            f"Unknown model provider {prefix!r}.{hint} Use {'/NAME, '.join(usual)}/NAME or reference. "
            f"The other providers are {', '.join(other for other in VENDORS if other not in usual)}."
        )
    if not name.strip():
        raise UsageError(f"The model's name is missing. Write -m {prefix}/NAME.")
    return prefix, name


def _vendor(prefix: str, options: ModelOptions) -> Vendor | None:
    """The hosted vendor, if the requests go to one."""
    is_openais = prefix == "openai" and (
        options.needs_vendor_feature or OPENAI.owns(OPENAI.endpoint(options.base_url))
    )
    vendor = OPENAI if is_openais else VENDORS.get(prefix)
    return vendor and vendor.keyed_by(options.key_variable)


def _check_options(options: ModelOptions) -> None:
    if reserved := sorted(_RESERVED_OPTIONS & options.provider_options.keys()):
        raise UsageError(f"The harness sets {reserved[0]!r} itself. Drop that --option.")
    flags = {"--max-output-tokens": options.max_output_tokens, "--context-window": options.context_window}
    counts = {flag: value for flag, value in flags.items() if value is not None}
    counts |= {name: value for name, value in options.provider_options.items() if name in _TOKEN_LIMITS}
    for name, value in counts.items():
        if type(value) is not int or value <= 0:
            raise UsageError(f"{name} is {value!r}, and must be a whole number above 0.")
    if not options.request_seconds > 0:
        raise UsageError(f"request_seconds is {options.request_seconds}, and must be above 0.")
    if options.temperature is not None and not 0 <= options.temperature < float("inf"):
        raise UsageError(f"The temperature is {options.temperature}, and must be 0 or more.")
