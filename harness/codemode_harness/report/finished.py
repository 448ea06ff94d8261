"""What every kind of finished run offers, and how a comparison offers it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from rich.console import Console

from codemode_harness.log.storage import Run
from codemode_harness.report import markdown, page, spreadsheet
from codemode_harness.report.content import Report
from codemode_harness.report.repeat import repeat_command
from codemode_harness.report.terminal import print_brief, print_report
from codemode_harness.results.caveats import resume_helps
from codemode_harness.words import command, counted
from codemode_tasks import builtin

STRONGER_MODEL = "ollama/qwen3.5:9b"


class Finished(Protocol):
    """A comparison, a sweep or a lab run that has ended, whether or not it is complete."""

    @property
    def summary(self) -> Any:
        """The record that `--json` prints. Its `complete` decides the exit status."""

    @property
    def resume_helps(self) -> bool:
        """It lacks pairs that `resume` may get."""

    def print(self, out: Console) -> None: ...

    def print_brief(self, out: Console, more: str) -> None:
        """What a reader needs to decide. Where that leaves tables out, `more` says how to see them."""

    def markdown(self) -> str: ...

    def csv(self) -> str: ...

    def page(self) -> str: ...

    def files(self) -> Iterator[tuple[Path, str]]:
        """What is saved in its folder: the page, and whatever belongs with that."""

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        """Labelled lines that follow the result of a run that has just ended."""


@dataclass
class FinishedRun:
    """A comparison of modes. Another kind of run with one log overrides what differs."""

    run: Run
    arm_noun = "mode"

    @property
    def kind(self) -> str:
        """The command that makes such a run. Only runs of one kind can be set against each other."""
        return "compare"

    @cached_property
    def report(self) -> Report:
        return Report.of(self.run)

    def repeated_by(self) -> str:
        return repeat_command(self.run.header.settings)

    @property
    def summary(self) -> Any:
        return self.report.summary

    @property
    def resume_helps(self) -> bool:
        return not self.summary.complete and resume_helps(self.run)

    def print(self, out: Console) -> None:
        print_report(self.report, out)

    def print_brief(self, out: Console, more: str) -> None:
        print_brief(self.report, out, more)

    def markdown(self) -> str:
        return markdown.decision_record(self.report, self.repeated_by())

    def csv(self) -> str:
        return spreadsheet.run_csv(self.report)

    def page(self) -> str:
        return page.run_page(self.report, self.repeated_by())

    def files(self) -> Iterator[tuple[Path, str]]:
        yield self.run.folder / page.PAGE_NAME, self.page()

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        return [("Run", self.summary.run), ("Report", str(saved or "")), ("Next", self.next_step())]

    def next_step(self) -> str:
        header, summary = self.run.header, self.summary
        if summary.review and summary.review.pending:
            return f"judge {counted(summary.review.pending, 'pair')}: {command('review', summary.run)}"
        is_embedded = all(arm.model.name.startswith("local/") for arm in header.arms)
        suite, more = header.settings.get("suite", "shop"), summary.recommendation.more_questions
        open_replies = sum(arm.interventions.get("unread_answer", 0) for arm in summary.modes.values())
        if open_replies and summary.recommendation.kind == "inconclusive" and not is_embedded:
            return f"judge {counted(open_replies, 'reply')}: {command('review', summary.run)}"
        if more and summary.complete and self.kind == "compare" and not is_embedded:
            return self._how_to_add_questions(more, suite)
        if all(arm.model.scripted for arm in header.arms):
            return f"measure a model: {command('compare', suite, '-m', STRONGER_MODEL)}"
        if not is_embedded:
            return ""
        words = ["-m", STRONGER_MODEL, "--tasks", "60"] if suite == "shop" else [suite, "-m", STRONGER_MODEL]
        return f"try a stronger model: {command('compare', *words)}"

    def _how_to_add_questions(self, more: int, suite: str) -> str:
        """Only questions of new templates are evidence, and a suite has only so many."""
        record, run = self.run.header.suite, self.summary.run
        spare = (record.templates or 0) - len({task.template for task in record.tasks})
        if spare >= more:
            return f"add questions: {command('extend', run, '--tasks', str(more))}"
        if suite in builtin.SUITES:
            return (
                f"{suite} has too few distinct questions to settle it, so draft your own: {command('init')}"
            )
        new = counted(more - max(0, spare), "distinct question")
        return f"add about {new} to {suite}, and then: {command('extend', run)}"
