"""What vendors allow in one request's tools, as their documentation and their errors state it."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.strict import closed_parameters
from codemode_harness.records import ToolDefinition
from codemode_harness.schema.walk import descend, types_of
from codemode_tasks.tool import Schema


class Breach(NamedTuple):
    what: str
    """Continues a sentence that starts with what is sent, such as "`tools` sends"."""
    fix: str
    is_certain: bool
    """False where the address isn't the vendor's own, so that the limit may not apply."""


@dataclass(frozen=True)
class _Limit:
    most: int
    noun: str
    count: Callable[[Sequence[Schema]], int] = len
    only_if_strict: bool = False


@dataclass(frozen=True)
class _Vendor:
    name: str
    prefixes: tuple[str, ...]
    domains: tuple[str, ...]
    limits: tuple[_Limit, ...]


def _parameters(schema: Schema) -> list[tuple[Schema, bool]]:
    """Each property at any depth, and whether it is required."""
    return [
        (child, name in node.get("required", ()))
        for node in descend(schema)
        for name, child in node.get("properties", {}).items()
        if isinstance(child, dict)
    ]


def _optional(tools: Sequence[Schema]) -> int:
    return sum(not required for tool in tools for _, required in _parameters(tool))


def _unions(tools: Sequence[Schema]) -> int:
    children = (child for tool in tools for child, _ in _parameters(tool))
    return sum("anyOf" in child or "oneOf" in child or len(types_of(child)) > 1 for child in children)


def _most_properties(tools: Sequence[Schema]) -> int:
    return max(len(_parameters(tool)) for tool in tools)


def _most_enum_values(tools: Sequence[Schema]) -> int:
    return max(sum(len(node.get("enum", ())) for node in descend(tool)) for tool in tools)


_128_TOOLS = _Limit(128, "tools")
_OPENAI = (
    _128_TOOLS,
    _Limit(5000, "properties in one strict tool", _most_properties, only_if_strict=True),
    _Limit(1000, "enum values in one strict tool", _most_enum_values, only_if_strict=True),
)
_ANTHROPIC = (
    _Limit(20, "strict tools", only_if_strict=True),
    _Limit(24, "optional parameters of strict tools", _optional, only_if_strict=True),
    _Limit(16, "strict parameters of several types", _unions, only_if_strict=True),
)
_VENDORS = (
    _Vendor("OpenAI", ("openai", "openai-responses"), ("openai.com",), _OPENAI),
    _Vendor("Azure OpenAI", ("azure", "azure-responses"), ("openai.azure.com",), _OPENAI),
    _Vendor("Anthropic", ("anthropic",), ("anthropic.com",), _ANTHROPIC),
    _Vendor("Google", ("google",), ("googleapis.com",), (_Limit(512, "tools"),)),
    _Vendor("DeepSeek", ("deepseek",), ("deepseek.com",), (_128_TOOLS,)),
    _Vendor("Groq", ("groq",), ("groq.com",), (_128_TOOLS,)),
)
_RESELLERS = ("openrouter", "bedrock")


def breaches(spec: str, options: ModelOptions, tools: Sequence[ToolDefinition]) -> Iterator[Breach]:
    """The limits that a request with these tools would pass. It needs no key and no connection."""
    for tool in tools if options.strict_tools else ():
        try:
            closed_parameters(tool)
        except RunError as error:
            yield Breach(f"{tool.name} as a strict tool", str(error), is_certain=True)
    vendor, is_certain = _vendor(spec, options)
    if vendor is None or not tools:
        return
    for limit in vendor.limits:
        applies = options.strict_tools or not limit.only_if_strict
        if applies and (count := limit.count([tool.parameters for tool in tools])) > limit.most:
            what = f"{count:,} {limit.noun}, and {vendor.name} takes at most {limit.most:,}"
            other_fix = "drop --strict-tools" if limit.only_if_strict else "use `search` in its place"
            yield Breach(
                what, f"Offer fewer tools, with --allow or a smaller --vary, or {other_fix}.", is_certain
            )


def _vendor(spec: str, options: ModelOptions) -> tuple[_Vendor | None, bool]:
    """Whose limits may apply, and whether the requests surely go to that vendor."""
    prefix, _, name = spec.partition("/")
    if prefix in _RESELLERS:
        makers = name.replace("/", ".").split(".")
        return next((vendor for vendor in _VENDORS if vendor.prefixes[0] in makers), None), False
    named = next((vendor for vendor in _VENDORS if prefix in vendor.prefixes), None)
    address = named and (options.base_url or os.environ.get(f"{named.prefixes[0].upper()}_BASE_URL"))
    if not address:
        return named, True
    try:
        host = f".{urlsplit(address).hostname}"
    except ValueError:
        return None, False
    owner = next((one for one in _VENDORS if any(host.endswith(f".{d}") for d in one.domains)), None)
    return owner or named, owner is not None
