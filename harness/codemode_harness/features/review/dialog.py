"""A review in the terminal, one pair or open reply at a time."""

import sys
from collections.abc import Callable, Sequence

from rich.console import Console, Group
from rich.padding import Padding

from codemode_harness.features.review.items import NO_ANSWER, Item, Ruling, Side
from codemode_harness.report.document.terminal import text
from codemode_harness.report.show import turns

_OF_A_PAIR = "Which is right: a, b, both or neither? (t: transcripts, s: skip, u: go back, q: quit) "
_OF_A_REPLY = "Does it give the expected answer: yes or no? (t: transcript, s: skip, u: go back, q: quit) "


def ask_each(items: Sequence[Item], save: Callable[[Item, Ruling], None], out: Console) -> None:
    place = 0
    while place < len(items):
        item = items[place]
        _print_item(item, f"{place + 1} of {len(items)}", out)
        typed = _ask(item, out)
        if typed == "q":
            return
        if typed in item.spellings:
            save(item, item.spellings[typed])
        place = max(0, place - 1) if typed == "u" else place + 1


def _ask(item: Item, out: Console) -> str:
    prompt = _OF_A_REPLY if item.expected else _OF_A_PAIR
    while True:
        out.print(text(prompt, "cyan"), end="" if sys.stdin.isatty() else "\n", soft_wrap=True)
        if not (line := sys.stdin.readline()):
            return "q"
        typed = line.strip().casefold()
        if typed == "n":
            return "neither"
        if typed in (*item.spellings, "s", "u", "q"):
            return typed
        if typed == "t":
            for name, side in _named(item):
                out.rule(text("Transcript" if item.expected else f"Transcript {name}"))
                out.print(Group(*turns(side.shown)) if side.shown else "")


def _print_item(item: Item, place: str, out: Console) -> None:
    out.print()
    out.rule(text(place))
    out.print(text(item.asked, "bold"))
    if item.expected:
        out.print(text("\nExpected:", "bold"))
        out.print(Padding.indent(text(item.expected), 3))
    for name, side in _named(item):
        out.print(text(f"\n{name}:", "bold"))
        # Indented, so that no line of an answer can pass for a label.
        is_dialogue = side.shown and side.shown.turns and side.answer != NO_ANSWER  # It holds its writes.
        for said in filter(
            None, [side.answer, "" if is_dialogue else side.writes and f"Writes: {side.writes}"]
        ):
            out.print(Padding.indent(text(said), 3))
    out.print()


def _named(item: Item) -> list[tuple[str, Side]]:
    return [("Reply", item.a)] if item.expected else [("a", item.a), ("b", item.b)]
