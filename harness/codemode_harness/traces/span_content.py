"""Reads what a span's attributes say, by the GenAI conventions, OpenInference's or the AI SDK's."""

from collections.abc import Mapping
from typing import Any

from codemode_harness.traces.bodies import read_definitions, read_prompt, read_reply
from codemode_harness.traces.conversation import Definition, Entry, ToolRun, Turn
from codemode_harness.traces.messages import joined, text_of
from codemode_harness.traces.tokens import span_tokens
from codemode_harness.traces.values import as_text, decoded, fields_of, first, items_of

Attributes = Mapping[str, Any]

_INPUTS = (
    "gen_ai.input.messages",
    "ai.prompt.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "input.value",
)
_OUTPUTS = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "output.value")
_TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools", "llm.tools", "llm.request.functions")
_MODEL = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "ai.model.id")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_RESULT = ("gen_ai.tool.call.result", "ai.toolCall.result", "tool_response", "output.value")
_WRAPPERS = ("message", "message_content", "tool_call", "tool", "json_schema")
"""OpenInference puts these between a list's index and the item's own fields."""


def model_entry(attributes: Attributes) -> Entry:
    # A span may hold its messages in several forms, of which a limit on attributes may have cut one.
    prompts = [read_prompt(value) for name in _INPUTS if (value := _gathered(attributes, name))]
    sent = max((prompt.turns for prompt in prompts), key=len, default=[])
    echoed = fields_of(attributes.get("output.value"))  # The Responses API repeats these in its response.
    systems = [text_of(decoded(attributes.get("gen_ai.system_instructions")))]
    systems = [*(prompt.system for prompt in prompts), *systems, text_of(echoed.get("instructions"))]
    tools = [_listed_tools(attributes), *(prompt.tools for prompt in prompts)]
    return Entry(
        model=as_text(first(attributes, *_MODEL)),
        system=next(filter(None, systems), ""),
        tools=next((one for one in tools if one), ()) or read_definitions(items_of(echoed.get("tools"))),
        turns=tuple(joined([*sent, *filter(None, [_reply(attributes)])])),
        tokens=span_tokens(attributes),
        has_prompt=any(turn.text for turn in sent) and sent[0].role != "tool",
    )


def tool_run(attributes: Attributes, span_name: str) -> ToolRun:
    result = first(attributes, *_RESULT)
    name = as_text(first(attributes, *_TOOL_NAME)) or span_name.removeprefix("execute_tool ")
    return ToolRun(name, None if result is None else len(as_text(result)))


def _reply(attributes: Attributes) -> Turn | None:
    of_ai_sdk = [attributes.get("ai.response.text"), *items_of(attributes.get("ai.response.toolCalls"))]
    forms = [*(_gathered(attributes, name) for name in _OUTPUTS), of_ai_sdk]
    replies = [reply for reply in map(read_reply, forms) if reply and reply.characters]
    return max(replies, key=lambda reply: len(reply.calls), default=None)


def _listed_tools(attributes: Attributes) -> tuple[Definition, ...]:
    for name in _TOOLS:
        if found := read_definitions(items_of(_gathered(attributes, name))):
            return found
    of_pydantic_ai = fields_of(attributes.get("model_request_parameters"))
    return read_definitions(
        tool for name in ("function_tools", "output_tools") for tool in items_of(of_pydantic_ai.get(name))
    )


def _gathered(attributes: Attributes, name: str) -> Any:
    """An attribute, or the list that was flattened to NAME.0.role, NAME.0.content and so on."""
    if name in attributes:
        value = decoded(attributes[name])
        return _unwrapped(value) if name.startswith("llm.") else value
    tree: dict[str, Any] = {}
    prefix = f"{name}."
    for key in [key for key in attributes if key.startswith(prefix)]:
        _put(tree, key.removeprefix(prefix), attributes[key])
    return _unwrapped(tree) or None


def _put(tree: dict[str, Any], path: str, value: Any) -> None:
    *steps, last = path.split(".")
    for step in steps:
        if not isinstance(tree.get(step), dict):
            tree[step] = {}
        tree = tree[step]
    tree[last] = value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwrapped(item) for item in value]
    if not isinstance(value, dict) or not value:
        return value
    tree: dict[str, Any] = {}
    for path, inner in value.items():
        _put(tree, path, inner)
    if all(key.isdecimal() for key in tree):
        return [_unwrapped(tree[key]) for key in sorted(tree, key=int)]
    if len(tree) == 1 and (only := next(iter(tree))) in _WRAPPERS:
        return tree[only] if only == "json_schema" else _unwrapped(tree[only])
    return {key: _unwrapped(inner) for key, inner in tree.items()}
