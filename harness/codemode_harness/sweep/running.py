"""Run a sweep. Its folder holds sweep.json, and an ordinary run for each value."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from codemode_harness.header import create_folder
from codemode_harness.runner import Runner
from codemode_harness.schedule import Watcher
from codemode_harness.settings import Settings
from codemode_harness.sweep.points import parse_vary, suites_for
from codemode_harness.sweep.summary import PLAN_NAME, SweepPlan
from codemode_harness.writes import Approver


async def run_sweep(
    settings: Settings,
    vary: str,
    watcher: Watcher,
    started: Callable[[Path], None],
    approve: Approver | None = None,
) -> Path:
    name, values = parse_vary(vary)
    async with AsyncExitStack() as stack:
        suites = await suites_for(settings, name, values, stack)
        # The padded suites carry the allowlist themselves.
        runner = Runner(
            settings.model_copy(update={"allow": None}) if name == "tools" else settings,
            watcher,
            stack,
            approve,
        )
        await runner.check(suites[-1], settings.out)
        folder = create_folder(settings.out, f"sweep-{suites[0].name}-{name}", PLAN_NAME)
        plan = SweepPlan(vary=name, values=tuple(values))
        (folder / PLAN_NAME).write_text(plan.model_dump_json())
        started(folder)
        for value, suite in zip(values, suites, strict=True):
            await runner.run(suite, plan.folder_of(value, folder))
            if runner.stopped:
                break
    return folder
