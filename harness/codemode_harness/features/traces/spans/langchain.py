"""Unwraps LangChain's serialised prompts and results, which LangSmith and OpenInference both record."""

from typing import Any

from codemode_harness.features.traces.conversation import fields_of, first, items_of


def plain_request(body: Any) -> Any:
    """A model's input with plain messages. One that isn't LangChain's stays as it is."""
    if not isinstance(body, dict):
        return body
    messages = body.get("messages") or body.get("prompts")
    if not isinstance(messages, list):
        return body
    opening = messages[0] if messages else None
    if isinstance(opening, list):
        messages = opening  # A batch, of which each prompt has a run of its own.
    elif "messages" in body and _plain_message(opening) is opening:
        return body
    return body | {"messages": [_plain_message(message) for message in messages]}


def plain_response(body: Any) -> Any:
    """An `LLMResult` as a response with a message, id, model and usage. Anything else stays as it is."""
    if not isinstance(body, dict) or not (generations := body.get("generations")):
        return body
    while isinstance(generations, list) and generations:
        generations = generations[0]
    generation = fields_of(generations)
    message = fields_of(_plain_message(generation.get("message")))
    facts = fields_of(first(body, "llm_output", "llmOutput")) | fields_of(message.get("response_metadata"))
    return {
        "message": message or generation.get("text"),
        "id": facts.get("id"),
        "model": first(facts, "model_name", "model"),
        "usage": message.get("usage_metadata") or first(facts, "token_usage", "usage", "tokenUsage"),
    }


def _plain_message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    if "lc" in message and (path := items_of(message.get("id"))):
        # JavaScript's messages name their role only by their class, such as AIMessageChunk.
        role = str(path[-1]).partition("Message")[0]
        return fields_of(message.get("kwargs")) | {"type": role}
    return fields_of(message["data"]) | {"type": message.get("type")} if "data" in message else message
