"""What the two SDK providers share. Both SDKs come from one generator, and fail in the same ways."""

import asyncio
from collections.abc import Awaitable
from types import ModuleType
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.models.endpoint import Endpoint
from codemode_harness.models.failures import CONNECT_SECONDS, Response, Server
from codemode_harness.models.protocol import ModelInfo, ModelOptions
from codemode_harness.models.sampling import Settings, shown

MAX_OUTPUT_TOKENS = 4096
MAX_OUTPUT_TOKENS_THINKING = 16384


def refuse_context_window(provider: str, options: ModelOptions) -> None:
    if options.context_window is not None:
        raise UsageError(f"{provider}/ can't set the context window. Drop --context-window.")


def output_limit(options: ModelOptions) -> int:
    return options.max_output_tokens or (
        MAX_OUTPUT_TOKENS_THINKING if options.thinking else MAX_OUTPUT_TOKENS
    )


def client_arguments(sdk: ModuleType, address: Endpoint) -> dict[str, Any]:
    return {
        # The SDKs insist on a key, even for a server that wants none.
        "api_key": address.key or "no-key",
        "base_url": address.base_url,
        "default_query": address.query,
        # Their own retries would hide requests and time.
        "max_retries": 0,
        "timeout": sdk.Timeout(None, connect=CONNECT_SECONDS),
    }


async def receive(sdk: ModuleType, request: Awaitable[Any], server: Server, seconds: float) -> Response:
    """The raw response, since compatible servers stray from the SDKs' types."""
    try:
        async with asyncio.timeout(seconds):
            response = (await request).http_response
            await response.aread()
    except sdk.APIStatusError as error:
        response = error.response
    except sdk.APIConnectionError as error:
        raise server.unreachable(error) from None
    except TimeoutError:
        raise server.too_slow(seconds) from None
    return server.response(response.status_code, response.text, response.headers)


def describe(spec: str, address: Endpoint, settings: Settings, *, official: bool, strict: bool) -> ModelInfo:
    notes = settings.notes
    if strict and not official:
        notes += (
            f"Strict tools were asked of {address.origin}, which doesn't say whether it enforces them.",
        )
    return ModelInfo(
        name=spec,
        server=address.origin,
        sampling=shown(settings.sent),
        # Other servers may ignore `strict`, or constrain calls unasked.
        schemas_enforced=strict if official else None,
        notes=notes,
    )
