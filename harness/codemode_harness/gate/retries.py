"""Tell a write that is sent again after a failure from one that is meant to happen again."""

from codemode_harness.gate.calls import Result

_Slot = tuple[str, Result] | None
"""A write that happened, with its result. None stands for one that failed, and may come back mended."""


class Retries:
    """A retry follows a reply that failed in part, and sends its writes again from the start."""

    def __init__(self) -> None:
        self._awaited: list[_Slot] = []
        """The failed reply's writes that this one has yet to send again."""
        self._sent: list[_Slot] = []

    def next_reply(self, *, after_a_failure: bool) -> None:
        # A retry may itself fail before it has resent everything.
        self._awaited = [*self._sent, *self._awaited] if after_a_failure else []
        self._sent = []

    def earlier_result(self, call: str) -> Result | None:
        place, slot = next(((n, slot) for n, slot in enumerate(self._awaited) if slot), (0, None))
        if slot is None or slot[0] != call:
            return None
        del self._awaited[: place + 1]
        self._sent.append(slot)
        return slot[1]

    def happened(self, call: str, result: Result) -> None:
        """A new write takes the place of one that failed. Anywhere else, it shows that this is no retry."""
        mends_one = bool(self._awaited) and self._awaited[0] is None
        self._awaited = self._awaited[1:] if mends_one else []
        self._sent.append((call, result))

    def failed(self) -> None:
        self._sent.append(None)
