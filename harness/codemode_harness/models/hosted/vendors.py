"""The hosted vendors: where each is, and what it needs. Nothing here imports an SDK."""

import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Literal
from urllib.parse import urlsplit

from codemode_harness.errors import UsageError
from codemode_harness.install import require
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.transport import Endpoint, endpoint

Api = Literal["responses", "chat", "messages", "gemini", "converse"]
MAX_OUTPUT_TOKENS = 4096
MAX_OUTPUT_TOKENS_THINKING = 16384
LEAST_THINKING_BUDGET = 1024
_FINE_SAMPLING = {"top_k", "seed", "presence_penalty", "frequency_penalty", "logit_bias", "reasoning_effort"}
_NOT_AT_THE_TOP = {
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "stop", "stop_sequences"),
    *("temperature", "top_p", "parallel_tool_calls", *_FINE_SAMPLING),
}
_FOREIGN_OPTIONS: dict[Api, tuple[set[str], str]] = {
    "chat": ({"max_output_tokens", "stop_sequences"}, "stop=END"),
    "messages": ({"max_completion_tokens", "max_output_tokens", "stop"}, """'stop_sequences=["END"]'"""),
    "gemini": (_NOT_AT_THE_TOP, """'generationConfig={"topP": 0.9}'"""),
    "converse": (_NOT_AT_THE_TOP, """'inferenceConfig={"topP": 0.9}'"""),
    "responses": (
        {
            *(
                "max_tokens",
                "max_completion_tokens",
                "stop",
                "stop_sequences",
                "verbosity",
                "response_format",
            ),
            *("logprobs", "prediction", "modalities", "audio", "web_search_options", *_FINE_SAMPLING),
        },
        """'reasoning={"effort": "low"}'""",
    ),
}
"""For each API, the usual `--option` keys of other APIs that it lacks, and an example of its own."""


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
    """The paths that its SDK puts after the base URL, which so must not end in one."""
    domains: tuple[str, ...] = ()
    """How its addresses end, where they differ by account or region."""
    has_features: bool = False
    """Whether it offers programmatic tool calling and tool search, for some of its models."""

    def endpoint(self, base_url: str | None) -> Endpoint:
        url = base_url or os.environ.get(self.url_variable) or self._default_url()
        source = "--base-url" if base_url else self.url_variable
        return endpoint(url, source=source, key_variable=self.key_variable, example=self.official)

    def keyed_by(self, variable: str | None) -> "Vendor":
        """The vendor with its key in this variable alone, or where it usually is."""
        return replace(self, key_variables=(variable,)) if variable else self

    @property
    def key_variable(self) -> str:
        return next((name for name in self.key_variables if os.environ.get(name)), self.key_variables[0])

    def owns(self, address: Endpoint) -> bool:
        """Whether the address is the vendor's own. A region's is too, such as eu.api.openai.com."""
        return f".{address.parts.hostname}".endswith((f".{urlsplit(self.official).hostname}", *self.domains))

    def check(self, name: str, options: ModelOptions) -> None:
        refuse_context_window(self.name, options)
        if problem := self.foreign_option(options):
            raise UsageError(problem)
        least = LEAST_THINKING_BUDGET
        if self.api == "messages" and options.thinking and output_limit(options) <= least:
            raise UsageError(f"Thinking needs more room. Give --max-output-tokens above {least}.")
        if self.sdk and not find_spec(self.sdk):
            require("hosted")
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

    def foreign_option(self, options: ModelOptions) -> str | None:
        """The error for an option of another API, which a server might ignore while the report claimed it."""
        keys, example = _FOREIGN_OPTIONS[self.api]
        if not (foreign := sorted(keys & options.provider_options.keys())):
            return None
        api = "Chat Completions" if self.api == "chat" else self.api.title()
        fix = f"write it as that API does, as in --option {example}"
        return (
            f"{self.name}/ uses the {api} API here, which takes no --option {foreign[0]}. "
            f"Drop it, or {'give --max-output-tokens' if foreign[0].startswith('max_') else fix}."
        )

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


OPENAI = Vendor(
    "openai",
    "responses",
    "https://api.openai.com/v1",
    "OPENAI_BASE_URL",
    ("OPENAI_API_KEY",),
    has_features=True,
)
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
            has_features=True,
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


def refuse_context_window(provider: str, options: ModelOptions) -> None:
    if options.context_window is not None:
        raise UsageError(f"{provider}/ can't set the context window. Drop --context-window.")


def output_limit(options: ModelOptions) -> int:
    return options.max_output_tokens or (
        MAX_OUTPUT_TOKENS_THINKING if options.thinking else MAX_OUTPUT_TOKENS
    )


def unknown_strictness(address: Endpoint) -> str:
    """The note for a server that may ignore `strict`."""
    return f"Strict tools were asked of {address.origin}, which doesn't say whether it enforces them."
