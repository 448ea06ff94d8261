"""Run a comparison: start the sandbox and the models, check them, and log every episode."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.episode import Arm, question_message, run_episode
from codemode_harness.errors import RunError, UsageError
from codemode_harness.header import build_header, check_folder, create_folder
from codemode_harness.log import Episode, Header, LogWriter, Note
from codemode_harness.meter import Budget, Meter
from codemode_harness.models import check_model, open_model
from codemode_harness.models.preflight import preflight
from codemode_harness.models.protocol import Model, Outage
from codemode_harness.modes import SANDBOXED_MODES, opening
from codemode_harness.modes.protocol import Mode
from codemode_harness.preparation import Prepared, arm_labels, check_runnable, prepare
from codemode_harness.prices import parse_prices
from codemode_harness.records import Usage
from codemode_harness.reference import REFERENCE, Reference, load_token_counter
from codemode_harness.settings import Settings
from codemode_harness.writes import Approver
from codemode_sandbox import SandboxError
from codemode_tasks.suite import Task

OUTAGES_IN_A_ROW = 4


class Watcher(Protocol):
    def warn(self, text: str) -> None: ...

    def started(self, header: Header, folder: Path) -> None: ...

    def finished(self, episode: Episode) -> None: ...


async def run(settings: Settings, watcher: Watcher, approve: Approver | None = None) -> Path:
    """Return the run's folder. A run that stops early returns too, and its log says why."""
    prices = parse_prices(settings.price, settings.model)
    if settings.max_cost is not None and prices.keys() != set(settings.model):
        raise UsageError("--max-cost needs each model's price. Add --price INPUT,OUTPUT, per million tokens.")
    async with AsyncExitStack() as stack:
        prepared = await stack.enter_async_context(prepare(settings, approve))
        check_runnable(prepared, settings)
        _check_models(settings, prepared)
        check_folder(settings.out)
        for warning in prepared.warnings:
            watcher.warn(warning)
        is_sandboxed = any(mode in SANDBOXED_MODES for mode in settings.modes)
        if is_sandboxed:
            await stack.enter_async_context(prepared.sandbox)
        models = {
            name: await stack.enter_async_context(open_model(name, settings.model_options))
            for name in dict.fromkeys(settings.model)
            if name != REFERENCE
        }
        arms = [
            Arm(
                label=label,
                mode=prepared.modes[mode],
                model=models.get(name) or _reference(prepared.modes[mode], prepared, settings),
                opening=opening(prepared.modes[mode], prepared.suite.examples, prepared.rules.catalog),
                price=prices.get(name),
            )
            for label, mode, name in arm_labels(settings)
        ]
        budget = Budget(settings.max_tokens, settings.max_cost)
        doubts, spent = await _preflight(list(models.values()), arms, budget)
        for doubt in doubts:
            watcher.warn(doubt)
        header = build_header(settings, prepared, arms, is_sandboxed=is_sandboxed, doubts=doubts, spent=spent)
        folder = create_folder(settings.out, prepared.suite.name)
        log = LogWriter(folder, prepared.rules.redactor)
        log.write(header)
        watcher.started(header, folder)
        await _Schedule(settings, prepared, arms, budget, log, watcher).run()
        for arm, recorded in zip(arms, header.arms, strict=True):
            for note in set(arm.model.info.notes) - set(recorded.model.notes):
                log.write(Note(text=note))
    return folder


def _check_models(settings: Settings, prepared: Prepared) -> None:
    for name in settings.model:
        if name != REFERENCE:
            check_model(name, settings.model_options)
        elif unplanned := [task.id for task in prepared.suite.tasks if task.plan is None]:
            raise UsageError(
                f"`reference` plays each task's `plan`, and {len(unplanned)} of the tasks of "
                f"{prepared.suite.name} have none ({unplanned[0]} first). Add plans, or choose a model with -m."
            )


def _reference(mode: Mode, prepared: Prepared, settings: Settings) -> Model:
    suite = prepared.suite
    plans = {question_message(suite, task).content: task.plan for task in suite.tasks if task.plan}
    return Reference(mode, plans, load_token_counter(), settings.context_window)


async def _preflight(
    models: list[Model], arms: Sequence[Arm], budget: Budget
) -> tuple[list[str], list[Usage]]:
    doubts, spent = [], []
    for model in models:
        own = [arm for arm in arms if arm.model is model]
        meter = Meter(model, steps=0, budget=budget, price=own[0].price, clock=Clock())
        tools = max((arm.mode.definitions for arm in own), key=len)
        try:
            found = await preflight(model, question=prompts.PREFLIGHT_QUESTION, tools=tools, send=meter.send)
        except Outage as outage:
            raise RunError(
                f"{model.info.name} doesn't answer, after {meter.retries} retries: {outage}"
            ) from None
        usage = [request.usage for request in meter.requests]
        if (budget.max_tokens or budget.max_cost) and all(one.input_tokens is None for one in usage):
            raise RunError(
                f"{model.info.name} reports no usage, so --max-tokens and --max-cost can't be kept."
            )
        doubts += [f"{model.info.name}: {doubt}" if len(models) > 1 else doubt for doubt in found]
        spent += usage
    return doubts, spent


class _Schedule:
    """A task's arms run one after another, so that a run that stops early still holds whole pairs."""

    def __init__(
        self,
        settings: Settings,
        prepared: Prepared,
        arms: Sequence[Arm],
        budget: Budget,
        log: LogWriter,
        watcher: Watcher,
    ) -> None:
        self._seed, self._prepared, self._budget, self._log, self._watcher = (
            settings.seed, prepared, budget, log, watcher,
        )  # fmt: skip
        self._waiting: Iterator[tuple[Arm, Task, int]] = (
            (arm, task, repeat)
            for repeat in range(settings.repeats)
            for task in prepared.suite.tasks
            for arm in arms
        )
        one_at_a_time = prepared.suite.toolset.outside_state or prepared.rules.writes.policy == "ask"
        self._jobs = 1 if one_at_a_time else settings.jobs
        self._outages = 0
        self._stop: str | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(self._jobs):
                group.create_task(self._work())
        if self._stop:
            self._log.write(Note(text=f"The run stopped early. {self._stop}"))

    async def _work(self) -> None:
        suite, rules = self._prepared.suite, self._prepared.rules
        for arm, task, repeat in self._waiting:
            if self._outages >= OUTAGES_IN_A_ROW:
                self._stop = f"{OUTAGES_IN_A_ROW} episodes in a row met an outage."
            if self._stop:
                return
            try:
                episode = await run_episode(
                    arm, task, suite=suite, rules=rules, budget=self._budget, seed=self._seed, repeat=repeat
                )
            except (RunError, UsageError, SandboxError) as error:
                self._stop = str(error)
                return
            self._log.write(episode)
            self._watcher.finished(episode)
            self._outages = self._outages + 1 if episode.outcome == "outage" else 0
            if episode.outcome == "stopped":
                self._stop = episode.detail
