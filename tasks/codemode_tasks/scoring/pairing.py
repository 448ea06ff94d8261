"""Match two collections item for item, where being the same is a test and not equality."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeVar

Given = TypeVar("Given")
Expected = TypeVar("Expected")


def pair_up(
    given: Sequence[Given],
    expected: Sequence[Expected],
    same: Callable[[Given, Expected], bool],
    *,
    ordered: bool,
) -> bool:
    """It is quickest where the two are in about the same order."""
    if len(given) != len(expected):
        return False
    if ordered:
        return all(map(same, given, expected))
    holder: dict[int, int] = {}
    held: dict[int, int] = {}

    def seat(newcomer: int) -> bool:
        """Within a tolerance an item may fit several places, so earlier ones are moved to make room."""
        reached_by: dict[int, int] = {}
        waiting = deque([newcomer])
        while waiting:
            item = waiting.popleft()
            for place in chain(range(item, len(expected)), range(item)):
                if place in reached_by or not same(given[item], expected[place]):
                    continue
                reached_by[place] = item
                if place in holder:
                    waiting.append(holder[place])
                    continue
                free: int | None = place
                while free is not None:
                    mover = reached_by[free]
                    holder[free], held[mover], free = mover, free, held.get(mover)
                return True
        return False

    return all(map(seat, range(len(given))))
