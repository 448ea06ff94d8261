"""Measures each request of a thread: its size by cause, and its place in the work on a question."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from codemode_harness.features.traces.conversation import Definition, Request, Thread, Tokens, Turn
from codemode_harness.log import format as log
from codemode_harness.records import Usage
from codemode_harness.results.billing import input_by_cause

UNKNOWN = "unknown"
_NO_REPLY = Turn("assistant")


class Step(NamedTuple):
    """One request with its reply and its sizes."""

    request: Request
    # Empty where it wasn't recorded.
    reply: Turn
    sizes: dict[str, int]
    """The characters of its input, by cause."""
    characters: Tokens
    """Its input and output, in characters."""
    dialogue: int
    """The characters that every mode must send: the system prompt, the questions and the final answers."""
    opens: bool
    """Whether it follows a question, and not a tool's result."""
    closes: bool
    """Whether it is the last request for its question."""


def measure(thread: Thread) -> list[Step]:
    steps, sent, awaits_results = [], 0, False
    asked = results = replayed = answered = 0
    for request in thread.requests:
        for turn in thread.turns[sent : request.sent]:
            if turn.role == "assistant":
                replayed, awaits_results = replayed + turn.characters, bool(turn.calls)
                answered += 0 if awaits_results else len(turn.text)
            elif turn.role == "tool":
                results += len(turn.text)
            else:
                asked += len(turn.text)
        sent, reply, system = request.sent, thread.reply(request) or _NO_REPLY, len(request.system)
        sizes = {
            "instructions": system,
            "definitions": _definitions_characters(request.tools),
            "question": asked,
            "results": results,
            "replayed": replayed,
        }
        characters = Tokens(sum(sizes.values()), reply.characters)
        closes = not reply.calls or request is thread.requests[-1]
        dialogue = system + asked + answered
        steps.append(Step(request, reply, sizes, characters, dialogue, not awaits_results, closes))
    return steps


@lru_cache(32)
def _definitions_characters(tools: tuple[Definition, ...]) -> int:
    return sum(len(tool.text) for tool in tools)


def questions(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    """The requests that each question took."""
    start = 0
    for end, step in enumerate(steps, start=1):
        if step.closes:
            yield steps[start:end]
            start = end


def characters_by_cause(steps: Sequence[Step]) -> Iterator[Mapping[str, int]]:
    """The characters by cause, in parts that add up."""
    yield from (step.sizes for step in steps)
    yield {"output": sum([step.characters.output for step in steps])}


def tokens_by_cause(steps: Sequence[Step], *, lacks_definitions: bool) -> Iterator[Mapping[str, int]]:
    """The tokens by cause, in parts that add up. Input is split as a run's is, where it can all be seen."""
    seen: list[log.RequestRecord] = []
    output = unknown = 0
    for step in steps:
        if (tokens := step.request.tokens) is None:
            continue
        output += tokens.output
        if step.request.has_prompt:
            sizes = {cause: size for cause, size in step.sizes.items() if size}
            if lacks_definitions:
                sizes = _with_opening_unknown(sizes, steps[0].sizes)
            usage = Usage(
                input_tokens=tokens.input, output_tokens=tokens.output, reasoning_tokens=tokens.reasoning
            )
            seen.append(log.RequestRecord(usage=usage, characters=sizes))
        else:
            unknown += tokens.input
    yield {"output": output, UNKNOWN: unknown}
    yield from input_by_cause(seen, None)


def _with_opening_unknown(sizes: dict[str, int], opening: dict[str, int]) -> dict[str, int]:
    return {**(Counter(sizes) - Counter(opening)), UNKNOWN: sum(opening.values())}
