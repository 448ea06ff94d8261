"""The checks before a run: the vendors' limits on its tools, and a rehearsal of each arm on its model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from codemode_harness import prompts
from codemode_harness.episode.episode import Arm
from codemode_harness.episode.meter import Budget, Meter
from codemode_harness.errors import DeadEnd, RunError, UsageError
from codemode_harness.models.preflight import preflight, rehearse, require_feature
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import CountsTokens, Model, ModelInfo, Outage, Refusal, Reply, Request
from codemode_harness.models.providers import check_feature
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.models.tool_limits import breaches
from codemode_harness.records import Message, ModeTraits, ToolDefinition, Usage
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.limits import Clock
from codemode_harness.runtime.schema import definition
from codemode_harness.words import counted

_CHECK_OPTIONS = "Check the model's name and options against what this server accepts."
_MAY_APPLY = "This server may have the same limit, which the preflight will show."
_AS_TEXT = (
    "The server refused the worked examples as earlier turns, so every arm has them as text in its "
    "instructions. It said: {said}"
)


@dataclass
class Findings:
    """What was learned before the run. These requests are in no episode's figures."""

    doubts: list[str] = field(default_factory=list)
    spent: list[Usage] = field(default_factory=list)
    cost: float = 0
    retries: int = 0
    definition_tokens: dict[str, int | None] = field(default_factory=dict)
    examples_as_text: bool | None = None
    """Whether examples go as text: None until a server refuses them as turns. A resume keeps the form."""

    def count(self, meter: Meter, price: Price | None) -> None:
        self.spent += [request.usage for request in meter.requests]
        self.cost += sum(price.with_caching(one.usage) for one in meter.requests) if price else 0
        self.retries += meter.retries

    def applied_to(self, arm: Arm) -> Arm:
        return replace(arm, examples_as_text=bool(self.examples_as_text))


@dataclass(frozen=True)
class _Retried:
    """The model as the preflight sees it, with every kind of request retried."""

    model: Model
    meter: Meter
    doing: Callable[[str], None]

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    async def complete(self, request: Request) -> Reply:
        return await self.meter.send(request)

    async def render(self, request: Request) -> str | None:
        return await self.meter.render(request)


async def run_preflight(
    arms: Sequence[Arm], budget: Budget, findings: Findings, doing: Callable[[str], None]
) -> None:
    """Try each model, and measure the tokens of any arm's definitions that `findings` lacks."""
    firsts = [arm for arm in arms if arm.phrasing == 0]
    models = list({id(arm.model): arm.model for arm in firsts}.values())
    for model in models:
        own = [arm for arm in firsts if arm.model is model]
        price, retry_policy = own[0].price, RetryPolicy(own[0].retry_policy.warn, is_running=False)
        meter = Meter(model, steps=0, budget=budget, price=price, clock=Clock(), retry_policy=retry_policy)
        try:
            retried = _Retried(model, meter, doing)
            doubts = [] if model.info.scripted else await _preflight(retried, own, budget, findings)
            for arm in own:
                if arm.label not in findings.definition_tokens:
                    findings.definition_tokens[arm.label] = await _measure_definitions(arm, meter)
        except Refusal as refusal:
            raise _with_fix(refusal, _CHECK_OPTIONS) from None
        except Outage as outage:
            raise RunError(
                f"{model.info.name} doesn't answer, after {meter.retries} retries: {outage}"
            ) from None
        finally:
            findings.count(meter, price)
        findings.doubts += [f"{model.info.name}: {doubt}" if len(models) > 1 else doubt for doubt in doubts]


async def _preflight(model: _Retried, arms: Sequence[Arm], budget: Budget, findings: Findings) -> list[str]:
    # The first reply settles which settings the server takes, and it may refuse some only beside tools.
    arms = sorted(arms, key=lambda arm: -len(arm.rehearsed_tools))
    doubts = []
    for feature, label in {arm.traits.vendor_feature: arm.label for arm in reversed(arms)}.items():
        if feature:
            doubts += await require_feature(model, feature, label)
    replies = await _rehearse_in_a_form_that_is_taken(model, arms, findings)
    # Tools that go to a vendor's code or search are in no list that the model is meant to see.
    listed = (
        (arm.rehearsed_tools, reply)
        for arm, reply in zip(arms, replies, strict=True)
        if not arm.traits.vendor_feature
    )
    tools, heard = next(listed, ((), None))
    doubts += await preflight(model, question=prompts.PREFLIGHT_QUESTION, tools=tools, heard=heard)
    is_uncounted = all(request.usage.input_tokens is None for request in model.meter.requests)
    if (budget.max_tokens or budget.max_cost) and is_uncounted:
        raise DeadEnd(f"{model.info.name} reports no usage, so --max-tokens and --max-cost can't be kept.")
    return doubts


async def _rehearse_in_a_form_that_is_taken(
    model: _Retried, arms: Sequence[Arm], findings: Findings
) -> list[Reply]:
    replies = []
    for place, arm in enumerate(map(findings.applied_to, arms), start=1):
        model.doing(f"Trying the prompt of {arm.label} on {model.info.name}, {place} of {len(arms)}")
        try:
            replies.append(await rehearse(model, _request(arm, arm.rehearsal, arm.rehearsed_tools)))
        except Refusal as refusal:
            if findings.examples_as_text is not None or len(arm.opening) <= 1:
                raise _with_fix(refusal, await _fix_for(model, arm, refusal)) from None
            findings.examples_as_text = True
            replies = await _rehearse_in_a_form_that_is_taken(model, arms, findings)
            findings.doubts.append(_AS_TEXT.format(said=refusal.said))
            break
        except Outage as outage:
            # Responses fails on too many tools as if it were down. If it is down, this raises too.
            await model.complete(Request(arm.rehearsal[-1:]))
            tools = counted(len(arm.rehearsed_tools), "tool")
            raise RunError(
                f"{model.info.name} answers a bare question, but not the prompt of {arm.label}, which has "
                f"{tools}: {outage}\nTry again. If it fails again, offer fewer tools with --allow."
            ) from None
    return replies


