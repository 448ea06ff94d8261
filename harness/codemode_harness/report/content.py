"""What every form of a run's report is made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from codemode_harness.log.format import Episode
from codemode_harness.log.storage import Run
from codemode_harness.results.analysis import summarize
from codemode_harness.results.pairs import Pair, whole_pairs, without_controls
from codemode_harness.results.summary import Comparison, Summary

Form = Literal["brief", "full", "record", "page"]
"""A report's form: for a terminal, without or with `--full`; a decision record in Markdown; or a page."""


@dataclass(frozen=True)
class Report:
    """A run's log with its summary."""

    run: Run
    summary: Summary

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run, summarize(run))

    @cached_property
    def pairs(self) -> list[Pair]:
        return whole_pairs(self.run)[0]

    @cached_property
    def contests(self) -> list[Comparison]:
        """The comparisons that have no control in them."""
        real = {arm.label for arm in without_controls(self.run.header.arms)}
        return [one for one in self.summary.comparisons if {one.a, one.b} <= real]

    def episodes(self, arm: str) -> list[Episode]:
        """The arm's episodes in whole pairs, which are the only ones that count."""
        return [pair.episodes[arm] for pair in self.pairs]
