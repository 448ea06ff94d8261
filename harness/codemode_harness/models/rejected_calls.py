"""The calls in an error from a server that checks them against their schemas, as Groq does.

Any other server would have passed them on, and the gate would have told the model what is wrong.
"""

import json
import re
from collections.abc import Sequence

from codemode_harness.models.chat_format import read_call
from codemode_harness.models.failures import Response
from codemode_harness.models.protocol import Reply
from codemode_harness.models.replies import make_reply, mapping
from codemode_harness.records import Message, ToolCall, Usage

_FUNCTION_TAG = re.compile(r"<function=([\w.-]+)>(.*?)</function>", re.DOTALL)
_CALL_TAG = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_BEFORE_ARGUMENTS = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:')


def rejected_reply(response: Response, history: Sequence[Message]) -> Reply | None:
    """The reply that the server rejected, if it holds a call."""
    text = response.failed_generation or ""
    calls = [_call(name, arguments) for name, arguments in _FUNCTION_TAG.findall(text)] or [
        call for part in _CALL_TAG.findall(text) or [text] for call in _calls_in_json(part)
    ]
    if not calls:
        return None
    reply = make_reply(history, text="", calls=calls, usage=Usage(), tools_offered=True, stop="end")
    return reply.model_copy(update={"was_rejected": True})


def _calls_in_json(text: str) -> list[ToolCall]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        # Broken arguments go on as they were written.
        start = _BEFORE_ARGUMENTS.match(text)
        return [_call(start[1], text[start.end() :].strip().removesuffix("}"))] if start else []
    return [
        _call(entry["name"], entry[key])
        for entry in map(mapping, value if isinstance(value, list) else [value])
        for key in [key for key in ("arguments", "parameters") if key in entry][:1]
        if isinstance(entry.get("name"), str)
    ]


def _call(name: str, arguments: object) -> ToolCall:
    return read_call({"function": {"name": name, "arguments": arguments}})
