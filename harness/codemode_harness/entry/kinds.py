"""Tell a comparison, a sweep and a lab run apart. The lab is imported only for a run of its own."""

from collections.abc import Callable
from pathlib import Path

from codemode_harness.errors import UsageError
from codemode_harness.log.reading import Run, read_run
from codemode_harness.report.finished import Finished, FinishedRun
from codemode_harness.run.folder import is_sweep
from codemode_harness.run.preparation import COMPARISON, Recipe
from codemode_harness.run.settings import Settings
from codemode_harness.sweep.output import FinishedPoint, FinishedSweep


def recipe_for(settings: Settings) -> Recipe:
    if settings.lab:
        from codemode_harness.lab.preparation import LAB

        return LAB
    return COMPARISON


def open_finished(place: Path, revise: Callable[[Run], Run] = lambda run: run) -> Finished:
    """`revise` is applied to each log as it is read."""

    def read(folder: Path) -> Run:
        return revise(read_run(folder))

    return FinishedSweep(place, read) if is_sweep(place) else as_finished(read(place))


def as_finished(run: Run) -> FinishedRun:
    if run.header.lab:
        from codemode_harness.lab.output import FinishedLab

        return FinishedLab(run)
    return FinishedPoint(run) if is_sweep(run.folder.resolve().parent) else FinishedRun(run)


def read_one_run(place: Path) -> Run:
    """For a command that can't take a sweep."""
    if is_sweep(place):
        points = FinishedSweep(place).point_folders
        example = f", such as {points[0]}" if points else ""
        raise UsageError(f"{place} is a sweep, and this takes one run. Name one of its points{example}.")
    return read_run(place)


def require_comparison(run: Run, flags: str) -> None:
    if run.header.lab:
        raise UsageError(f"{flags} are for a comparison, and this is a lab run. Drop them.")
