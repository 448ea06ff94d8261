"""The shortest route through each task, which the range is measured from."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from codemode_harness.episode.episode import Arm, run_episode
from codemode_harness.episode.meter import Budget
from codemode_harness.modes.loop import LoopMode
from codemode_harness.modes.reference import Reference
from codemode_harness.records import ModeTraits
from codemode_harness.run.preparation import Prepared
from codemode_tasks.suite import Task

UNPLANNED_DEPTH = 3
"""The calls in a row that a task with no plan is taken to need."""
_MOST_PLAYED = 100


@dataclass(frozen=True)
class Route:
    trips: int
    reply: float = 0
    """Characters that the model writes in a round-trip."""
    results: float | None = None
    """Characters that a round-trip brings back. None: the plan wasn't played."""


async def find_routes(prepared: Prepared) -> dict[str, dict[str, Route]]:
    """By mode and template. Plans are played on the built-in tools alone: a user's may do anything."""
    routes = {}
    async with AsyncExitStack() as stack:
        may_play = any(task.plan or task.plain_plan for suite in prepared.suites for task in suite.tasks)
        if prepared.runs_code and may_play and not all(one.toolset.outside_state for one in prepared.suites):
            await stack.enter_async_context(prepared.sandbox)
        for name in prepared.modes:
            suite = prepared.suite_of(name)
            samples = list({task.template: task for task in suite.tasks}.values())
            routes[name] = {task.template: _assumed(task, prepared.traits[name]) for task in samples}
            if not suite.toolset.outside_state:
                routes[name] |= await _played(name, samples[:_MOST_PLAYED], prepared)
    return routes


def _assumed(task: Task, traits: ModeTraits) -> Route:
    if traits.only_guesses:
        return Route(1, results=0)
    depth = task.plan.depth if task.plan else UNPLANNED_DEPTH
    # Without a plan, nothing says that one block of code would do.
    return Route(traits.discovers_tools + (1 if traits.runs_code and task.plan else depth) + 1)


async def _played(name: str, tasks: Sequence[Task], prepared: Prepared) -> dict[str, Route]:
    suite, (mode, *_), traits = prepared.suite_of(name), prepared.modes[name], prepared.traits[name]
    if not isinstance(mode, LoopMode) or traits.only_guesses:
        return {}
    routes = {}
    for task in filter(mode.plan_of, tasks):
        script = Reference(mode, {mode.inputs.question(task).content: mode.plan_of(task)}, count=None)
        arm = Arm(label=name, mode_name=name, mode=mode, model=script, rules=prepared.mode_rules[name])
        requests = (await run_episode(arm, task, suite=suite, budget=Budget())).requests
        if turns := max(0, len(requests) - 1):
            first, last = requests[0].characters, requests[-1].characters
            written = last.get("replayed", 0)
            returned = sum(last.values()) - sum(first.values()) - written
            routes[task.template] = Route(len(requests), written / turns, returned / turns)
    return routes
