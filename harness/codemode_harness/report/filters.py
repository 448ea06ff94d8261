"""What a page's list of tasks can be filtered by. transcripts.js matches a choice against a task's marks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from codemode_harness.log.format import ArmRecord
from codemode_harness.report import conduct
from codemode_harness.report.content import Report
from codemode_harness.report.transcripts import Attempt
from codemode_harness.results import wording
from codemode_harness.results.pairs import without_controls

Choices = dict[str, str]
"""The values of a menu, each with its label."""

_MOST_ARMS_TO_PAIR = 5


@dataclass(frozen=True)
class Filters:
    """An arm goes by its place, since its label may hold any text."""

    report: Report
    attempts: list[Attempt]

    @property
    def _arms(self) -> tuple[ArmRecord, ...]:
        return self.report.run.header.arms

    @cached_property
    def _rivals(self) -> list[int]:
        """A control fails most tasks, so it would swamp the rest. A lab's variants only look like twins."""
        real = without_controls(self._arms)
        is_all = self.report.run.header.lab or len(real) < 2
        return [place for place, arm in enumerate(self._arms) if is_all or arm in real]

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self._arms)), 2))

    def arms(self) -> Choices:
        controls = [arm.label for place, arm in enumerate(self._arms) if place not in self._rivals]
        anywhere = f"any arm but {wording.listed(controls)}" if controls else "any arm"
        each = {str(place): arm.label for place, arm in enumerate(self._arms)}
        return {" ".join(map(str, self._rivals)): anywhere} | each

    def pairs(self) -> Choices:
        """Which arms must disagree. The first choice is any two that are no controls."""
        any_two = " ".join(f"{a}-{b}" for a, b in combinations(self._rivals, 2))
        but = " but controls" * (len(self._rivals) < len(self._arms))
        named = {
            f"{a}-{b}": f"{self._arms[a].label} and {self._arms[b].label}"
            for a, b in self._pairs
            if a == 0 or len(self._arms) <= _MOST_ARMS_TO_PAIR or f"{a}-{b}" == any_two
        }
        return {any_two: f"any two{but}"} | named

    def failures(self) -> Choices:
        met = {self.failure(one, arm.label) for one in self.attempts for arm in self._arms}
        return {name.replace(" ", "-"): name for name in conduct.RESULTS if name in met}

    def endings(self) -> Choices:
        met = {episode.ending for episode in self.report.run.episodes}
        return {ending: ending.replace("_", " ") for ending in sorted(met)}

    def failure(self, attempt: Attempt, label: str) -> str:
        """Its class, as the chart of episodes has it. A lab runs no tools, so it has no such classes."""
        if attempt.may_be_right(label) or self.report.run.header.lab:
            return ""
        return conduct.result_of(attempt.episodes[label], next(a for a in self._arms if a.label == label))

    def outcome_marks(self, attempt: Attempt) -> str:
        """For each arm, the choices of outcome that it matches."""
        marks = []
        for label in (arm.label for arm in self._arms):
            own = [attempt.episodes[label].ending] if label in attempt.episodes else []
            if not attempt.may_be_right(label):
                own += ["failed", self.failure(attempt, label).replace(" ", "-")]
            marks.append(" ".join(own))
        return ",".join(marks)

    def pair_marks(self, attempt: Attempt) -> str:
        labels = [arm.label for arm in self._arms]
        return " ".join(f"{a}-{b}" for a, b in self._pairs if attempt.disagree(labels[a], labels[b]))
