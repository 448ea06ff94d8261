"""Which tools return the most."""

from collections import Counter, deque
from collections.abc import Iterator

from codemode_harness.estimate.findings import ToolResults
from codemode_harness.traces.conversation import Call, Thread, ToolRun

_SHOWN = 10


class ResultSizes:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._largest: Counter[str] = Counter()

    def add(self, thread: Thread) -> None:
        for name, size in (*_results(thread), *thread.tool_runs):
            if size is not None:
                self._counts[name] += 1
                self._totals[name] += size
                self._largest[name] = max(size, self._largest[name])

    def largest(self) -> tuple[ToolResults, ...]:
        """By all that each tool returned."""
        return tuple(
            ToolResults(
                tool=name,
                results=self._counts[name],
                mean_characters=round(total / self._counts[name]),
                most_characters=self._largest[name],
            )
            for name, total in self._totals.most_common(_SHOWN)
        )


def _results(thread: Thread) -> Iterator[ToolRun]:
    """Those of the thread's own calls, and not of a worked example's."""
    in_order: deque[Call] = deque()
    by_id: dict[str, Call] = {}
    for turn in thread.turns[thread.requests[0].sent :]:
        if turn.calls:
            in_order, by_id = deque(turn.calls), {call.id: call for call in turn.calls if call.id}
        elif turn.answers:
            by_place = in_order.popleft().name if in_order else "(unnamed)"
            yield ToolRun(by_id.get(turn.answers.id, turn.answers).name or by_place, len(turn.text))
