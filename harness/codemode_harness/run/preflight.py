"""Check a server's models before any episode."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.episode.episode import Arm
from codemode_harness.episode.meter import Budget, Meter
from codemode_harness.errors import RunError
from codemode_harness.models.health import Health
from codemode_harness.models.preflight import preflight
from codemode_harness.models.protocol import Model, ModelInfo, Outage, Reply
from codemode_harness.records import Message, ToolDefinition, Usage


@dataclass
class Findings:
    """What was learned before the run. These requests are in no episode's figures."""

    doubts: list[str] = field(default_factory=list)
    spent: list[Usage] = field(default_factory=list)
    cost: float = 0
    retries: int = 0
    definition_tokens: dict[str, int | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _Retried:
    """The model as the preflight sees it, with every kind of request retried."""

    model: Model
    meter: Meter

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolDefinition], stop: Sequence[str] = ()
    ) -> Reply:
        return await self.meter.send(messages, tools, stop)

    async def render(self, messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> str | None:
        return await self.meter.persist(lambda: self.model.render(messages, tools))


async def run_preflight(arms: Sequence[Arm], budget: Budget, findings: Findings) -> None:
    """Try each model, and measure the tokens of any arm's definitions that `findings` lacks."""
    firsts = [arm for arm in arms if arm.phrasing == 0]
    models = list({id(arm.model): arm.model for arm in firsts}.values())
    for model in models:
        own = [arm for arm in firsts if arm.model is model]
        price, health = own[0].price, Health(own[0].health.warn, is_running=False)
        meter = Meter(model, steps=0, budget=budget, price=price, clock=Clock(), health=health)
        try:
            doubts = [] if model.info.scripted else await _preflight(_Retried(model, meter), own, budget)
            for arm in own:
                if arm.label not in findings.definition_tokens:
                    findings.definition_tokens[arm.label] = await _measure_definitions(arm, meter)
        except Outage as outage:
            raise RunError(
                f"{model.info.name} doesn't answer, after {meter.retries} retries: {outage}"
            ) from None
        finally:
            findings.spent += [request.usage for request in meter.requests]
            findings.cost += sum(price.with_caching(one.usage) for one in meter.requests) if price else 0
            findings.retries += meter.retries
        findings.doubts += [f"{model.info.name}: {doubt}" if len(models) > 1 else doubt for doubt in doubts]


async def _preflight(model: _Retried, arms: Sequence[Arm], budget: Budget) -> list[str]:
    tools = max((arm.mode.definitions for arm in arms), key=len)
    doubts = await preflight(model, question=prompts.PREFLIGHT_QUESTION, tools=tools, send=model.complete)
    is_uncounted = all(request.usage.input_tokens is None for request in model.meter.requests)
    if (budget.max_tokens or budget.max_cost) and is_uncounted:
        raise RunError(f"{model.info.name} reports no usage, so --max-tokens and --max-cost can't be kept.")
    return doubts


async def _measure_definitions(arm: Arm, meter: Meter) -> int | None:
    """The difference between a request with the definitions and one without."""
    system, tools = arm.mode.opening[0], arm.mode.definitions
    if not (tools or system.defines):
        return 0
    bare = system.model_copy(update={"content": system.content.replace(system.defines, ""), "defines": ""})
    question = Message(role="user", cause="question", content=prompts.CALIBRATION_QUESTION)
    try:
        # In this order, the prefix that episodes need is the one left in the server's cache.
        without = (await meter.send([bare, question], ())).usage.input_tokens
        whole = (await meter.send([system, question], tools)).usage.input_tokens
    except Outage:
        # If the server is down this raises too, and a resume measures anew. Otherwise the size is estimated.
        await meter.send([question.model_copy(update={"content": prompts.PREFLIGHT_QUESTION})], ())
        return None
    return whole - without if whole is not None and without is not None and whole > without else None
