"""Reads messages and tools as the vendors, OpenTelemetry, LangChain and the AI SDK spell them."""

import marshal
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from codemode_harness.features.traces.conversation import (
    Call,
    Definition,
    Entry,
    Role,
    Turn,
    as_text,
    decoded,
    fields_of,
    first,
    items_of,
)
from codemode_harness.features.traces.usage import vendor_tokens

_ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "user": "user", "human": "user",
    "assistant": "assistant", "model": "assistant", "ai": "assistant", "tool": "tool", "function": "tool",
}  # fmt: skip
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result", "function_call_output")
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_UNSEEN = ("thought", "reasoningContent", "cachePoint")
_TEXTS = ("", "text", "input_text", "output_text", "refusal")
_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")

_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_SCHEMA = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")

_REQUEST = ("request", "request_body", "body", "params")
_RESPONSE = ("response", "response_body", "completion", "output")


class Prompt(NamedTuple):
    system: str
    tools: tuple[Definition, ...]
    turns: list[Turn]


def read_chat(record: dict[str, Any]) -> Entry | None:
    """Read one record of a chat log, or return None if it is no chat."""
    stored = record if "choices" in record else first(record, *_RESPONSE)
    stored = fields_of(stored).get("body") or stored
    response = fields_of(stored)
    for request in _bodies(record):
        if _has_messages(request, response):
            break
    else:
        return None
    system, tools, turns = read_prompt(request)
    if not turns:
        return None
    has_prompt = turns[0].role != "tool"
    if reply := read_reply(stored):
        turns[-1:] = joined([turns[-1], reply])
    usage = first(response, "usage", "usageMetadata", "usage_metadata") or record.get("usage")
    continues = as_text(request.get("previous_response_id"))
    kept = request.get("conversation") if "input" in request else None  # The vendor has its earlier turns.
    session = as_text(first(record, "conversation_id", "session_id", "thread_id"))
    created = first(response, "created", "created_at")
    return Entry(
        model=as_text(response.get("model") or first(request, "model", "modelId") or record.get("model")),
        system=system,
        tools=tools,
        turns=tuple(turns),
        tokens=vendor_tokens(usage) if usage else None,
        is_transcript=stored is None and not continues,
        has_prompt=has_prompt and not (continues or kept),
        trace=as_text(fields_of(kept).get("id") or kept) if kept else session,
        session=session,
        response=as_text(response.get("id")),
        created=str(created or ""),
        continues=continues,
        start=created if isinstance(created, int | float) else 0,
        has_error=bool(response.get("error") or record.get("error")),
    )


