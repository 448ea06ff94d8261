"""What every kind of finished run offers, and how a comparison offers it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from codemode_harness.log.migration import with_own_toolset_unnamed
from codemode_harness.log.storage import Run
from codemode_harness.report import comparison, spreadsheet
from codemode_harness.report.content import Form, Report
from codemode_harness.report.document import Document
from codemode_harness.report.page import PAGE_NAME
from codemode_harness.results.caveats import resume_helps
from codemode_harness.run.settings import FLAGS, Settings, as_text
from codemode_harness.words import command, counted
from codemode_tasks import builtin
from codemode_tasks.redaction import shown_options

_STRONGER_MODEL = "ollama/qwen3.5:9b"
_MOST_PAIRS_BY_HAND = 20


class Finished(Protocol):
    """A comparison, a sweep or a lab run that has ended, whether or not it is complete."""

    @property
    def summary(self) -> Any:
        """The record that `--json` prints. Its `complete` decides the exit status."""

    @property
    def resume_helps(self) -> bool:
        """Whether it lacks pairs that `resume` may get."""

    def document(self, form: Form, more: str = "") -> Document:
        """The report in this form. Where the brief form leaves tables out, `more` says how to see them."""

    def csv(self) -> str: ...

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

    def document(self, form: Form, more: str = "") -> Document:
        return comparison.document(self.report, form, self.repeated_by(), more)

    def csv(self) -> str:
        return spreadsheet.to_csv([spreadsheet.COLUMNS, *spreadsheet.rows(self.report)])

    def files(self) -> Iterator[tuple[Path, str]]:
        yield self.run.folder / PAGE_NAME, page_of(self)

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        return [("Report", str(saved)) if saved else ("Run", self.summary.run), ("Next", self.next_step())]

    def next_step(self) -> str:
        header, summary = self.run.header, self.summary
        # Without a verdict, neither a review nor more questions could decide anything.
        if summary.no_verdict == "fidelity":
            return "mend the likely cause, and try a few tasks with --tasks 6 before a whole run"
        if summary.no_verdict:
            return f"to choose an arm, have a model play the user: {self.repeated_by()} --user-model MODEL"
        if (review := summary.review) and review.pending:
            step = f"judge {counted(review.pending, 'pair')}: {command('review', summary.run)}"
            is_long = review.pending > _MOST_PAIRS_BY_HAND and not review.judges
            return step + " (with --judge MODEL, a model judges them first)" * is_long
        is_embedded = all(arm.model.name.startswith("local/") for arm in header.arms)
        suite, more = header.settings.get("suite", "shop"), summary.recommendation.more_questions
        open_replies = sum(arm.interventions.get("unread_answer", 0) for arm in summary.modes.values())
        if open_replies and summary.recommendation.kind == "inconclusive" and not is_embedded:
            return f"judge {counted(open_replies, 'reply')}: {command('review', summary.run)}"
        if more and summary.complete and self.kind == "compare" and not is_embedded:
            return self._how_to_add_questions(more, suite)
        if all(arm.model.scripted for arm in header.arms):
            return f"measure a model: {command('compare', suite, '-m', _STRONGER_MODEL)}"
        if not is_embedded:
            return ""
        words = (
            ["-m", _STRONGER_MODEL, "--tasks", "60"] if suite == "shop" else [suite, "-m", _STRONGER_MODEL]
        )
        return f"try a stronger model: {command('compare', *words)}"

    def _how_to_add_questions(self, more: int, suite: str) -> str:
        """The step that adds `more` questions. Only new templates are evidence, and those may run out."""
        record, run = self.run.header.suite, self.summary.run
        spare = (record.templates or 0) - len({task.template for task in record.tasks})
        if spare >= more:
            return f"add questions: {command('extend', run, '--tasks', str(more))}"
        if suite in builtin.SUITES:
            return (
                f"{suite} has too few distinct questions to settle it, so draft your own: {command('init')}"
            )
        if record.traffic:
            # Questions that are written by hand would be no part of the traffic's sample.
            size = len(record.tasks) + more
            if size > record.traffic.conversations:
                return f"it would take about {size:,} conversations, so collect more traces and draft again"
            return (
                f"draft into another folder with --tasks {size} and the same seed, add its new tasks to "
                f"{suite}, and then: {command('extend', run)}"
            )
        new = counted(more - max(0, spare), "distinct question")
        return f"add about {new} to {suite}, and then: {command('extend', run)}"


def page_of(finished: Finished) -> str:
    from codemode_harness.report.document.html import to_html  # jinja2 is slow to load.

    return to_html(finished.document("page"))


def repeat_command(
    settings: Mapping[str, Any], subcommand: str = "compare", *more: str, always: Collection[str] = ("model",)
) -> str:
    """The command that repeats a run. It names each setting that isn't the default, or is in `always`."""
    defaults = Settings().model_dump(mode="json")
    words = [settings.get("suite", defaults["suite"]), *more]
    # Logs of release 0.1.0 may hold a short key in a URL's path.
    for name, value in shown_options(with_own_toolset_unnamed(dict(settings))).items():
        if value is None or name in ("suite", "out") or (value == defaults.get(name) and name not in always):
            continue
        words += (
            FLAGS[name].words(value) if name in FLAGS else [f"--{name.replace('_', '-')}", as_text(value)]
        )
    return command(*subcommand.split(), *words)
