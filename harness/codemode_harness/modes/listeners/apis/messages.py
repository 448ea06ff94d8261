"""Anthropic's Messages."""

import json
from collections.abc import Iterator
from copy import deepcopy
from uuid import uuid4

from codemode_harness.models.passthrough import messages
from codemode_harness.models.passthrough.passage import check_fields
from codemode_harness.models.passthrough.reading import Json, NotCarried, PassedReply, objects
from codemode_harness.models.protocol import Reply
from codemode_harness.models.replies import mapping, replayable
from codemode_harness.modes.listeners.apis.protocol import MODEL, ChatRequest, named_events
from codemode_harness.records import Usage

_KNOWN_AT_THE_END = ("stop_reason", "stop_sequence", "stop_details", "container")


class Messages:
    """It holds the episode's threads as the vendor would. The SDK's own loop over tools uses one."""

    def __init__(self) -> None:
        self._threads: dict[str, Json] = {}
        """All that a thread holds, by the id of its latest reply."""

    def read(self, body: Json) -> ChatRequest:
        thread, news = mapping(body.get("thread")), objects(body.get("messages"), "messages")
        stored = self._threads.get(str(thread.get("previous_message_id")), {"messages": []})
        if thread.get("type") == "continue" and not stored["messages"]:
            raise NotCarried("its `thread` goes on from no reply in this episode")
        # A request may have only a few cache marks, so those of a later turn replace the earlier ones.
        is_marked = news != _unmarked(news)
        history = [*(_unmarked(stored["messages"]) if is_marked else stored["messages"]), *news]
        whole = stored | body | {"messages": deepcopy(history)}
        check_fields(messages, whole)
        return ChatRequest(messages.read_request(whole), whole, messages, history=history)

    def whole(self, reply: Reply, asked: ChatRequest) -> Json:
        told = reply.body if isinstance(reply, PassedReply) else _translated(reply)
        whole = told | {"id": told.get("id") or f"msg_{uuid4().hex}"}
        if asked.body.get("thread"):
            said = {"role": "assistant", "content": whole.get("content")}
            kept = {name: asked.body[name] for name in ("system", "tools") if name in asked.body}
            self._threads[whole["id"]] = kept | {"messages": [*asked.history, said]}
        return whole

    def stream(self, whole: Json, asked: ChatRequest) -> str:
        return named_events(_events(whole))


def _unmarked(entries: list[Json]) -> list[Json]:
    """The messages or blocks without their cache marks."""
    return [
        {
            name: _unmarked(value) if name == "content" and isinstance(value, list) else value
            for name, value in entry.items()
            if name != "cache_control"
        }
        for entry in objects(entries, "content")
    ]


def _translated(reply: Reply) -> Json:
    text = reply.message.content
    # This API has no way to give arguments that are no JSON object.
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        for call in replayable([reply.message])[0].calls
    ]
    return {
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [{"type": "text", "text": text}] * bool(text) + calls,
        "stop_reason": "tool_use" if calls else "max_tokens" if reply.truncated else "end_turn",
        "stop_sequence": None,
        "usage": _usage(reply.usage),
    }


def _usage(usage: Usage) -> Json:
    """The API's input leaves out the cached tokens. It has no way to say that a count is unknown."""
    read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return {
        "input_tokens": max(0, (usage.input_tokens or 0) - read - written),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": usage.output_tokens or 0,
    }


def _events(whole: Json) -> Iterator[Json]:
    usage = {"input_tokens": 0, "output_tokens": 0} | mapping(whole.get("usage"))
    begun: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
    yield {"type": "message_start", "message": whole | begun | {"usage": usage | {"output_tokens": 0}}}
    for index, block in enumerate(whole.get("content") or ()):
        emptied, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | emptied}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_sequence": None} | {name: whole[name] for name in _KNOWN_AT_THE_END if name in whole}
    edits = {name: whole[name] for name in ("context_management",) if name in whole}
    yield {"type": "message_delta", "delta": end, "usage": usage, **edits}
    yield {"type": "message_stop"}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields with which a block starts, and the deltas that fill them. Some clients read only those."""
    kind = str(block.get("type"))
    if kind == "text":
        cited = [{"type": "citations_delta", "citation": one} for one in block.get("citations") or ()]
        emptied: Json = {"text": "", "citations": []} if cited else {"text": ""}
        return emptied, [*cited, {"type": "text_delta", "text": block.get("text") or ""}]
    if kind == "thinking":
        names = ("thinking", "signature")
        deltas = [{"type": f"{name}_delta", name: block.get(name) or ""} for name in names]
        return dict.fromkeys(names, ""), deltas
    if kind.endswith("tool_use"):
        arguments = json.dumps(block.get("input") or {})
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    if kind == "compaction":
        summary = {name: block.get(name) for name in ("content", "encrypted_content")}
        return dict.fromkeys(summary), [{"type": "compaction_delta", **summary}]
    return {}, []
