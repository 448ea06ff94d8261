"""Anthropic's and OpenAI's tool search: how pydantic-ai is asked for it, and what a reply tells of it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pydantic_ai.capabilities import ToolSearch
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    NativeToolSearchCallPart,
    NativeToolSearchReturnPart,
    ThinkingPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.profiles import ModelProfile

from codemode_harness.errors import DeadEnd
from codemode_harness.models.hosted.vendors import Api
from codemode_harness.models.protocol import Outage, RateLimited, Request
from codemode_harness.models.replies import encodable, mapping
from codemode_harness.records import Search, Usage

_SEARCH = next(one for one in ToolSearch[None]().get_native_tools() if isinstance(one, AbstractNativeTool))
_RESULT_TYPES = ("tool_search_tool_result", "tool_search_output")
_PASSING_FAULTS = {"unavailable": Outage, "too_many_requests": RateLimited}
_AS_WRITTEN = "arguments_as_written"


def allow_search(profile: ModelProfile, api: Api) -> None:
    """Leave it to the server whether a model can search. The library withholds the tools from a new one."""
    profile["supported_native_tools"] = profile["supported_native_tools"] | {type(_SEARCH)}
    profile["tool_deferral_mode"] = "standalone" if api == "messages" else "with_tool_search"


def deferring(parameters: ModelRequestParameters) -> ModelRequestParameters:
    """The same tools, each to be loaded by the vendor's search."""
    tools = [
        replace(tool, defer_loading=True, with_native=_SEARCH.unique_id) for tool in parameters.function_tools
    ]
    return replace(parameters, function_tools=tools, native_tools=[_SEARCH])


def require_search(request: Request, sent: dict[str, Any]) -> None:
    """Stop the run unless this body asks for the vendor's search. The library falls back without a word."""
    tools = sent.get("tools", [])
    deferred = [tool.get("name") for tool in tools if tool.get("defer_loading") is True]
    others = [tool for tool in tools if tool.get("defer_loading") is not True]
    is_the_vendors = [
        tool.get("type", "").startswith("tool_search") and tool.get("execution") != "client"
        for tool in others
    ]
    replayed = sum(item.get("type") in _RESULT_TYPES for item in _history_in(sent))
    if is_the_vendors != [True] or sorted(deferred) != sorted(tool.name for tool in request.tools):
        fault = "didn't defer every tool to the vendor's search"
    elif replayed != sum(len(message.searches) for message in request.messages):
        fault = "left an earlier search out of the conversation"
    else:
        return
    raise DeadEnd(
        f"pydantic-ai {fault}, so the arm wouldn't be the vendor's tool search. "
        "Install another version of pydantic-ai-slim, or drop that arm from --modes."
    )


def _history_in(body: dict[str, Any]) -> list[dict[str, Any]]:
    """The items of Responses, or the blocks of Messages."""
    blocks = [block for message in body.get("messages", ()) for block in message["content"]]
    return [*map(mapping, body.get("input") or blocks)]


def keep_arguments(response: ModelResponse, body: dict[str, Any]) -> None:
    """Note what the model wrote in each of OpenAI's searches, whose `paths` the library renames."""
    written = {item.get("id"): item.get("arguments") for item in map(mapping, body.get("output", ()))}
    for part in response.parts:
        if isinstance(part, NativeToolSearchCallPart) and written.get(part.id):
            part.provider_details = {**(part.provider_details or {}), _AS_WRITTEN: written[part.id]}


def as_written(history: Sequence[ModelMessage]) -> None:
    """Put those arguments back, so that the model reads its own call, and the cached prefix holds."""
    for part in _calls_in(history):
        if written := (part.provider_details or {}).get(_AS_WRITTEN):
            part.args = json.dumps(written)


def searches_in(response: ModelResponse, history: Sequence[ModelMessage], usage: Usage) -> tuple[Search, ...]:
    """The searches whose results this reply holds. One that stood beside a call began in the last reply.

    Raises `Outage` if the vendor's search was down, which says nothing of the model.
    """
    asked = {
        part.tool_call_id: part.args_as_dict().get("queries") for part in _calls_in([*history, response])
    }
    searches = []
    for part in response.parts:
        if isinstance(part, NativeToolSearchReturnPart):
            if (code := (part.provider_details or {}).get("error_code")) in _PASSING_FAULTS:
                raise _PASSING_FAULTS[code](f"The vendor's tool search failed with `{code}`.", usage=usage)
            query = encodable(" ".join(asked.get(part.tool_call_id) or ()))[:2000]
            searches.append(Search(query=query, found=tuple(tool["name"] for tool in part.discovered_tools)))
    return tuple(searches)


def _calls_in(history: Sequence[ModelMessage]) -> Iterator[NativeToolSearchCallPart]:
    parts = (part for message in history for part in message.parts)
    return (part for part in parts if isinstance(part, NativeToolSearchCallPart))


def has_searched(response: ModelResponse) -> bool:
    return any(
        isinstance(part, NativeToolSearchCallPart | NativeToolSearchReturnPart) for part in response.parts
    )


def ends_on_a_search(response: ModelResponse) -> bool:
    said = [part for part in response.parts if not isinstance(part, ThinkingPart)]
    return has_searched(replace(response, parts=said[-1:]))


def passes(response: ModelResponse, api: Api) -> int:
    """How often the reply's usage counts the prompt: for Anthropic, once for each stretch that it wrote."""
    stretches = groupby(response.parts, lambda part: not isinstance(part, NativeToolSearchReturnPart))
    return max(1, sum(is_written for is_written, _ in stretches)) if api == "messages" else 1
