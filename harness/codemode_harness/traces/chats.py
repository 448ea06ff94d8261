"""Reads one record of a chat log: a whole conversation, or a request with or without its response."""

from typing import Any

from codemode_harness.traces.bodies import read_definitions, read_prompt, read_reply
from codemode_harness.traces.conversation import Entry
from codemode_harness.traces.messages import joined, role_of
from codemode_harness.traces.tokens import vendor_tokens
from codemode_harness.traces.values import as_text, fields_of, first, items_of

_REQUEST = ("request", "request_body", "body", "params")
_RESPONSE = ("response", "response_body", "completion", "output")


def read_chat(record: dict[str, Any]) -> Entry | None:
    """None: it is no chat."""
    bodies = (record, *(fields_of(record.get(name)) for name in _REQUEST))
    bodies += tuple(fields_of(body.get("body")) for body in bodies[1:])
    if (request := next(filter(_has_messages, bodies), None)) is None:
        return None
    stored = record if "choices" in record else first(record, *_RESPONSE)
    stored = fields_of(stored).get("body") or stored
    response, reply = fields_of(stored), read_reply(stored)
    system, tools, turns = read_prompt(request)
    if not turns:
        return None
    # A request names its model, and ends before the reply. What does neither is a saved conversation.
    is_transcript = stored is None and (turns[-1].role == "assistant" or "model" not in request)
    usage = first(response, "usage", "usageMetadata", "usage_metadata") or record.get("usage")
    return Entry(
        model=as_text(response.get("model") or request.get("model") or record.get("model")),
        system=system,
        tools=tools,
        turns=tuple(joined([*turns, *filter(None, [reply])])),
        tokens=vendor_tokens(usage),
        is_transcript=is_transcript,
        has_prompt=turns[0].role != "tool" and not request.get("previous_response_id"),
        session=as_text(first(record, "conversation_id", "session_id", "thread_id")),
        response_id=as_text([response["id"], response.get("created")]) if response.get("id") else "",
        has_error=bool(response.get("error") or record.get("error")),
    )


def _has_messages(body: dict[str, Any]) -> bool:
    if any(map(role_of, items_of(first(body, "messages", "contents")))):
        return True
    # The Responses API. A table may well have columns called `model` and `input`.
    if "model" not in body or not body.get("input"):
        return False
    has_items = any(role_of(item) or "call_id" in fields_of(item) for item in items_of(body["input"]))
    return has_items or bool(
        read_definitions(items_of(body.get("tools"))) or body.get("previous_response_id")
    )
