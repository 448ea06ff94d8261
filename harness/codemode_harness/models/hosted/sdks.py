"""pydantic-ai's model for each vendor. Each SDK is imported on use, since each takes a second to load."""

import os
from collections.abc import Callable

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile

from codemode_harness.errors import UsageError
from codemode_harness.models.hosted.vendors import aws_region
from codemode_harness.models.hosted.wire import NO_KEY, Wire
from codemode_harness.models.protocol import ModelOptions


def library_model(name: str, wire: Wire, options: ModelOptions) -> Model:
    return _BUILDERS[wire.vendor.name.removesuffix("-responses")](name, wire, options)


def _url(wire: Wire, without: str = "") -> str:
    """The base URL for an SDK, with no login or query, which the wire adds."""
    address = wire.transport.address
    return f"{address.origin}{address.parts.path.rstrip('/').removesuffix(without)}"


def _openai(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(_url(wire), NO_KEY, http_client=wire.client(httpx2))
    return OpenAIResponsesModel(name, provider=provider)


def _azure(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    url, version = _url(wire, without="/openai"), None
    if not url.endswith("/v1"):
        version = wire.transport.address.query.get("api-version") or os.environ.get("OPENAI_API_VERSION")
        url = url if version else f"{url}/openai/v1"
    client = wire.client(httpx2)
    provider = AzureProvider(azure_endpoint=url, api_version=version, api_key=NO_KEY, http_client=client)
    kind = OpenAIResponsesModel if wire.vendor.api == "responses" else OpenAIChatModel
    return kind(name, provider=provider)


def _anthropic(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(base_url=_url(wire), api_key=NO_KEY, http_client=wire.client(httpx2))
    # Without this, `strict` is left out for a model that the library doesn't know.
    profile = ModelProfile(supports_json_schema_output=True) if options.strict_tools else None
    return AnthropicModel(name, provider=provider, profile=profile)


def _google(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(base_url=_url(wire), api_key=NO_KEY, http_client=wire.client(httpx2))
    return GoogleModel(name, provider=provider)


def _openrouter(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    provider = OpenRouterProvider(base_url=_url(wire), api_key=NO_KEY, http_client=wire.client(httpx2))
    return OpenRouterModel(name, provider=provider)


def _deepseek(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.deepseek import DeepSeekProvider

    provider = DeepSeekProvider(base_url=_url(wire), api_key=NO_KEY, http_client=wire.client(httpx2))
    # The worked examples' calls need `reasoning_content` whenever the model thinks, as all but this one do.
    profile = ModelProfile(thinking_enabled_by_default=name != "deepseek-chat")
    return OpenAIChatModel(name, provider=provider, profile=profile)


def _mistral(name: str, wire: Wire, options: ModelOptions) -> Model:
    from pydantic_ai.models.mistral import MistralModel
    from pydantic_ai.providers.mistral import MistralProvider

    url = _url(wire, without="/v1")
    return MistralModel(
        name, provider=MistralProvider(base_url=url, api_key=NO_KEY, http_client=wire.client(httpx2))
    )


def _groq(name: str, wire: Wire, options: ModelOptions) -> Model:
    import httpx
    from pydantic_ai.models.groq import GroqModel
    from pydantic_ai.providers.groq import GroqProvider

    url = _url(wire, without="/openai/v1")
    return GroqModel(
        name, provider=GroqProvider(base_url=url, api_key=NO_KEY, http_client=wire.client(httpx))
    )


def _bedrock(name: str, wire: Wire, options: ModelOptions) -> Model:
    import boto3
    from anyio.to_thread import current_default_thread_limiter
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    address, session = wire.transport.address, boto3.Session()
    has_login = any(map(os.environ.get, ("AWS_ACCESS_KEY_ID", "AWS_PROFILE")))
    signs = not address.authorization and (has_login or wire.vendor.owns(address))
    if signs and not session.get_credentials():
        raise UsageError(
            "No AWS credentials were found. Run `export AWS_BEARER_TOKEN_BEDROCK=...`, or sign in to AWS."
        )
    client = session.client(
        "bedrock-runtime",
        endpoint_url=_url(wire),
        region_name=aws_region() or "us-east-1",
        config=Config(signature_version="v4" if signs else UNSIGNED, retries={"total_max_attempts": 1}),
    )
    wire.attach(client)
    # Each request holds a thread, and a wait for one would be counted as the model's time.
    current_default_thread_limiter().total_tokens += options.jobs
    return BedrockConverseModel(name, provider=BedrockProvider(bedrock_client=client))


_BUILDERS: dict[str, Callable[[str, Wire, ModelOptions], Model]] = {
    "openai": _openai,
    "azure": _azure,
    "anthropic": _anthropic,
    "google": _google,
    "openrouter": _openrouter,
    "deepseek": _deepseek,
    "mistral": _mistral,
    "groq": _groq,
    "bedrock": _bedrock,
}
