"""Reads OpenAI's Responses API."""

from itertools import groupby

from codemode_harness.models.passthrough.reading import Json, NotCarried, Output, Reading, objects, parts_of
from codemode_harness.models.replies import mapping, token_count
from codemode_harness.records import Usage

TITLE = "Responses"
LIMIT = "max_output_tokens"
THINKING = "reasoning"
COUNT_PATH = "input_tokens"
COUNTED = frozenset(
    {
        "input",
        "instructions",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "reasoning",
        "text",
        "truncation",
    }
)
FIELDS = COUNTED | {
    "context_management", "image", "include", "max_tool_calls", "metadata", "prompt_cache_key",
    "prompt_cache_options", "prompt_cache_retention", "safety_identifier", "top_logprobs", "user",
}  # fmt: skip
_TRANSLATED_ONLY_AS: dict[str, list[object]] = {
    "tool_choice": ["auto"],
    "parallel_tool_calls": [True],
    "truncation": ["disabled"],
    "top_logprobs": [0],
    "context_management": [[]],
}
_AGENTS_CALLS = ("function_call", "custom_tool_call", "computer_call", "local_shell_call", "apply_patch_call")
_ABOUT_AN_ITEM = ("id", "call_id", "type", "status", "caller", "execution", "created_by", "fingerprint")


def items_of(body: Json) -> list[Json]:
    """A request's input as a list of items."""
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given, "input")


def read_request(body: Json) -> Reading:
    reading = Reading()
    if not isinstance(body.get("instructions") or "", str):
        raise NotCarried("its `instructions` are no string")
    if body.get("instructions"):
        reading.add("system", body, "instructions")
    calls_of_code: set[str] = set()
    agents_calls: set[str] = set()

    def is_the_agents(item: Json) -> bool:
        if _is_for_the_agent(item):
            agents_calls.add(str(item.get("call_id")))
        if str(item.get("type")).endswith("_output"):
            return str(item.get("call_id")) in agents_calls or item["type"] == "function_call_output"
        return item.get("role") not in (None, "assistant")

    # The items have no mark of where a reply ends, but the agent's own come between two.
    for are_the_agents, items in groupby(items_of(body), is_the_agents):
        if not are_the_agents:
            output = _output(list(items), reading)
            reading.messages += output.messages
            calls_of_code.update(output.calls_of_code)
            continue
        for item in items:
            if str(item.get("call_id")) not in calls_of_code:
                _add_the_agents(item, reading)
    _add_tools(objects(body.get("tools"), "tools"), reading)
    reading.only_as(body, _TRANSLATED_ONLY_AS)
    reading.only_as(mapping(body.get("text")), {"format": [{"type": "text"}]})
    return reading


def _is_for_the_agent(item: Json) -> bool:
    """Whether it is a call that the agent answers, and not the vendor."""
    kind = item.get("type")
    if kind == "shell_call":
        return not str(mapping(item.get("environment")).get("type")).startswith("container")
    return kind in _AGENTS_CALLS or (kind == "tool_search_call" and item.get("execution") == "client")


def _add_the_agents(item: Json, reading: Reading) -> None:
    kind, role = item.get("type") or "message", item.get("role")
    if kind == "message":
        if role not in ("user", "system", "developer"):
            raise NotCarried(f"a message has the role {str(role)[:40]!r}")
        reading.add("user" if role == "user" else "system", item, "content")
    elif kind in ("function_call_output", "custom_tool_call_output"):
        reading.add("tool", item, "output", call_id=str(item.get("call_id")))
    elif kind == "additional_tools":
        reading.only_here(f"it has an item of the type `{kind}`")
        _add_tools(objects(item.get("tools"), "tools"), reading)
    else:
        reading.messages += _output([item], reading).results


def _add_tools(entries: list[Json], reading: Reading) -> None:
    for entry in entries:
        reading.add_tool(entry, "parameters", is_function=entry.get("type") == "function")
        if entry.get("type") == "namespace":
            _add_tools(objects(entry.get("tools"), "tools"), reading)


def read_output(body: Json) -> Output:
    return _output(objects(body.get("output"), "output"), Reading())


def _output(items: list[Json], reading: Reading) -> Output:
    output = Output()
    for item in items:
        kind = str(item.get("type") or "message")
        if kind == "message":
            text = reading.text_of(parts_of(item.get("content"), "content"), between="")
            output.texts += ["\n"] * bool(output.texts) + [text]
        elif kind == "reasoning":
            parts = objects(item.get("summary") or item.get("content"), "summary")
            output.thoughts += [str(part.get("text") or "") for part in parts]
        elif mapping(item.get("caller")).get("type") not in (None, "direct"):
            output.calls_of_code.append(str(item.get("call_id")))
        elif kind in ("function_call", "custom_tool_call"):
            output.add_call(item.get("call_id"), item.get("name"), item.get("arguments", item.get("input")))
        else:
            _add_built_in(output, item)
        if kind not in ("message", "reasoning", "function_call") or output.calls_of_code:
            reading.only_here(f"it has an item of the type `{kind}` that only its vendor can take")
    return output


def _add_built_in(output: Output, item: Json) -> None:
    kind, call_id = item["type"], item.get("call_id") or item.get("id") or item["type"]
    rest = {
        name: item[name] for name in sorted(item) if name not in _ABOUT_AN_ITEM and item[name] is not None
    }
    if kind == "program" or kind.endswith("_call"):
        results = {name: rest.pop(name) for name in ("results", "outputs") if name in rest}
        at_vendor = not _is_for_the_agent(item)
        output.add_call(call_id, kind.removesuffix("_call"), rest, at_vendor=at_vendor)
        # A call with no id of its own for an output to name, such as a web search, is whole in this item.
        if at_vendor and not item.get("call_id") and kind != "tool_search_call":
            output.add_result(call_id, results or "", is_error=item.get("status") == "failed")
        return
    if kind == "tool_search_output" and not item.get("call_id"):
        call_id = next((one.id for one in output.calls if one.name == "tool_search"), call_id)
    has_failed = item.get("status") in ("incomplete", "failed")
    output.add_result(
        call_id, rest.get("result", rest), is_error=has_failed, are_tools=kind == "tool_search_output"
    )


def usage(body: Json) -> Usage:
    counts = mapping(body.get("usage"))
    sent, output = (token_count(counts.get(f"{part}_tokens")) for part in ("input", "output"))
    # No prompt is empty: a server that says 0 isn't counting.
    if not sent:
        return Usage(output_tokens=output or None)
    details = mapping(counts.get("input_tokens_details"))
    return Usage(
        input_tokens=sent,
        cached_tokens=token_count(details.get("cached_tokens")),
        cache_write_tokens=token_count(details.get("cache_write_tokens")),
        output_tokens=output,
        reasoning_tokens=token_count(mapping(counts.get("output_tokens_details")).get("reasoning_tokens")),
    )


def stop_reason(body: Json) -> str:
    return str(mapping(body.get("incomplete_details")).get("reason") or body.get("status") or "")


def thinks(body: Json) -> bool:
    return mapping(body.get(THINKING)).get("effort") not in (None, "none")


def with_context(body: Json, text: str) -> Json:
    return body | {"instructions": "\n\n".join(filter(None, [text, body.get("instructions")]))}
