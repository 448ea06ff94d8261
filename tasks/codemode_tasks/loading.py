"""Chooses the suite that a name stands for: a built-in one, or a user's file."""

from dataclasses import replace
from pathlib import Path

from codemode_tasks import builtin
from codemode_tasks.alternatives import with_toolset
from codemode_tasks.builtin.suites import LANGUAGES, TOOLSETS, load_builtin, load_projects
from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.suites.loading import read_spec, suite_of_requests, suite_of_tasks
from codemode_tasks.suites.suite import Suite
from codemode_tasks.tools.composite import InertToolset


def load_suite(
    source: str | Path = "shop",
    *,
    tasks: int | None = None,
    seed: int = 0,
    toolset: str | None = None,
    need_tasks: bool = True,
    each_template: bool = False,
) -> Suite:
    """The suite that `source` names: a built-in one, a YAML file, or a folder that holds suite.yaml.

    With no `toolset`, it has its own tools.
    With `each_template` and no count, a built-in suite gives a task of every template, not just a few.
    """
    if source in builtin.SUITES:
        suite = load_builtin(str(source), tasks=tasks, seed=seed, each_template=each_template)
    else:
        suite = suite_of_tasks(_find(Path(source)), tasks, seed, TOOLSETS, need_tasks)
    suite = _noting_a_shortfall(suite, tasks)
    return suite if toolset is None else with_toolset(suite, toolset)


def load_requests(source: str | Path, *, count: int | None = None, seed: int = 0) -> Suite:
    """A suite whose tasks are its `requests`, for the lab."""
    if source in builtin.SUITES:
        raise SuiteError(f"{source} has no `requests`. Name a suite file that has, or leave SUITE out.")
    if source in LANGUAGES:
        projects = load_projects(str(source))
        path, spec, toolset = Path(source), projects.spec, InertToolset((projects.tool,))
    else:
        path = _find(Path(source))
        spec, toolset = read_spec(path), None
    return _noting_a_shortfall(suite_of_requests(spec, path, count, seed, TOOLSETS, toolset), count)


def _noting_a_shortfall(suite: Suite, count: int | None) -> Suite:
    if count is None or len(suite.tasks) >= count:
        return suite
    note = f"{count} tasks were asked for, and the suite has only {len(suite.tasks)}."
    return replace(suite, notes=(*suite.notes, note))


def _find(path: Path) -> Path:
    found = path / "suite.yaml" if path.is_dir() else path
    if not found.exists():
        nearby = [str(other) for other in found.parent.glob("*.y*ml")]
        raise SuiteError(f"No suite file {str(found)!r}. {suggestion(str(path), [*builtin.SUITES, *nearby])}")
    return found