def _request(arm: Arm, messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> Request:
    return Request(messages, tools, vendor_feature=arm.traits.vendor_feature if tools else None)


async def _fix_for(model: _Retried, arm: Arm, refusal: Refusal) -> str:
    """The fix for a refused rehearsal, found by sending ever more of it, since servers' words differ."""
    if "/responses" in refusal.said:
        return "Use -m openai-responses/NAME, or drop --thinking."
    *opening, question = arm.rehearsal
    tools = arm.rehearsed_tools
    tries: list[tuple[list[Message], Sequence[ToolDefinition], str]] = [
        ([question], (), _CHECK_OPTIONS),
        (
            [question],
            tools,
            f"It refuses the tools of {arm.label}. See `harness check -m MODEL`, or --allow.",
        ),
        ([*opening, question], tools, f"It refuses the prompt of {arm.label}. Use a model that takes it."),
    ]
    for messages, offered, fix in tries:
        try:
            await model.complete(_request(arm, messages, offered))
        except Refusal:
            return fix
    return (
        "It refuses the result of a call that the model made. "
        "Name the model with its vendor's own provider in -m, or mend the server's chat template."
    )


def _with_fix(refusal: Refusal, fix: str) -> RunError:
    """The error that ends the run. Another key can be given to `resume`, and other settings can't."""
    return RunError(str(refusal)) if refusal.may_be_the_key else DeadEnd(f"{refusal.said}\n{fix}")


async def _measure_definitions(arm: Arm, meter: Meter) -> int | None:
    """The tokens of an arm's definitions: those of a request with them, less those of one without."""
    if arm.traits.is_outside:
        return None
    system, tools = arm.mode.opening[0], arm.mode.definitions
    if not (tools or system.defines):
        return 0
    bare = system.model_copy(update={"content": system.content.replace(system.defines, ""), "defines": ""})
    question = Message(role="user", cause="question", content=prompts.CALIBRATION_QUESTION)
    try:
        # In this order, the prefix that episodes need is the one left in the server's cache.
        without = await _input_tokens(Request([bare, question]), meter)
        whole = await _input_tokens(_request(arm, [system, question], tools), meter)
    except Outage:
        # If the server is down this raises too, and a resume measures anew. Otherwise the size is estimated.
        await meter.send(Request([question.model_copy(update={"content": prompts.PREFLIGHT_QUESTION})]))
        return None
    return whole - without if whole is not None and without is not None and whole > without else None


async def _input_tokens(request: Request, meter: Meter) -> int | None:
    if isinstance(meter.model, CountsTokens):
        # On a CPU, reading the definitions takes a minute, and can push an arm's prefix out of the cache.
        return await meter.model.count_tokens(request)
    reply = await meter.send(request)
    # The count of a reply that searched or ran code holds more than the definitions.
    return None if reply.used_feature or reply.passes > 1 else reply.usage.input_tokens


async def check_conversations(prepared: Prepared, warn: Callable[[str], None]) -> None:
    """Refuse an outside agent that can't hold the suite's conversations. No model or tool is reached."""
    outside = {arm: prepared.modes[arm][0] for arm, traits in prepared.traits.items() if traits.is_outside}
    if outside and any(task.is_conversation for task in prepared.suite.tasks):
        from codemode_harness.modes.agent.rehearsal import rehearse_agents  # Its servers are slow to import.

        await rehearse_agents(outside, warn)


def check_features(settings: Settings, prepared: Prepared) -> None:
    """Refuse an arm that needs a vendor's own code or search from a provider that has none."""
    for model, (label, traits) in product(settings.model, prepared.traits.items()):
        for server in range(len(settings.base_url) or 1):
            if traits.vendor_feature:
                check_feature(model, settings.options_for(model, server), traits.vendor_feature, label)


def check_limits(settings: Settings, prepared: Prepared) -> list[str]:
    """Refuse what a vendor surely would, and return a warning for each limit that may apply."""
    check_features(settings, prepared)
    found = dict(_limits_passed(settings, prepared))
    if certain := [text for text, is_certain in found.items() if is_certain]:
        raise UsageError("\n".join(certain))
    return list(found)


def _limits_passed(settings: Settings, prepared: Prepared) -> Iterator[tuple[str, bool]]:
    """Each limit that an arm would pass, and whether it surely applies."""
    for model in settings.model:
        for server in range(len(settings.base_url) or 1):
            options = settings.options_for(model, server)
            for label, (mode, *_) in prepared.modes_of(model).items():
                traits = prepared.traits.get(label, ModeTraits())
                tools = () if traits.is_outside else mode.definitions
                for breach in breaches(model, options, tools, traits.vendor_feature):
                    fix = breach.fix if breach.is_certain else _MAY_APPLY
                    yield f"`{label}` sends {model} {breach.what}. {fix}", breach.is_certain
                # A search adds few tools, so only the low limits on strict ones are in reach.
                if traits.discovers_tools and not traits.runs_code and options.strict_tools:
                    everything = [
                        *mode.definitions,
                        *map(definition, prepared.mode_rules[label].catalog.tools),
                    ]
                    for breach in breaches(model, options, everything):
                        yield f"`{label}` may come to send {model} {breach.what}. {breach.fix}", False
