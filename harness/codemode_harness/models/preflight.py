"""Before a run: does the model answer, take tools, see their definitions whole, and have a feature?"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from codemode_harness import prompts
from codemode_harness.errors import DeadEnd, RunError
from codemode_harness.models.protocol import Model, Outage, Refusal, Reply, Request
from codemode_harness.records import Message, ToolCall, ToolDefinition, VendorFeature
from codemode_harness.runtime.schema.portable import facts

PROBE = ToolDefinition(
    name="get_door_code",
    description="Get the code of a door.",
    parameters={
        "type": "object",
        "properties": {"door": {"type": "string", "description": "The door's name."}},
        "required": ["door"],
    },
)
FEATURE_NAMES: dict[VendorFeature, str] = {"code": "programmatic tool calling", "search": "tool search"}
# A few thousand tokens, which is several times what a vendor's search adds to a prompt.
_LONG_TEXT = " ".join(map(str, range(1000, 2000)))
_LONG_PROBE = ToolDefinition(
    name=PROBE.name,
    description=PROBE.description,
    parameters=PROBE.parameters | {"properties": {"door": {"type": "string", "description": _LONG_TEXT}}},
)
_LEAST_FEATURE_TOKENS = 100
"""A vendor explains its feature to the model in several hundred tokens. A bare entry takes a few dozen."""
_ARGUMENT, _RESULT = "argument7391", "result7391"
# No tokenizer comes near this, so a count below it means that text was dropped.
_MOST_CHARACTERS_A_TOKEN = 12


async def rehearse(model: Model, request: Request) -> Reply:
    """Return the reply, once the server has also taken a result for each of its calls. No tool is run."""
    reply = await model.complete(request)
    if request.tools and reply.message.calls and not reply.fault:
        # A vendor's code is promised results of a shape, which only an error may depart from.
        is_error = request.vendor_feature == "code"
        result = Message(role="tool", cause="result", content=prompts.PREFLIGHT_RESULT, is_error=is_error)
        results = (result.model_copy(update={"call_id": call.id}) for call in reply.message.calls)
        await model.complete(replace(request, messages=[*request.messages, reply.message, *results]))
    return reply


async def require_feature(model: Model, feature: VendorFeature, arm: str) -> list[str]:
    """Raise `RunError` if the server lacks this feature, which `arm` needs. Warn if nothing can show that."""
    needs = f"`{arm}` needs the vendor's {FEATURE_NAMES[feature]}, and {model.info.name}"
    fix = (
        "Use a model that has it, at the vendor's own address or at a proxy that passes it on, "
        f"or drop {arm} from --modes."
    )
    question, has_called = prompts.PREFLIGHT_QUESTION, False
    try:
        # Unless it is told to, a model that has the feature may well do without it for one look-up.
        for words in (question, f"{question} {prompts.PREFLIGHT_ASKS_FOR[feature]}"):
            reply = await rehearse(model, Request(_asking(words), [PROBE], vendor_feature=feature))
            if reply.used_feature:
                return []
            called = [call.name for call in reply.message.calls]
            has_called |= PROBE.name in called
        if not (lack := _lack_in_calls(feature, called)):
            if bare := await _true_count(model):
                lack = await _lack_in_counts(model, feature, bare)
            elif has_called:
                lack = "the model called a tool that it shouldn't have been able to call without it"
            else:
                return [
                    f"{needs} may lack it. The model didn't use it in the preflight, and the server's token "
                    "counts can't show it, since they are missing or don't grow with the prompt."
                ]
    except (Refusal, Outage) as error:
        # If this fails too, the feature isn't the cause.
        await rehearse(model, Request(_asking(question), [PROBE]))
        if isinstance(error, Refusal):
            raise DeadEnd(f"{needs} refuses it. {error.said}\n{fix}") from None
        raise RunError(f"{needs} answers only without it. {error}\n{fix}") from None
    if lack:
        raise DeadEnd(f"{needs} at {model.info.server} isn't shown to have it: {lack}.\n{fix}")
    return []


def _asking(words: str) -> list[Message]:
    return [Message(role="user", cause="question", content=words)]


def _lack_in_calls(feature: VendorFeature, called: Sequence[str]) -> str | None:
    for name in called:
        if re.match("tool_search|search_tools|code_execution|programmatic", name):
            return f"the server didn't run `{name[:64]}` itself, and handed the call back"
    if feature == "code" and PROBE.name in called:
        return "told to write code, the model itself called a tool that was only for its code"
    return None


async def _true_count(model: Model) -> int | None:
    """The input tokens of a bare question, unless the server gives none, or no more for a longer one."""
    question, padding = prompts.CALIBRATION_QUESTION, _LONG_TEXT[:1000]
    short = (await model.complete(Request(_asking(question)))).usage.input_tokens
    long = (await model.complete(Request(_asking(f"{padding}\n{question}")))).usage.input_tokens
    return short if short and long and (long - short) * _MOST_CHARACTERS_A_TOKEN >= len(padding) else None


async def _lack_in_counts(model: Model, feature: VendorFeature, bare: int) -> str | None:
    """A model needn't use a feature that it has, so the server's counts say what its prompt held."""
    asked = Request(_asking(prompts.CALIBRATION_QUESTION), [_LONG_PROBE if feature == "search" else PROBE])
    featured = await model.complete(replace(asked, vendor_feature=feature))
    own, listed = featured.usage.input_tokens, (await model.complete(asked)).usage.input_tokens
    if featured.used_feature or own is None or listed is None:
        return None
    base = bare if feature == "search" else listed
    if own - base < _LEAST_FEATURE_TOKENS:
        return f"the server ignores it, since a request took {own:,} tokens with it and {base:,} without"
    if feature == "search" and own - base > (listed - base) / 2:
        return f"the server doesn't defer tools, since one took {own:,} tokens deferred and {listed:,} listed"
    return None


async def preflight(
    model: Model, *, question: str, tools: Sequence[ToolDefinition], heard: Reply | None = None
) -> list[str]:
    """Return warnings for the report. Raises `RunError` for what would spoil every episode.

    `heard` is a rehearsal's reply. If it shows what the probe would, the probe isn't sent.
    """
    messages = _asking(question)
    if heard and not heard.fault and (heard.message.calls or not tools):
        reply = heard
    else:
        reply = await rehearse(model, Request(messages, [PROBE] if tools else []))
    if reply.fault == "context_overflow":
        raise DeadEnd(
            f"The context window of {model.info.name} can't hold one short question ({reply.detail}). "
            "Give it a larger window, or lower --max-output-tokens."
        )
    warnings = _doubts_about(reply, expect_call=bool(tools))
    if not tools:
        return warnings
    try:
        first = await model.render(Request(messages, tools))
        later = await model.render(Request([*messages, *_exchange(tools[0])], tools))
    except Outage as outage:
        return [*warnings, f"The tool list's rendering couldn't be checked: {outage}"]
    if first is None:
        return warnings + await _check_by_count(model, Request(messages, tools))
    return warnings + (_check_prompt(first, tools) or _check_later_prompt(later, tools))


def _exchange(tool: ToolDefinition) -> list[Message]:
    call = ToolCall(id="call00001", name=tool.name, arguments=json.dumps({"value": _ARGUMENT}))
    return [
        Message(role="assistant", cause="reply", calls=(call,)),
        Message(role="tool", cause="result", call_id=call.id, content=_RESULT),
    ]


def _doubts_about(reply: Reply, *, expect_call: bool) -> list[str]:
    doubts = []
    if reply.fault:
        doubts.append(f"The model's reply to the preflight question was unusable: {reply.detail}.")
    elif expect_call and not reply.message.calls:
        doubts.append(
            "The model didn't call the one tool that the preflight question needs. "
            "It may be poor at tool calls, or its server may not pass them on."
        )
    if reply.usage.input_tokens is None or reply.usage.output_tokens is None:
        doubts.append(
            "The server didn't report token usage in the preflight, so token figures may be unknown."
        )
    return doubts


def _check_prompt(prompt: str, tools: Sequence[ToolDefinition]) -> list[str]:
    if any(f"{{{tool.name} {tool.description}" in prompt for tool in tools):
        return [
            "The tool list reaches the model garbled: its template prints each tool as a Go struct, not as "
            "JSON, which harms only the arms with native tools. To mend it, save `ollama show --modelfile "
            "MODEL`, change the tools' `{{ .Function }}` to `{{ json .Function }}` (or `{{ . }}` to "
            "`{{ json . }}`), and `ollama create` a model from that file."
        ]
    missing = _missing(prompt, tools)
    if not missing:
        return []
    more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
    return [
        f"The tool list doesn't reach the model whole: its prompt lacks {', '.join(missing[:3])}{more}. "
        "This harms only the arms with native tools. Use a chat template that prints each tool as JSON."
    ]


def _check_later_prompt(prompt: str | None, tools: Sequence[ToolDefinition]) -> list[str]:
    if prompt is None:
        return ["The model's chat template fails on a conversation that holds a tool's result."]
    lost = {
        "the tool list": bool(_missing(prompt, tools)),
        "the model's own call": _ARGUMENT not in prompt,
        "the result": _RESULT not in prompt,
    }
    if not any(lost.values()):
        return []
    return [
        f"After a tool call, the model's chat template leaves out {' and '.join(filter(lost.get, lost))}. "
        "This harms only the arms with native tools. Use a template that prints them in every request."
    ]


def _missing(prompt: str, tools: Sequence[ToolDefinition]) -> list[str]:
    shown = _letters(prompt)
    return [
        f"{fact[:40]!r} of {tool.name}"
        for tool in tools
        for fact in dict.fromkeys((tool.name, tool.description, *facts(tool.parameters)))
        # A fact with a backslash in it is escaped in the prompt, and so is its JSON form.
        if _letters(fact) not in shown and _letters(json.dumps(fact)) not in shown
    ]


def _letters(text: str) -> str:
    """A text's letters and digits, since chat templates quote, escape and wrap it in their own ways."""
    return re.sub(r"\\+(u[0-9a-fA-F]{4}|[nrtbf])|[^A-Za-z0-9]", "", text)


async def _check_by_count(model: Model, request: Request) -> list[str]:
    """Warnings from the input count, for a server that can't show its prompt."""
    reply, tools = await model.complete(request), request.tools
    if reply.fault == "context_overflow":
        return [f"The tool list alone overflows the model's context window: {reply.detail}."]
    size = sum(len(text) for tool in tools for text in (tool.name, tool.description, *facts(tool.parameters)))
    counted = reply.usage.input_tokens
    if counted is None or counted * _MOST_CHARACTERS_A_TOKEN >= size:
        return []
    return [
        f"The server counted only {counted} input tokens for a request with {size} characters of tool "
        "definitions. It may drop or cut them, or leave them out of its count."
    ]
