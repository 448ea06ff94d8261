"""A suite once it is loaded: its tasks have their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codemode_tasks.scoring.values import Scorable
from codemode_tasks.suites.checks import Checks
from codemode_tasks.suites.plan import Plan
from codemode_tasks.suites.spec import SuiteSpec
from codemode_tasks.tables.database import Database
from codemode_tasks.tool import Toolset


@dataclass(frozen=True, kw_only=True)
class Task(Scorable):
    id: str
    kind: str
    template: str
    check: str | None = None
    """The suite's own judge, as file.py:function."""
    plan: Plan | None = None
    plain_plan: Plan | None = None
    plans: Mapping[str, str] = field(default_factory=dict)
    """For other toolsets, by name. One is read only when its toolset is used, with the `params` filled in."""
    params: Mapping[str, Any] = field(default_factory=dict)
    state: Any = None
    """The expected final state. None: it isn't checked."""
    call: Mapping[str, Any] | None = None
    """For a request of the lab: the expected `tool`, its `arguments`, those to `ignore`, and `example`."""

    @property
    def awaits_its_plan(self) -> bool:
        """Its answer is its plan's result, which isn't known until the tools run."""
        return self.plan is not None and self.answer is None and self.state is None and self.check is None

    @property
    def compares_an_answer(self) -> bool:
        """With a key, by a check or with another arm's. False where only a state or a call is judged."""
        return self.answer is not None or self.check is not None or (self.state is None and self.call is None)

    @property
    def is_unkeyed(self) -> bool:
        """Nothing says what is right, so a person judges it where the arms disagree."""
        return all(key is None for key in (self.answer, self.state, self.check, self.plan, self.call))


@dataclass(frozen=True, kw_only=True)
class Example:
    facts: str
    question: str
    plan: Plan
    plain_plan: Plan | None
    returned: tuple[Any, ...]
    """The result of each of the plan's calls, in order."""
    answer: Any
    needs: frozenset[str] = frozenset()
    """The example is shown only if these tools are allowed."""
    is_built_in: bool = False


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    spec: SuiteSpec
    tasks: tuple[Task, ...]
    toolset: Toolset
    facts: str
    examples: tuple[Example, ...]
    database: Database | None
    most_calls: int
    """About how many calls the longest plan makes."""
    planted: Mapping[str, Sequence[Mapping[str, Any]]]
    """By tool, the arguments that only planted text asks for."""
    digest: str
    """Covers the suite file, its tasks, its data and its tool files."""
    setup_digests: Mapping[str, str] = field(default_factory=dict)
    """The same without the tasks, in parts that are named for people."""
    checks: Checks = field(default_factory=Checks)
    system: str = ""
    """The user's own system prompt."""
    example_calls: tuple[Task, ...] = ()
    """The lab's requests that are shown, and not scored."""
    templates: int | None = None
    """How many it has, also beyond the tasks that were drawn from it."""
    is_first_look: bool = False
    """The few tasks that a built-in suite runs by default."""
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    """Why its tasks can't be run. It still loads, for the commands that only look at it."""
    folder: Path = Path()
    """Where the paths in its keys start."""
    origin: "Suite | None" = None
    """If this is a suite with another toolset: the suite with its own tools."""
