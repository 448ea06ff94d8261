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
from codemode_harness.words import command
from codemode_tasks.redaction import shown_options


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
        return [("Report", str(saved)) if saved else ("Run", self.summary.run)]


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
