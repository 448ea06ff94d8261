"""What `openai/` and `anthropic/` share."""

from codemode_harness.errors import UsageError
from codemode_harness.models.endpoint import Endpoint
from codemode_harness.models.protocol import ModelInfo, ModelOptions
from codemode_harness.models.sampling import RequestSettings
from codemode_tasks.redaction import shown_options

MAX_OUTPUT_TOKENS = 4096
MAX_OUTPUT_TOKENS_THINKING = 16384


def refuse_context_window(provider: str, options: ModelOptions) -> None:
    if options.context_window is not None:
        raise UsageError(f"{provider}/ can't set the context window. Drop --context-window.")


def output_limit(options: ModelOptions) -> int:
    return options.max_output_tokens or (
        MAX_OUTPUT_TOKENS_THINKING if options.thinking else MAX_OUTPUT_TOKENS
    )


def describe(
    spec: str, address: Endpoint, settings: RequestSettings, *, official: bool, strict: bool
) -> ModelInfo:
    notes = settings.notes
    if strict and not official:
        notes += (
            f"Strict tools were asked of {address.origin}, which doesn't say whether it enforces them.",
        )
    return ModelInfo(
        name=spec,
        server=address.origin,
        sampling=shown_options(settings.sent),
        # Other servers may ignore `strict`, or constrain calls unasked.
        schemas_enforced=strict if official else None,
        notes=notes,
    )
