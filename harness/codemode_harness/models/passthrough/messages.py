"""Reads Anthropic's Messages API."""

from itertools import groupby

from codemode_harness.models.passthrough.reading import Json, NotCarried, Output, Reading, objects, parts_of
from codemode_harness.models.replies import mapping, token_count
from codemode_harness.records import Usage

TITLE = "Messages"
LIMIT = "max_tokens"
THINKING = "thinking"
COUNT_PATH = "count_tokens"
COUNTED = frozenset({
    "messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format",
    "cache_control", "context_management", "compaction",
})  # fmt: skip
FIELDS = COUNTED | {"container", "diagnostics", "metadata", "server_timeout_minutes", "stop_sequences"}
_TRANSLATED_ONLY_AS: dict[str, list[object]] = {
    "tool_choice": [{"type": "auto"}, {"type": "auto", "disable_parallel_tool_use": False}],
    **{name: [] for name in ("container", "compaction", "output_format")},
}
_PLACEHOLDER = "DeferredToolPlaceholder"
"""The Claude Agent SDK sends this tool even with no search, and no model is ever shown it."""
_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


def read_request(body: Json) -> Reading:
    reading = Reading(stop=[str(text) for text in body.get("stop_sequences") or ()])
    if instructions := _system(body)[1]:
        reading.add("system", {"system": instructions}, "system")
    calls_of_code: set[str] = set()
    for message in (messages := objects(body.get("messages"), "messages")):
        blocks, role = parts_of(message.get("content"), "content"), message.get("role")
        if role == "assistant":
            output = _output(blocks, reading)
            reading.messages += output.messages
            calls_of_code.update(output.calls_of_code)
            continue
        if role not in ("user", "system"):
            raise NotCarried(f"a message has the role {str(role)[:40]!r}")
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in results:
            if (call_id := str(result.get("tool_use_id"))) not in calls_of_code:
                reading.add("tool", result, "content", call_id=call_id, is_error=bool(result.get("is_error")))
        if len(results) < len(blocks):
            reading.add(role, message, "content", skip="tool_result")
    for tool in objects(body.get("tools"), "tools"):
        if not (tool.get("name") == _PLACEHOLDER and tool.get("defer_loading")):
            reading.add_tool(tool, "input_schema", is_function=tool.get("type") in (None, "custom"))
    _show_the_found(reading)
    reading.only_as(body, _TRANSLATED_ONLY_AS)
    reading.only_as(mapping(body.get("output_config")), {"format": []})
    # A translated reply holds no thinking, so there is none to clear.
    for edit in objects(mapping(body.get("context_management")).get("edits"), "edits"):
        if not str(edit.get("type")).startswith("clear_thinking"):
            reading.only_here(f"it asks the server for the edit `{edit.get('type')}`")
    if messages and messages[-1].get("role") == "assistant":
        reading.only_here("it ends in the start of a reply, for the model to go on with")
    return reading


def _system(body: Json) -> tuple[list[Json], list[Json]]:
    """The Claude Agent SDK's note to the server, and the blocks that are for the model.

    That note differs from task to task, so within the prompt it would spoil the cache. It must come first.
    """
    blocks = parts_of(body.get("system") or None, "system")
    is_noted = any(str(one.get("text")).startswith("x-anthropic-billing-header:") for one in blocks[:1])
    return (blocks[:1], blocks[1:]) if is_noted and isinstance(body["system"], list) else ([], blocks)


def _show_the_found(reading: Reading) -> None:
    """The server puts a tool's definition in the place of each reference to it."""
    found = [one.content for one in reading.messages if "tool_reference" in one.content]
    for tool in [*reading.deferred]:
        forms = (f'"tool_name": "{tool.name}"', f"[tool_reference {tool.name}]")
        if any(form in text for text in found for form in forms):
            reading.deferred.remove(tool)
            reading.tools.append(tool)


def read_output(body: Json) -> Output:
    blocks = objects(body.get("content"), "content")
    output = _output(blocks, Reading())
    # The model reads the prompt again after each result of a built-in tool.
    own = (one for one in blocks if str(one.get("id")) not in output.calls_of_code)
    runs = groupby(own, lambda block: str(block.get("type")).endswith("tool_result"))
    output.passes = max(1, sum(not are_results for are_results, _ in runs))
    return output


def _output(blocks: list[Json], reading: Reading) -> Output:
    output, was_text = Output(), False
    for block in blocks:
        kind = str(block.get("type"))
        if kind == "text":
            # A citation splits a sentence into blocks, and a tool's work parts two paragraphs.
            output.texts += ["\n"] * bool(output.texts and not was_text) + [str(block.get("text") or "")]
        elif kind.endswith("thinking"):
            output.thoughts.append(str(block.get("thinking") or ""))
        elif kind == "tool_use" and mapping(block.get("caller")).get("type") not in (None, "direct"):
            output.calls_of_code.append(str(block.get("id")))
        elif kind.endswith("tool_use"):
            call = (block.get("id"), block.get("name"), block.get("input"))
            output.add_call(*call, at_vendor=kind != "tool_use")
        else:
            _add_result(output, block)
        was_text = kind == "text"
    if output.vendor_calls or output.results or output.calls_of_code:
        reading.only_here("an earlier reply holds the work of a built-in tool")
    return output


def _add_result(output: Output, block: Json) -> None:
    content = block.get("content")
    inner = mapping(content)
    is_error = bool(inner.get("return_code")) or str(inner.get("type")).endswith("error")
    if "stdout" in inner:
        content = "".join(str(inner.get(stream) or "") for stream in ("stdout", "stderr"))
    output.add_result(block.get("tool_use_id") or block.get("type"), content or "", is_error=is_error)


def usage(body: Json) -> Usage:
    """The reply's usage. The API's input leaves out the cached tokens, and its totals any compaction."""
    whole = mapping(body.get("usage"))
    steps = whole["iterations"] if isinstance(whole.get("iterations"), list) else []
    parts = [whole, *(step for step in map(mapping, steps) if step.get("type") == "compaction")]
    plain, cached, written, output = (_total(parts, name) for name in _COUNTS)
    # No prompt is empty: a server that says 0 isn't counting.
    if not (sent := sum(filter(None, (plain, cached, written)))) or plain is None:
        return Usage(output_tokens=output or None)
    for_an_hour = _total([mapping(one.get("cache_creation")) for one in parts], "ephemeral_1h_input_tokens")
    return Usage(
        input_tokens=sent,
        cached_tokens=cached,
        cache_write_tokens=written,
        hour_write_tokens=for_an_hour or None,
        output_tokens=output,
        reasoning_tokens=token_count(mapping(whole.get("output_tokens_details")).get("thinking_tokens")),
    )


def _total(parts: list[Json], name: str) -> int | None:
    counts = [count for part in parts if (count := token_count(part.get(name))) is not None]
    return sum(counts) if counts else None


def stop_reason(body: Json) -> str:
    return str(body.get("stop_reason") or "")


def thinks(body: Json) -> bool:
    return mapping(body.get(THINKING)).get("type") not in (None, "disabled")


def with_context(body: Json, text: str) -> Json:
    if isinstance(own := body.get("system"), list):
        note, instructions = _system(body)
        return body | {"system": [*note, {"type": "text", "text": text}, *instructions]}
    return body | {"system": "\n\n".join(filter(None, [text, own]))}
