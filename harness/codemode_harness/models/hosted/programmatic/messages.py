"""Programmatic tool calling in Anthropic's Messages API."""

import json
import re
from collections.abc import Sequence

from codemode_harness import prompts
from codemode_harness.models.hosted.programmatic.dialect import (
    Additions,
    Answered,
    Called,
    Json,
    Part,
    Said,
    Turn,
    with_shape,
)
from codemode_harness.models.protocol import CodeBlock, CodeOutput
from codemode_harness.models.replies import encodable, mapping
from codemode_harness.runtime.schema.portable import inline_refs
from codemode_harness.runtime.schema.schemas import DEFINITIONS, descend, map_children, without
from codemode_tasks.tool import Schema

CODE_TOOL = {"type": "code_execution_20260120", "name": "code_execution"}
# The code tool brings a shell and an editor with it.
_SOURCE = {"code_execution": "code", "bash_code_execution": "command"}
# A call that timed out ends its code with the return code 0.
_CRASH = re.compile(r"(?m)^(?:Traceback \(most recent call last\)|[\w.]*Error:)")
_UNROLLED = (
    "Anthropic refuses a recursive schema on a tool that code may call, so for its code {name} went with "
    "the recursion cut short. Calls are checked against the original."
)


class Messages:
    items_key, call_id_key, counts_each_pass = "content", "id", True

    def write(self, body: Json, more: Additions, notes: dict[str, None]) -> Json:
        tools = [_for_code(tool, more.returns.get(tool["name"]), notes) for tool in body.get("tools", ())]
        messages = self._with_turns(body["messages"], more.turns)
        container = {"container": more.container} if more.container else {}
        return body | {"tools": [CODE_TOOL, *tools], "messages": messages} | container

    def _with_turns(self, opening: list[Json], turns: Sequence[Turn]) -> list[Json]:
        """The whole conversation, with the opening's last cache mark moved as far on as it may stand."""
        *earlier, asked = opening
        *start, last = asked["content"]
        messages = [*earlier, asked | {"content": [*start, without(last, ["cache_control"])]}]
        markable = messages[-1]["content"], len(start)
        for turn in turns:
            role = "assistant" if isinstance(turn, list) else "user"
            for block in turn if isinstance(turn, list) else [self._users_block(turn)]:
                if messages[-1]["role"] != role:
                    messages.append({"role": role, "content": []})
                (content := messages[-1]["content"]).append(block)
                if _takes_a_mark(turn.call if isinstance(turn, Answered) else block):
                    markable = content, len(content) - 1
        if mark := last.get("cache_control"):
            content, place = markable
            content[place] = content[place] | {"cache_control": mark}
        return messages

    def _users_block(self, turn: Answered | str) -> Json:
        if isinstance(turn, str):
            return self.text_item(turn)
        answer = {"content": encodable(turn.result.content), "is_error": turn.result.is_error}
        return {"type": "tool_result", "tool_use_id": turn.call["id"], **answer}

    def part(self, item: Json) -> Part:
        kind = str(item.get("type"))
        if kind == "text":
            return Said(str(item.get("text") or ""))
        if kind == "tool_use":
            return Called(str(item.get("id")), _is_from_code(item))
        if kind == "server_tool_use":
            given = mapping(item.get("input"))
            code = given.get(_SOURCE.get(str(item.get("name")), "")) or json.dumps(given, ensure_ascii=False)
            return CodeBlock(id=str(item.get("id")), code=encodable(str(code)))
        return _output(item) if kind.endswith("_tool_result") else None

    def call_item(self, call_id: str, name: str, arguments: Json) -> Json:
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    def text_item(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def is_cut(self, body: Json) -> bool:
        return body.get("stop_reason") == "max_tokens"

    def is_paused(self, body: Json, parts: Sequence[Part]) -> bool:
        return body.get("stop_reason") == "pause_turn"

    def ended(self, body: Json) -> Json:
        return body | {"stop_reason": "end_turn"} if self.is_paused(body, ()) else body


def _is_from_code(block: Json) -> bool:
    return mapping(block.get("caller")).get("type") not in (None, "direct")


def _takes_a_mark(block: Json) -> bool:
    """A call from code, and so its result, is no part of the prompt, and a mark on either is refused."""
    return block.get("type") in ("text", "server_tool_use", "tool_use") and not _is_from_code(block)


def _output(item: Json) -> CodeOutput:
    result, block = mapping(item.get("content")), str(item.get("tool_use_id"))
    if problem := result.get("error_code"):
        text = prompts.ERROR.format(text=result.get("error_message") or problem)
        is_down = problem in ("unavailable", "too_many_requests")
        return CodeOutput(block=block, text=encodable(text), failed=True, was_unavailable=is_down)
    if "return_code" not in result:
        return CodeOutput(block=block, text=encodable(json.dumps(result, ensure_ascii=False)))
    printed, complaints = (str(result.get(stream) or "").rstrip("\n") for stream in ("stdout", "stderr"))
    failed = bool(result["return_code"] or _CRASH.search(complaints))
    return CodeOutput(
        block=block, text=encodable("\n".join(filter(None, [printed, complaints]))), failed=failed
    )


def _for_code(tool: Json, returns: Schema | None, notes: dict[str, None]) -> Json:
    if (schema := _unrolled(tool["input_schema"])) is not tool["input_schema"]:
        notes[_UNROLLED.format(name=tool["name"])] = None
    return tool | {
        "description": with_shape(tool.get("description"), returns),
        "input_schema": schema,
        "allowed_callers": [CODE_TOOL["type"]],
    }


def _unrolled(schema: Schema) -> Schema:
    """The schema itself or, if it is recursive, one round of it, with words where it would repeat."""

    def refers(whole: Schema) -> bool:
        return any("$ref" in node for node in descend(whole))

    def cut_short(node: Schema, _name: str = "") -> Schema:
        own = map_children(without(node, ["$ref", *DEFINITIONS]), cut_short)
        if "$ref" not in node:
            return own
        return own | {"description": f"{own.get('description', '')} {prompts.RECURSIVE_TYPE}".lstrip()}

    return cut_short(flat) if refers(schema) and refers(flat := inline_refs(schema)) else schema
