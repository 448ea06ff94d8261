"""Native tool calls and their results, as every mode reads and writes them."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from codemode_harness import prompts
from codemode_harness.records import Message, ToolCall
from codemode_harness.runtime.gate.calls import Malformed, as_given
from codemode_harness.runtime.gate.gate import Gate


async def call_tool(gate: Gate, call: ToolCall, *, problem: str | None = None) -> Message:
    """Answer a call through the gate, which refuses it for the `problem`, unless it has a better reason."""
    arguments = read_arguments(call)
    result = await gate.call(call.name, Malformed(as_given(arguments), problem) if problem else arguments)
    whole = as_json(result.value) if result.error is None else prompts.ERROR.format(text=result.error)
    text, cut = cut_to_limit(whole, gate.rules.limits.result_bytes)
    text += f"\n{result.note}" if result.note else ""
    return result_message(call, text, cut=cut, is_error=result.error is not None)


async def answer_all(
    gate: Gate, calls: Sequence[ToolCall], answer: Callable[[ToolCall], Awaitable[Message]]
) -> list[Message]:
    """Answer a reply's calls, which begin in their order. The gate decides which of them overlap."""
    if len(calls) < 2 or not gate.rules.reads_overlap:
        return [await answer(call) for call in calls]
    # Each is waited for even if another fails, so that none reaches the log after the episode.
    results = await asyncio.gather(*map(answer, calls), return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if isinstance(result, Message)]


def read_arguments(call: ToolCall) -> dict[str, Any] | Malformed:
    try:
        arguments = json.loads(call.arguments.strip() or "{}", parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        return Malformed(call.arguments, prompts.NOT_JSON.format(cause=error))
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        return Malformed(call.arguments, prompts.NOT_JSON.format(cause="the names are missing"))
    return arguments


def read_text_argument(call: ToolCall, name: str) -> str | Malformed:
    """The text that one of the harness's own tools takes as its only argument."""
    arguments = read_arguments(call)
    if isinstance(arguments, Malformed):
        return arguments
    if isinstance(text := arguments.get(name), str):
        return text
    return Malformed(arguments, prompts.MISSING_ARGUMENT.format(tool=call.name, names=repr(name), place=""))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is no finite number")
    return number


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def as_call(name: str, arguments: Mapping[str, Any]) -> ToolCall:
    """A client's call, in the form of one in a model's reply."""
    return ToolCall(id="call", name=name, arguments=json.dumps(dict(arguments)))


def read_result(result: Message) -> Any:
    """A successful call's value, without the note that may follow it."""
    return json.loads(result.content.partition("\n")[0])


def cut_to_limit(text: str, limit: int, *, dropped: int = 0) -> tuple[str, int]:
    """What the model reads of a text, and how many bytes that leaves out of its middle.

    `dropped` counts the bytes that a sandbox has already taken from the middle.
    """
    whole = text.encode(errors="replace")
    if len(whole) <= limit and not dropped:
        return whole.decode(), 0
    if dropped:
        limit = min(limit, len(whole) * 9 // 10)  # So that this cut takes in the sandbox's.
    start = whole[: limit - limit // 5].decode(errors="ignore")
    end = whole[len(whole) - limit // 5 :].decode(errors="ignore")
    total = len(whole) + dropped
    cut = total - len((start + end).encode())
    return start + prompts.CUT.format(cut=cut, total=total) + end, cut


def result_message(call: ToolCall | None, text: str, *, cut: int = 0, is_error: bool = False) -> Message:
    """The result of a call or, with no call, of fenced code."""
    return Message(
        role="tool" if call else "user",
        cause="result",
        content=text,
        call_id=call.id if call else None,
        is_error=is_error,
        cut_bytes=cut,
    )


def reply_message(content: str = "", calls: tuple[ToolCall, ...] = ()) -> Message:
    return Message(role="assistant", cause="reply", content=content, calls=calls)


def error_message(call: ToolCall, problem: str) -> Message:
    return result_message(call, prompts.ERROR.format(text=problem), is_error=True)
