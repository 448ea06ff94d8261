"""The hosted vendors: where each is, and what it needs. Nothing here imports an SDK."""

import os
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Literal
from urllib.parse import urlsplit

from codemode_harness.errors import UsageError
from codemode_harness.models import hosted
from codemode_harness.models.protocol import Model, ModelOptions
from codemode_harness.models.transport import Endpoint, endpoint

Api = Literal["responses", "chat", "messages", "gemini", "converse"]


@dataclass(frozen=True)
class Vendor:
    name: str
    api: Api
    official: str
    """The vendor's own address. A part in capitals is the user's to fill in."""
    url_variable: str
    key_variables: tuple[str, ...]
    key_header: str = "Authorization"
    sdk: str | None = None
    """The module that a plain install lacks. pydantic-ai's extra with the vendor's name adds it."""
    routes: tuple[str, ...] = ("/chat/completions", "/responses")
    """What its SDK puts after the base URL, which so must not end in one."""
    domains: tuple[str, ...] = ()
    """Where its addresses differ by account or region, how they end."""

    def endpoint(self, base_url: str | None) -> Endpoint:
        url = base_url or os.environ.get(self.url_variable) or self._default_url()
        source = "--base-url" if base_url else self.url_variable
        return endpoint(url, source=source, key_variable=self.key_variable, example=self.official)

    @property
    def key_variable(self) -> str:
        return next((name for name in self.key_variables if os.environ.get(name)), self.key_variables[0])

    def owns(self, address: Endpoint) -> bool:
        """A region's address, such as eu.api.openai.com, is the vendor's too."""
        return f".{address.parts.hostname}".endswith((f".{urlsplit(self.official).hostname}", *self.domains))

    def connect(self, name: str, options: ModelOptions) -> AbstractAsyncContextManager[Model]:
        from codemode_harness.models.hosted.model import connect

        return connect(self, name, options)

    def check(self, name: str, options: ModelOptions) -> None:
        hosted.refuse_context_window(self.name, options)
        least = hosted.LEAST_THINKING_BUDGET
        if self.api == "messages" and options.thinking and hosted.output_limit(options) <= least:
            raise UsageError(f"Thinking needs more room. Give --max-output-tokens above {least}.")
        if self.sdk and not find_spec(self.sdk):
            raise UsageError(
                f"{self.name}/ needs its vendor's SDK. Run `pip install 'pydantic-ai-slim[{self.name}]'`."
            )
        if self.name == "openrouter" and "/" not in name:
            raise UsageError(
                "OpenRouter's models are named with their maker. Write -m openrouter/MAKER/NAME."
            )
        address = self.endpoint(options.base_url)
        for route in self.routes:
            if address.parts.path.rstrip("/").endswith(route):
                raise UsageError(f"{self.name}/ takes the base URL without {route}, like {self.official}.")
        # AWS has other ways to sign in, which its SDK looks for.
        if not address.key and self.owns(address) and self.api != "converse":
            variable = self.key_variable
            other = "" if self.domains else ", or give --base-url"
            raise UsageError(f"{variable} isn't set. Run `export {variable}=...`{other}.")

    def _default_url(self) -> str:
        if self.api == "converse":
            if not (region := aws_region()):
                raise UsageError("bedrock/ needs a region. Run `export AWS_REGION=...`, such as us-east-1.")
            return self.official.replace("REGION", region)
        if self.domains:
            raise UsageError(
                f"{self.name}/ needs your resource's address. "
                f"Run `export {self.url_variable}={self.official}`, or give --base-url."
            )
        return self.official


def aws_region() -> str | None:
    import boto3

    return os.environ.get("AWS_REGION") or boto3.Session().region_name


OPENAI = Vendor("openai", "responses", "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
_AZURE = Vendor(
    "azure",
    "chat",
    "https://RESOURCE.openai.azure.com",
    "AZURE_OPENAI_ENDPOINT",
    ("AZURE_OPENAI_API_KEY",),
    key_header="api-key",
    domains=(".azure.com", ".azure.us", ".azure.cn"),
)
VENDORS = {
    vendor.name: vendor
    for vendor in (
        replace(OPENAI, name="openai-responses"),
        Vendor(
            "anthropic",
            "messages",
            "https://api.anthropic.com",
            "ANTHROPIC_BASE_URL",
            ("ANTHROPIC_API_KEY",),
            key_header="x-api-key",
            routes=("/v1", "/v1/messages"),
        ),
        Vendor(
            "google",
            "gemini",
            "https://generativelanguage.googleapis.com",
            "GOOGLE_GEMINI_BASE_URL",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            key_header="x-goog-api-key",
            routes=("/v1beta", "/v1beta/openai"),
        ),
        _AZURE,
        replace(_AZURE, name="azure-responses", api="responses"),
        Vendor(
            "bedrock",
            "converse",
            "https://bedrock-runtime.REGION.amazonaws.com",
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            sdk="boto3",
            domains=(".amazonaws.com", ".api.aws"),
        ),
        Vendor(
            "openrouter",
            "chat",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_BASE_URL",
            ("OPENROUTER_API_KEY",),
        ),
        Vendor("deepseek", "chat", "https://api.deepseek.com", "DEEPSEEK_BASE_URL", ("DEEPSEEK_API_KEY",)),
        Vendor(
            "mistral",
            "chat",
            "https://api.mistral.ai",
            "MISTRAL_BASE_URL",
            ("MISTRAL_API_KEY",),
            sdk="mistralai",
        ),
        Vendor("groq", "chat", "https://api.groq.com", "GROQ_BASE_URL", ("GROQ_API_KEY",), sdk="groq"),
    )
}
