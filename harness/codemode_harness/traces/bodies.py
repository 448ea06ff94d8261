"""Reads the body of a request or a response, as any vendor's API has it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from codemode_harness.traces.conversation import Definition, Turn
from codemode_harness.traces.messages import is_definition, joined, read_turns, role_of, text_of
from codemode_harness.traces.values import as_text, decoded, fields_of, first, items_of

_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_SCHEMA = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


class Prompt(NamedTuple):
    system: str
    tools: tuple[Definition, ...]
    turns: list[Turn]


def read_prompt(body: Any) -> Prompt:
    """From a request, or from its messages alone."""
    body = decoded(body)
    fields = body if isinstance(body, dict) and not role_of(body) else {"messages": body}
    settings = fields_of(fields.get("config")) | fields
    sent = decoded(first(fields, "messages", "contents", "input", "prompt"))
    messages = sent if isinstance(sent, list) else [sent]
    turns = read_turns(messages, "user")
    system = [text_of(first(settings, *_SYSTEM)), *(turn.text for turn in turns if turn.role == "system")]
    listed = items_of(first(settings, "tools", "functions"))
    listed = listed or [message["content"] for message in messages if is_definition(message)]
    return Prompt(
        "\n\n".join(filter(None, system)),
        read_definitions(listed),
        joined(turn for turn in turns if turn.role != "system"),
    )


def read_reply(body: Any) -> Turn | None:
    """From a response, or from its message alone. Of several choices, the first is the reply."""
    body = decoded(body)
    if isinstance(body, dict) and not role_of(body):
        if choices := items_of(first(body, "choices", "candidates")):
            body = fields_of(choices[0])
        body = first(body, "message", "output", "content")
    turns = read_turns(body if isinstance(body, list) else [body], "assistant")
    return next((turn for turn in reversed(turns) if turn.role == "assistant"), None)


def read_definitions(listed: Iterable[Any]) -> tuple[Definition, ...]:
    return tuple(_definitions(listed))


def _definitions(listed: Iterable[Any]) -> Iterator[Definition]:
    for entry in map(fields_of, listed):
        if declared := items_of(first(entry, "function_declarations", "functionDeclarations")):
            yield from _definitions(declared)
        elif name := as_text((tool := fields_of(entry.get("function")) or entry).get("name")):
            description, parameters = as_text(tool.get("description")), fields_of(first(tool, *_SCHEMA))
            yield Definition(
                name, as_text({"name": name, "description": description, "parameters": parameters})
            )
