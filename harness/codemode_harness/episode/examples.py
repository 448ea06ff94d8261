"""Worked examples in the two forms that a server can be given: as earlier turns, or as text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from codemode_harness import prompts
from codemode_harness.models.mending import portable_id
from codemode_harness.records import Message


def as_history(turns: Iterable[Message]) -> Iterator[Message]:
    """Each call gets an id of its own, of a form that every provider takes."""
    numbers, ids = count(1), dict[str | None, str]()
    for turn in turns:
        ids |= {call.id: portable_id(next(numbers), "demo") for call in turn.calls}
        calls = tuple(call.model_copy(update={"id": ids[call.id]}) for call in turn.calls)
        changes = {"cause": "example", "calls": calls, "call_id": ids.get(turn.call_id), "defines": ""}
        yield turn.model_copy(update=changes)


def as_text(opening: Sequence[Message]) -> tuple[Message, ...]:
    """The instructions with the examples written out below them, for a server that refuses made-up turns."""
    if len(opening) < 2:
        return tuple(opening)
    system, *turns = opening
    text = "\n\n".join([system.content, prompts.EXAMPLES_FOLLOW, *map(_told, turns), prompts.EXAMPLES_END])
    return (system.model_copy(update={"content": text}),)


def _told(turn: Message) -> str:
    said = [prompts.TOLD_TURNS[turn.role].format(text=turn.content)] if turn.content else []
    calls = (prompts.TOLD_CALL.format(name=call.name, arguments=call.arguments) for call in turn.calls)
    return "\n".join([*said, *calls])
