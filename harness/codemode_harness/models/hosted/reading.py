"""pydantic-ai's response as our reply."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse, ThinkingPart, ToolCallPart

from codemode_harness.models.chat_format import BROKEN_OFF, FILTERED, MALFORMED, WINDOW, chat_usage
from codemode_harness.models.hosted import searching
from codemode_harness.models.hosted.vendors import Vendor
from codemode_harness.models.hosted.writing import kept, text_of
from codemode_harness.models.protocol import Outage, Refusal, Reply, Request
from codemode_harness.models.replies import (
    Stop,
    encodable,
    length_stop,
    make_reply,
    mapping,
    token_count,
    with_fault,
)
from codemode_harness.records import ToolCall, Usage

_REASON_NAMES = (
    "finish_reason",
    "finishReason",
    "stop_reason",
    "stopReason",
    "reason",
    "blockReason",
    "status",
)
_NO_USABLE_CALL = re.compile("_tool_calls?$|schema_enforcement")


def read_reply(
    response: ModelResponse,
    body: dict[str, Any],
    vendor: Vendor,
    request: Request,
    limit: int | None,
    history: Sequence[ModelMessage],
) -> Reply:
    """The reply to `request`, which the library was given as `history`."""
    reason = _reason(body)
    if vendor.api == "chat":
        usage = chat_usage(body, is_openrouter=vendor.name == "openrouter")
    else:
        usage = _usage(response, body)
    calls = [_call(part) for part in response.parts if isinstance(part, ToolCallPart)]
    ended = f"The server ended the reply with `{reason}`."
    # OpenAI's models mark a reply in which they decline. That is an answer, as it is from any model.
    declined = (response.provider_details or {}).get("refusal") if reason in ("completed", "stop") else None
    if FILTERED.search(reason) or (response.finish_reason == "content_filter" and not declined):
        raise Refusal(ended, usage=usage)
    lost_a_call = MALFORMED.search(reason) or _NO_USABLE_CALL.search(reason)
    if not lost_a_call and (
        response.finish_reason == "error" or BROKEN_OFF.search(reason) or reason == "other"
    ):
        raise Outage(ended, usage=usage)
    if not (reason or response.parts):
        raise Outage("The server's answer holds no finished reply.", usage=usage)
    if has_searched := searching.has_searched(response):
        searching.keep_arguments(response, body)
    # The limit holds for each stretch that the model writes between searches, and the count is their sum.
    stop = _stop(response, reason, usage, None if has_searched else limit)
    is_unfinished = reason == "pause_turn" or searching.ends_on_a_search(response)
    own = kept(response, request.tools)
    has_thought = any(isinstance(part, ThinkingPart) for part in response.parts)
    reply = make_reply(
        request.messages,
        text=text_of(response.parts) or str(declined or ""),
        calls=calls,
        usage=usage,
        tools_offered=bool(request.tools),
        stop=stop,
        reasoning=own if has_thought else None,
        extras=None if has_thought else own,
        searches=searching.searches_in(response, history, usage),
        is_paused=request.vendor_feature == "search" and is_unfinished and stop == "end" and not calls,
    )
    if has_searched:
        passes = searching.passes(response, vendor.api)
        reply = reply.model_copy(update={"used_feature": True, "passes": passes})
    if lost_a_call or (response.finish_reason == "tool_call" and not calls):
        return with_fault(
            reply, "bad_reply", f"the server ended the reply with `{reason}` and no usable call"
        )
    return reply


def _reason(body: dict[str, Any]) -> str:
    """Why the reply ended, in the server's words. The library takes some that it doesn't know for "stop"."""
    choices = body.get("choices") or body.get("candidates")
    places = (
        choices[0] if choices else None,
        body.get("incomplete_details"),
        body.get("promptFeedback"),
        body,
    )
    # OpenRouter says only "error" where the model behind it wrote a broken call.
    if MALFORMED.search(native := str(mapping(places[0]).get("native_finish_reason")).lower()):
        return native[:60]
    found = (mapping(place).get(name) for place in places for name in _REASON_NAMES)
    return str(next(filter(None, found), "")).lower()[:60]


def _call(part: ToolCallPart) -> ToolCall:
    arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {}, ensure_ascii=False)
    return ToolCall(id=part.tool_call_id or "", name=part.tool_name or "", arguments=encodable(arguments))


def _stop(response: ModelResponse, reason: str, usage: Usage, limit: int | None) -> Stop:
    if WINDOW.search(reason):
        return "window"
    if response.finish_reason == "length":
        # Only "length" stands for both limits. The other reasons name the reply's own.
        return length_stop(usage, limit) if reason == "length" else "output_limit"
    # llama.cpp's and ollama's Responses call every reply complete.
    return "output_limit" if limit and (usage.output_tokens or 0) >= limit else "end"


def _usage(response: ModelResponse, body: dict[str, Any]) -> Usage:
    """The reply's usage. The library gives 0 for a missing count, so the body says which were given."""
    usage = response.usage
    # No prompt is empty: a server that says 0 isn't counting.
    if not token_count(usage.input_tokens):
        return Usage()
    given = _counts_in(body.get("usage"))

    def count(value: int, name: str) -> int | None:
        # Gemini leaves out every count that is 0.
        is_given = "usageMetadata" in body or any(re.search(name, one, re.IGNORECASE) for one in given)
        return token_count(value) if value or is_given else None

    return Usage(
        input_tokens=usage.input_tokens,
        cached_tokens=count(usage.cache_read_tokens, "cached|cache_?read"),
        cache_write_tokens=count(usage.cache_write_tokens, "cache_?(write|creation)"),
        output_tokens=count(usage.output_tokens, "^output_?tokens"),
        reasoning_tokens=count(usage.output_reasoning_tokens, "reasoning|thinking"),
    )


def _counts_in(usage: Any) -> list[str]:
    names = [name for name, value in mapping(usage).items() if token_count(value) is not None]
    return names + [name for value in mapping(usage).values() for name in _counts_in(value)]
