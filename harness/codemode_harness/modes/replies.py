"""Ask for a reply, and set aside what is no part of it: its thinking, and any output that it made up.

A server ends a reply at a native call, so the model can't make up the call's result. Nothing ends a
reply at a fenced block, so stop texts ask for that, and whatever still gets past them is set aside.
"""

import re
from dataclasses import replace

from codemode_harness import prompts
from codemode_harness.episode.meter import Meter
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.records import Message
from codemode_tasks.replies import python_blocks, split_thinking

_MARKUP = r"[ \t*_`#>]*"
_ANSWER = rf"(?:\bANSWER|(?i:\bfinal answer|^{_MARKUP}answer))[*_ ]*:"
_LABEL = r"(?:(?:code|execution|expected|tool) )?(?:outputs?|results?|observation|stdout|out ?\[\d+\])"
_INVENTED = re.compile(
    "|".join(
        [
            _ANSWER,
            rf"(?i:^{_MARKUP}{_LABEL}[*_ ]*(?::|\r?$))",
            r"(?i:<(?:output|result|observation|tool_response|tool_result)>)",
            r"(?i:^[ \t]*```(?:output|text|txt|plaintext|console|json)?[ \t\r]*\n\s*\S)",
            r"(?i:\b(?:(?:output|result|answer) (?:is|was|will be)|prints|outputs|printed)[\s:*`$]*-?\d)",
        ]
    ),
    re.MULTILINE,
)
_LOOKS_BACK = re.compile(r"(?i)\b(?:\w{3,}ed|used|ran|was|were|did|made|sent|done|(?:I|we)(?:'ve| have))\b")
_LOOKS_AHEAD = re.compile(r"(?i)\b(?:now|next|again|another|second|will|let|need|\w+'ll)\b")


async def next_reply(meter: Meter, request: Request, *, runs_fences: bool) -> Reply:
    """The reply for one of our own modes. With `runs_fences`, it ends where its fenced code does."""
    reply = await meter.complete(replace(request, stop=prompts.STOP_TEXTS) if runs_fences else request)
    if runs_fences and _may_be_cut(reply):
        reply = await _without_stop_texts(meter, request, reply)
    message = with_thinking_aside(reply.message)
    if runs_fences:
        message = _ended_at_its_code(message, is_truncated=reply.truncated)
    if message.thinking or message.invented:
        meter.requests[-1] = meter.requests[-1].model_copy(update={"trimmed": True})
    return reply.model_copy(update={"message": message})


async def agent_reply(meter: Meter, request: Request) -> Reply:
    """The reply for an agent with its own loop, which has its own stop texts and finds its own code."""
    reply = await meter.complete(request)
    if (
        request.stop
        and not reply.truncated
        and reply.fault != "context_overflow"
        and _ends_in_thinking(reply)
    ):
        reply = await _without_stop_texts(meter, request, reply)
    return reply.model_copy(update={"message": with_thinking_aside(reply.message)})


def reads_as_final(reply: Message) -> bool:
    """Whether a reply with code may only be quoting it: it gives an answer, or speaks only of the past."""
    prose = as_final(reply).content
    for block in reversed(list(python_blocks(prose))):
        prose = f"{prose[: block.start]}\n{prose[block.end :]}"
    has_answer = re.search(rf"{_ANSWER}\s*\S", prose, re.MULTILINE)
    return bool(has_answer or (_LOOKS_BACK.search(prose) and not _LOOKS_AHEAD.search(prose)))


def as_final(reply: Message) -> Message:
    """The reply as a last one: its code was only quoted, so what follows that wasn't invented."""
    if not reply.invented:
        return reply
    return reply.model_copy(update={"content": f"{reply.content}\n{reply.invented}", "invented": ""})


def with_thinking_aside(message: Message) -> Message:
    """The message with its thinking moved out. A call within unfinished thinking is a draft, and goes too."""
    split = split_thinking(message.content)
    if not split.thinking:
        return message
    kept = {"content": split.said, "thinking": split.thinking}
    drafts = {"calls": (), "thinking": split.thinking + _as_text(message)} if split.is_unfinished else {}
    return message.model_copy(update=kept | drafts)


def _ended_at_its_code(message: Message, *, is_truncated: bool) -> Message:
    """The message up to any invented output. Later blocks and calls rest on that, so they go with it."""
    text = message.content
    blocks = list(python_blocks(text))
    for block, following in zip(blocks, [*(later.start for later in blocks[1:]), len(text)], strict=False):
        if _INVENTED.search(text[block.end : following]):
            invented = text[block.end :].strip() + _as_text(message)
            return message.model_copy(
                update={"content": text[: block.end], "invented": invented, "calls": ()}
            )
    if blocks and not blocks[-1].is_closed and not is_truncated:
        # The server took the closing fence away with the rest of the stop text.
        gap = "" if text.rstrip(" \t").endswith(("\n", "`")) else "\n"
        return message.model_copy(update={"content": f"{text}{gap}```"})
    return message


def _as_text(message: Message) -> str:
    return "".join(f"\n{call.name}({call.arguments})" for call in message.calls)


def _may_be_cut(reply: Reply) -> bool:
    """Whether a stop text may have matched elsewhere than at a block's end. Few servers say if one did."""
    if reply.truncated or reply.fault == "context_overflow" or reply.message.calls or _holds_a_stop(reply):
        return False
    said = split_thinking(reply.message.content).said
    if re.search(rf"{_ANSWER}\s*\S", said, re.MULTILINE) or any(python_blocks(said)):
        return _breaks_off(reply)
    # A final reply may have been about to quote an output, in a fence of its own.
    return _breaks_off(reply) or not said or said.rstrip(" ").endswith((":", "\n"))


def _breaks_off(reply: Reply) -> bool:
    """Whether it ends inside its thinking, a string of its code, or a fence that holds no code."""
    if _ends_in_thinking(reply):
        return True
    said = split_thinking(reply.message.content).said
    if blocks := list(python_blocks(said)):
        return blocks[-1].has_open_string and not blocks[-1].is_closed
    return said.count("```") % 2 == 1


def _ends_in_thinking(reply: Reply) -> bool:
    message, split = reply.message, split_thinking(reply.message.content)
    return split.is_unfinished or bool(message.reasoning and not split.said.strip() and not message.calls)


def _holds_a_stop(reply: Reply) -> bool:
    return any(stop in reply.message.content for stop in prompts.STOP_TEXTS)


async def _without_stop_texts(meter: Meter, request: Request, first: Reply) -> Reply:
    """Ask again. The first reply stands unless it proves to have been cut, so code gets no second try."""
    second = await meter.send(replace(request, stop=()))
    was_cut = _breaks_off(first) or _holds_a_stop(second)
    meter.keep_one_of_two(second=was_cut)
    return second if was_cut else first
