"""Programmatic tool calling in OpenAI's Responses API."""

import json
import re
from collections.abc import Iterator, Sequence

from codemode_harness.models.hosted.programmatic.dialect import (
    Additions,
    Answered,
    Called,
    Json,
    Part,
    Said,
    with_shape,
)
from codemode_harness.models.protocol import CodeBlock, CodeOutput
from codemode_harness.models.replies import encodable, mapping
from codemode_harness.runtime.schema.schemas import DEFINITIONS, types_of, without
from codemode_tasks.tool import Schema

CODE_TOOL = {"type": "programmatic_tool_calling"}
# The API doesn't say which status a program has that threw.
_CRASH = re.compile(r"(?m)^(?:Uncaught |(?:Type|Reference|Syntax|Range)Error:)")


class Responses:
    items_key, call_id_key, counts_each_pass = "output", "call_id", False

    def write(self, body: Json, more: Additions, notes: dict[str, None]) -> Json:
        tools = [_for_code(tool, more) for tool in body.get("tools", ())]
        return body | {"tools": [CODE_TOOL, *tools], "input": [*body["input"], *_items(more)]}

    def part(self, item: Json) -> Part:
        kind, call_id = item.get("type"), str(item.get("call_id"))
        if kind == "message":
            pieces = map(mapping, item.get("content") or ())
            return Said("".join(str(piece.get("text") or piece.get("refusal") or "") for piece in pieces))
        if kind == "function_call":
            return Called(call_id, _is_from_code(item))
        if kind == "program":
            return CodeBlock(id=call_id, code=encodable(str(item.get("code") or "")))
        if kind != "program_output":
            return None
        text = encodable(str(item.get("result") or ""))
        failed = item.get("status") != "completed" or bool(_CRASH.search(text))
        return CodeOutput(block=call_id, text=text, failed=failed)

    def call_item(self, call_id: str, name: str, arguments: Json) -> Json:
        return {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}

    def text_item(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def is_cut(self, body: Json) -> bool:
        return body.get("status") == "incomplete"

    def is_paused(self, body: Json, parts: Sequence[Part]) -> bool:
        last = next(filter(None, reversed(parts)), None)
        return bool(parts) and not (isinstance(last, Said) or self.is_cut(body))

    def ended(self, body: Json) -> Json:
        return body


def _is_from_code(call: Json) -> bool:
    return mapping(call.get("caller")).get("type") == "program"


def _declared(name: str, more: Additions) -> Schema | None:
    return more.returns.get(name) if more.has_output_schemas else None


def _is_an_object(returns: Schema) -> bool:
    """OpenAI's guide knows only an object as a result, so any other goes under `result`."""
    return types_of(returns) == ["object"]


def _for_code(tool: Json, more: Additions) -> Json:
    tool = tool | {"allowed_callers": ["programmatic"]}
    if not (returns := _declared(tool["name"], more)):
        return tool | {"description": with_shape(tool.get("description"), more.returns.get(tool["name"]))}
    if _is_an_object(returns):
        return tool | {"output_schema": returns}
    properties = {"result": without(returns, DEFINITIONS)}
    around = {
        "type": "object",
        "properties": properties,
        "required": ["result"],
        "additionalProperties": False,
    }
    return tool | {"output_schema": around | {key: returns[key] for key in DEFINITIONS if key in returns}}


def _items(more: Additions) -> Iterator[Json]:
    for turn in more.turns:
        if isinstance(turn, list):
            yield from turn
        elif isinstance(turn, str):
            yield {"role": "user", "content": turn}
        else:
            caller = {"caller": turn.call["caller"]} if turn.call.get("caller") else {}
            output = _output(turn, _declared(turn.call["name"], more))
            yield {
                "type": "function_call_output",
                "call_id": turn.call["call_id"],
                "output": output,
                **caller,
            }


def _output(answered: Answered, returns: Schema | None) -> str:
    """A result as its tool's schema promises. Under a schema, whatever isn't JSON is refused."""
    text, is_from_code = encodable(answered.result.content), _is_from_code(answered.call)
    if answered.result.is_error:
        return json.dumps({"error": text}, ensure_ascii=False) if returns or is_from_code else text
    if not returns:
        return text
    if not (is_from_code or _is_json(text)):
        return json.dumps({"text": text}, ensure_ascii=False)  # It was cut, or a note follows it.
    return text if _is_an_object(returns) else f'{{"result":{text}}}'


def _is_json(text: str) -> bool:
    try:
        json.dumps(json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return True
