"""Measures each request of a thread: its size by cause, and its place in the work on a question."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codemode_harness.features.traces.conversation import Request, Thread, Tokens, Turn
from codemode_harness.features.traces.pricing import as_usage
from codemode_harness.log import format as log
from codemode_harness.results.billing import input_by_cause

UNKNOWN = "unknown"
_CAUSES = {"user": "question", "tool": "results", "assistant": "replayed"}


class Step(NamedTuple):
    """One request with its reply and its sizes."""

    request: Request
    # Empty where it wasn't recorded.
    reply: Turn
    sizes: dict[str, int]
    """The characters of its input, by cause."""
    dialogue: int
    """The characters that every mode must send: the system prompt, the questions and the final answers."""
    opens: bool
    """Whether it follows a question, and not a tool's result."""
    closes: bool
    """Whether it is the last request for its question."""

    @property
    def characters(self) -> Tokens:
        """The step's input and output, in characters."""
        return Tokens(sum(self.sizes.values()), self.reply.characters)


def measure(thread: Thread) -> list[Step]:
    steps, sent, dialogue, awaits_results = [], 0, 0, False
    history = dict.fromkeys(_CAUSES.values(), 0)
    for request in thread.requests:
        for turn in thread.turns[sent : request.sent]:
            history[_CAUSES[turn.role]] += turn.characters
            dialogue += len(turn.text) if turn.role != "tool" and not turn.calls else 0
            awaits_results = bool(turn.calls) if turn.role == "assistant" else awaits_results
        sent, reply = request.sent, thread.reply(request) or Turn("assistant")
        definitions = sum(len(tool.text) for tool in request.tools)
        sizes = {"instructions": len(request.system), "definitions": definitions, **history}
        closes = not reply.calls or request is thread.requests[-1]
        steps.append(Step(request, reply, sizes, dialogue + len(request.system), not awaits_results, closes))
    return steps


def questions(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    """The requests that each question took."""
    start = 0
    for end, step in enumerate(steps, start=1):
        if step.closes:
            yield steps[start:end]
            start = end


def characters_by_cause(steps: Sequence[Step]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for step in steps:
        totals.update(step.sizes, output=step.reply.characters)
    return totals


def tokens_by_cause(steps: Sequence[Step], *, lacks_definitions: bool) -> Counter[str]:
    """The tokens by cause, split as a run's are. Input that can't all be seen is of unknown cause."""
    totals: Counter[str] = Counter()
    seen: list[log.RequestRecord] = []
    for step in steps:
        if (tokens := step.request.tokens) is None:
            continue
        totals["output"] += tokens.output
        if step.request.has_prompt:
            sizes = {cause: size for cause, size in step.sizes.items() if size}
            if lacks_definitions:
                sizes = _with_opening_unknown(sizes, steps[0].sizes)
            seen.append(log.RequestRecord(usage=as_usage(tokens), characters=sizes))
        else:
            totals[UNKNOWN] += tokens.input
    for parts in input_by_cause(seen, None):
        totals.update(parts)
    return totals


def _with_opening_unknown(sizes: dict[str, int], opening: dict[str, int]) -> dict[str, int]:
    return {**(Counter(sizes) - Counter(opening)), UNKNOWN: sum(opening.values())}
