"""What vendors allow in one request's tools, and the narrower schemas that strict tool calling takes."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import ModelOptions, Reply
from codemode_harness.records import ToolDefinition, VendorFeature
from codemode_harness.runtime.schema.portable import flat_parameters, inline_refs, restrict
from codemode_harness.runtime.schema.schemas import (
    DEFINITIONS,
    SHAPING,
    alternatives,
    descend,
    map_children,
    subschemas,
    types_of,
)
from codemode_tasks.tool import Schema

_OPENAI_KEYWORDS = {
    *("type", "description", "enum", "anyOf", "properties", "required", "items"),
    *("$ref", "$defs", "definitions"),
    *("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"),
}


class PassedLimit(NamedTuple):
    """A vendor's limit that a request would pass."""

    what: str
    """What is sent, in words that can follow "`tools` sends"."""
    fix: str
    is_certain: bool
    """Whether the limit surely applies, which it may not at another address, or in another API."""


@dataclass(frozen=True)
class _Limit:
    most: int
    noun: str
    count: Callable[[Sequence[Schema]], int] = len
    only_if_strict: bool = False
    features: tuple[VendorFeature | None, ...] = (None, "code", "search")
    """The requests that it holds for, by their feature."""
    sure_only: str = ""
    """Where it is known to hold, if that isn't everywhere. The preflight then finds out."""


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


_128_TOOLS = _Limit(128, "tools", features=(None, "code"))
_OPENAI = (
    # Users report that Responses takes more, up to a number that isn't known.
    replace(_128_TOOLS, sure_only=" on Chat Completions"),
    _Limit(5000, "properties in one strict tool", _most_properties, only_if_strict=True),
    _Limit(1000, "enum values in one strict tool", _most_enum_values, only_if_strict=True),
)
# Anthropic builds its grammar from all the strict tools, deferred ones too.
_ANTHROPIC = (
    _Limit(10_000, "deferred tools", features=("search",)),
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


def goes_as_strict(provider: str, options: ModelOptions, feature: VendorFeature | None) -> bool:
    """Whether a request's tools are strict. Anthropic refuses that for tools that code may call."""
    return options.strict_tools and (provider, feature) != ("anthropic", "code")


def breaches(
    spec: str, options: ModelOptions, tools: Sequence[ToolDefinition], feature: VendorFeature | None = None
) -> Iterator[PassedLimit]:
    """The limits that a request with these tools would pass. It needs no key and no connection."""
    is_strict = goes_as_strict(spec.partition("/")[0], options, feature)
    for tool in tools if is_strict else ():
        try:
            _closed_parameters(tool)
        except RunError as error:
            yield PassedLimit(f"{tool.name} as a strict tool", str(error), is_certain=True)
    vendor, is_certain = _vendor(spec, options)
    if vendor is None or not tools:
        return
    for limit in vendor.limits:
        applies = feature in limit.features and (is_strict or not limit.only_if_strict)
        if applies and (count := limit.count([tool.parameters for tool in tools])) > limit.most:
            what = f"{count:,} {limit.noun}, and {vendor.name} takes at most {limit.most:,}{limit.sure_only}"
            other_fix = "drop --strict-tools" if limit.only_if_strict else "use `search` in its place"
            fix = f"Offer fewer tools, with --allow or a smaller --vary, or {other_fix}."
            yield PassedLimit(what, fix, is_certain and not limit.sure_only)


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


def closed_schemas(tools: Sequence[ToolDefinition]) -> dict[str, Schema]:
    """The schema of each tool for strict calling, by its name."""
    return {tool.name: _closed_parameters(tool) for tool in tools}


def _closed_parameters(tool: ToolDefinition) -> Schema:
    """The tool's schema. Raises `RunError` if closing its objects would forbid calls that the tool takes."""
    schema = inline_refs(flat_parameters(tool.parameters))
    for node in subschemas(schema):
        untyped = not node.keys() & {"type", "enum", "const", "anyOf", "oneOf", "$ref"}
        untyped |= any(isinstance(child, bool) for child in node.get("properties", {}).values())
        untyped |= "array" in types_of(node) and not isinstance(node.get("items"), dict)
        free_keys = "object" in types_of(node) and node.get("additionalProperties", "properties" not in node)
        if untyped or free_keys is not False:
            raise RunError(
                f"The tool {tool.name} takes a value of any type or an object with any keys, which strict "
                "tools can't express. Give that parameter a fixed shape, or drop --strict-tools."
            )
    return schema


def all_required(schema: Schema) -> Schema:
    """The schema in OpenAI's form, where every property is required and null stands for one left out."""

    def rewrite(node: Schema, _name: str = "") -> Schema:
        strict = restrict(map_children(node, rewrite, (*SHAPING, *DEFINITIONS)), _OPENAI_KEYWORDS)
        if "$ref" in strict and len(strict) > 1:
            return {"anyOf": [{"$ref": strict.pop("$ref")}], **strict}
        if "properties" in node:
            for name in _null_means_absent(node, schema):
                strict["properties"][name] = {"anyOf": [strict["properties"][name], {"type": "null"}]}
            strict |= {"required": list(node["properties"]), "additionalProperties": False}
        return strict

    return rewrite(schema)


def as_meant(reply: Reply, closed: Mapping[str, Schema]) -> Reply:
    """The reply without the nulls that stand for left-out arguments. `closed` holds each tool's schema."""
    if not closed:
        return reply
    calls = tuple(
        call.model_copy(update={"arguments": _without_filler_nulls(call.arguments, closed[call.name])})
        if call.name in closed
        else call
        for call in reply.message.calls
    )
    return reply.model_copy(update={"message": reply.message.model_copy(update={"calls": calls})})


def _without_filler_nulls(arguments: str, schema: Schema) -> str:
    """Undo `all_required` on a call's arguments, so that the tool's defaults apply."""

    def clean(value: Any, candidates: list[Any]) -> Any:
        nodes = [node for candidate in candidates for node in alternatives(candidate, schema)]
        if isinstance(value, list):
            return [clean(item, [node.get("items") for node in nodes]) for item in value]
        if not isinstance(value, dict):
            return value
        shapes = [node for node in nodes if node.get("properties", {}).keys() == value.keys()]
        return {
            name: clean(item, [shape["properties"][name] for shape in shapes])
            for name, item in value.items()
            if item is not None or not any(name in _null_means_absent(shape, schema) for shape in shapes)
        }

    try:
        return json.dumps(clean(json.loads(arguments), [schema]), ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments


def _null_means_absent(node: Schema, root: Schema) -> list[str]:
    """The optional properties that take no null of their own."""
    return [
        name
        for name, child in node["properties"].items()
        if name not in node.get("required", ())
        and not any(
            "null" in types_of(way) or None in way.get("enum", ()) for way in alternatives(child, root)
        )
    ]
