"""The limit on a vendor's code that pauses without end. We can't stop it, and a pause takes no step."""

from codemode_harness.episode.meter import EpisodeEnded
from codemode_harness.models.protocol import Reply
from codemode_harness.runtime.gate.gate import Gate


class PauseLimit:
    """Ends an episode after as many idle pauses in a row as a turn has steps."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._idle = self._calls_before = 0

    def count(self, reply: Reply) -> None:
        """Count a reply whose calls have been answered. Those to an agent's own tools pass no gate."""
        calls, self._calls_before = self._gate.calls[self._calls_before :], len(self._gate.calls)
        has_worked = any(call.decision != "over_budget" for call in calls) if calls else reply.code.calls
        self._idle = 0 if has_worked or reply.is_round_trip else self._idle + 1
        if self._idle >= self._gate.rules.limits.steps:
            detail = f"The vendor's code paused {self._idle} times in a row with no call that could run."
            raise EpisodeEnded("step_limit", detail)
