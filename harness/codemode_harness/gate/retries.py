"""Tell a write that is sent again after a failure from one that is meant to happen again."""

import math
from dataclasses import dataclass, replace

from codemode_harness.gate.calls import Result


@dataclass(frozen=True)
class _Earlier:
    call: str
    result: Result
    reply: int
    """The latest reply that sent it."""


class Retries:
    """A reply has failed if one of its writes failed or its code crashed. Its writes may then come again.

    Each is replayed once, in any order, for `window` replies. A replay in a failed reply doesn't count.
    """

    def __init__(self, window: float = math.inf) -> None:
        self._window, self._reply = window, 0
        self._awaited: list[_Earlier] = []
        self._in_doubt: dict[str, _Earlier] = {}
        """Writes whose results were lost."""
        self._happened: dict[str, Result] = {}
        self._quoted_before = False
        self._begin_a_reply()

    def _begin_a_reply(self) -> None:
        self._sent: list[_Earlier] = []
        self._warned_of: set[str] = set()
        self._has_failed = self._has_new_write = self._has_quoted = False
        self.may_be_quoting = False
        """The reply reads like a report of what was done, so none of the earlier writes is meant again."""

    def next_reply(self) -> None:
        if self._has_failed:
            self._awaited += self._sent
        self._quoted_before = self._only_quoted
        self._reply += 1
        oldest = self._reply - self._window
        self._awaited = [one for one in self._awaited if one.reply >= oldest]
        self._in_doubt = {
            call: one
            for call, one in self._in_doubt.items()
            if one.reply >= oldest and call not in self._warned_of
        }
        self._begin_a_reply()

    def failed(self, *, unheard: bool = False) -> None:
        """`unheard`: the model never got the reply's results, and so none of their warnings."""
        self._has_failed = True
        if unheard:
            self._warned_of.clear()

    @property
    def quoted_again(self) -> bool:
        """Told that its writes weren't run again, the model has again only quoted them."""
        return self._quoted_before and self._only_quoted

    @property
    def _only_quoted(self) -> bool:
        return self._has_quoted and not (self._has_new_write or self._has_failed)

    def earlier_result(self, call: str) -> Result | None:
        if earlier := next((one for one in self._awaited if one.call == call), None):
            self._awaited.remove(earlier)
            self._sent.append(replace(earlier, reply=self._reply))
            return earlier.result
        return None

    def quoted_result(self, call: str) -> Result | None:
        result = self._happened.get(call) if self.may_be_quoting else None
        self._has_quoted |= result is not None
        return result

    def is_in_doubt(self, call: str) -> bool:
        return call in self._in_doubt

    def warn_of(self, call: str) -> bool:
        """Whether the next reply may really send this write, which is in doubt.

        It may not after the reply that lost the result, whose code may have been retrying in a loop.
        """
        if is_later := self._in_doubt[call].reply < self._reply:
            self._warned_of.add(call)
        return is_later

    def ran(self, call: str, result: Result) -> None:
        if result.error is None:
            self._sent.append(_Earlier(call, result, self._reply))
            self._happened[call], self._has_new_write = result, True
        elif result.may_have_run:
            self._in_doubt[call] = _Earlier(call, result, self._reply)
