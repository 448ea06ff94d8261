"""Reads messages as OpenAI, Anthropic, Gemini, OpenTelemetry, LangChain and the AI SDK spell them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from codemode_harness.traces.conversation import Call, Role, Turn
from codemode_harness.traces.tokens import vendor_tokens
from codemode_harness.traces.values import as_text, fields_of, first, items_of

_ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "user": "user", "human": "user",
    "assistant": "assistant", "model": "assistant", "ai": "assistant", "tool": "tool", "function": "tool",
}  # fmt: skip
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result", "function_call_output")
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_TEXTS = ("", "text", "input_text", "output_text", "refusal")
_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "id")


def role_of(message: Any) -> Role | None:
    return _ROLES.get(str(first(message, "role", "type")).lower()) if isinstance(message, dict) else None


def is_definition(message: Any) -> bool:
    """Langfuse's handler for LangChain lists the tools among the messages."""
    content = message.get("content") if role_of(message) == "tool" else None
    if not isinstance(content, dict) or "tool_call_id" in message:
        return False
    return "function" in content or "input_schema" in content


def read_turns(messages: Iterable[Any], speaker: Role) -> list[Turn]:
    """`speaker` has whatever names no role, such as an item of the Responses API."""
    return joined(turn for message in messages for turn in _turns(message, speaker))


def joined(turns: Iterable[Turn]) -> list[Turn]:
    """One reply may be stored as several messages, such as one for each call."""
    whole: list[Turn] = []
    for turn in turns:
        if whole and turn.role == whole[-1].role == "assistant":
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


def _turns(message: Any, speaker: Role) -> Iterator[Turn]:
    if (role := role_of(message)) is None:
        has_parts = isinstance(message, dict) and "parts" in message
        yield from _from_parts(message["parts"] if has_parts else [message], speaker)
        return
    if is_definition(message):
        return
    content = first(message, "content", "parts", "contents", "refusal")
    if role == "tool" and not (isinstance(content, list) and any(map(_as_result, content))):
        yield _result(message, content)
        return
    holder = message if message.get("tool_calls") else fields_of(message.get("additional_kwargs")) | message
    listed = items_of(holder.get("tool_calls")) or [holder.get("function_call")]
    calls = tuple(_call(call) for call in listed if isinstance(call, dict))
    turns = list(_from_parts(content, role))
    if role != "assistant":
        yield from turns
        return
    reply, *_ = joined([Turn(role), *(turn for turn in turns if turn.role == role)])
    # LangChain gives Anthropic's calls twice: among the parts, and beside them.
    tokens = vendor_tokens(message["usage"]) if "usage" in message else None
    yield reply._replace(calls=calls or reply.calls, tokens=tokens)


def _from_parts(content: Any, role: Role) -> Iterator[Turn]:
    texts, has_media = [], False
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(as_text(part))
        elif result := _as_result(part):
            yield _result(result, first(result, "content", "response", "result", "output"))
        elif call := _as_call(part):
            yield Turn("assistant", calls=(_call(call),))
        elif (kind := part.get("type") or "") in _THINKING or part.get("thought"):
            continue
        elif kind in _TEXTS and (text := first(part, "text", "content", "refusal")) is not None:
            texts.append(as_text(text))
        else:
            has_media = True
    if (text := "\n".join(filter(None, texts))) or has_media:
        yield Turn(role, text, has_media=has_media)


def _as_result(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {}
    if part.get("type") in _RESULTS:
        return part
    return fields_of(first(part, "function_response", "functionResponse"))


def _as_call(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") in _CALLS or "toolName" in part:
        return part
    return fields_of(first(part, "function_call", "functionCall"))


def _call(call: Mapping[str, Any]) -> Call:
    function = fields_of(call.get("function")) or call
    name, arguments = first(function, "name", "toolName"), first(function, "arguments", "input", "args")
    return Call(as_text(first(call, *_CALL_ID)), as_text(name), as_text(arguments))


def _result(result: Mapping[str, Any], content: Any) -> Turn:
    answers = Call(as_text(first(result, *_CALL_ID)), as_text(first(result, "name", "toolName")), "")
    if isinstance(content, list) and content and all(map(_is_block, content)):
        text = "\n".join(as_text(first(block, "text", "content")) for block in content)
        has_media = any(block["type"] not in _TEXTS for block in content)
        return Turn("tool", text, answers=answers, has_media=has_media)
    return Turn("tool", as_text(content), answers=answers)


def _is_block(item: Any) -> bool:
    """A result may be blocks of content, or a list of the tool's own rows, which may have a `type` too."""
    if not isinstance(item, dict):
        return False
    if item.get("type") in ("text", "input_text"):
        return "text" in item or "content" in item
    is_media = item.get("type") in ("image", "image_url", "input_image", "document")
    return is_media and any(key in item for key in ("source", "image_url", "data"))
