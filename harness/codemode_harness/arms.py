"""Build a run's arms, and check their models before any episode."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.episode import Arm, question_message
from codemode_harness.errors import RunError, UsageError
from codemode_harness.meter import Budget, Meter
from codemode_harness.models import check_model
from codemode_harness.models.preflight import preflight
from codemode_harness.models.protocol import Model, Outage
from codemode_harness.modes.loop import LoopMode
from codemode_harness.preparation import Prepared
from codemode_harness.prices import Price
from codemode_harness.records import Message, Usage
from codemode_harness.reference import REFERENCE, Reference, load_token_counter
from codemode_harness.settings import Settings


def check_models(settings: Settings, prepared: Prepared) -> None:
    """This loads nothing."""
    for name in settings.model:
        if name != REFERENCE:
            check_model(name, settings.options_for(name))
            continue
        for label, (mode, *_) in prepared.modes.items():
            if not isinstance(mode, LoopMode):
                raise UsageError(
                    f"`reference` can't play {label}, which has its own loop. Choose a model with -m."
                )
            if unplanned := [task.id for task in prepared.suite.tasks if mode.plan_of(task) is None]:
                raise UsageError(
                    f"`reference` plays plans, and {prepared.suite.name} has none for {unplanned[0]} "
                    f"in {label} mode. Give each task a `plan` (a `plain_plan` for interpreter), "
                    "or choose a model with -m."
                )


def build_arms(
    settings: Settings, prepared: Prepared, models: Mapping[str, Model], prices: Mapping[str, Price]
) -> list[Arm]:
    """An arm for each model, mode and phrasing. A mode's second label is `tools#2`."""
    seen: Counter[str] = Counter()
    arms = []
    for name in settings.model:
        for mode_name in prepared.order:
            seen[mode_name] += 1
            arms += [
                Arm(
                    label=mode_name if seen[mode_name] == 1 else f"{mode_name}#{seen[mode_name]}",
                    mode_name=mode_name,
                    phrasing=phrasing,
                    mode=mode,
                    rules=prepared.rules_for(mode_name),
                    model=_reference(mode, phrasing, prepared, settings)
                    if name == REFERENCE and isinstance(mode, LoopMode)
                    else models[name],
                    price=prices.get(name),
                    judge=prepared.judge,
                )
                for phrasing, mode in enumerate(prepared.modes[mode_name])
            ]
    return arms


def _reference(mode: LoopMode, phrasing: int, prepared: Prepared, settings: Settings) -> Model:
    suite = prepared.suite
    plans = {question_message(suite, task, phrasing).content: mode.plan_of(task) for task in suite.tasks}
    return Reference(mode, plans, load_token_counter(), settings.context_window)


@dataclass
class Findings:
    """What was learned before the run. These requests are in no episode's figures."""

    doubts: list[str] = field(default_factory=list)
    spent: list[Usage] = field(default_factory=list)
    definition_tokens: dict[str, int | None] = field(default_factory=dict)


async def examine(arms: Sequence[Arm], budget: Budget) -> Findings:
    findings = Findings()
    firsts = [arm for arm in arms if arm.phrasing == 0]
    models = list({id(arm.model): arm.model for arm in firsts}.values())
    for model in models:
        own = [arm for arm in firsts if arm.model is model]
        meter = Meter(model, steps=0, budget=budget, price=own[0].price, clock=Clock())
        if not model.info.scripted:
            doubts = await _preflight(model, own, meter, budget)
            findings.doubts += [
                f"{model.info.name}: {doubt}" if len(models) > 1 else doubt for doubt in doubts
            ]
        for arm in own:
            findings.definition_tokens[arm.label] = await _measure_definitions(arm, meter)
        findings.spent += [request.usage for request in meter.requests]
    return findings


async def _preflight(model: Model, arms: Sequence[Arm], meter: Meter, budget: Budget) -> list[str]:
    tools = max((arm.mode.definitions for arm in arms), key=len)
    try:
        doubts = await preflight(model, question=prompts.PREFLIGHT_QUESTION, tools=tools, send=meter.send)
    except Outage as outage:
        raise RunError(f"{model.info.name} doesn't answer, after {meter.retries} retries: {outage}") from None
    if (budget.max_tokens or budget.max_cost) and all(r.usage.input_tokens is None for r in meter.requests):
        raise RunError(f"{model.info.name} reports no usage, so --max-tokens and --max-cost can't be kept.")
    return doubts


async def _measure_definitions(arm: Arm, meter: Meter) -> int | None:
    """The difference between a request with the definitions and one without. It is not worth a retry."""
    system, tools = arm.mode.opening[0], arm.mode.definitions
    if not (tools or system.defines):
        return 0
    bare = system.model_copy(update={"content": system.content.replace(system.defines, ""), "defines": ""})
    question = Message(role="user", cause="question", content=prompts.CALIBRATION_QUESTION)
    try:
        # In this order, the prefix that episodes need is the one left in the server's cache.
        without = (await meter.attempt([bare, question], ())).usage.input_tokens
        whole = (await meter.attempt([system, question], tools)).usage.input_tokens
    except Outage:
        return None
    return whole - without if whole is not None and without is not None and whole > without else None
