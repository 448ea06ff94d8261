"""Before a run: does the model answer, take tools, and see their definitions whole?"""

import json
import re
from collections.abc import Awaitable, Callable, Sequence

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Model, Reply
from codemode_harness.models.schemas import facts
from codemode_harness.records import Message, ToolDefinition

Send = Callable[[Sequence[Message], Sequence[ToolDefinition]], Awaitable[Reply]]

PROBE = ToolDefinition(
    name="get_door_code",
    description="Get the code of a door.",
    parameters={
        "type": "object",
        "properties": {"door": {"type": "string", "description": "The door's name."}},
        "required": ["door"],
    },
)
# No tokenizer comes near this on JSON, so a count below it means that text was dropped.
_MOST_CHARACTERS_A_TOKEN = 12


async def preflight(model: Model, *, question: str, tools: Sequence[ToolDefinition], send: Send) -> list[str]:
    """Doubts, as sentences for the report. Raises `RunError` for what would spoil every episode."""
    messages = [Message(role="user", cause="question", content=question)]
    reply = await send(messages, [PROBE] if tools else [])
    if reply.fault == "context_overflow":
        raise RunError(
            f"The context window of {model.info.name} can't hold one short question ({reply.detail}). "
            "Give it a larger window."
        )
    warnings = _doubts_about(reply, expect_call=bool(tools))
    if tools:
        prompt = await model.render(messages, tools)
        if prompt is None:
            warnings += await _check_by_count(messages, tools, send)
        else:
            warnings += _check_prompt(prompt, tools)
    return warnings


def _doubts_about(reply: Reply, *, expect_call: bool) -> list[str]:
    doubts = []
    if reply.fault:
        doubts.append(f"The model's reply to the preflight question was unusable: {reply.detail}.")
    elif expect_call and not any(call.name == PROBE.name for call in reply.message.calls):
        doubts.append(
            "The model didn't call the one tool that the preflight question needs. "
            "It may be poor at tool calls, or its server may not pass them on."
        )
    elif not (reply.message.calls or reply.message.content.strip()):
        doubts.append("The model's reply to the preflight question was empty.")
    if reply.usage.input_tokens is None or reply.usage.output_tokens is None:
        doubts.append(
            "The server didn't report token usage in the preflight, so token figures may be unknown."
        )
    return doubts


def _check_prompt(prompt: str, tools: Sequence[ToolDefinition]) -> list[str]:
    if any(f"{{{tool.name} " in prompt for tool in tools):
        return [
            "The tool list reaches the model garbled: its template prints each tool as a Go struct, not as "
            "JSON, which harms only the arms with native tools. To mend it, save `ollama show --modelfile "
            "MODEL`, change the tools' `{{ .Function }}` to `{{ json .Function }}` (or `{{ . }}` to "
            "`{{ json . }}`), and `ollama create` a model from that file."
        ]
    shown = _letters(prompt)
    missing = [
        f"{fact[:40]!r} of {tool.name}"
        for tool in tools
        for fact in dict.fromkeys((tool.name, tool.description, *facts(tool.parameters)))
        if _letters(fact) not in shown
    ]
    if not missing:
        return []
    more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
    return [
        f"The tool list doesn't reach the model whole: its prompt lacks {', '.join(missing[:3])}{more}. "
        "This harms only the arms with native tools. Use a chat template that prints each tool as JSON."
    ]


def _letters(text: str) -> str:
    """Text apart from the ways in which templates quote, escape and wrap it."""
    return re.sub(r"\\+(u[0-9a-fA-F]{4}|[nrtbf])|[^A-Za-z0-9]", "", text)


async def _check_by_count(
    messages: Sequence[Message], tools: Sequence[ToolDefinition], send: Send
) -> list[str]:
    reply = await send(messages, tools)
    if reply.fault == "context_overflow":
        return [f"The tool list alone overflows the model's context window: {reply.detail}."]
    size = sum(len(json.dumps([tool.name, tool.description, *facts(tool.parameters)])) for tool in tools)
    counted = reply.usage.input_tokens
    if counted is None or counted * _MOST_CHARACTERS_A_TOKEN >= size:
        return []
    return [
        f"The server counted only {counted} input tokens for a request with {size} characters of tool "
        "definitions. It may drop or cut them, or leave them out of its count."
    ]