def _bodies(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The places in a record where its request may be."""
    yield record
    for name in _REQUEST:
        if name in record:
            yield (body := fields_of(record[name]))
            yield fields_of(body.get("body"))


def _has_messages(body: dict[str, Any], response: dict[str, Any]) -> bool:
    if any(map(role_of, items_of(first(body, "messages", "contents")))):
        return True
    # The Responses API. A table may well have columns called `model` and `input`.
    if "model" not in body or not body.get("input"):
        return False
    has_items = any(role_of(item) or "call_id" in fields_of(item) for item in items_of(body["input"]))
    is_answered = body.get("previous_response_id") or items_of(response.get("output"))
    return bool(has_items or is_answered or read_definitions(items_of(body.get("tools"))))


def read_prompt(body: Any) -> Prompt:
    """Read what was sent, from a request or from its messages alone."""
    body = decoded(body)
    fields = body if isinstance(body, dict) and not role_of(body) else {"messages": body}
    settings = fields_of(fields["config"]) | fields if "config" in fields else fields
    sent = decoded(first(fields, "messages", "contents", "input", "prompt"))
    messages = sent if isinstance(sent, list) else [sent]
    instructions = first(settings, *_SYSTEM)
    system, turns = [text_of(instructions)] if instructions else [], []
    for turn in _read_turns(messages, "user"):
        system.append(turn.text) if turn.role == "system" else turns.append(turn)
    tools = first(settings, "tools", "functions") or fields_of(settings.get("toolConfig")).get("tools")
    listed = items_of(tools) or [message["content"] for message in messages if _is_definition(message)]
    return Prompt("\n\n".join(filter(None, system)), read_definitions(listed), joined(turns))


def read_reply(body: Any) -> Turn | None:
    """Read the reply, from a response or from its message alone. Of several choices, it is the first."""
    body = decoded(body)
    if isinstance(body, dict) and not role_of(body):
        if choices := items_of(first(body, "choices", "candidates")):
            body = fields_of(choices[0])
        body = first(body, "message", "output", "content")
        body = body["message"] if isinstance(body, dict) and body.keys() == {"message"} else body
    for turn in reversed(joined(_read_turns(body if isinstance(body, list) else [body], "assistant"))):
        if turn.role == "assistant":
            return turn
    return None


def read_definitions(listed: Iterable[Any]) -> tuple[Definition, ...]:
    # Every request repeats its tools. Marshal's version 2 gives equal values the same bytes.
    return _definitions(marshal.dumps(entries, 2)) if (entries := list(listed)) else ()


@lru_cache(32)
def _definitions(packed: bytes) -> tuple[Definition, ...]:
    found: list[Definition] = []
    for entry in map(fields_of, marshal.loads(packed)):
        if declared := items_of(first(entry, "function_declarations", "functionDeclarations")):
            found += read_definitions(declared)
        elif name := as_text((tool := fields_of(first(entry, "function", "toolSpec")) or entry).get("name")):
            description, schema = as_text(tool.get("description")), fields_of(first(tool, *_SCHEMA))
            parameters = fields_of(schema["json"]) if schema.keys() == {"json"} else schema
            text = as_text({"name": name, "description": description, "parameters": parameters})
            found.append(Definition(name, text))
    return tuple(found)


def role_of(message: Any) -> Role | None:
    name = message.get("role") or message.get("type") if isinstance(message, dict) else None
    return _ROLES.get(name.lower()) if isinstance(name, str) else None


def _is_definition(message: Any) -> bool:
    """Whether a message defines a tool, as Langfuse's handler for LangChain writes them."""
    content = message.get("content") if isinstance(message, dict) else None
    if not isinstance(content, dict) or role_of(message) != "tool" or "tool_call_id" in message:
        return False
    return "function" in content or "input_schema" in content


def _read_turns(messages: Iterable[Any], speaker: Role) -> list[Turn]:
    """Read messages as turns. `speaker` has any that names no role, such as an item of the Responses API."""
    turns: list[Turn] = []
    for message in messages:
        if (role := role_of(message)) is None:
            has_parts = isinstance(message, dict) and "parts" in message
            turns += _from_parts(message["parts"] if has_parts else [message], speaker)
            continue
        if (content := message.get("content")) is None:
            content = first(message, "parts", "contents", "refusal")
        if role == "assistant":
            turns.append(_reply(message, content))
        elif role != "tool" or (isinstance(content, list) and any(map(_as_result, content))):
            turns += _from_parts(content, role)
        elif isinstance(content, str) or not _is_definition(message):
            turns.append(_result(message, content))
    return turns


def joined(turns: Iterable[Turn]) -> list[Turn]:
    """The turns with each reply in one, since a reply may be stored as a message for each call."""
    whole: list[Turn] = []
    for turn in turns:
        if turn.role == "assistant" and whole and whole[-1].role == "assistant":
            last = whole.pop()
            turn = turn._replace(
                text=last.text + turn.text, calls=last.calls + turn.calls, tokens=turn.tokens or last.tokens
            )
        whole.append(turn)
    return whole


def text_of(content: Any) -> str:
    """The text of a system prompt, which may be a list of parts."""
    parts = content.get("parts") if isinstance(content, dict) else content
    return "\n\n".join(turn.text for turn in _from_parts(parts, "system"))


def _reply(message: dict[str, Any], content: Any) -> Turn:
    holder = message
    if "additional_kwargs" in message and not message.get("tool_calls"):
        holder = fields_of(message["additional_kwargs"]) | message
    listed = items_of(holder.get("tool_calls")) or [holder.get("function_call")]
    calls = tuple([_call(call) for call in listed if isinstance(call, dict)])
    tokens = vendor_tokens(message["usage"]) if "usage" in message else None
    if content is None or isinstance(content, str):
        return Turn("assistant", content or "", calls, None, False, tokens)
    parts = (turn for turn in _from_parts(content, "assistant") if turn.role == "assistant")
    [reply] = joined([Turn("assistant"), *parts])
    # LangChain gives Anthropic's calls twice: among the parts, and beside them.
    return reply._replace(calls=calls or reply.calls, tokens=tokens)


def _from_parts(content: Any, role: Role) -> list[Turn]:
    if isinstance(content, str):
        return [Turn(role, content)] if content else []
    turns, texts, has_media = [], [], False
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(as_text(part))
        elif result := _as_result(part):
            turns.append(_result(result, first(result, "content", "response", "result", "output")))
        elif call := _as_call(part):
            turns.append(Turn("assistant", "", (_call(call),)))
        elif (kind := part.get("type") or "") in _THINKING or any(map(part.get, _UNSEEN)):
            continue
        elif kind in _TEXTS and (text := first(part, "text", "content", "refusal")) is not None:
            texts.append(as_text(text))
        else:
            has_media = True
    if (text := "\n".join(filter(None, texts))) or has_media:
        turns.append(Turn(role, text, has_media=has_media))
    return turns


def _as_result(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {}
    if part.get("type") in _RESULTS:
        return part
    return fields_of(first(part, "function_response", "functionResponse", "toolResult"))


def _as_call(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") in _CALLS or "toolName" in part:
        return part
    return fields_of(first(part, "function_call", "functionCall", "toolUse"))


def _call(call: Mapping[str, Any]) -> Call:
    function = fields_of(call.get("function")) or call
    name, arguments = first(function, "name", "toolName"), first(function, "arguments", "input", "args")
    return Call(as_text(first(call, *_CALL_ID)), as_text(name), as_text(arguments))


def _result(result: Mapping[str, Any], content: Any) -> Turn:
    answers = Call(as_text(first(result, *_CALL_ID)), as_text(first(result, "name", "toolName")), "")
    if isinstance(content, dict) and content.keys() == {"type", "value"} and "toolCallId" in result:
        content = content["value"]  # The AI SDK's wrapper, which the model isn't sent.
    if isinstance(content, list) and content and all(map(_is_block, content)):
        text = "\n".join(as_text(first(block, "text", "content", "json")) for block in content)
        has_media = any(block.get("type", "") not in _TEXTS for block in content)
        return Turn("tool", text, answers=answers, has_media=has_media)
    return Turn("tool", as_text(content), (), answers)


def _is_block(item: Any) -> bool:
    """Whether an item of a result is a block of content, and no row of the tool's own with a `type`."""
    if not isinstance(item, dict):
        return False
    if item.keys() in ({"text"}, {"json"}):  # Bedrock's have no type.
        return True
    if item.get("type") in ("text", "input_text"):
        return "text" in item or "content" in item
    is_media = item.get("type") in ("image", "image_url", "input_image", "document")
    return is_media and any(key in item for key in ("source", "image_url", "data"))
