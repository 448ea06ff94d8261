"""Run a comparison: start the sandbox and the models, check them, and log every episode."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from codemode_harness.arms import build_arms, check_models, examine
from codemode_harness.errors import UsageError
from codemode_harness.header import build_header, check_folder, create_folder
from codemode_harness.log import LogWriter, Note
from codemode_harness.meter import Budget
from codemode_harness.models import open_model
from codemode_harness.models.protocol import Model
from codemode_harness.preparation import Prepared, check_runnable, prepare
from codemode_harness.prices import parse_prices
from codemode_harness.reference import REFERENCE
from codemode_harness.schedule import Schedule, Watcher
from codemode_harness.settings import Settings
from codemode_harness.writes import Approver
from codemode_tasks.suite import Suite


@dataclass
class Runner:
    """Its runs share the loaded models and one budget. Close `stack` when they are done."""

    settings: Settings
    watcher: Watcher
    stack: AsyncExitStack
    approve: Approver | None = None
    models: dict[str, Model] = field(default_factory=dict)
    stopped: bool = False
    """The last run stopped early."""

    def __post_init__(self) -> None:
        self.budget = Budget(self.settings.max_tokens, self.settings.max_cost)
        self.prices = parse_prices(self.settings.price, self.settings.model)
        if self.settings.max_cost is not None and self.prices.keys() != set(self.settings.model):
            raise UsageError(
                "--max-cost needs each model's price. Add --price INPUT,OUTPUT, per million tokens."
            )

    async def check(self, suite: Suite, out: Path | None) -> None:
        """Raise what `run` would raise before it loads a model."""
        async with prepare(self.settings, suite, self.approve) as prepared:
            self._check(prepared, out)

    def _check(self, prepared: Prepared, out: Path | None) -> None:
        check_runnable(prepared, self.settings)
        check_models(self.settings, prepared)
        check_folder(out)

    async def run(self, suite: Suite, out: Path | None) -> Path:
        """Return the run's folder. A run that stops early returns too, and its log says why."""
        settings = self.settings
        async with prepare(settings, suite, self.approve) as prepared, AsyncExitStack() as stack:
            self._check(prepared, out)
            for warning in prepared.warnings:
                self.watcher.warn(warning)
            if prepared.runs_code:
                await stack.enter_async_context(prepared.sandbox)
            await self._load_models()
            arms = build_arms(settings, prepared, self.models, self.prices)
            findings = await examine(arms, self.budget)
            for doubt in findings.doubts:
                self.watcher.warn(doubt)
            header = build_header(settings, prepared, arms, findings)
            folder = create_folder(out, suite.name)
            log = LogWriter(folder, prepared.rules.redactor)
            log.write(header)
            self.watcher.started(header, folder)
            self.stopped = await Schedule(
                settings, suite, arms, self.budget, log, self.watcher, prepared.jobs
            ).run()
            known = {note for arm in header.arms for note in arm.model.notes}
            for note in sorted({note for arm in arms for note in arm.model.info.notes} - known):
                log.write(Note(text=note))
        return folder

    async def _load_models(self) -> None:
        for name in self.settings.model:
            if name != REFERENCE and name not in self.models:
                self.models[name] = await self.stack.enter_async_context(
                    open_model(name, self.settings.options_for(name))
                )


async def run(settings: Settings, watcher: Watcher, approve: Approver | None = None) -> Path:
    async with AsyncExitStack() as stack:
        return await Runner(settings, watcher, stack, approve).run(settings.load_suite(), settings.out)
