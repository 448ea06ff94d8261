"""Hosted vendors, reached through pydantic-ai, and the limits that they share with the lean client."""

from codemode_harness.errors import UsageError
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.transport import Endpoint

MAX_OUTPUT_TOKENS = 4096
MAX_OUTPUT_TOKENS_THINKING = 16384
LEAST_THINKING_BUDGET = 1024


def refuse_context_window(provider: str, options: ModelOptions) -> None:
    if options.context_window is not None:
        raise UsageError(f"{provider}/ can't set the context window. Drop --context-window.")


def output_limit(options: ModelOptions) -> int:
    return options.max_output_tokens or (
        MAX_OUTPUT_TOKENS_THINKING if options.thinking else MAX_OUTPUT_TOKENS
    )


def unknown_strictness(address: Endpoint) -> str:
    return f"Strict tools were asked of {address.origin}, which doesn't say whether it enforces them."
