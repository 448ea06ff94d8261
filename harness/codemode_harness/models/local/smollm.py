"""SmolLM2's tool format. Its own chat template has no tools, so they are written into plain turns.

It was trained on a `<tools>` list in the system turn, and on replies that hold a `<tool_call>` list.
Since the engine is given no tools, no grammar constrains its decoding.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from codemode_harness.models.chat_format import tool_entry
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.models.replies import Stop, make_reply, with_fault
from codemode_harness.records import Message, ToolCall, ToolDefinition

_INSTRUCTIONS = """You have access to the following tools:
<tools>{tools}</tools>

To call one or more tools, reply in this format:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument_name": "value"}}}}]</tool_call>
When you need no tool, reply in plain text."""

_BLOCK = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_CALL = re.compile(r"""\{\s*["']name["']\s*:\s*["']([^"']+)["']\s*,?\s*(["']arguments["']\s*:\s*)?""")
_THEN_PROSE = re.compile(r"(.*\}\s*\])(\s[^{}]*)", re.DOTALL)
_SEPARATORS = "[]},; \t\r\n"


def plain_turns(messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> list[Message]:
    """The conversation with its tools, calls and results written as text."""
    turns: list[Message] = []
    names: dict[str | None, str] = {}
    for previous, message in zip([None, *messages], messages, strict=False):
        if message.role != "tool":
            names = {call.id: call.name for call in message.calls}
            turns.append(Message(role=message.role, cause=message.cause, content=_as_text(message)))
            continue
        # No tags: the model wasn't trained on any for results, and echoes them.
        text = f"Result of {names.get(message.call_id, 'the tool')}: {message.content}"
        if previous and previous.role == "tool":
            text = f"{turns.pop().content}\n{text}"
        turns.append(Message(role="user", cause=message.cause, content=text))
    if tools:
        listing = json.dumps([tool_entry(tool) for tool in tools], separators=(",", ":"), ensure_ascii=False)
        text = _INSTRUCTIONS.format(tools=listing)
        if turns and turns[0].role == "system":
            text = f"{turns.pop(0).content}\n\n{text}"
        turns.insert(0, Message(role="system", cause="instructions", content=text))
    return turns


def _as_text(message: Message) -> str:
    if not message.calls:
        return message.content
    calls = ", ".join(
        f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments or "{}"}}}'
        for call in message.calls
    )
    return f"{message.content}\n<tool_call>[{calls}]</tool_call>".lstrip()


def with_calls_read(reply: Reply, request: Request) -> Reply:
    """The reply with the calls in its text as real calls."""
    if reply.fault or not request.tools:
        return reply
    try:
        text, calls = _read_calls(reply.message.content)
    except ValueError as error:
        return with_fault(reply, "bad_reply", str(error))
    stop: Stop = "output_limit" if reply.truncated else "end"
    return make_reply(
        request.messages, text=text, calls=calls, usage=reply.usage, tools_offered=True, stop=stop
    )


def _read_calls(text: str) -> tuple[str, list[ToolCall]]:
    """A reply's prose and its calls, still without ids. Raises ValueError for a call with no name."""
    blocks, prose = _BLOCK.findall(text), _BLOCK.sub("", text)
    # The model sometimes leaves out the tags.
    if not blocks and (untagged := _CALL.match(text.lstrip("[ \n"))) and untagged[2]:
        blocks, prose = [text.replace("</tool_call>", "")], ""
    calls: list[ToolCall] = []
    for block in blocks:
        # An unclosed block may run on into prose.
        listed, after = (found[1], found[2]) if (found := _THEN_PROSE.fullmatch(block)) else (block, "")
        calls += _calls_in(listed)
        prose += after
    return (prose.strip(), calls) if calls else (text, [])


def _calls_in(block: str) -> list[ToolCall]:
    calls: list[ToolCall] = []
    rest = block
    while rest := rest.lstrip(_SEPARATORS):
        try:
            item, end = json.JSONDecoder().raw_decode(rest)
        except (ValueError, RecursionError):
            if not (start := _CALL.match(rest)):
                raise ValueError("the reply holds a tool call whose name can't be read") from None
            following = (found.start() for found in _CALL.finditer(rest, start.end()) if found[2])
            end = next(following, len(rest))
            raw = rest[start.end() : end].rstrip(", \n")
            calls.append(ToolCall(id="", name=start[1], arguments=raw))
        else:
            calls.append(_call(item))
        rest = rest[end:]
    return calls


def _call(item: Any) -> ToolCall:
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        raise ValueError("the reply holds a tool call with no name")
    name = item.pop("name")
    # Without "arguments", whatever else the model wrote goes to the gate, which says what is wrong with it.
    arguments = item.get("arguments", item)
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id="", name=name, arguments=text)
