"""Our messages and schemas as pydantic-ai's, and a reply's own parts kept to be sent back."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.profiles import ModelProfile

from codemode_harness.models.protocol import Refusal
from codemode_harness.models.replies import replayable
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.schema.portable import inline_refs
from codemode_harness.runtime.schema.schemas import descend, map_children
from codemode_tasks.tool import Schema

_RESPONSE = TypeAdapter(ModelResponse)
_NEEDED_TO_REPLAY = {
    "parts",
    "model_name",
    "provider_name",
    "provider_response_id",
    "canonical_system",
    "provider_details",
}
_PROBE = {
    "type": "object",
    "properties": {"named": {"$ref": "#/$defs/Named"}, "fixed": {"const": "a"}},
    "$defs": {"Named": {"type": "string"}},
}


def tools_digest(tools: Sequence[ToolDefinition]) -> str:
    return hashlib.sha256("".join(tool.model_dump_json() for tool in tools).encode()).hexdigest()[:16]


def kept(response: ModelResponse, tools: Sequence[ToolDefinition]) -> dict[str, Any] | None:
    """What a message must hold beyond its text and calls: thinking, signatures and ids."""
    if all(
        isinstance(part, TextPart | ToolCallPart) and not (part.id or part.provider_details)
        for part in response.parts
    ):
        return None
    stored = _RESPONSE.dump_python(response, mode="json", include=_NEEDED_TO_REPLAY, exclude_none=True)
    return {"response": stored, "tools": tools_digest(tools)}


def text_of(parts: Sequence[ModelResponsePart]) -> str:
    return "\n".join(part.content for part in parts if isinstance(part, TextPart) and part.content)


def has_stale_thinking(messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> bool:
    """Whether a reply's thinking was signed under another tool list."""
    signed_under = {message.reasoning["tools"] for message in messages if message.reasoning}
    return bool(signed_under) and signed_under != {tools_digest(tools)}


def conversation(
    messages: Sequence[Message], *, flags_errors: bool, marks_prefix: bool, thinking_under: str | None
) -> list[ModelMessage]:
    """The library's messages. With `thinking_under`, a digest of tools, thinking under others is left out."""
    history: list[ModelMessage] = []
    names: dict[str | None, str] = {}
    follows_examples = False
    for message in replayable(messages):
        names |= {call.id: call.name for call in message.calls}
        if message.role == "assistant":
            if (response := _response(message, thinking_under)).parts:
                history.append(response)
        elif message.role == "tool" or message.content.strip():
            # Episodes share the worked examples, so a cache mark after them serves every episode.
            is_marked = marks_prefix and follows_examples and message.cause == "question"
            part = _request_part(message, names, flags_errors=flags_errors, is_marked=is_marked)
            # All of a reply's results must come in one turn.
            earlier = history.pop().parts if history and isinstance(history[-1], ModelRequest) else ()
            history.append(ModelRequest([*earlier, part]))
        follows_examples = message.cause == "example"
    return history


def _request_part(
    message: Message, names: dict[str | None, str], *, flags_errors: bool, is_marked: bool
) -> ModelRequestPart:
    if message.role == "system":
        return SystemPromptPart(message.content)
    if message.role == "user":
        return UserPromptPart([CachePoint(), message.content] if is_marked else message.content)
    # Where an API has no flag for an error, the library would wrap the text instead.
    failed = flags_errors and message.is_error
    return ToolReturnPart(
        names.get(message.call_id, "_"),
        message.content,
        message.call_id or "",
        outcome="failed" if failed else "success",
    )


def _response(message: Message, thinking_under: str | None) -> ModelResponse:
    """The reply as it came, but with the message's text and calls, which may have been trimmed or mended."""
    own = message.reasoning or message.extras
    if not own:
        calls = [ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
        return ModelResponse([*([TextPart(message.content)] if message.content.strip() else []), *calls])
    response = _RESPONSE.validate_python(own["response"])
    is_stale = thinking_under not in (None, own["tools"])
    is_trimmed = text_of(response.parts) != message.content
    mended, texts = iter(message.calls), iter([message.content])
    parts: list[ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            if call := next(mended, None):
                fields: dict[str, Any] = {"tool_name": call.name, "args": call.arguments}
                parts.append(replace(part, tool_call_id=call.id, **fields))
        elif isinstance(part, TextPart):
            text = next(texts, "") if is_trimmed else part.content
            if text.strip() or part.provider_details:
                parts.append(replace(part, content=text))
        elif not (is_stale and isinstance(part, ThinkingPart)):
            parts.append(part)
    return replace(response, parts=parts)


class NeededChanges:
    """The changes to a schema that a model needs. pydantic-ai makes more, if only to drop its titles.

    Some models never see `$defs`, and Gemini reads only a part of JSON Schema. Neither is told by a refusal.
    """

    def __init__(self, profile: ModelProfile, *, is_strict: bool) -> None:
        """Take the rewriting out of the profile, unless strict tools need it."""
        self._transformer = profile.get("json_schema_transformer")
        probed = self._transformed(_PROBE)
        self._inlines = "$defs" not in probed
        self._reads_a_part = "const" not in probed["properties"]["fixed"]
        if not is_strict:
            profile["json_schema_transformer"] = None

    def applied_to(self, given: Schema) -> Schema:
        has_references = self._inlines and any("$ref" in node for node in descend(given))
        # The library's own inlining loses the description that stands beside a `$ref`.
        schema = inline_refs(given) if has_references else given
        if not self._reads_a_part:
            return schema
        rewritten = self._transformed(schema)
        return schema if rewritten == _without_harmless_titles(schema) else rewritten

    def _transformed(self, schema: Schema) -> Schema:
        try:
            return self._transformer(schema, strict=False).walk() if self._transformer else schema
        except UserError as error:
            raise Refusal(f"pydantic-ai can't send a tool's schema to this model: {error}") from None


def _without_harmless_titles(schema: Schema) -> Schema:
    """The schema without its titles, but for those of inner objects, which Gemini may try to call."""

    def inner(node: Schema, _name: str) -> Schema:
        return node if "title" in node and "properties" in node else _without_harmless_titles(node)

    return {key: value for key, value in map_children(schema, inner).items() if key != "title"}
