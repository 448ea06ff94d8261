"""Run a sweep. Its folder holds sweep.json, and an ordinary run for each value."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from codemode_harness.gate.writes import Approver
from codemode_harness.run.credentials import run_redactor
from codemode_harness.run.folder import PLAN_NAME, locked, new_folder, write_whole
from codemode_harness.run.history import History
from codemode_harness.run.runner import Runner
from codemode_harness.run.schedule import Watcher
from codemode_harness.run.settings import Settings
from codemode_harness.sweep.points import plan_of, points_for
from codemode_harness.sweep.summary import SweepPlan
from codemode_tasks.suite import Suite


async def run_sweep(settings: Settings, vary: str, watcher: Watcher, approve: Approver | None = None) -> Path:
    plan = plan_of(vary)
    async with AsyncExitStack() as stack:
        runner, suites = await _ready(settings, plan, watcher, approve, stack)
        name, redactor = f"sweep-{suites[0].name}-{plan.vary}", run_redactor(settings, suites[0])
        with new_folder(settings.out, name, settings, redactor, vary) as folder:
            watcher.claimed(folder)
            await runner.check(suites[-1], None)
            if plan.vary == "tools":
                await runner.try_limits(suites[-1])
            await _run_points(runner, plan, suites, folder, {})
    return folder


async def resume_sweep(
    folder: Path,
    settings: Settings,
    plan: SweepPlan,
    histories: Mapping[int, History],
    watcher: Watcher,
    approve: Approver | None,
) -> None:
    """Run the points that are missing, in a folder that the caller has locked."""
    async with AsyncExitStack() as stack:
        runner, suites = await _ready(settings, plan, watcher, approve, stack)
        runner.take_up(histories.values())
        # Finished points are checked too, since the others are set against them.
        for value, suite in zip(plan.values, suites, strict=True):
            if value in histories:
                await runner.check(suite, None, histories[value])
        await _run_points(runner, plan, suites, folder, histories)


async def _ready(
    settings: Settings, plan: SweepPlan, watcher: Watcher, approve: Approver | None, stack: AsyncExitStack
) -> tuple[Runner, list[Suite]]:
    own, suites = await points_for(settings, plan, stack)
    return Runner(own, watcher, stack, approve), suites


async def _run_points(
    runner: Runner, plan: SweepPlan, suites: list[Suite], folder: Path, histories: Mapping[int, History]
) -> None:
    write_whole(folder / PLAN_NAME, plan.model_dump_json())
    for value, suite in zip(plan.values, suites, strict=True):
        point, history = plan.folder_of(value, folder), histories.get(value)
        if not (history and history.is_complete):
            with locked(point):
                await runner.run_in(point, suite, history)
        if runner.stopped:
            break
