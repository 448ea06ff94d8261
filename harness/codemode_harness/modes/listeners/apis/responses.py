"""OpenAI's Responses."""

import time
from collections.abc import Iterator
from copy import deepcopy
from uuid import uuid4

from codemode_harness.models.passthrough import responses
from codemode_harness.models.passthrough.passage import check_fields
from codemode_harness.models.passthrough.reading import Json, NotCarried, PassedReply
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.listeners.apis.protocol import MODEL, ChatRequest, named_events
from codemode_harness.records import Usage

_STREAMED_AS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
"""For each kind of call, the field that comes as a delta, and the name of its events."""


class Responses:
    """It stores the episode's responses as a vendor would, so every request goes on with its whole input.

    The meter can then read all that the model does, and the agent can name no other response of the account.
    """

    def __init__(self) -> None:
        self._histories: dict[str, list[Json]] = {}
        """The input and the output of each response, by its id."""
        self._items: dict[str, Json] = {}

    def read(self, body: Json) -> ChatRequest:
        earlier = body.get("previous_response_id")
        if earlier and str(earlier) not in self._histories:
            raise NotCarried("its `previous_response_id` is of no response in this episode")
        items = [*self._histories.get(str(earlier), ()), *map(self._in_full, responses.items_of(body))]
        whole = body | {"input": deepcopy(items)}
        check_fields(responses, whole)
        return ChatRequest(responses.read_request(whole), whole, responses, history=items)

    def _in_full(self, item: Json) -> Json:
        stored = self._items.get(str(item.get("id")))
        if item.get("type") == "item_reference" or item.keys() - {"type"} == {"id"}:
            if stored is None:
                raise NotCarried("it refers to an item of no response in this episode")
            return stored
        # An agent that leaves storing to the vendor needn't keep a thought's encrypted content.
        return stored if stored and item.get("type") == "reasoning" else item

    def whole(self, reply: Reply, asked: ChatRequest) -> Json:
        told = reply.body if isinstance(reply, PassedReply) else _translated(reply, asked.body)
        output = [item | {"id": item.get("id") or _new_id("item")} for item in told.get("output") or ()]
        whole: Json = told | {
            "id": told.get("id") or _new_id("resp"),
            "output": output,
            "previous_response_id": asked.body.get("previous_response_id"),
        }
        self._histories[whole["id"]] = [*asked.history, *output]
        self._items |= {item["id"]: item for item in output}
        return whole

    def stream(self, whole: Json, asked: ChatRequest) -> str:
        return named_events(one | {"sequence_number": number} for number, one in enumerate(_events(whole)))


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid4().hex}"


def _translated(reply: Reply, asked: Json) -> Json:
    message, output = reply.message, list[Json]()
    if message.content or not message.calls:
        text = {"type": "output_text", "text": message.content, "annotations": [], "logprobs": []}
        output.append({"type": "message", "id": _new_id("msg"), "role": "assistant", "content": [text]})
    for call in message.calls:
        named = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        output.append({"type": "function_call", "id": _new_id("fc"), **named})
    is_cut = reply.truncated and not message.calls
    return {
        "object": "response",
        "created_at": int(time.time()),
        "model": MODEL,
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "error": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": asked.get("tools") or [],
        "usage": _usage(reply.usage),
    }


def _usage(usage: Usage) -> Json | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    cache = {"cached_tokens": usage.cached_tokens or 0, "cache_write_tokens": usage.cache_write_tokens or 0}
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": cache,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }


def _events(whole: Json) -> Iterator[Json]:
    begun: Json = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(whole["output"]):
        emptied, pieces = _in_pieces(item)
        yield {"type": "response.output_item.added", "output_index": index, "item": item | emptied}
        yield from (piece | {"output_index": index, "item_id": item["id"]} for piece in pieces)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    ending = "incomplete" if whole.get("status") == "incomplete" else "completed"
    yield {"type": f"response.{ending}", "response": whole}


def _in_pieces(item: Json) -> tuple[Json, list[Json]]:
    """The fields with which an item starts, and the events that fill them. Some clients read only those."""
    if (kind := item.get("type")) in _STREAMED_AS:
        name, event = _STREAMED_AS[kind]
        text = item.get(name) or ""
        done = {"type": f"response.{event}.done", "name": item.get("name"), name: text}
        return {name: ""}, [{"type": f"response.{event}.delta", "delta": text}, done]
    if kind == "message":
        pieces = _parts(item.get("content"), "content_index", "content_part", "output_text")
        return {"content": [], "status": "in_progress"}, list(pieces)
    if kind == "reasoning":
        pieces = _parts(
            item.get("summary"), "summary_index", "reasoning_summary_part", "reasoning_summary_text"
        )
        return {"summary": []}, list(pieces)
    return {}, []


def _parts(parts: list[Json] | None, index: str, of_a_part: str, of_its_text: str) -> Iterator[Json]:
    for number, part in enumerate(parts or ()):
        name, event = ("refusal", "refusal") if part.get("type") == "refusal" else ("text", of_its_text)
        place, text = {index: number}, part.get(name) or ""
        more: Json = place | ({"logprobs": []} if event == "output_text" else {})
        yield {"type": f"response.{of_a_part}.added", "part": part | {name: ""}, **place}
        yield {"type": f"response.{event}.delta", "delta": text, **more}
        yield {"type": f"response.{event}.done", name: text, **more}
        yield {"type": f"response.{of_a_part}.done", "part": part, **place}
